"""List the sentences of a corpus that have a fragment, with the words that it covers marked."""

import argparse
import contextlib
import os
from dataclasses import replace
from pathlib import Path

from dtk.apps.find.pattern import Pattern
from dtk.apps.find.scan import Scan, print_hits, write_hits
from dtk.apps.search.contents import FOLDER, is_index
from dtk.base.errors import InputError, notice
from dtk.base.settings import KERNELS, PARTIAL_TREE, thread_count
from dtk.base.threads import Crew
from dtk.cli.flags import add_reading_flags, add_threads_flag, reading_from
from dtk.io import paths
from dtk.io.options import CODE_OPTIONS, Options
from dtk.io.parsers import parser_files
from dtk.io.reading import Batches, kept_rows, read_batches
from dtk.storage.writing import TABLE_SUFFIXES, claimed_file, show

MEMORY_ADVICE = "lower --threads"
_KERNEL = "kermit"
_INDEX_ROWS = 4096  # that are read at a time
# An index holds its trees as these options read them.
_READ_ALREADY = (
    "format",
    "column",
    "text_column",
    "combine",
    "unlabelled",
    "dependencies",
    *CODE_OPTIONS,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "files, folders or globs in quotes, or one saved index"
    add("inputs", metavar="CORPUS", nargs="+", help=about)
    add("fragment", metavar="FRAGMENT", help="in brackets and quotes, such as '(NP (DT) (NN))'")
    add("--count", action="store_true", help="print only the total")
    add("-o", "--output", type=Path, help="a .csv, .tsv or .jsonl file (default: print the hits)")
    add("--overwrite", action="store_true", help="replace an existing output")
    about = f"whose fragment it is; under {PARTIAL_TREE} it may skip children (default: {_KERNEL})"
    add("--kernel", choices=KERNELS, help=about)
    add_threads_flag(parser)
    add_reading_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    _check_flags(flags)
    options, crew = reading_from(flags), Crew(thread_count(flags.threads))
    pattern = Pattern(flags.fragment, flags.kernel or _KERNEL)
    if is_saved := any(map(is_index, flags.inputs)):
        batches, options, kernel = _from_index(flags.inputs, options)
        pattern = Pattern(flags.fragment, flags.kernel or kernel)
        inputs = [str(Path(flags.inputs[0], name)) for name in FOLDER.entries]
    else:
        # Hits quote their words, so it is the scan that applies the label options.
        files, reading = paths.expand(flags.inputs, options), options.before_transform()
        batches = kept_rows(read_batches(files, reading, crew, mixes_files=True), reading)
        inputs = [*flags.inputs, *parser_files(options)]
    flags.hold(claimed_file(flags.output, TABLE_SUFFIXES, flags.overwrite, inputs))
    scan = Scan(pattern, options)
    with crew, contextlib.closing(batches):
        if flags.count:
            for _ in scan.over(batches):
                pass
        elif flags.output:
            write_hits(scan.hits(batches, crew), flags.output)
        else:
            print_hits(scan.hits(batches, crew))
    show(f"{flags.output}: {scan.total()}" if flags.output else scan.total())
    if scan.rows and not scan.occurrences:
        for reason in scan.reasons_for_none():
            notice(reason)
        if is_saved and options.before_transform() != options:
            notice("an index keeps its label options; to search without them, give the corpus")


def _check_flags(flags: argparse.Namespace) -> None:
    if flags.count and flags.output:
        raise InputError("--count prints only the total, so it takes no -o")
    misplaced = [x for x in flags.inputs if x.lstrip().startswith("(") and not os.path.exists(x)]
    if misplaced and paths.is_file(flags.fragment):
        raise InputError("the fragment comes last: dtk find CORPUS FRAGMENT")
    if misplaced:
        raise InputError(f"{misplaced[0][:60]!r} is no file; give one fragment, all in quotes")


def _from_index(inputs: list[str], options: Options) -> tuple[Batches, Options, str]:
    """Gives a saved index's trees, its label options with those that were given, and its kernel."""
    from dtk.apps.search.index import Index

    if len(inputs) > 1:
        raise InputError(f"{next(filter(is_index, inputs))} is a saved index, so give it alone")
    index, defaults = Index.load(inputs[0]), vars(Options())
    given = {name: x for name, x in vars(options).items() if x != defaults[name]}
    for name in _READ_ALREADY:
        if name in given and given[name] != getattr(index._options, name):
            raise InputError(
                f"{inputs[0]} is a saved index, whose trees were read already; "
                f"leave out --{name.replace('_', '-')}, or give the corpus itself"
            )
    rows = range(len(index))
    batches = (index._trees[rows[first : first + _INDEX_ROWS]] for first in rows[::_INDEX_ROWS])
    return batches, replace(index._options, **given), index.settings["kernel"]

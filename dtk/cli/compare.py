"""Compare corpora by syntax: their similarity, their diversity, and what marks each."""

import argparse
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dtk.apps.labels import NamedLabels
from dtk.base.errors import InputError, held_notices, notice
from dtk.base.settings import thread_count
from dtk.cli.corpora import add_corpus_flags, kernel_from
from dtk.cli.flags import reading_from
from dtk.io import paths
from dtk.io.options import Options
from dtk.io.parsers import parser_files
from dtk.io.reading import read_inputs
from dtk.storage.text_tables import json_text
from dtk.storage.writing import claimed_file, show, whole_file

MEMORY_ADVICE = "compare samples of the corpora, or give --top 0"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "files, folders or globs in quotes; each is a corpus, unless --split-by is given"
    add("inputs", metavar="INPUT", nargs="+", help=about)
    add("-o", "--output", type=Path, help="also write a full report, as .html or .json")
    add("--overwrite", action="store_true", help="replace an existing output")
    about = "split the input into corpora by this column, or by 'file' or 'folder'"
    add("--split-by", metavar="COLUMN", help=about)
    about = "split by the part of that value which this pattern's first group matches"
    add("--split-pattern", metavar="REGEX", help=about)
    about = "what marks a document: a column, 'file', 'folder', or 'none' for runs of sentences"
    add("--documents", metavar="COLUMN", help=f"{about} (default: detected)")
    about = "compare parts of the corpora that have the same sentence lengths"
    add("--equal-length", action="store_true", help=about)
    about = "constructions to list for each corpus (default: 10)"
    add("--top", metavar="N", type=int, default=10, help=about)
    add("--seed", type=int, default=0, help="the seed of the random draws (default: 0)")
    add_corpus_flags(parser, drops_words=True)


def execute(flags: argparse.Namespace) -> None:
    from dtk.apps.comparison.compare import compare  # it loads SciPy

    drops_words = not (flags.keep_words or flags.hide_words)
    options = reading_from(flags, joins_lines=True, drop_words=drops_words)
    settings = kernel_from(flags)
    inputs = [*flags.inputs, *parser_files(options)]
    flags.hold(claimed_file(flags.output, (".html", ".json"), flags.overwrite, inputs))
    # Examples quote their words, so it is `compare` that applies the label options.
    reading, threads = options.before_transform(), thread_count(flags.threads)
    trees: object
    if flags.split_by is None:
        named = zip(_names(flags.inputs), flags.inputs, strict=True)
        trees = {name: read_inputs([given], reading, threads) for name, given in named}
    else:
        _check_disjoint(flags.inputs, reading)
        trees = read_inputs(flags.inputs, reading, threads)
    names = ("split_by", "split_pattern", "documents", "equal_length", "top", "seed", "threads")
    settings |= {name: getattr(flags, name) for name in names}
    with held_notices() as notices:
        found = compare(trees, **settings, **options.tree_keywords())
    for message in notices:
        if message not in found.notes:  # the summary has those
            notice(message)
    if flags.output:
        with whole_file(flags.output) as file:
            if flags.output.suffix.lower() == ".html":
                file.write(found.to_html())
            else:
                print(json_text(found.to_dict(), indent=1), file=file)
    show(str(found))
    if flags.output:
        show(f"\n{flags.output}: the whole report")


def _names(inputs: Sequence[str]) -> list[str]:
    """Names each corpus by its file or folder, or if two would be alike, by the whole input."""
    if repeated := [given for given in inputs if inputs.count(given) > 1]:
        raise InputError(f"{repeated[0]} is given twice")
    short = list(map(_short_name, inputs))
    return list(map(paths.shown_name, short if len(set(short)) == len(inputs) else inputs))


def _short_name(given: str) -> str:
    if given == paths.STDIN:
        return "standard input"
    return NamedLabels("file").name_of(os.path.abspath(given)) if os.path.exists(given) else given


def _check_disjoint(inputs: Sequence[str], options: Options) -> None:
    with held_notices():  # reading gives them
        files = Counter(map(os.path.realpath, paths.expand(inputs, options)))
    if repeated := [file for file, times in files.items() if times > 1]:
        raise InputError(f"{repeated[0]} is given twice, so its sentences would count twice")

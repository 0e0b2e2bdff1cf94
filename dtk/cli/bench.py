"""Time each method on a treebank, and measure its error against the exact kernel."""

import argparse
import json
from pathlib import Path

from dtk.base.errors import InputError
from dtk.base.settings import check_choice, number_in, thread_count
from dtk.cli.flags import (
    add_kernel_flags,
    add_reading_flags,
    encoder_settings,
    reading_from,
    sample_path,
)
from dtk.encoding.encoder import METHODS, Encoder
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.io.parsers import parser_files
from dtk.storage.manifest import SPARSE
from dtk.storage.writing import claimed_file, show, whole_file

_METHODS = (*METHODS, SPARSE)
_SECONDS, _MOST_SECONDS = 24, 3600

MEMORY_ADVICE = "lower --dim, --detail, --threads or DTK_CACHE_MB"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "files, folders, globs, or - for standard input (default: dtk's small sample)"
    add("inputs", metavar="INPUT", nargs="*", help=about)
    add("--json", action="store_true", help="print JSON in place of the table")
    add("-o", "--output", type=Path, help="also write the results to this .json file")
    add("--overwrite", action="store_true", help="replace an existing output")
    about = f"about the most time for the timed rounds (default: {_SECONDS})"
    add("--seconds", type=float, default=_SECONDS, help=about)
    group = parser.add_argument_group("encoders")
    add = group.add_argument
    about = f"some of {','.join(_METHODS)}, with commas (default: all)"
    add("--method", dest="methods", metavar="METHODS", default=",".join(_METHODS), help=about)
    about = "thread counts, with commas (default: 1, 2, 4 and so on, up to one for each core)"
    add("--threads", dest="counts", metavar="COUNTS", help=about)
    about = f"the length of dense vectors (default: {Encoder.dim}), or with --method sparse alone, "
    add("--dim", type=int, help=f"{about}of sparse ones (default: {SparseEncoder.dim})")
    add_kernel_flags(group)
    add_reading_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    from dtk.apps.bench.measure import benchmark  # it loads SciPy
    from dtk.apps.bench.report import summary
    from dtk.apps.bench.workload import Workload

    if not 0 < flags.seconds <= _MOST_SECONDS:
        raise InputError(f"--seconds must be above 0 and at most {_MOST_SECONDS:,}")
    encoders, threads, options = _encoders(flags), _thread_counts(flags.counts), reading_from(flags)
    inputs = flags.inputs or [sample_path()]
    protected = [*inputs, *parser_files(options)]
    flags.hold(claimed_file(flags.output, [".json"], flags.overwrite, protected))
    work = Workload(inputs, options)
    if not flags.inputs:
        work.names = ["dtk's sample"]
    record = benchmark(work, encoders, threads, flags.seconds)
    text = json.dumps(record, indent=1)  # in ASCII, which a terminal shows unchanged
    if flags.output:
        with whole_file(flags.output) as file:
            print(text, file=file)
    show(text if flags.json else summary(record))


def _encoders(flags: argparse.Namespace) -> list[AnyEncoder]:
    names = [check_choice("--method", x.strip(), _METHODS) for x in flags.methods.split(",")]
    if flags.detail is not None and SPARSE not in names:
        raise InputError("--detail is for --method sparse")
    dense, sparse = (encoder_settings(flags, kind) for kind in (Encoder, SparseEncoder))
    if set(names) != {SPARSE}:
        sparse.pop("dim", None)
    return [
        SparseEncoder(**sparse) if name == SPARSE else Encoder(method=name, **dense)
        for name in dict.fromkeys(names)
    ]


def _thread_counts(given: str | None) -> list[int]:
    if given is None:
        cores = thread_count(None)
        return sorted({cores, *(2**power for power in range(cores.bit_length()))})
    texts = map(str.strip, given.split(","))
    return sorted({thread_count(number_in(text) or text) for text in texts})

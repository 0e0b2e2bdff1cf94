"""Parse raw text into a table of trees, keeping the other columns."""

import argparse
import time
from pathlib import Path

from dtk.base.errors import InputError, count, notice
from dtk.base.settings import check_integer
from dtk.cli.flags import add_encoding_flag, add_parser_flags, add_text_flags, parser_from
from dtk.io import paths
from dtk.io.options import ON_ERROR, check_encoding
from dtk.io.parsing import report_failures
from dtk.io.tables import TEXT_FORMATS
from dtk.storage import manifest
from dtk.storage.parse_run import parse_to_file, parse_to_standard_output
from dtk.storage.parse_table import Job, Tally
from dtk.storage.resuming import advice_to_resume
from dtk.storage.writing import show

MEMORY_ADVICE = "lower --processes or --max-chars"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "input",
        metavar="INPUT",
        help="a table, a file with one text on each line, or - for standard input",
    )
    add(
        "-o",
        "--output",
        type=Path,
        help="a .tsv, .csv or .jsonl file; OUTPUT.json records how it was parsed (default: "
        "standard output)",
    )
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--resume", action="store_true", help="continue an interrupted run")
    add(
        "--on-error",
        choices=ON_ERROR,
        default="raise",
        help="stop at a bad row or a text that is too long (default), give it the empty "
        "tree (), or leave it out",
    )
    add("--format", choices=TEXT_FORMATS, help="the input's format (default: detected)")
    add_encoding_flag(parser)
    add_text_flags(parser)
    add_parser_flags(parser, "spacy")


def execute(flags: argparse.Namespace) -> None:
    job, started = _job(flags), time.perf_counter()
    if flags.output is None:
        _report(job, parse_to_standard_output(job))
        return
    with advice_to_resume(flags.output):
        tally, already = parse_to_file(
            job, flags.output, resume=flags.resume, overwrite=flags.overwrite
        )
    _report(job, tally, f"; {manifest.path_for(flags.output)} lists them")
    show(
        f"{flags.output}: {count(tally.rows, 'row')}, {len(tally.failures):,} failed, "
        f"in {time.perf_counter() - started:.1f} s"
        + (f", {already:,} done before" if already else "")
    )


def _job(flags: argparse.Namespace) -> Job:
    parser = parser_from(flags)
    if flags.resume and flags.output is None:
        raise InputError("--resume needs an output file; name it with -o")
    if flags.input != paths.STDIN and not Path(flags.input).exists():
        raise paths.MissingInputError(f"{flags.input}: there is no such file")
    if flags.input != paths.STDIN and Path(flags.input).is_dir():
        raise InputError(f"{flags.input}: it is a folder, and dtk parse takes one file at a time")
    return Job(
        file=flags.input,
        format=flags.format,
        encoding=check_encoding(flags.encoding) if flags.encoding else None,
        header=flags.header,
        text_columns=flags.text_column,
        on_error=flags.on_error,
        parser=parser,
        processes=check_integer("--processes", flags.processes, 1, 1024),
    )


def _report(job: Job, tally: Tally, where_listed: str = "") -> None:
    if tally.errors:
        result = "skipped" if job.on_error == "skip" else "empty trees for"
        rows = count(len(tally.errors), "bad row")
        notice(f"{result} {rows}; the first is {tally.errors[0]['error']}{where_listed}")
    failures = [failure["error"] + where_listed for failure in tally.failures]
    report_failures(failures, tally.examples, "empty trees")

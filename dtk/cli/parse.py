"""Parse raw text into a table of trees, keeping the other columns."""

import argparse
import time
from pathlib import Path

from dtk.base.errors import InputError, count
from dtk.cli.flags import add_reading_flags, reading_from
from dtk.io import paths
from dtk.storage.cluster import DaskWorkers
from dtk.storage.parses import TREE_COLUMN, ParseJob
from dtk.storage.writing import show

MEMORY_ADVICE = "lower --processes or --max-chars"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="tables, files with one text on each line, folders, globs, or - for standard input",
    )
    add(
        "-o",
        "--output",
        type=Path,
        help="a .tsv, .csv, .jsonl or .parquet file; OUTPUT.json records how it was parsed "
        "(default: standard output)",
    )
    about = f"the name of the new column (default: {TREE_COLUMN})"
    add("--tree-column", metavar="NAME", default=TREE_COLUMN, help=about)
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--resume", action="store_true", help="continue an interrupted run")
    add("--scheduler", metavar="ADDRESS", help="run the parser on this Dask cluster")
    add_reading_flags(parser, of_files_only=True, default_parser="spacy")


def execute(flags: argparse.Namespace) -> None:
    reading, started = reading_from(flags, assumes_text=True), time.perf_counter()
    if flags.resume and flags.output is None:
        raise InputError("--resume needs an output file; name it with -o")
    files = paths.expand(flags.inputs)
    with DaskWorkers(flags.scheduler) as cluster:
        workers = cluster if flags.scheduler else None
        job = ParseJob(files, flags.output, reading, flags.tree_column, workers)
        if flags.output is None:
            job.print()
            return
        already = job.run(resume=flags.resume, overwrite=flags.overwrite)
    show(
        f"{flags.output}: {count(job.record['rows'], 'row')}, "
        f"{len(job.record['failures']):,} failed, in {time.perf_counter() - started:.1f} s"
        + (f", {already:,} done before" if already else "")
    )

"""Parse raw text into a table of trees, keeping the other columns."""

import argparse
import contextlib
import itertools
import sys
import time
from pathlib import Path

from dtk.base.errors import InputError, count
from dtk.base.progress import progress_bar
from dtk.base.settings import check_integer
from dtk.cli.flags import add_parser_flags, add_text_flags
from dtk.io import paths, texts
from dtk.io.options import check_encoding
from dtk.io.source import Source
from dtk.io.writing import TABLE_SUFFIXES, check_output, show, table_writer
from dtk.parsing.parsers import Parser
from dtk.parsing.running import parse_all, report_failures


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "input", metavar="INPUT", help="a table, a file of one text a line, or - for standard input"
    )
    add("-o", "--output", type=Path, help="a .tsv, .csv or .jsonl file (default: standard output)")
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--format", choices=texts.FORMATS, help="of the input (default: by its name, or else text)")
    add("--encoding", help="for text that is neither UTF-8 nor UTF-16, such as cp1252")
    add_text_flags(parser, "--column")
    add_parser_flags(parser, "spacy")


def execute(flags: argparse.Namespace) -> None:
    parser, started = Parser.named(flags.parser, flags.parser_model), time.perf_counter()
    check_output(flags.output, TABLE_SUFFIXES, flags.overwrite, [flags.input, *parser.files()])
    processes = check_integer("--processes", flags.processes, 1, 1024)
    if flags.input != paths.STDIN and not Path(flags.input).exists():
        raise paths.MissingInputError(f"{flags.input}: there is no such file")
    with contextlib.ExitStack() as stack:
        is_piped = flags.input == paths.STDIN
        stream = sys.stdin.buffer if is_piped else stack.enter_context(open(flags.input, "rb"))
        name = "standard input" if is_piped else flags.input
        source = Source(name, stream, check_encoding(flags.encoding) if flags.encoding else None)
        table = texts.read_table(source, flags.format, flags.header)
        columns = [texts.find_column(name, table.names, wanted) for wanted in flags.text_column]
        columns = columns or texts.choose_text(name, table.head, table.names, None)
        if "tree" in table.names:
            raise InputError(f"{name}: it has a column 'tree' already")
        write = stack.enter_context(
            table_writer(flags.output, [*table.names, "tree"], for_spreadsheets=False)
        )
        rows, ahead = itertools.tee(table.rows)
        results = parse_all(
            parser, (texts.text_of(cells, columns) for _, cells in ahead), processes
        )
        stack.callback(results.close)
        done, failures = 0, []
        for (line, cells), parsed in progress_bar(zip(rows, results, strict=True), "texts"):
            write({**cells, "tree": parsed.brackets})
            done += 1
            if parsed.fault:
                failures.append(f"{name}, line {line}: {parsed.fault}")
        report_failures(failures, done, "empty trees")
    if flags.output:
        seconds = time.perf_counter() - started
        show(f"{flags.output}: {count(done, 'row')}, {len(failures):,} failed, in {seconds:.1f} s")

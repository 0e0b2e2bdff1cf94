"""Turns the rows of a table of texts into the same rows with a tree each."""

import contextlib
import itertools
import sys
import warnings
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tqdm import tqdm

from dtk.base.errors import InputError, InputWarning
from dtk.io import paths, texts
from dtk.io.parsers import Parser
from dtk.io.parsing import Parsed, batched, parse_batches
from dtk.io.source import Source
from dtk.io.tables import read_text_table
from dtk.storage.writing import TableWriter, unwritable

TREE_COLUMN = "tree"


@dataclass(frozen=True)
class Job:
    """What `dtk parse` is asked to read and to parse."""

    file: str
    format: str | None
    encoding: str | None
    header: bool | None
    text_columns: Sequence[str]  # as the user gave them; none if they are to be chosen
    on_error: str
    parser: Parser
    processes: int


@dataclass
class Tally:
    """The input's first `examples` have become the output's first `rows`."""

    examples: int = 0
    rows: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)  # bad rows
    failures: list[dict[str, Any]] = field(default_factory=list)  # sound rows with no parse

    def check_any_parsed(self) -> None:
        if len(self.errors) + len(self.failures) == self.examples:
            first = min(self.errors + self.failures, key=lambda entry: entry["example"])
            raise InputError(f"no text could be parsed; the first is {first['error']}")


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]
    text: str  # empty in a bad row
    fault: str | None


class InputTable:
    """An open input, to be written in the format that `suffix` names. It is read once."""

    def __init__(self, job: Job, source: Source, suffix: str) -> None:
        self._job, self._source, self._suffix = job, source, suffix
        self._table = read_text_table(source, job.format, job.header)
        names = self._table.names
        given = [texts.find_column(source.name, names, wanted) for wanted in job.text_columns]
        self.text_columns = given or texts.choose_text(source.name, self._table.head, names, None)
        if TREE_COLUMN in names:
            raise InputError(f"{source.name}: it has a column {TREE_COLUMN!r} already")
        self.output_names = [*names, TREE_COLUMN]

    def rows(self) -> Iterator[Row]:
        """Raises at the first row that is to stop the run."""
        job = self._job
        for line, cells, fault in self._table.rows:
            if TREE_COLUMN in cells:
                raise self._source.error(line, f"it has a column {TREE_COLUMN!r} already")
            if cause := unwritable(cells, self._suffix, self.output_names):
                raise self._source.error(line, cause)
            text = texts.text_of(cells, self.text_columns)
            fault = fault or job.parser.oversize(text)
            if fault and job.on_error == "raise":
                raise self._source.error(line, fault)
            yield Row(line, cells, "" if fault else text, fault)

    def parse_into(
        self, writer: TableWriter, tally: Tally, total: int | None
    ) -> Generator[None, None, None]:
        """Goes on from `tally`, and yields after each batch: only there may a later run go on."""
        rest = itertools.islice(self.rows(), tally.examples, None)
        batches, ahead = itertools.tee(batched(rest, lambda row: len(row.text)))
        to_parse = ([row.text for row in batch] for batch in ahead)
        parsing = parse_batches(self._job.parser, to_parse, self._job.processes)
        with contextlib.closing(parsing), _progress(tally.examples, total) as bar:
            for batch, results in zip(batches, parsing, strict=True):
                for row, parsed in zip(batch, results, strict=True):
                    self._write(row, parsed, writer, tally)
                bar.update(len(batch))
                yield

    def _write(self, row: Row, parsed: Parsed, writer: TableWriter, tally: Tally) -> None:
        if cause := row.fault or parsed.fault:
            entry = {"example": tally.examples, "error": str(self._source.error(row.line, cause))}
            (tally.errors if row.fault else tally.failures).append(entry)
        if not (row.fault and self._job.on_error == "skip"):
            writer.write({**row.cells, TREE_COLUMN: parsed.brackets})
            tally.rows += 1
        tally.examples += 1


@contextlib.contextmanager
def open_table(job: Job, suffix: str) -> Iterator[InputTable]:
    if job.file == paths.STDIN:
        yield InputTable(job, Source("standard input", sys.stdin.buffer, job.encoding), suffix)
        return
    with open(job.file, "rb") as stream:
        yield InputTable(job, Source(job.file, stream, job.encoding), suffix)


def read_through(job: Job, suffix: str) -> int:
    """Counts the rows, and so meets a bad one now and not hours later."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # the real reading gives them
        with open_table(job, suffix) as table:
            return sum(1 for _ in table.rows())


def _progress(done: int, total: int | None) -> "tqdm[Any]":
    hidden = not sys.stderr.isatty()
    return tqdm(initial=done, total=total, unit=" texts", disable=hidden, leave=False)

"""The job of `dtk parse`: batches of texts become the same rows with a tree each, in a table."""

import contextlib
import io
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dtk.base.errors import InputError, count, held_notices, import_extra, notice
from dtk.base.settings import check_choice
from dtk.io.batches import WORD_ORDER
from dtk.io.options import RAW_FORMATS, TABLE_FORMATS, Options
from dtk.io.parsing import Workers, parse_batches, report_failures
from dtk.io.paths import Files, is_regular
from dtk.io.reading import read_batches
from dtk.storage.manifest import Manifest, fingerprint
from dtk.storage.output import Job, Outcome, Results
from dtk.storage.text_tables import TableWriter, unwritable
from dtk.storage.writing import (
    TABLE_SUFFIXES,
    ParquetWriter,
    check_file,
    check_suffix,
    table_suffix,
    whole_file,
)
from dtk.trees.treebank import Cells, Treebank, own_name

TREE_COLUMN = "tree"
_HEAD_BATCHES = 32  # about 1,000 rows, from which a pipe's columns are taken


class ParseJob(Job):
    """Parses here or on `workers`, and writes one table. With no `output`, use `print`."""

    format, version = "dtk-parse", 2

    def __init__(
        self,
        files: Files,
        output: Path | None,
        reading: Options,
        tree_column: str,
        workers: Workers | None,
    ) -> None:
        super().__init__(files, output, reading)
        if reading.format:
            check_choice("--format", reading.format, (*TABLE_FORMATS, *RAW_FORMATS))
        if reading.column is not None or not tree_column.strip():
            raise InputError("name the text with --text-column, and the trees with --tree-column")
        if output:
            check_suffix(output, (*TABLE_SUFFIXES, ".parquet"))
        self._suffix, self._workers, self._tree = table_suffix(output), workers, tree_column
        # Only dependencies can cross, so that the trees lose their words' order.
        self._added = [tree_column, *[tree_column + WORD_ORDER] * (reading.parser == "spacy")]
        self._names: dict[str, None] = {}  # of the input's columns
        self._file_column: list[str] = []  # its name, if the table has one

    def print(self) -> None:
        """Writes the table to standard output."""
        self._start_record()
        with whole_file(None) as file:
            self._table = TableWriter(file, self._suffix, self._header)
            self._table.write_header()
            self._write_rest()
        self._check_rows()
        self._tell("")

    def _check_replaceable(self) -> None:
        check_file(self.staging.output, overwrite=True)
        if os.path.lexists(record := self.staging.published) and not self._is_own_record(record):
            raise InputError(
                f"{record} is in the way, and is not a record that dtk parse made; "
                "move it, or name another output"
            )

    def _settings(self) -> Manifest:
        """Reads the inputs through for their columns, and so meets a bad row before any parsing."""
        reading, text_columns, rows = self.reading, dict[str, None](), 0

        def survey(batch: Treebank) -> None:
            self._names.update((name, None) for cells in batch._cells for name in cells)
            text_columns.update(dict.fromkeys(batch._text_columns))
            self._check_columns(batch)

        if regular := Files(filter(is_regular, self.files)):
            with held_notices():  # the real reading gives them
                for batch in read_batches(regular, reading, parses=False):
                    survey(batch)
                    rows += len(batch)
        self._total = rows if regular == self.files else None
        self._unread = read_batches(self.files, reading, parses=False)
        self._head = [] if self._total else list(itertools.islice(self._unread, _HEAD_BATCHES))
        for batch in self._head:
            survey(batch)
        if len(self.files) > 1 or reading.format == "document":
            self._file_column = [own_name("file", [*self._names, *self._added])]
        self._header = [*self._names, *self._file_column, *self._added]
        given = ("format", "encoding", "header", "on_error", "max_chars")
        options = {name: getattr(reading, name) for name in given} | reading.rare_keywords()
        options["text_columns"] = [*text_columns]
        return {"reading": options, "tree_column": self._tree, "columns": self._header}

    def _check_columns(self, batch: Treebank) -> None:
        """Raises for a row with a cell that the table would lose."""
        for row, cells in enumerate(batch._cells):
            cause = self._suffix != ".parquet" and unwritable(cells, self._suffix, self._names)
            if taken := cells.keys() & {self._tree, self._tree + WORD_ORDER, *self._file_column}:
                cause = f"it has a column {min(taken)!r} already; name another with --tree-column"
            if cause:
                raise InputError(f"{batch._place(row)}: {cause}")

    def _results(self) -> Results:
        done, parquet = self.record["examples"], None
        if self._suffix == ".parquet":  # the added cells wait as JSON, to be joined to the others
            origins = ["file"] if self._file_column else []
            self._parquet = parquet = ParquetWriter(self.staging, origins, self._added)
            self._added_rows = self._staged("rows")
            self._table = TableWriter(self._added_rows, ".jsonl", self._added)
        elif self.output:
            self._table = TableWriter(self._staged("vectors"), self._suffix, self._header)
            if not done:
                self._table.write_header()
        texts = itertools.chain(self._head, self._unread)
        batches = parse_batches(texts, self.reading, self._workers, done, self._total)
        with contextlib.closing(self._unread), contextlib.closing(batches):
            for batch in map(parquet.carry, batches) if parquet else batches:
                if (done := done - len(batch)) < 0:  # a run stops only between two batches
                    self._check_columns(batch)
                    examples = Counter(batch._inputs)
                    yield (
                        list(self._rows(batch)),
                        Outcome(examples, batch._errors, {**batch._failures}),
                    )

    def _staged(self, name: str) -> io.TextIOWrapper:
        file = self.staging.open(name)
        return io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="", write_through=True)

    def _rows(self, batch: Treebank) -> Iterator[Cells]:
        forest = batch._forest
        for row, (cells, file) in enumerate(zip(batch._cells, batch._files(), strict=True)):
            if row in batch._errors and self.reading.on_error == "skip":
                continue
            values = forest.print(row), " ".join(map(str, forest.word_order(row)))
            added = dict(zip(self._added, values, strict=False))
            yield (
                added
                if self._suffix == ".parquet"
                else cells | dict.fromkeys(self._file_column, file) | added
            )

    def _store(self, rows: list[Cells], outcome: Outcome) -> None:
        for row in rows:
            self._table.write(row)

    def _finish(self) -> None:
        if self._suffix == ".parquet":
            self._parquet.write(self._added_groups(), self._skipped)
        self.record["output"] = _size_and_digest(self.staging.vectors)

    def _added_groups(self) -> Iterator[dict[str, Any]]:
        arrow, path = import_extra("pyarrow", "parquet"), self.staging.folder / "rows"
        self._added_rows.flush()
        size = self._parquet.group_rows(self.record["rows"], path.stat().st_size)
        with path.open("rb") as file:
            while rows := list(map(json.loads, itertools.islice(file, size))):
                yield {name: arrow.array([row[name] for row in rows]) for name in self._added}

    def _read_finished(self) -> Manifest:
        """Reads the record, and fills in what version 1 leaves unsaid."""
        record = super()._read_finished()
        if record["format_version"] == 1:
            inputs = [record["input"] | {"examples": record["examples"]}]
            record |= {"inputs": inputs, "tree_column": TREE_COLUMN, "columns": self._header}
        return record

    def _check_finished(self) -> None:
        if self.record["output"] != _size_and_digest(self.staging.output):
            raise self._cannot_resume("it changed after it was written")

    def _tell(self, where_listed: str) -> None:
        if errors := [entry["error"] + where_listed for entry in self.record["errors"]]:
            result = "skipped" if self.reading.on_error == "skip" else "empty trees for"
            notice(f"{result} {count(len(errors), 'bad row')}; the first is {errors[0]}")
        failures = [entry["error"] + where_listed for entry in self.record["failures"]]
        report_failures(failures, self.record["examples"], "empty trees")


def _size_and_digest(path: Path) -> Manifest:
    found = fingerprint(str(path))
    return {"bytes": found["bytes"], "sha256": found["sha256"]}

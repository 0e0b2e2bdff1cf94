"""Spells rows as CSV, TSV or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Collection, Sequence
from typing import IO, Any

from dtk.base.errors import InputError, notice
from dtk.base.terminal import printable

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def unwritable(row: dict[str, Any], suffix: str, names: Collection[str]) -> str | None:
    """Says why a table with these columns cannot hold `row`, if it cannot."""
    if suffix != ".jsonl" and (late := row.keys() - set(names)):
        return f"only later rows have {min(late)!r}; write .jsonl to keep it"
    return None


class TableWriter:
    """Writes rows to an open file, in the format that one of `TABLE_SUFFIXES` names."""

    def __init__(self, file: IO[str], suffix: str, names: Sequence[str]) -> None:
        self._file, self._suffix, self._names = file, suffix, names
        self._guards_formulas = suffix == ".csv"
        self._has_replaced_tabs = False
        self._is_terminal = file.isatty()

    def write_header(self) -> None:
        if self._suffix != ".jsonl":
            self._write_cells(self._names)

    def write(self, row: dict[str, Any]) -> None:
        if cause := unwritable(row, self._suffix, self._names):
            raise InputError(cause)
        if self._suffix == ".jsonl":
            print(json.dumps(row, ensure_ascii=False, default=str), file=self._file)
        else:
            self._write_cells([row.get(name) for name in self._names])

    def _write_cells(self, values: Sequence[Any]) -> None:
        line = io.StringIO()
        csv.writer(line, "excel" if self._suffix == ".csv" else "excel-tab").writerow(
            map(self._cell, values)
        )
        # Told to end rows on a line feed, the csv module would not quote a carriage return.
        text = line.getvalue().removesuffix("\r\n")
        print(printable(text) if self._is_terminal else text, file=self._file)

    def _cell(self, value: Any) -> str:
        text = _as_text(value).replace("\0", r"\x00")  # a file with a NUL does not pass for text
        if self._guards_formulas and _is_formula(text):
            return "'" + text
        if self._suffix == ".tsv" and "\t" in text and ("\n" in text or "\r" in text):
            if not self._has_replaced_tabs:
                notice("tabs became spaces in cells of several lines; .csv and .jsonl keep them")
            self._has_replaced_tabs = True
            return text.replace("\t", " ")  # or a reader could take its lines for rows
        return text


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)

"""Spells rows as CSV, TSV or JSON Lines."""

import json
import re
from collections.abc import Collection, Sequence
from typing import IO, Any

from dtk.base.errors import InputError, notice
from dtk.base.terminal import printable
from dtk.io.formulas import guarded


def json_text(value: Any, **layout: Any) -> str:
    """Spells a value as JSON, which has no NaN. That becomes null, and an infinity its name."""
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False, **layout)
    except ValueError:
        loose = json.dumps(value, default=str)
        return json_text(json.loads(loose, parse_constant=_as_constant), **layout)


def _as_constant(name: str) -> str | None:
    return None if name == "NaN" else name


def unwritable(row: dict[str, Any], suffix: str, names: Collection[str]) -> str | None:
    """Says why a table with these columns cannot hold `row`, if it cannot."""
    if suffix != ".jsonl" and (late := row.keys() - set(names)):
        return f"only later rows have {min(late)!r}; write .jsonl to keep it"
    return None


class TableWriter:
    """Writes rows to an open file, in the format that one of `TABLE_SUFFIXES` names."""

    def __init__(self, file: IO[str], suffix: str, names: Sequence[str]) -> None:
        self._file, self._suffix, self._names = file, suffix, names
        self._separator = "," if suffix == ".csv" else "\t"
        self._needs_quotes = re.compile(f'^ |["\r\n{self._separator}]').search
        self._has_replaced_tabs = False
        self._is_terminal = file.isatty()

    def write_header(self) -> None:
        if self._suffix != ".jsonl":
            self._write_cells(self._names)

    def write(self, row: dict[str, Any]) -> None:
        if cause := unwritable(row, self._suffix, self._names):
            raise InputError(cause)
        if self._suffix == ".jsonl":
            print(json_text(row), file=self._file)
        else:
            self._write_cells([row.get(name) for name in self._names])

    def _write_cells(self, values: Sequence[Any]) -> None:
        # A file with a NUL does not pass for text.
        cells = [guarded(_as_text(value).replace("\0", r"\x00")) for value in values]
        text = self._joined(cells)
        if self._separator == "\t" and "\t" in "".join(cells) and self._passes_for_rows(text):
            if not self._has_replaced_tabs:
                notice("tabs became spaces in cells of several lines; .csv and .jsonl keep them")
            self._has_replaced_tabs = True
            text = self._joined([cell.replace("\t", " ") for cell in cells])
        print(printable(text) if self._is_terminal else text, file=self._file)

    def _joined(self, cells: Sequence[str]) -> str:
        """Joins cells in a row, quoted as in RFC 4180 and also where one starts with a space."""
        quoted = ('"' + x.replace('"', '""') + '"' if self._needs_quotes(x) else x for x in cells)
        return self._separator.join(quoted) or '""'

    def _passes_for_rows(self, text: str) -> bool:
        """Whether a row of TSV has several lines, and the first could pass for a whole row."""
        first, *others = re.split("[\r\n]", text, maxsplit=1)
        is_whole = 0 < first.count("\t") >= len(self._names) - 1 or re.search(r"\t *\(", first)
        return bool(others and is_whole)


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json_text(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)

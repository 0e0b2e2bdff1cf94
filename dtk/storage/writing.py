"""Small outputs that appear whole or not at all: tables, and single files of text."""

import contextlib
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from dtk.base.errors import InputError, notice
from dtk.base.files import destination, replacing
from dtk.base.terminal import printable
from dtk.io.paths import protect_inputs

TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def check_output(
    path: Path | None, suffixes: Sequence[str], overwrite: bool, inputs: Sequence[str]
) -> None:
    """Before the work starts. None is standard output."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in {', '.join(suffixes)}")
    protect_inputs(path, inputs)
    target = destination(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder, and the output is a file")
    if target.exists() and not overwrite:
        raise InputError(f"{path} exists; replace it with --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def whole_file(path: Path | None) -> Iterator[IO[str]]:
    """None is standard output."""
    if path is None:
        with _standard_output() as file:
            yield file
        return
    with replacing(path) as draft, open_text(draft, "w") as file:
        yield file


def open_text(path: Path, mode: str) -> IO[str]:
    """For writing: UTF-8 with line feeds, whatever the system's habits."""
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


def show(text: str) -> None:
    """Prints a command's result."""
    with _standard_output() as file:
        print(printable(text), file=file)


@contextlib.contextmanager
def _standard_output() -> Iterator[IO[str]]:
    try:
        yield sys.stdout
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end]
        raise OSError(
            f"standard output is in {error.encoding}, which lacks {text!a}; "
            "set PYTHONIOENCODING=utf-8:backslashreplace"
        ) from None


@contextlib.contextmanager
def table_writer(
    path: Path | None, names: Sequence[str]
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """A CSV cell that would run as a formula gets an apostrophe first."""
    with whole_file(path) as file:
        writer = TableWriter(file, table_suffix(path), names)
        writer.write_header()
        yield writer.write


def table_suffix(path: Path | None) -> str:
    """Standard output gets TSV."""
    return path.suffix.lower() if path else ".tsv"


def unwritable(row: dict[str, Any], suffix: str, names: Sequence[str]) -> str | None:
    """Why a table with these columns cannot hold `row`, if it cannot."""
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

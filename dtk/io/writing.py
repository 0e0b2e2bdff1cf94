"""Small outputs that appear whole or not at all: tables, and single files of text."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from dtk.base.errors import InputError, notice
from dtk.base.files import destination, replacing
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
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def show(text: str) -> None:
    """Prints a command's result."""
    with _standard_output() as file:
        print(text, file=file)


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
    path: Path | None, names: Sequence[str], *, for_spreadsheets: bool
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """With `for_spreadsheets`, a CSV cell that would run as a formula gets an apostrophe first."""
    suffix = path.suffix.lower() if path else ".tsv"

    separator, has_spaced = "," if suffix == ".csv" else "\t", False

    def cell(value: Any) -> str:
        nonlocal has_spaced
        if isinstance(value, list | dict):
            value = json.dumps(value, ensure_ascii=False, default=str)
        text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
        if is_formula and for_spreadsheets and suffix == ".csv":
            text = "'" + text
        has_lines = "\n" in text or "\r" in text
        if has_lines and separator == "\t" and "\t" in text:  # a reader could take it for rows
            text, has_spaced = text.replace("\t", " "), True
        if has_lines or separator in text or '"' in text:
            text = '"' + text.replace('"', '""') + '"'
        return "" if value is None else text

    with whole_file(path) as file:

        def write(row: dict[str, Any]) -> None:
            if suffix == ".jsonl":
                print(json.dumps(row, ensure_ascii=False, default=str), file=file)
            elif late := row.keys() - set(names):
                raise InputError(f"only later rows have {min(late)!r}; write .jsonl to keep it")
            else:
                print(separator.join(cell(row.get(name)) for name in names), file=file)

        if suffix != ".jsonl":
            print(separator.join(map(cell, names)), file=file)
        yield write
    if has_spaced:
        notice("tabs became spaces in cells of several lines; .csv and .jsonl keep them")

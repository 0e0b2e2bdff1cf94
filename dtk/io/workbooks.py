"""The rows of an .xlsx file, with each cell as the text that a CSV file would hold."""

import contextlib
import datetime
import io
import warnings
from collections.abc import Iterator
from typing import Any

from dtk.base.errors import InputError, import_extra, notice
from dtk.io.grid import Row
from dtk.io.source import Source


def workbook_rows(source: Source) -> list[Row]:
    """Of the first visible sheet that has any, without the blank ones."""
    openpyxl = import_extra("openpyxl", "xlsx")
    content = source.binary.read()
    with _named_errors(source):
        values, formulas = (
            openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
            for data_only in (True, False)
        )
        sheets = sorted(values.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        filled = [sheet.title for sheet in sheets if any(map(_is_filled, _rows(sheet)))]
        filled = filled or [sheets[0].title]
        pairs = zip(_rows(values[filled[0]]), _rows(formulas[filled[0]]), strict=True)
        # A formula has no value until a spreadsheet has run it. Programs store "=text" so.
        cells = [[a or b for a, b in zip(*pair, strict=True)] for pair in pairs]
        cells = [list(map(openpyxl.utils.escape.unescape, row)) for row in cells]
    if filled[1:]:
        others = ", ".join(map(repr, filled[1:]))
        notice(f"{source.name}: read the sheet {filled[0]!r}, and passed over {others}")
    used = [i for row in cells for i, cell in enumerate(row) if cell.strip()] or [0]
    start, end = min(used), max(used) + 1
    return [
        Row(number, [*row, *[""] * end][start:end])
        for number, row in enumerate(cells, 1)
        if _is_filled(row)
    ]


@contextlib.contextmanager
def _named_errors(source: Source) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            yield
    except MemoryError:
        raise
    except Exception as error:  # of zipfile, the XML parser and openpyxl, with no common base
        raise InputError(f"{source.name}: it is not a valid .xlsx file: {error}") from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs record them wrongly
    return (list(map(_as_text, row)) for row in sheet.iter_rows(values_only=True))


def _is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(getattr(value, "text", value))  # an array formula has .text

"""Excel's workbooks: chooses a sheet, and gives its cells as CSV would hold them."""

import contextlib
import datetime
import functools
import io
import operator
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from dtk.base.errors import InputError, errors_at, import_extra, notice
from dtk.io.cells import SAMPLE_ROWS, rows_with_trees
from dtk.io.headers import Row
from dtk.io.options import Options
from dtk.io.source import Source
from dtk.trees.treebank import find_name

_REMARKS = re.compile(r"read[ _-]?me|about|cover|info|instructions|notes?|title", re.IGNORECASE)
_MOST_REMARKS = 10  # cells on such a sheet
_PLAIN_COLUMNS = 256  # further right than this from the table's start, empty columns are left out
_MOST_EMPTY_CELLS = 10_000_000  # unless a tenth of the table is filled
_REFERENCE = re.compile(r"(.+!)?\$?[A-Z]{1,3}(\$?[1-9]\d*|(?=:))(:\$?[A-Z]{1,3}(\$?[1-9]\d*)?)?")

_Filled = dict[int, dict[int, str]]  # the cells that are not empty, by row and column from 1


def workbook_rows(source: Source, options: Options) -> list[Row]:
    """Gives the filled rows of the sheet that the options name, or of the only one with data."""
    openpyxl = import_extra("openpyxl", "xlsx")
    with _named_errors(source):
        parts = zipfile.ZipFile(io.BytesIO(source.content)).infolist()
        source.check_unpacked(sum(part.file_size for part in parts))
        values, formulas = (
            openpyxl.load_workbook(io.BytesIO(source.content), read_only=True, data_only=data_only)
            for data_only in (True, False)
        )
        title = _chosen_sheet(values, source.name, options)
        cells = _texts(values[title], formulas[title], source.name)
    return _as_table(cells, source.name)


@contextlib.contextmanager
def _named_errors(source: Source) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # of zipfile, the XML parser and openpyxl, with no common base
        raise InputError(f"{source.name}: it is not a valid .xlsx file: {error}") from None


def _chosen_sheet(book: Any, name: str, options: Options) -> str:
    """Gives the title of the sheet to read, and raises if several could be meant.

    Hidden sheets do not count. Nor do remarks or, if only trees will do, sheets that have none.
    """
    titles = [sheet.title for sheet in book.worksheets]
    if options.sheet is not None:
        with errors_at(name):
            index = find_name(titles, options.sheet)
        if index is None:
            choices = ", ".join(map(repr, titles))
            raise InputError(f"{name}: it has no sheet {options.sheet!r}; --sheet takes {choices}")
        return str(titles[index])
    heads = {title: head for title in titles if (head := _head(book[title]))}
    found = [title for title in heads if book[title].sheet_state == "visible"] or [*heads]
    if options.wants_trees and not options.parser:
        found = [title for title in found if rows_with_trees(heads[title])] or found
    else:
        found = [title for title in found if not _is_remark(title, heads[title])] or found
    if len(found) > 1:
        raise InputError(
            f"{name}: several sheets hold data; choose one with --sheet (sheet= in Python): "
            + ", ".join(map(repr, found))
        )
    if others := ", ".join(repr(title) for title in heads if title not in found):
        notice(f"{name}: read the sheet {found[0]!r}, and passed over {others}")
    return str([*found, *titles][0])


def _is_remark(title: str, head: list[list[str]]) -> bool:
    """Whether a sheet has one row, or has a title such as "Read me" and a few lines."""
    cells = sum(map(len, head))
    return len(head) == 1 or (cells <= _MOST_REMARKS and bool(_REMARKS.fullmatch(title.strip())))


def _head(sheet: Any) -> list[list[str]]:
    """Gives the filled cells of the first filled rows."""
    head: list[list[str]] = []
    for cells in _stored_cells(sheet):
        if texts := [text for cell in cells if (text := _as_text(cell.value)).strip()]:
            head.append(texts)
        if len(head) == SAMPLE_ROWS:
            break
    return head


def _stored_cells(sheet: Any) -> Iterator[list[Any]]:
    """Gives each row's cells, without those that openpyxl puts in the gaps."""
    gap = import_extra("openpyxl.cell.read_only", "xlsx").EMPTY_CELL
    sheet.reset_dimensions()  # some programs record them wrongly
    return (list(filter(functools.partial(operator.is_not, gap), row)) for row in sheet.iter_rows())


def _texts(values: Any, formulas: Any, name: str) -> _Filled:
    """Reads one sheet, which is given with its formulas' saved values and with their source."""
    unescape = import_extra("openpyxl.utils.escape", "xlsx").unescape
    filled: _Filled = {}
    for pair in zip(_stored_cells(values), _stored_cells(formulas), strict=True):
        for cell, written in zip(*pair, strict=True):
            text = _as_text(cell.value)
            # A formula whose result is an empty text has the type "str". With no type, it has never
            # been run. That is how pandas and openpyxl store any text that starts with "=".
            if cell.value is None and written.data_type == "f" and cell.data_type == "n":
                text = _as_text(written.value)
                if _computes(text):
                    raise InputError(
                        f"{name}, cell {cell.coordinate}: its formula has no saved result; save "
                        "the file from a spreadsheet program, or if that is text, write CSV"
                    )
            if text:
                filled.setdefault(cell.row, {})[cell.column] = unescape(text)
    return filled


def _computes(formula: str) -> bool:
    """Whether it calls a function or refers to cells, as no prose that starts with "=" does."""
    tokenizer = import_extra("openpyxl.formula.tokenizer", "xlsx")
    try:
        tokens = tokenizer.Tokenizer(formula).items
    except (IndexError, tokenizer.TokenizerError):
        return False
    operands = [token.value for token in tokens if token.subtype == "RANGE"]
    calls = any(token.type == "FUNC" for token in tokens)
    return bool(calls or operands) and all(map(_REFERENCE.fullmatch, operands))


def _as_table(filled: _Filled, name: str) -> list[Row]:
    """Pads the rows to one width. A stray cell far to the right adds only its own column."""
    used = {column for row in filled.values() for column, text in row.items() if text.strip()}
    if not used:
        return []
    first = min(used)
    near = max(column for column in used if column < first + _PLAIN_COLUMNS)
    columns, cells = sorted({*used, *range(first, near)}), sum(map(len, filled.values()))
    if len(filled) * len(columns) - cells > max(_MOST_EMPTY_CELLS, 9 * cells):
        raise InputError(
            f"{name}: its {cells:,} cells are scattered over {len(filled):,} rows and "
            f"{len(columns):,} columns, and the limit is {_MOST_EMPTY_CELLS:,} empty cells"
        )
    return [
        Row(number, [row.get(column, "") for column in columns])
        for number, row in filled.items()
        if any(map(str.strip, row.values()))
    ]


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(getattr(value, "text", value))  # an array formula has .text

"""Tables of raw text in any format, and the formats that are not text: Parquet and spreadsheets."""

import contextlib
import datetime
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError, import_extra, notice
from dtk.io.batches import Batcher, Record, record_of_cell
from dtk.io.cells import SAMPLE_ROWS, rows_with_trees, tree_columns, unique_names
from dtk.io.corenlp import is_corenlp_document
from dtk.io.delimited import Grid, sample
from dtk.io.headers import Layout, Row, text_layout, tree_layout
from dtk.io.json_tables import json_rows
from dtk.io.options import Options
from dtk.io.source import Source
from dtk.trees.treebank import Treebank

_ZHANG_NAMES = {2: ["label", "text"], 3: ["label", "title", "text"]}


def text_rows(source: Source, format: str, batcher: Batcher) -> Iterator[Record]:
    """Gives the rows of a table of raw text. Plain lines, or a document, are a column `text`."""
    if format == "text":
        yield from (Record(number, {"text": line}) for number, line in source.lines())
    elif format == "document":
        yield Record(1, {"text": source.text.strip()})
    elif format == "zhang":
        yield from _zhang_rows(source, batcher)
    elif format == "parquet":
        yield from _parquet_rows(source, batcher)
    elif format in ("json", "jsonl"):
        for row in json_rows(source):
            yield row._replace(cells={name or "text": cell for name, cell in row.cells.items()})
    elif format == "xlsx":
        yield from _workbook_records(source, batcher, of_trees=False)
    elif (top := sample(source, format)).rows:
        grid = Grid(text_layout(top.rows, batcher), batcher, top.separator)
        yield from grid.records(grid.rows(source))


def table_holds_trees(source: Source, format: str, options: Options) -> bool:
    """Whether most of the first rows have a tree, as prose only now and then seems to."""
    rows: Sequence[Iterable[object]]
    if format in ("csv", "tsv"):
        rows = [row.cells for row in sample(source, format).rows]
    elif format == "xlsx":
        rows = [row.cells for row in _workbook_rows(source)[:SAMPLE_ROWS]]
    else:
        found = _parquet_rows(source) if format == "parquet" else json_rows(source, only_head=True)
        head = [row.cells for row in itertools.islice(found, SAMPLE_ROWS)]
        if any(map(is_corenlp_document, head)):
            return True
        rows = [cells.values() for cells in head]
    with_trees = rows_with_trees(rows, may_be_prose=bool(options.parser))
    return with_trees > 0 and 2 * with_trees >= len(rows) - 1  # one may be a header


def _zhang_rows(source: Source, batcher: Batcher) -> Iterator[Record]:
    r"""Reads Zhang et al.'s CSV, which writes a line break as \n or as \. Copies add a header."""
    dialect = core.Dialect(",", 0, core.Dialect.NO_COLUMN)
    first = core.split_rows(source.first_line().encode(), 1, True, dialect).rows()
    if not first or (names := _ZHANG_NAMES.get(len(first[0][1]))) is None:
        raise source.error(
            1, "--format zhang needs a class, perhaps a title, and a text in each row"
        )
    if (header := batcher.options.header) is None and not first[0][1][0].strip().isdecimal():
        raise source.error(1, "its class is not a number; say --header or --no-header")
    grid = Grid(Layout([""] * len(names), names, first_line=1), batcher, ",")
    for row in grid.records(itertools.islice(grid.rows(source), int(bool(header)), None)):
        cells = {k: re.sub(r"\\n?", " ", x.replace('\\"', '"')) for k, x in row.cells.items()}
        yield row._replace(cells=cells)


# Parquet


def _parquet_rows(source: Source, batcher: Batcher | None = None) -> Iterator[Record]:
    """Gives the rows as cells. `batcher` holds them in Arrow too, to keep their types."""

    def cells(table: Any) -> Any:
        table = table.rename_columns(unique_names(table.column_names))
        if batcher:
            held = [table] if batcher.arrow is None else [batcher.arrow, table]
            batcher.arrow = import_extra("pyarrow", "parquet").concat_tables(held)
        return table.to_pylist()

    with _arrow_tables(source) as tables:
        rows = (row for table in tables for row in cells(table))
        yield from itertools.starmap(Record, enumerate(rows))


def read_parquet(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    """Reads the column of trees. The others stay in Arrow, and keep their types in an output."""
    column, first_row = None, 0
    with _arrow_tables(source) as tables:
        for table in tables:
            if column is None:
                found = tree_columns(list(map(_text_cells, table.columns)))
                column = batcher.choose_trees(source.name, table.column_names, found)
            trees = enumerate(table.column(column).to_pylist(), first_row)
            others = table.rename_columns(unique_names(table.column_names)).remove_column(column)
            for batch in batcher.of_records(record_of_cell(row, {}, tree) for row, tree in trees):
                if others.num_columns:
                    own, others = others.slice(0, len(batch)), others.slice(len(batch))
                    batch = Treebank(batch._forest, batch._errors, own.to_pylist)
                    batch._arrow = own
                yield batch
            first_row += len(table)


@contextlib.contextmanager
def _arrow_tables(source: Source) -> Iterator[Iterator[Any]]:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    if not source.stream.seekable():
        raise InputError(f"{source.name}: Parquet cannot be read from a pipe; give the file")
    try:
        batches = parquet.ParquetFile(source.stream).iter_batches(SAMPLE_ROWS)
        yield (arrow.Table.from_batches([batch]) for batch in batches)
    except (arrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(f"{source.name}: it is not a valid Parquet file: {error}") from None


def _text_cells(column: Any) -> list[object]:
    """Gives the cells of a column of text. Other Arrow values may have no Python form."""
    holds_text = "string" in str(column.type) and "struct" not in str(column.type)
    return list(column.to_pylist()) if holds_text else []


# Spreadsheets


def read_workbook(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    return batcher.of_records(_workbook_records(source, batcher, of_trees=True))


def _workbook_records(source: Source, batcher: Batcher, *, of_trees: bool) -> Iterator[Record]:
    if not (rows := _workbook_rows(source)):
        return
    layout = (tree_layout if of_trees else text_layout)(rows[:SAMPLE_ROWS], batcher)
    data = [row for row in rows if row.line >= layout.first_line]
    if of_trees and len(layout.names) == 1:  # where a failed parse leaves its row blank
        filled = {row.line: row for row in data}
        lines = range(layout.first_line, max(filled, default=0) + 1)
        data = [filled.get(line, Row(line, [""])) for line in lines]
    yield from Grid(layout, batcher).records(data)


def _workbook_rows(source: Source) -> list[Row]:
    """Gives the filled rows of the first visible sheet that has any, as CSV would hold them."""
    openpyxl = import_extra("openpyxl", "xlsx")
    with _named_errors(source):
        values, formulas = (
            openpyxl.load_workbook(io.BytesIO(source.content), read_only=True, data_only=data_only)
            for data_only in (True, False)
        )
        sheets = sorted(values.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        filled = [sheet.title for sheet in sheets if any(map(_is_filled, _sheet_rows(sheet)))]
        filled = filled or [sheets[0].title]
        pairs = zip(_sheet_rows(values[filled[0]]), _sheet_rows(formulas[filled[0]]), strict=True)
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


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs record them wrongly
    return (list(map(_as_text, row)) for row in sheet.iter_rows(values_only=True))


def _is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(getattr(value, "text", value))  # an array formula has .text

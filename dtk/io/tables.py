"""Tables of raw text in any format, and the formats that are not text: Parquet and spreadsheets."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError, import_extra
from dtk.io.batches import Batcher, Record, record_of_cell
from dtk.io.cells import SAMPLE_ROWS, rows_with_trees, tree_columns, unique_names
from dtk.io.corenlp import is_corenlp_document
from dtk.io.delimited import Grid, sample, strict_dialect
from dtk.io.headers import Layout, Row, text_layout, tree_layout
from dtk.io.json_tables import json_rows
from dtk.io.options import Options
from dtk.io.paths import ParquetPart
from dtk.io.prose import prose_rows
from dtk.io.source import Source
from dtk.io.word_lists import has_word_lists, read_word_lists
from dtk.io.workbooks import workbook_rows
from dtk.trees.treebank import Treebank

_ZHANG_NAMES = {2: ["label", "text"], 3: ["label", "title", "text"]}


def text_rows(source: Source, format: str, batcher: Batcher) -> Iterator[Record]:
    """Gives the rows of a table of raw text. Plain lines, or a document, are a column `text`."""
    if format in ("text", "paragraphs"):
        yield from prose_rows(source, format, batcher.options)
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
    elif (top := sample(source, format, batcher.options.multiline)).rows:
        grid = Grid(text_layout(top.rows, batcher), batcher, top.separator)
        yield from grid.records(grid.rows(source))


def table_holds_trees(source: Source, format: str, options: Options) -> bool:
    """Whether most of the first rows have a tree, as prose only now and then seems to."""
    rows: Sequence[Iterable[object]]
    if format in ("csv", "tsv"):
        rows = [row.cells for row in sample(source, format).rows]
    elif format == "xlsx":
        rows = [row.cells for row in workbook_rows(source, options)[:SAMPLE_ROWS]]
    else:
        found = _parquet_rows(source) if format == "parquet" else json_rows(source, only_head=True)
        head = [row.cells for row in itertools.islice(found, SAMPLE_ROWS)]
        if any(map(is_corenlp_document, head)) or any(map(has_word_lists, head)):
            return True
        rows = [cells.values() for cells in head]
    with_trees = rows_with_trees(rows, may_be_prose=bool(options.parser))
    return with_trees > 0 and 2 * with_trees >= len(rows) - 1  # one may be a header


def _zhang_rows(source: Source, batcher: Batcher) -> Iterator[Record]:
    r"""Reads Zhang et al.'s CSV, which writes a line break as \n or as \. Copies add a header."""
    first = core.split_rows(source.first_line().encode(), 1, True, strict_dialect(",")).rows()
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
                if not found and batcher.options.column is None and _has_word_lists(table):
                    rows = (row for x in itertools.chain([table], tables) for row in x.to_pylist())
                    yield from read_word_lists(itertools.starmap(Record, enumerate(rows)), batcher)
                    return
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
        path = getattr(source.stream, "name", None)
        partition = path.cells if isinstance(path, ParquetPart) else {}
        yield (_with_partition(arrow.Table.from_batches([x]), partition) for x in batches)
    except (arrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(f"{source.name}: it is not a valid Parquet file: {error}") from None


def _with_partition(table: Any, partition: dict[str, str | int | None]) -> Any:
    for name, value in partition.items():
        if name not in table.column_names:
            table = table.append_column(name, [[value] * len(table)])
    return table


def _has_word_lists(table: Any) -> bool:
    return has_word_lists({field.name: [] for field in table.schema if "list" in str(field.type)})


def _text_cells(column: Any) -> list[object]:
    """Gives the cells of a column of text. Other Arrow values may have no Python form."""
    holds_text = "string" in str(column.type) and "struct" not in str(column.type)
    return list(column.to_pylist()) if holds_text else []


# Spreadsheets


def read_workbook(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    return batcher.of_records(_workbook_records(source, batcher, of_trees=True))


def _workbook_records(source: Source, batcher: Batcher, *, of_trees: bool) -> Iterator[Record]:
    if not (rows := workbook_rows(source, batcher.options)):
        return
    layout = (tree_layout if of_trees else text_layout)(rows[:SAMPLE_ROWS], batcher)
    data = [row for row in rows if row.line >= layout.first_line]
    if of_trees and len(layout.names) == 1:  # where a failed parse leaves its row blank
        filled = {row.line: row for row in data}
        lines = range(layout.first_line, max(filled, default=0) + 1)
        data = [filled.get(line, Row(line, [""])) for line in lines]
    yield from Grid(layout, batcher).records(data)

"""Parquet files as tables."""

import contextlib
from collections.abc import Iterator
from typing import Any

from dtk.base.errors import InputError, import_extra
from dtk.io.cells import text_and_fault
from dtk.io.columns import SAMPLE_ROWS, TableRow, choose_column, tree_columns, unique_names
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source


def parquet_rows(source: Source) -> Iterator[TableRow]:
    with _batches(source) as batches:
        rows = (row for batch in batches for row in batch.to_pylist())
        yield from (TableRow(number, cells) for number, cells in enumerate(rows))


def read_parquet(source: Source, options: Options) -> Iterator[Piece]:
    column, first_row = None, 0
    with _batches(source) as batches:
        for batch in batches:
            if column is None:
                found = tree_columns(list(map(_text_cells, batch.columns)))
                column = choose_column(source.name, batch.column_names, found, options.column)
            cells = enumerate(batch.column(column).to_pylist(), first_row)
            records = (Record(row, *text_and_fault(cell)) for row, cell in cells)
            # The others stay in Arrow, and so keep their types in a Parquet output.
            others = batch.rename_columns(unique_names(batch.column_names)).remove_column(column)
            for piece in collect(records, f"{source.name}, row", options):
                if others.num_columns:
                    piece.columns, others = others.slice(0, piece.rows), others.slice(piece.rows)
                yield piece
            first_row += len(batch)


@contextlib.contextmanager
def _batches(source: Source) -> Iterator[Iterator[Any]]:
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
    """Only text can hold trees, and not every other Arrow value has a Python form."""
    holds_text = "string" in str(column.type) and "struct" not in str(column.type)
    return list(column.to_pylist()) if holds_text else []

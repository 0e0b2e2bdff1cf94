"""JSON Lines and Parquet."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from dtk.base.errors import InputError, import_extra
from dtk.io.columns import SAMPLE_ROWS, cell_record_text, choose_column, tree_columns, unique_names
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source


def read_jsonl(source: Source, options: Options) -> Iterator[Piece]:
    return collect(_json_records(source, options), f"{source.name}, line", options)


def json_rows(source: Source) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Each line's object, or why it has none. A bare string or array is one unnamed column."""
    for number, line in source.lines():
        if number == 1 and re.match(r"\s*\[\s*(\{|$)", line):
            raise source.error(1, "this is a JSON array; save it as JSON Lines, one object a line")
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            yield number, f"the line is not one JSON value: {getattr(error, 'msg', error)}"
        else:
            yield number, value if isinstance(value, dict) else {"": value}


def _json_records(source: Source, options: Options) -> Iterator[Record]:
    rows = json_rows(source)
    head = list(itertools.islice(rows, SAMPLE_ROWS))
    if not head:
        return
    objects = [row for _, row in head if isinstance(row, dict)]
    if isinstance(head[0][1], str) and (options.on_error == "raise" or not objects):
        raise source.error(head[0][0], head[0][1])
    names = list(dict.fromkeys(name for row in objects for name in row))
    found = tree_columns([[row.get(name) for row in objects] for name in names])
    name = names[choose_column(f"{source.name}, line {head[0][0]}", names, found, options.column)]
    for number, row in itertools.chain(head, rows):
        if isinstance(row, str):
            yield Record(number, fault=row)
        elif name not in row:
            yield Record(number, fault=f"the object has no {name!r}", columns=row)
        else:
            yield Record(number, *cell_record_text(row.pop(name)), row)


def _text_cells(column: Any) -> list[object]:
    """Only text can hold trees, and not every other Arrow value has a Python form."""
    holds_text = "string" in str(column.type) and "struct" not in str(column.type)
    return list(column.to_pylist()) if holds_text else []


def read_parquet(source: Source, options: Options) -> Iterator[Piece]:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    if not source.stream.seekable():
        raise InputError(f"{source.name}: Parquet cannot be read from a pipe; give the file")
    try:
        column, first_row = None, 0
        for batch in parquet.ParquetFile(source.stream).iter_batches(SAMPLE_ROWS):
            if column is None:
                found = tree_columns(list(map(_text_cells, batch.columns)))
                column = choose_column(source.name, batch.schema.names, found, options.column)
            cells = enumerate(batch.column(column).to_pylist(), first_row)
            records = (Record(row, *cell_record_text(cell)) for row, cell in cells)
            others = arrow.Table.from_batches([batch]).rename_columns(
                unique_names(batch.schema.names)
            )
            others = others.remove_column(column)
            for piece in collect(records, f"{source.name}, row", options):
                rows = len(piece.forest)
                piece.columns, others = others.slice(0, rows), others.slice(rows)
                yield piece
            first_row += len(batch)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(f"{source.name}: it is not a sound Parquet file: {error}") from None

"""Parquet output: the vectors, beside the input's other columns and each row's origin."""

import itertools
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dtk.base.errors import InputError, import_extra, notice
from dtk.io.pieces import Piece
from dtk.storage import manifest
from dtk.storage.parquet_vectors import to_arrow
from dtk.storage.rows import StagedRows
from dtk.storage.staging import Staging
from dtk.trees.carried import origin_columns
from dtk.trees.treebank import own_name

VECTOR_COLUMN = "vector"
_GROUP_BYTES = 16 << 20


class CarriedColumns:
    """Keeps each piece's columns on disk until the end, when every column's type is known."""

    def __init__(self, staging: Staging) -> None:
        self._arrow = import_extra("pyarrow", "parquet")
        self._parquet = import_extra("pyarrow.parquet", "parquet")
        self._staging = staging
        self._origin_schema = self._arrow.schema([("file", "string"), ("line", "int64")])
        self._sizes: list[int] = []
        self._types: dict[str, Any] = {}
        self._as_json: set[str] = set()
        self._promoted: set[str] = set()  # to a type that may not hold every value

    def add(self, piece: Piece) -> None:
        arrow, columns = self._arrow, piece.columns
        if not isinstance(columns, arrow.Table):
            cells = columns.to_pydict() if columns is not None else {}
            columns = arrow.table({name: self._array(name, cells[name]) for name in cells})
        for field in columns.schema:
            known = arrow.schema([(field.name, self._types.get(field.name, field.type))])
            try:
                both = arrow.unify_schemas(
                    [known, arrow.schema([field])], promote_options="permissive"
                )
                if both.types[0] != field.type or both.types[0] != known.types[0]:
                    self._promoted.add(field.name)
                self._types[field.name] = both.types[0]
            except arrow.ArrowException:
                self._as_json.add(field.name)
        origins = origin_columns(piece.forest, taken=())
        self._stage("columns", columns)
        self._stage("origins", arrow.table(origins, schema=self._origin_schema))
        self._sizes.append(piece.rows)

    def _array(self, name: str, cells: list[Any]) -> Any:
        if re.search("[\ud800-\udfff]", name):
            raise InputError(f"the column {name!r} has a name that is not valid Unicode")
        try:
            if {bool, float} <= set(map(type, cells)):
                raise self._arrow.ArrowInvalid("Arrow would make true 1.0")
            array = self._arrow.array(cells)
            # Arrow has types that Parquet lacks, such as a struct with no fields.
            empty = self._arrow.table({name: array[:0]})
            self._parquet.write_table(empty, self._arrow.BufferOutputStream())
        except (self._arrow.ArrowException, OverflowError, UnicodeError):
            self._as_json.add(name)
            return self._text(cells)
        return array

    def _text(self, cells: list[Any]) -> Any:
        def text(cell: Any) -> str:
            plain = cell if isinstance(cell, str) else json.dumps(cell, default=str)
            return plain.encode(errors="backslashreplace").decode()

        return self._arrow.array(
            [None if c is None else text(c) for c in cells], self._arrow.string()
        )

    def _path(self, kind: str, index: int) -> Path:
        return self._staging.folder / f"{kind}-{index}.arrow"

    def _stage(self, kind: str, table: Any) -> None:
        path = self._path(kind, len(self._sizes))
        with path.open("wb") as file, self._arrow.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)

    def _staged(self, kind: str = "columns") -> Iterator[Any]:
        for index in range(len(self._sizes)):
            with self._path(kind, index).open("rb") as file:
                yield self._arrow.ipc.open_file(file).read_all()

    def _settle_types(self) -> None:
        for table in self._staged() if self._promoted else ():
            for name in self._promoted.intersection(table.column_names) - self._as_json:
                try:
                    table[name].cast(self._types[name])
                except self._arrow.ArrowException:
                    self._as_json.add(name)
        for name in sorted(self._as_json):
            notice(f"the column {name!r} has no one type, so it is stored as JSON text")
            self._types[name] = self._arrow.string()

    def _runs(self, skipped: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each run of kept rows: its length, and its columns in their final types."""
        first = 0
        tables = zip(self._staged(), self._staged("origins"), self._sizes, strict=True)
        for table, origins, size in tables:
            columns = {}
            for name, kind in self._types.items():
                if name not in table.column_names:
                    columns[name] = self._arrow.nulls(size, kind)
                elif name in self._as_json:
                    columns[name] = self._text(table[name].to_pylist())
                else:
                    columns[name] = table[name].cast(kind)
            for name in origins.column_names:
                columns[own_name(name, self._types)] = origins[name]
            gaps = skipped[bisect_left(skipped, first) : bisect_left(skipped, first + size)]
            for gap, end in itertools.pairwise([first - 1, *gaps, first + size]):
                start, rows = gap + 1 - first, end - gap - 1
                yield rows, {name: column.slice(start, rows) for name, column in columns.items()}
            first += size

    def write(self, staged: StagedRows, description: manifest.Manifest, skipped: list[int]) -> None:
        """Join the columns to the staged rows, and note the vectors' column in `description`."""
        arrow = self._arrow
        self._settle_types()
        description["vector_column"] = name = own_name(VECTOR_COLUMN, self._types)
        types = self._types | {own_name(x.name, self._types): x.type for x in self._origin_schema}
        schema = arrow.schema(
            [*types.items(), (name, to_arrow(staged.read(0, 1)).type)],
            metadata={manifest.PARQUET_KEY: manifest.dumps(description)},
        )
        value_bytes = max(1, staged.numbers) * np.dtype(staged.dtype).itemsize
        group_rows = max(1, _GROUP_BYTES * description["rows"] // value_bytes)
        # Random numbers gain nothing from a dictionary, statistics or compression.
        others = list(types)
        settings = {"use_dictionary": others, "write_statistics": others, "compression": "none"}
        with (
            self._staging.vectors.open("wb") as file,  # Arrow opens only names in UTF-8
            self._parquet.ParquetWriter(file, schema, **settings) as writer,
        ):
            group: list[Any] = []
            room, done = group_rows, 0
            for rows, columns in self._runs(skipped):
                start = 0
                while start < rows:
                    size = min(room, rows - start)
                    arrays = [column.slice(start, size) for column in columns.values()]
                    arrays.append(to_arrow(staged.read(done, done + size)))
                    group.append(arrow.table(arrays, schema=schema))
                    start, done, room = start + size, done + size, room - size
                    if room == 0:
                        writer.write_table(arrow.concat_tables(group))
                        group, room = [], group_rows
            if group:
                writer.write_table(arrow.concat_tables(group))

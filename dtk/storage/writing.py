"""Writes tables, as text or as Parquet, and files of text that appear whole or not at all."""

import contextlib
import itertools
import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from dtk.base.errors import InputError, import_extra, notice
from dtk.base.files import claimed, destination, replacing
from dtk.base.terminal import printable
from dtk.io.cells import LateNames
from dtk.io.paths import protect_inputs
from dtk.storage.manifest import Manifest
from dtk.storage.staging import Staging
from dtk.storage.text_tables import TableWriter, json_text
from dtk.trees.treebank import Treebank, columns_of, own_name

TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl")
_GROUP_BYTES = 16 << 20


@contextlib.contextmanager
def claimed_file(
    path: Path | None, suffixes: Sequence[str], overwrite: bool, inputs: Sequence[str]
) -> Iterator[None]:
    """Holds `path` for this run, or raises if it may not be written. None is standard output."""
    if path is None:
        yield
        return
    check_suffix(path, suffixes)
    protect_inputs(path, inputs)
    with claimed(path, lambda: check_file(path, overwrite)):
        yield


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in {', '.join(suffixes)}")


def check_file(path: Path, overwrite: bool) -> None:
    """Raises unless a file may take the place of what is at `path`."""
    target = destination(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder, and the output is a file")
    if target.exists() and not overwrite:
        raise InputError(f"{path} exists; replace it with --overwrite")


@contextlib.contextmanager
def whole_file(path: Path | None) -> Iterator[IO[str]]:
    """Opens a file of text that appears only once it is whole. None is standard output."""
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
    """Gives a function that writes a row. A CSV cell that is a formula gets an apostrophe."""
    with whole_file(path) as file:
        writer = TableWriter(file, table_suffix(path), names)
        writer.write_header()
        yield writer.write


def table_suffix(path: Path | None) -> str:
    """Gives the suffix that names a table's format. Standard output gets TSV."""
    return path.suffix.lower() if path else ".tsv"


def _keys_in(cells: list[Any]) -> Iterator[Any]:
    stack = [*cells]
    while stack:
        if isinstance(value := stack.pop(), dict):
            yield from value
            stack += value.values()
        elif isinstance(value, list):
            stack += value


class ParquetWriter:
    """Writes a job's columns beside the input's, with those `origins` of "file" and "line".

    A file has one schema, and a column's type is known only after its last cell. So the input's
    columns wait on disk until the end. A resumed job carries its finished batches again.
    """

    def __init__(self, staging: Staging, origins: Sequence[str], own: Sequence[str] = ()) -> None:
        self._arrow = import_extra("pyarrow", "parquet")
        self._parquet = import_extra("pyarrow.parquet", "parquet")
        self._staging, self._origins, self._batches = staging, origins, 0
        self._own = own  # the job's columns, if their names are fixed
        self._file = staging.open_files.enter_context((staging.folder / "carried").open("w+b"))
        self.names: dict[str, dict[Any, None]] = {}  # each one's types; None stands for mixed
        self._keys: dict[str, set[Any]] = {}  # of the objects within each one's cells

    def carry(self, batch: Treebank) -> Treebank:
        """Keeps the batch's cells and origins, and passes it on."""
        arrow, cells = self._arrow, batch._arrow
        if cells is None:
            columns = batch._by_column() if batch._by_column else columns_of(batch._cells)
            cells = arrow.table({name: self._array(name, x) for name, x in columns.items()})
        for field in cells.schema:
            self.names.setdefault(field.name, {})[field.type] = None
        schema = arrow.schema([("file", "string"), ("line", "int64")])
        for table in cells, arrow.table([batch._files(), batch._lines()], schema=schema):
            with arrow.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table)
        self._batches += 1
        return batch

    def _array(self, name: str, cells: list[Any]) -> Any:
        if re.search("[\ud800-\udfff]", name):
            raise InputError(f"the column {name!r} has a name that is not valid Unicode")
        kinds, types = self.names.setdefault(name, {}), set(map(type, cells))
        keys = self._keys.setdefault(name, set())
        if types & {dict, list} and len(keys) <= LateNames.MOST:
            keys.update(_keys_in(cells))
        with contextlib.suppress(self._arrow.ArrowException, OverflowError, UnicodeError):
            # Arrow would make true 1.0, and give each key a field in every row.
            if not {bool, float} <= types and len(keys) <= LateNames.MOST:
                return self._arrow.array(cells)
        kinds[None] = None
        return self._as_json(cells)

    def _as_json(self, cells: list[Any]) -> Any:
        texts = (x if isinstance(x, str | None) else json_text(x) for x in cells)
        valid = [text and text.encode(errors="backslashreplace").decode() for text in texts]
        return self._arrow.array(valid, self._arrow.string())

    def _carried(self) -> Iterator[list[Any]]:
        self._file.seek(0)
        for _ in range(self._batches):
            yield [self._arrow.ipc.open_stream(self._file).read_all() for _ in range(2)]

    def _one_type(self, name: str) -> Any:
        """Finds the type that holds all of a column's values unchanged, or None."""
        arrow, kinds = self._arrow, self.names[name]
        with contextlib.suppress(arrow.ArrowException):
            if None not in kinds:
                schemas = [arrow.schema([(name, kind)]) for kind in kinds]
                schema = arrow.unify_schemas(schemas, promote_options="permissive")
                # Arrow has types that Parquet lacks, such as a struct with no fields.
                self._parquet.ParquetWriter(arrow.BufferOutputStream(), schema).close()
                for cells, _ in self._carried() if len(kinds) > 1 else ():
                    if name in cells.column_names:
                        cells[name].cast(schema.types[0])
                return schema.types[0]
        notice(f"the column {name!r} has no one type, so it is stored as JSON text")
        return None

    def _kept_rows(self, skipped: list[int]) -> Iterator[Any]:
        """Yields the carried rows that are not `skipped`, as tables of one schema."""
        arrow, first = self._arrow, 0
        types = {name: self._one_type(name) for name in self.names}
        for cells, origins in self._carried():
            columns, size = {}, len(origins)
            for name, kind in types.items():
                x = cells[name] if name in cells.column_names else arrow.nulls(size, kind)
                columns[name] = self._as_json(x.to_pylist()) if kind is None else x.cast(kind)
            columns |= {own_name(x, [*types, *self._own]): origins[x] for x in self._origins}
            table = arrow.table(columns)
            gaps = skipped[bisect_left(skipped, first) : bisect_left(skipped, first + size)]
            for gap, end in itertools.pairwise([first - 1, *gaps, first + size]):
                yield table.slice(gap + 1 - first, end - gap - 1)  # some types have no filter
            first += size

    def group_rows(self, rows: int, size: int) -> int:
        """Says how many of the job's `rows`, of `size` bytes in all, to give `write` at a time."""
        return max(1, _GROUP_BYTES * rows // size)

    def write(
        self, groups: Iterable[dict[str, Any]], skipped: list[Manifest], metadata: Any = None
    ) -> None:
        """Writes the file, with a row group for each of `groups`, which hold the job's columns."""
        arrow, writer = self._arrow, None
        kept, held = self._kept_rows([entry["example"] for entry in skipped]), list[Any]()
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(self._staging.vectors.open("wb"))  # Arrow needs UTF-8 names
            for group in map(arrow.table, groups):
                rows = sum(map(len, held))
                while rows < len(group):
                    held.append(next(kept))
                    rows += len(held[-1])
                carried = arrow.concat_tables(held)
                table, held = carried.slice(0, len(group)), [carried.slice(len(group))]
                for name in group.column_names:
                    table = table.append_column(name, group[name])
                if writer is None:
                    # Vectors and trees gain nothing from a dictionary or statistics.
                    others = carried.column_names
                    schema = table.schema.with_metadata(metadata or {})
                    writer = self._parquet.ParquetWriter(
                        file,
                        schema,
                        use_dictionary=others,
                        write_statistics=others,
                        compression="none",
                    )
                    stack.enter_context(writer)
                writer.write_table(table)

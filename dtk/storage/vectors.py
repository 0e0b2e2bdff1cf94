"""The job of `dtk encode`: batches of trees become vectors, in a .npy, .npz or Parquet file."""

import contextlib
import functools
import itertools
import os
import re
import struct
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtk.base import core
from dtk.base.arrays import Floats
from dtk.base.errors import InputError, RangeError, import_extra, notice
from dtk.base.files import destination
from dtk.base.settings import check_integer, thread_count
from dtk.base.terminal import progress_counter
from dtk.encoding.reporting import (
    empty_notice,
    range_cause,
    unreliable_notice,
)
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.io.options import Options
from dtk.io.parsing import report_failures
from dtk.io.paths import Files
from dtk.io.reading import errors_notice, read_batches
from dtk.storage import manifest
from dtk.storage.loading import SHARD_NAME, check_whole
from dtk.storage.manifest import Manifest
from dtk.storage.output import Job, Outcome, Results, Staging
from dtk.storage.writing import ParquetWriter, check_file
from dtk.trees.treebank import Treebank, own_name
from dtk.words.vectors import word_vector_files

HEADER_BYTES = 128

_BATCH_BYTES, _BATCH_ROWS, _BATCH_NODES = 32 << 20, 8192, 1 << 20
_SPARSE_BATCH_ROWS = 2048
_PARSED_BATCH_ROWS = 256  # parsing is slow, and a checkpoint waits for a whole batch
_MOST_DENSE_COLUMNS = 65_536  # of the sparse method
_ALIGNMENT = 64
_MOST_FOR_INT32 = 2**31 - 1
_COPIED_AT_ONCE = 1 << 17  # numbers; few enough to stay in the processor's cache

_Result = TypeVar("_Result")


class VectorJob(Job):
    """Encodes on this machine, and appends the rows to one file."""

    format, version = manifest.FORMAT, manifest.FORMAT_VERSION
    lists: Sequence[str] = (*Job.lists, "empty", "unreliable")

    def __init__(
        self,
        files: Files,
        output: Path,
        reading: Options,
        encoder: AnyEncoder,
        dtype: str,
        batch_rows: int | None,
    ) -> None:
        words = None if isinstance(encoder, SparseEncoder) else encoder.word_vectors
        super().__init__(files, output, reading, word_vector_files(words.source if words else None))
        self.suffix = output.suffix.lower()
        is_sparse = isinstance(encoder, SparseEncoder) and self.suffix != ".npy"
        self.coder = BatchEncoder(encoder, dtype, is_sparse, reading.on_error == "skip")
        rows = self._default_batch_rows() if batch_rows is None else batch_rows
        self.batch_rows = check_integer("--batch-rows", rows, 1, 10**7)
        self._check_output(output)

    def _default_batch_rows(self) -> int:
        return min(
            self.coder.usual_rows, _PARSED_BATCH_ROWS if self.reading.parser else _BATCH_ROWS
        )

    def _check_output(self, output: Path) -> None:
        encoder = self.coder.encoder
        by_sparse_method = isinstance(encoder, SparseEncoder)
        if self.suffix not in (".npy", ".parquet", *([".npz"] if by_sparse_method else [])):
            raise InputError(
                f"{output}: the output's name must end in .npz, .npy or .parquet; "
                ".npz is for sparse vectors"
            )
        if by_sparse_method and self.suffix == ".npy" and encoder.dim > _MOST_DENSE_COLUMNS:
            raise InputError(
                f"{output}: a .npy file would store all {encoder.dim:,} columns of each row; "
                f"write to a .npz file, or give a --dim of at most {_MOST_DENSE_COLUMNS}"
            )
        if self.coder.is_sparse and self.coder.dtype == "float16":
            raise InputError(f"{output}: SciPy's sparse arrays have no float16; use float32")

    def _check_replaceable(self) -> None:
        output = self.staging.output
        check_file(self.staging.published, overwrite=True)
        held = os.listdir(target) if (target := destination(output)).is_dir() else []
        if not all(re.fullmatch(SHARD_NAME, name) for name in held):
            raise InputError(f"{output} is a folder that holds more than dtk's shards")

    def _settings(self) -> Manifest:
        described, reading = manifest.describe_encoder(self.coder.encoder), self.reading.keywords()
        return described | {
            "reading": reading,
            "dtype": self.coder.dtype,
            "layout": self.suffix[1:],
        }

    def _results(self) -> Results:
        """Shows the progress, and names the rows that are out of range by their examples."""
        done, sizes = self.record["examples"], [entry["bytes"] for entry in self.record["inputs"]]
        starts = None if None in sizes else [0, *itertools.accumulate(sizes)]
        with progress_counter("trees") as bar, contextlib.closing(self._encoded()) as results:
            for rows, outcome in results:
                for row, rest in outcome.out_of_range.items():
                    outcome.errors[row] = f"tree {done + row} {rest}"
                    if self.reading.on_error == "raise":
                        raise RangeError(outcome.errors[row])
                done += outcome.examples.total()
                if starts and (read := starts[max(outcome.examples)] + outcome.bytes_read):
                    bar.total = max(done, done * starts[-1] // read)
                bar.update(done - bar.n)
                yield rows, outcome

    def _encoded(self) -> Results:
        """Encodes the batches. Vectors stay valid until the batch after the next is asked for."""
        coder, encoder, done = self.coder, self.coder.encoder, self.record["examples"]
        is_parquet, threads = self.suffix == ".parquet", thread_count(encoder.threads)
        self._parquet = ParquetWriter(self.staging, ["file", "line"]) if is_parquet else None
        self._rows = (
            _SparseRows(self.staging, encoder.dim, coder.dtype)
            if coder.is_sparse
            else _DenseRows(
                self.staging, "rows" if is_parquet else "vectors", encoder.dim, coder.dtype
            )
        )
        # Reading goes on meanwhile, except that a dense method on the CPU leaves no core to spare.
        ahead = threads > 1 if isinstance(encoder, SparseEncoder) else encoder.device != "cpu"
        shape = (self.batch_rows, encoder.dim)
        buffers = [
            None if coder.is_sparse else np.empty(shape, encoder.dtype) for _ in range(2 + ahead)
        ]
        batches = read_batches(self.files, self.reading, threads if ahead else 1, done=done)
        with contextlib.closing(batches), ThreadPoolExecutor(1) as thread:
            read = map(self._parquet.carry, batches) if self._parquet else batches
            cut = zip(regrouped(read, self.batch_rows, done), itertools.cycle(buffers))
            tasks = (functools.partial(coder.encode, *batch, buffer) for batch, buffer in cut)
            started = (thread.submit(task).result if ahead else task for task in tasks)
            yield from in_turn(started, lambda: int(ahead))

    def _store(self, rows: Any, outcome: Outcome) -> None:
        self._append(rows, outcome)
        first = self.record["examples"]
        self.record["empty"] += [first + row for row in outcome.empty]
        flawed = (found._replace(row=first + found.row) for found in outcome.unreliable)
        self.record["unreliable"] += map(manifest.describe_unreliable, flawed)

    def _append(self, rows: Any, outcome: Outcome) -> None:
        self._rows.append(rows)

    def _finish(self) -> None:
        if not self._parquet:
            self._rows.finish(self.staging.vectors, self.record["rows"])
            return
        name = self.record["vector_column"] = own_name("vector", self._parquet.names)
        groups = self._rows.as_arrow(self._parquet.group_rows(self.record["rows"]))
        metadata = {manifest.PARQUET_KEY: manifest.dumps(self.record)}
        self._parquet.write(({name: group} for group in groups), self._skipped, metadata)

    def _read_finished(self) -> Manifest:
        return manifest.migrated(super()._read_finished())

    def _check_finished(self) -> None:
        check_whole(self.staging.output)

    def _tell(self, where_listed: str) -> None:
        record, noun = self.record, "bad row" if self.reading.parser else "bad tree"
        if errors := [entry["error"] + where_listed for entry in record["errors"]]:
            notice(errors_notice(self.reading.on_error, len(errors), errors[0], noun))
        failures = {x["example"]: x["error"] + where_listed for x in record["failures"]}
        report_failures(list(failures.values()), record["examples"])
        if empty := [example for example in record["empty"] if example not in failures]:
            kernel = self.coder.encoder.kernel
            notice(empty_notice(len(empty), f"tree {empty[0]}", kernel) + where_listed)
        if unreliable := manifest.unreliable_in(record):
            notice(unreliable_notice(unreliable, "tree {}".format) + where_listed)


# Batches


def regrouped(
    batches: Iterable[Treebank], rows: int, done: int
) -> Iterator[tuple[core.Forest, Outcome]]:
    """Passes over the first `done` examples, and cuts the rest into forests of at most `rows`.

    A parser's batch stays whole if it can, so that resuming parses none of it again.
    """
    forest, outcome = core.Forest(), Outcome()
    for batch in batches:
        start, done = min(done, len(batch)), max(done - len(batch), 0)
        while start < len(batch):
            held = len(forest)
            if not (batch._is_raw and held and held + len(batch) > rows):
                taken = range(start, min(len(batch), start + rows - held))
                if len(taken) == len(batch):  # all at once is faster
                    forest.extend(batch._forest)
                else:
                    forest.extend(batch._forest, taken)
                for own, given in (
                    (outcome.errors, batch._errors),
                    (outcome.failures, batch._failures),
                ):
                    own.update((held + x - start, given[x]) for x in given if x in taken)
                outcome.examples[batch._input] += len(taken)
                start, outcome.bytes_read = taken.stop, batch._bytes_read
            if start < len(batch) or len(forest) == rows or forest.node_count() >= _BATCH_NODES:
                yield forest, outcome
                forest, outcome = core.Forest(), Outcome()
    if len(forest):
        yield forest, outcome


def in_turn(
    started: Iterator[Callable[[], _Result]], ahead: Callable[[], int]
) -> Iterator[_Result]:
    """Waits for each task in order, with up to `ahead()` later ones started.

    If starting one fails, the earlier ones still give their results first.
    """
    waiting: deque[Callable[[], _Result]] = deque()
    while True:
        try:
            waiting.append(next(started))
        except Exception as error:
            yield from (result() for result in waiting)
            if isinstance(error, StopIteration):
                return
            raise
        while len(waiting) > ahead():
            yield waiting.popleft()()


@dataclass(frozen=True)
class BatchEncoder:
    """Turns a forest into the rows to store. On a cluster, each task carries one."""

    encoder: AnyEncoder
    dtype: str  # as stored
    is_sparse: bool  # as stored
    skips: bool  # bad rows

    @property
    def usual_rows(self) -> int:
        """How many rows a batch has by default."""
        row_bytes = self.encoder.dim * np.dtype(self.encoder.dtype).itemsize
        dense = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        return _SPARSE_BATCH_ROWS if self.is_sparse else dense

    def encode(
        self, forest: core.Forest, outcome: Outcome, buffer: Floats | None = None
    ) -> tuple[Any, Outcome]:
        """Gives the rows, and `outcome` with what encoding found. Dense rows may be in `buffer`."""
        if buffer is None and not self.is_sparse:
            buffer = np.empty((len(forest), self.encoder.dim), self.encoder.dtype)
        vectors, failed, flawed = self.encoder._encode_forest(forest, buffer)
        norms = dict(failed)
        if self.dtype == "float16":
            vectors = _narrowed(vectors, norms)
        out_of_range = {
            row: "({} {}): {}".format(*forest.origin(row), range_cause(norms[row], self.dtype))
            for row in sorted(norms)
        }
        bad = {*outcome.errors, *out_of_range}
        if bad and self.skips:
            vectors = vectors[np.delete(np.arange(len(forest)), list(bad))]
        empty = [row for row in forest.rows_without_fragments() if row not in bad]
        flawed = [found for found in flawed if found.row not in bad]
        return vectors, replace(outcome, out_of_range=out_of_range, empty=empty, unreliable=flawed)


def _narrowed(vectors: Floats, failures: dict[int, float]) -> Floats:
    """Casts to float16. A row that overflows or vanishes is zeroed, and joins `failures`."""
    peaks = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    limits = np.finfo(np.float16)
    for row in np.flatnonzero((peaks > limits.max) | ((peaks > 0) & (peaks < limits.tiny))):
        failures[int(row)] = float(np.log10(np.linalg.norm(vectors[row].astype(np.float64))))
        vectors[row] = 0
    return vectors.astype(np.float16)


# Files that are written from a stream


class _DenseRows:
    """A .npy file. Its header comes last, so that no unfinished file opens as an array."""

    def __init__(self, staging: Staging, name: str, dim: int, dtype: str) -> None:
        self._file, self._dim, self._dtype = staging.open(name, bytes(HEADER_BYTES)), dim, dtype

    def append(self, vectors: Floats) -> None:
        self._file.write(vectors.data)

    def finish(self, _: Path, rows: int) -> None:
        self._file.seek(0)
        self._file.write(npy_header((rows, self._dim), self._dtype))

    def as_arrow(self, rows: int) -> Iterator[Any]:
        """Reads so many rows at a time, as lists of one length."""
        arrow = import_extra("pyarrow", "parquet")
        for block in _blocks(self._file, self._dtype, rows * self._dim, HEADER_BYTES):
            yield arrow.FixedSizeListArray.from_arrays(block, self._dim)


class _SparseRows:
    """A file for each of a CSR array's three arrays."""

    def __init__(self, staging: Staging, dim: int, dtype: str) -> None:
        self._values, self._columns = staging.open("values"), staging.open("columns")
        self._starts = staging.open("starts", np.int64(0).tobytes())
        self._dim, self._dtype, self._numbers = dim, np.dtype(dtype), self._columns.tell() // 4

    def append(self, vectors: Any) -> None:
        self._starts.write((vectors.indptr[1:].astype(np.int64) + self._numbers).data)
        self._columns.write(vectors.indices.astype(np.int32, copy=False).data)
        self._values.write(vectors.data.data)
        self._numbers += len(vectors.data)

    def finish(self, path: Path, rows: int) -> None:
        files = (self._values, self._dtype), (self._columns, np.int32), (self._starts, np.int64)
        arrays = [_blocks(file, kind, _COPIED_AT_ONCE) for file, kind in files]
        write_npz(path, arrays, (rows, self._dim), self._numbers, self._dtype)

    def as_arrow(self, rows: int) -> Iterator[Any]:
        """Reads so many rows at a time, as structs of `indices` and `values`."""
        arrow, done = import_extra("pyarrow", "parquet"), 0
        files = (self._columns, np.dtype(np.int32)), (self._values, self._dtype)
        for ends in _blocks(self._starts, np.int64, rows, offset=8):
            starts, lists = np.append(0, ends - done).astype(np.int32), []
            for file, kind in files:
                file.seek(done * kind.itemsize)
                numbers = np.frombuffer(file.read(int(starts[-1]) * kind.itemsize), kind)
                lists.append(arrow.ListArray.from_arrays(starts, numbers))
            yield arrow.StructArray.from_arrays(lists, ["indices", "values"])
            done = int(ends[-1])


def _blocks(file: BinaryIO, dtype: DTypeLike, size: int, offset: int = 0) -> Iterator[NDArray[Any]]:
    file.seek(offset)
    while block := file.read(size * np.dtype(dtype).itemsize):
        yield np.frombuffer(block, dtype)


def npy_header(shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> bytes:
    """Makes a header in NumPy's format 1.0, which aligns the array if it is written at `offset`.

    Its size does not depend on the shape.
    """
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    text = repr(fields).ljust(HEADER_BYTES + -offset % _ALIGNMENT - 11) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode()


def write_npz(
    path: Path, arrays: Sequence[Any], shape: tuple[int, int], numbers: int, dtype: DTypeLike
) -> None:
    """Writes a CSR array from the blocks of its values, its columns and its rows' starts.

    `scipy.sparse.save_npz` needs the whole array in memory. This is the same zip archive of .npy
    files, but it is never compressed and aligns each array, so that it can be memory-mapped.
    """
    values, columns, starts = arrays
    index = np.int32 if max(numbers, *shape) <= _MOST_FOR_INT32 else np.int64
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, blocks: Iterable[Any], kind: DTypeLike, size: tuple[int, ...]) -> None:
            # A plain ZipInfo has a fixed date, so equal arrays give equal files.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                member.write(npy_header(size, kind, offset=file.tell()))
                for block in blocks:
                    member.write(np.ascontiguousarray(block, kind).data)

        add("format", [b"csr"], "S3", ())
        add("_is_array", [True], bool, ())
        add("shape", [shape], np.int64, (2,))
        add("indptr", starts, index, (shape[0] + 1,))
        add("indices", columns, index, (numbers,))
        add("data", values, dtype, (numbers,))

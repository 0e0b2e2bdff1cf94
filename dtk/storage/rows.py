"""The staged files to which a local run appends its rows, dense or sparse."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtk.base.arrays import Floats, csr_from
from dtk.base.errors import InputError
from dtk.storage.npy import HEADER_BYTES, npy_header
from dtk.storage.npz import Parts, write_npz
from dtk.storage.plan import Plan
from dtk.storage.staging import Staging

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_COPIED_AT_ONCE = 1 << 17  # numbers; few enough to stay in the processor's cache


class _Column:
    """A file of numbers, which is cut back to the `length` that the last checkpoint knew."""

    def __init__(self, path: Path, dtype: DTypeLike, length: int, header_bytes: int = 0) -> None:
        self.dtype, self.length, self._header_bytes = np.dtype(dtype), length, header_bytes
        path.touch()
        if length and path.stat().st_size < self._offset(length):
            raise InputError(f"{path} is shorter than its checkpoint; start again with --overwrite")
        os.truncate(path, self._offset(length))
        self.file: BinaryIO = path.open("r+b")

    def _offset(self, index: int) -> int:
        return self._header_bytes + index * self.dtype.itemsize

    def append(self, numbers: NDArray[Any]) -> None:
        self.file.seek(self._offset(self.length))
        self.file.write(numbers.astype(self.dtype, copy=False).data)
        self.length += numbers.size

    def read(self, start: int, stop: int) -> NDArray[Any]:
        self.file.seek(self._offset(start))
        return np.frombuffer(self.file.read((stop - start) * self.dtype.itemsize), self.dtype)

    def blocks(self) -> Iterator[NDArray[Any]]:
        for start in range(0, self.length, _COPIED_AT_ONCE):
            yield self.read(start, min(start + _COPIED_AT_ONCE, self.length))


class _Rows(contextlib.ExitStack):
    _values: _Column

    def __init__(self, plan: Plan, staging: Staging) -> None:
        super().__init__()
        self.dim, self.dtype, self._staging = plan.encoder.dim, plan.dtype, staging
        self._open_columns: list[_Column] = []

    @property
    def numbers(self) -> int:
        return self._values.length

    def _open(self, column: _Column) -> _Column:
        self.enter_context(column.file)
        self._open_columns.append(column)
        return column

    def sync(self) -> None:
        for column in self._open_columns:
            column.file.flush()
            os.fsync(column.file.fileno())


class DenseRows(_Rows):
    """A .npy file, but for its header."""

    def __init__(self, plan: Plan, staging: Staging, rows: int) -> None:
        super().__init__(plan, staging)
        self._values = self._open(_Column(staging.rows, self.dtype, rows * self.dim, HEADER_BYTES))

    def append(self, vectors: Floats) -> None:
        self._values.append(vectors)

    def read(self, start: int, stop: int) -> Floats:
        return self._values.read(start * self.dim, stop * self.dim).reshape(-1, self.dim)

    def finish(self) -> None:
        """The header comes last, so that no unfinished file opens as an array."""
        self._values.file.seek(0)
        self._values.file.write(npy_header((self.numbers // self.dim, self.dim), self.dtype))


class SparseRows(_Rows):
    """A file for each of a CSR array's three arrays."""

    def __init__(self, plan: Plan, staging: Staging, rows: int) -> None:
        super().__init__(plan, staging)
        # The first row's start is the zero in the header's place.
        self._ends = self._open(_Column(staging.folder / "ends", np.int64, rows, header_bytes=8))
        numbers = int(self._ends.read(rows - 1, rows)[0])
        self._columns = self._open(_Column(staging.folder / "columns", np.int32, numbers))
        self._values = self._open(_Column(staging.folder / "values", self.dtype, numbers))

    def append(self, vectors: "csr_array") -> None:
        self._ends.append(vectors.indptr[1:].astype(np.int64) + self.numbers)
        self._columns.append(vectors.indices)
        self._values.append(vectors.data)

    def read(self, start: int, stop: int) -> "csr_array":
        starts = self._ends.read(start - 1, stop)
        values, columns = (x.read(starts[0], starts[-1]) for x in (self._values, self._columns))
        return csr_from(values, columns, starts - starts[0], dim=self.dim)

    def finish(self) -> None:
        starts = itertools.chain([np.zeros(1)], self._ends.blocks())
        parts = Parts(self._values.blocks(), self._columns.blocks(), starts)
        shape = (self._ends.length, self.dim)
        write_npz(self._staging.vectors, parts, shape, self.numbers, self.dtype)


StagedRows = DenseRows | SparseRows


def staged_rows(plan: Plan, staging: Staging, rows: int) -> StagedRows:
    """A context manager. It keeps the first `rows` that were staged, and drops any after them."""
    return (SparseRows if plan.stores_sparse else DenseRows)(plan, staging, rows)

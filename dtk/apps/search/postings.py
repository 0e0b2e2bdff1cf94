"""An inverted index: for each column of the sparse vectors, the rows that have it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array


class Postings(NamedTuple):
    """The arrays of the CSC format. They may be memory-mapped."""

    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, batches: Callable[[], Iterable[csr_array]], dim: int) -> "Postings":
        """It makes the vectors twice, as transposing them whole would double the memory."""
        starts = np.zeros(dim + 1, np.int64)
        for vectors in batches():
            starts[1:] += np.bincount(vectors.indices, minlength=dim)
        np.cumsum(starts, out=starts)
        rows, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        free, first_row = starts[:-1].copy(), 0
        for vectors in batches():
            by_column = vectors.tocsc()
            lengths = np.diff(by_column.indptr)
            places = np.repeat(free - by_column.indptr[:-1], lengths) + np.arange(vectors.nnz)
            rows[places], values[places] = by_column.indices + first_row, by_column.data
            free += lengths
            first_row += vectors.shape[0]
        return cls(starts, rows, values)

    def dot(self, columns: NDArray[Any], weights: NDArray[Any], row_count: int) -> NDArray[Any]:
        """Each row's dot product with one vector. Only that vector's columns are read.

        Raises:
            ValueError: if the arrays are damaged. SciPy would not check them.
        """
        bounds = zip(self.starts[columns].tolist(), self.starts[columns + 1].tolist(), strict=True)
        parts = [slice(0, 0), *(slice(*pair) for pair in bounds)]
        rows = [self.rows[part] for part in parts]
        ends, joined = np.cumsum(list(map(len, rows))), np.concatenate(rows)
        if joined.view(np.uint32).max(initial=0) >= row_count:
            raise ValueError("it lists a row that it does not have")
        if ends[-1] <= np.iinfo(np.int32).max:
            ends = ends.astype(np.int32)  # or SciPy would widen the rows to match
        values = np.concatenate([self.values[part] for part in parts])
        products: NDArray[Any] = (
            csc_array((values, joined, ends), shape=(row_count, len(columns))) @ weights
        )
        if not np.isfinite(products.sum()):
            raise ValueError("it holds NaN or inf")
        return products

"""Several .npz files as one read-only sparse array."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dtk.base.arrays import Floats, Rows, is_sparse, stacked
from dtk.base.pickling import public
from dtk.storage.npz import open_npz
from dtk.storage.shards import Shards, shard_name

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@public("dtk.results")
class SparseShards(Shards):
    """Indexing is as on a CSR array, and reads only the shards that it needs. `tocsr` reads all."""

    def __init__(self, folder: Path, shard_rows: Sequence[int], dim: int, dtype: str) -> None:
        super().__init__(folder, shard_rows, dim, dtype)
        self.nnz = sum(self._shard(index, check=True).nnz for index in range(len(shard_rows)))

    def _shard(self, index: int, *, check: bool = False) -> "csr_array":
        path, shape = self._folder / shard_name(index, ".npz"), self._shape_of(index)
        return open_npz(path, shape, self.dtype.name, check=check)

    def _take(self, rows: Rows) -> "csr_array":
        found = [(places, self._shard(i)[within]) for i, places, within in self._locate(rows)]
        if not found:
            return self._shard(0)[:0]
        places, parts = zip(*found, strict=True)
        return stacked(parts)[np.argsort(np.concatenate(places))]

    def tocsr(self) -> "csr_array":
        # Each is copied at once, because a map holds its file open.
        return stacked([shard.copy() for shard in self._shards()])

    def toarray(self) -> Floats:
        dense: Floats = self.tocsr().toarray()
        return dense

    @property
    def T(self) -> Any:
        return self.tocsr().T

    def __matmul__(self, other: Any) -> Any:
        """One shard at a time."""
        other = other[:] if isinstance(other, Shards) else other
        parts = [shard @ other for shard in self._shards()]
        if not is_sparse(other):
            return np.concatenate(parts)
        if other.ndim == 1:
            return stacked([part.reshape(-1, 1) for part in parts]).reshape(-1)
        return stacked(parts)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        raise TypeError("these are sparse shards; `.tocsr()` makes one SciPy array of them")

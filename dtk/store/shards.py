"""Several .npy files as one read-only array."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dtk.base.arrays import Floats
from dtk.base.errors import InputError


def shard_name(index: int) -> str:
    return f"shard-{index:06d}.npy"


def open_npy(path: Path, shape: tuple[int, int], dtype: str) -> Floats:
    """Memory-map a file, which must hold what its manifest says."""
    try:
        array: Floats = np.load(path, mmap_mode="r")
    except (EOFError, OSError, ValueError) as error:
        raise InputError(f"{path}: it is missing, damaged or cut short: {error}") from None
    if (array.shape, array.dtype.name) != (shape, dtype):
        raise InputError(
            f"{path}: it holds {array.dtype} of shape {array.shape}, "
            f"but the manifest says {dtype} of shape {shape}"
        )
    return array


class ShardedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Indexing reads only the shards that it needs. All else works on `np.asarray` of the whole."""

    ndim = 2

    def __init__(self, folder: Path, shard_rows: Sequence[int], dim: int, dtype: str) -> None:
        self._folder, self._shard_rows = folder.absolute(), list(shard_rows)
        self._starts = np.cumsum([0, *shard_rows])
        self.shape, self.dtype = (int(self._starts[-1]), dim), np.dtype(dtype)
        for index in range(len(shard_rows)):
            self._shard(index)

    def _shard(self, index: int) -> Floats:
        shape = (self._shard_rows[index], self.shape[1])
        return open_npy(self._folder / shard_name(index), shape, self.dtype.name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Floats]:
        for index in range(len(self._shard_rows)):
            yield from self._shard(index)

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is Ellipsis or first is None or isinstance(first, tuple) or np.ndim(first) > 1:
            return np.asarray(self)[key]
        if isinstance(first, slice):
            return self._take(np.arange(*first.indices(len(self))))[(slice(None), *rest)]
        rows = np.asarray(first)
        if rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        elif rows.size and (rows.dtype.kind not in "iu" or not self._holds(rows)):
            raise IndexError(f"the index does not fit an array of {len(self)} rows")
        taken = self._take(rows.astype(np.int64).ravel() % len(self))
        return taken[(np.arange(len(taken)) if rows.ndim else 0, *rest)]

    def _holds(self, rows: Any) -> bool:
        return -len(self) <= int(rows.min()) and int(rows.max()) < len(self)

    def _take(self, rows: Any) -> Floats:
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        shards = np.searchsorted(self._starts, rows, side="right") - 1
        order = np.argsort(shards, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
            if len(places):
                index = shards[places[0]]
                out[places] = self._shard(index)[rows[places] - self._starts[index]]
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if copy is False:
            raise ValueError("shards cannot become one array without a copy")
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, ShardedArray) for target in options.get("out", ())):
            raise ValueError("stored vectors are read-only")
        arrays = [np.asarray(x) if isinstance(x, ShardedArray) else x for x in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} in {len(self._shard_rows)} shards>"

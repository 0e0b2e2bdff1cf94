"""Several files of rows as one read-only array."""

import abc
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dtk.base.arrays import Floats, Rows
from dtk.base.pickling import public
from dtk.storage.npy import open_npy

SHARD_NAME = r"shard-\d+\.np[yz]"


def shard_name(index: int, suffix: str) -> str:
    return f"shard-{index:06d}{suffix}"


class Shards(abc.ABC):
    """What dense and sparse shards share: finding the rows that an index names."""

    ndim = 2

    def __init__(self, folder: Path, shard_rows: Sequence[int], dim: int, dtype: str) -> None:
        self._folder, self._shard_rows = folder.absolute(), list(shard_rows)
        self._starts = np.cumsum([0, *shard_rows])
        self.shape, self.dtype = (int(self._starts[-1]), dim), np.dtype(dtype)

    @abc.abstractmethod
    def _shard(self, index: int) -> Any: ...

    @abc.abstractmethod
    def _take(self, rows: Rows) -> Any: ...

    def _shape_of(self, index: int) -> tuple[int, int]:
        return self._shard_rows[index], self.shape[1]

    def _shards(self) -> Iterator[Any]:
        return map(self._shard, range(len(self._shard_rows)))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards():
            yield from shard

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is Ellipsis or first is None or isinstance(first, tuple) or np.ndim(first) > 1:
            return self[:][key]
        if isinstance(first, slice):
            taken = self._take(np.arange(*first.indices(len(self))))
            return taken[(slice(None), *rest)] if rest else taken
        rows = np.asarray(first)
        if rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        elif rows.size and (rows.dtype.kind not in "iu" or not self._holds(rows)):
            raise IndexError(f"the index does not fit an array of {len(self)} rows")
        taken = self._take(rows.astype(np.int64).ravel() % len(self))
        if rows.ndim and not rest:
            return taken
        return taken[(np.arange(rows.size) if rows.ndim else 0, *rest)]

    def _holds(self, rows: Any) -> bool:
        return -len(self) <= int(rows.min()) and int(rows.max()) < len(self)

    def _locate(self, rows: Rows) -> Iterator[tuple[int, Rows, Rows]]:
        """Each shard that has some of `rows`, with their places in `rows` and in the shard."""
        shards = np.searchsorted(self._starts, rows, side="right") - 1
        order = np.argsort(shards, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
            if len(places):
                index = shards[places[0]]
                yield index, places, rows[places] - self._starts[index]

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} in {len(self._shard_rows)} shards>"


@public("dtk.results")
class ShardedArray(Shards, np.lib.mixins.NDArrayOperatorsMixin):
    """Indexing reads only the shards that it needs. All else works on `np.asarray` of the whole."""

    def __init__(self, folder: Path, shard_rows: Sequence[int], dim: int, dtype: str) -> None:
        super().__init__(folder, shard_rows, dim, dtype)
        for index in range(len(shard_rows)):
            self._shard(index)

    def _shard(self, index: int) -> Floats:
        path = self._folder / shard_name(index, ".npy")
        return open_npy(path, self._shape_of(index), self.dtype.name)

    def _take(self, rows: Rows) -> Floats:
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        for index, places, within in self._locate(rows):
            out[places] = self._shard(index)[within]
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

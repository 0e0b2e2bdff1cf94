"""What an input had beside its trees. It stays as its reader left it until somebody asks."""

import itertools
import pickle
from collections.abc import Container, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dtk.base import cached_property, core
from dtk.base.errors import InputError, notice

UNNAMED = "the text"  # what messages call an input that has no name


class Chunk(Protocol):
    """The cells of some consecutive rows. The names are those of an Arrow table, which is one."""

    def to_pydict(self) -> dict[str, list[Any]]: ...
    def to_pylist(self) -> list[dict[str, Any]]: ...


class Dicts(list[dict[str, Any] | None]):
    """A chunk that is kept by row. Rows need not have the same names."""

    def to_pydict(self) -> dict[str, list[Any]]:
        names = dict.fromkeys(name for row in self for name in row or ())
        return {name: [row.get(name) if row else None for row in self] for name in names}

    def to_pylist(self) -> list[dict[str, Any]]:
        return [row or {} for row in self]


class Lists(dict[str, list[Any]]):
    """A chunk that is kept by column."""

    def to_pydict(self) -> dict[str, list[Any]]:
        return self

    def to_pylist(self) -> list[dict[str, Any]]:
        return [dict(zip(self, row, strict=True)) for row in zip(*self.values(), strict=True)]


class _Part:
    """A chunk, which many treebanks may share."""

    def __init__(self, rows: int, chunk: Chunk | None) -> None:
        self.rows, self._chunk = rows, chunk

    @cached_property
    def lists(self) -> dict[str, list[Any]]:
        lists: dict[str, list[Any]] = self._converted("to_pydict") or {}
        return lists

    def dicts(self) -> list[dict[str, Any]]:
        return self._converted("to_pylist") or [{} for _ in range(self.rows)]

    def _converted(self, method: str) -> Any:
        try:
            return None if self._chunk is None else getattr(self._chunk, method)()
        except (OverflowError, ValueError) as error:  # not every Arrow value has a Python form
            raise InputError(f"a cell beside the trees cannot be read: {error}") from None


class Carried:
    """Chunks one after another, and which of their rows count."""

    def __init__(self, parts: list[_Part], rows: NDArray[np.int64] | None = None) -> None:
        self._parts, self._chosen = parts, rows

    @classmethod
    def of(cls, chunks: Iterable[tuple[int, Chunk | None]]) -> "Carried":
        """Each chunk comes with its number of rows."""
        return cls([_Part(rows, chunk) for rows, chunk in chunks])

    @classmethod
    def joined(cls, several: Sequence["Carried"]) -> "Carried":
        parts = [part for one in several for part in one._parts]
        if all(one._chosen is None for one in several):
            return cls(parts)
        offsets = itertools.accumulate((one._starts()[-1] for one in several), initial=0)
        rows = [one._rows() + offset for one, offset in zip(several, offsets, strict=False)]
        return cls(parts, np.concatenate(rows))

    def take(self, rows: ArrayLike) -> "Carried":
        rows = np.asarray(rows, np.int64)
        return Carried(self._parts, rows if self._chosen is None else self._chosen[rows])

    def lists(self) -> dict[str, list[Any]]:
        """None stands where a row lacks a name."""
        starts, rows = self._starts(), self._rows()
        owners = np.searchsorted(starts, rows, side="right") - 1
        used = {owner: self._parts[owner].lists for owner in np.unique(owners).tolist()}
        names = dict.fromkeys(name for lists in used.values() for name in lists)
        places = list(zip(owners.tolist(), (rows - starts[owners]).tolist(), strict=True))

        def column(name: str) -> list[Any]:
            cells = {owner: lists.get(name) for owner, lists in used.items()}
            return [None if (own := cells[owner]) is None else own[row] for owner, row in places]

        return {name: column(name) for name in names}

    def lists_to_pickle(self) -> dict[str, list[Any]]:
        """A frame may hold any objects beside its trees, and the trees must pickle all the same."""
        lists = self.lists()
        for name, cells in list(lists.items()):
            try:
                if not set(map(type, cells)) <= {str, int, float, bool, type(None)}:
                    pickle.dumps(cells)
            except Exception as error:  # an object's own code may raise anything
                notice(f"left the column {name!r} out of the pickle: {error}")
                del lists[name]
        return lists

    def dicts(self) -> list[dict[str, Any]]:
        every = [row for part in self._parts for row in part.dicts()]
        return [every[row] for row in self._rows().tolist()]

    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *(part.rows for part in self._parts)])

    def _rows(self) -> NDArray[np.int64]:
        return np.arange(self._starts()[-1]) if self._chosen is None else self._chosen


def own_name(name: str, taken: Container[str]) -> str:
    """For a column that dtk adds. The input's columns keep their names."""
    while name in taken:
        name = "dtk_" + name
    return name


def origin_columns(forest: core.Forest, taken: Container[str]) -> dict[str, list[Any]]:
    """Each row's file and line. Python's objects have neither, and text has no file."""
    sources, owners, lines = forest.origins()
    files = [source.rpartition(", ")[0] for source in sources]
    shown = [None if file in ("", UNNAMED) else file for file in files]
    return {
        own_name("file", taken): [shown[owner] for owner in owners],
        own_name("line", taken): [
            line if files[owner] else None for owner, line in zip(owners, lines, strict=True)
        ],
    }

"""Many trees, with no Python object for each."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from dtk.base.errors import count
from dtk.base.native import core
from dtk.trees.tree import Tree, from_printed, unescape


class Treebank(Sequence[Tree]):
    """What `dtk.read` returns: an immutable sequence of trees in flat native arrays.

    An integer index gives a `Tree`. A slice, a list of integers or a mask gives a `Treebank`.
    """

    def __init__(self, forest: core.Forest, errors: dict[int, str] | None = None) -> None:
        if not isinstance(forest, core.Forest):  # torch's pin_memory tries, and then uses a list
            raise TypeError("dtk.read makes a Treebank")
        self._forest, self._errors = forest, errors or {}

    @property
    def errors(self) -> dict[int, str]:
        """What `on_error` passed over: each message by its example's number in the input."""
        return dict(self._errors)

    def __len__(self) -> int:
        return len(self._forest)

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice | Iterable[SupportsIndex]) -> "Treebank": ...
    def __getitem__(self, index: Any) -> "Tree | Treebank":
        rows = range(len(self))
        try:
            if isinstance(index, slice):
                return Treebank(take(self._forest, rows[index]))
            if np.ndim(index) == 0:
                return from_printed(self._forest.print(rows[operator.index(index)]))
            if np.asarray(index).dtype == bool:
                index = np.arange(len(self))[np.asarray(index)]
            return Treebank(take(self._forest, [rows[row] for row in index]))
        except IndexError:
            raise IndexError(f"the index does not fit a treebank of {len(self)} trees") from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Treebank):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"<Treebank of {len(self):,} trees>"


def forest_of(trees: Treebank) -> core.Forest:
    """The treebank's own arrays, which must not be changed."""
    return trees._forest


def take(forest: core.Forest, rows: Sequence[int]) -> core.Forest:
    taken = core.Forest()
    taken.extend(forest, rows)
    return taken


def inner_labels(forest: core.Forest) -> Counter[str]:
    """How many of the nodes that are not words have each label."""
    labels, sizes, _ = forest.arrays()
    names, (ids, counts) = forest.labels(), np.unique(labels[sizes > 1], return_counts=True)
    return Counter({names[i]: n for i, n in zip(ids, counts.tolist(), strict=True)})


def leaves(forest: core.Forest) -> list[list[str]]:
    """Each row's words."""
    labels, sizes, starts = forest.arrays()
    names, is_word = forest.labels(), sizes == 1
    words = [names[i] for i in labels[is_word].tolist()]
    ends = np.concatenate([[0], np.cumsum(is_word)])[starts].tolist()
    return [words[start:end] for start, end in itertools.pairwise(ends)]


def words_of(forest: core.Forest) -> list[str]:
    """Each row's words as one text."""
    return [unescape(" ".join(words)) for words in leaves(forest)]


def name_row(forest: core.Forest, row: int, first_row: int = 0) -> str:
    """'tree 3', and where it was read if that was a file."""
    source, line = forest.origin(row)
    return f"tree {first_row + row}" + (f" ({source} {line})" if source else "")


def zeros_notice(number: int, first: str) -> str:
    return (
        f"zeros for {count(number, 'tree')} with no fragments, such as a failed parse: see {first}"
    )

"""Trees in brackets, with what brackets cannot say: which nodes are words, and in what order."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.errors import InputError

# One for each node, in preorder. csrc/forest.hpp describes them. Only a word's place is 0 or more.
Marks = NDArray[np.int32]


class Printed(NamedTuple):
    text: str
    marks: Marks | None = None  # if its trees are centred on words
    is_reordered: bool = False  # from the sentence's order, since its arcs cross


def print_row(forest: core.Forest, row: int) -> Printed:
    return Printed(forest.print(row), forest.marks(row), forest.is_reordered(row))


def side_by_side(parts: Iterable[Printed]) -> Printed:
    """As the sentences of one example, so that each one's words follow those before it."""
    parts = [part for part in parts if part.text]
    text = " ".join(part.text for part in parts)
    is_reordered = any(part.is_reordered for part in parts)
    if all(part.marks is None for part in parts):
        return Printed(text, None, is_reordered)
    joined, words_before = [], 0
    for part in parts:
        if part.marks is not None:
            joined.append(np.where(part.marks < 0, part.marks, part.marks + words_before))
            words_before = max(words_before, int(joined[-1].max()) + 1)
        elif part.text != "()":
            raise InputError("the example mixes trees that are centred on words with others")
    return Printed(text, np.concatenate(joined), is_reordered)

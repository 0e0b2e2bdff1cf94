"""The core's listing of fragments, for `SparseEncoder` and all that names fragments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.settings import decay_powers, kernel_weights

DEFAULT_DETAIL = 6


class Occurrences(NamedTuple):
    """Each place where a listed fragment occurs in one tree. Nodes are numbered in preorder."""

    hashes: NDArray[np.uint64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]  # what it adds to its column, with its sign
    is_rest: NDArray[np.bool_]  # a complete subtree that stands for its root's larger fragments
    # Occurrence holders[i] holds the node held[i]. A rest has one such pair, for its root.
    holders: NDArray[np.uint32]
    held: NDArray[np.uint32]


def listing_rules(*, kernel: str, decay: float, gap: float, detail: int, seed: int) -> core.Rules:
    weights, powers = kernel_weights(kernel, decay, gap), decay_powers(kernel)
    largest = detail
    if kernel == "subset-tree":  # stops add nothing to the size, so each size has more fragments
        largest = max(1, detail - 2)
    elif kernel == "subtree":  # a node's rest is its one fragment
        largest = 0
    return core.Rules(
        weights=weights,
        seed=seed,
        stop_size=int(powers.stop > 0),
        word_size=int(powers.word > 0),
        largest_size=largest,
        cap=detail**3,
    )


def brackets_in_tree(
    forest: core.Forest, rules: core.Rules, hashes: NDArray[np.uint64]
) -> list[str]:
    """The brackets of fragments that occur in the forest's first row."""
    return core.fragment_brackets(forest, rules, np.zeros(len(hashes), np.int64), hashes)


class HeldNodes:
    """Each occurrence's nodes, in preorder. A rest has its whole subtree here."""

    def __init__(self, found: Occurrences, tree: core.Forest) -> None:
        self._found, subtree_sizes = found, tree.arrays()[1]
        self._bounds = np.searchsorted(
            found.holders, np.arange(len(found.hashes) + 1, dtype=np.uint32)
        )
        self.roots = found.held[self._bounds[:-1]]
        self.counts = np.where(found.is_rest, subtree_sizes[self.roots], np.diff(self._bounds))

    def __getitem__(self, occurrence: int) -> NDArray[np.uint32]:
        if self._found.is_rest[occurrence]:
            root = int(self.roots[occurrence])
            return np.arange(root, root + self.counts[occurrence], dtype=np.uint32)
        return self._found.held[self._bounds[occurrence] : self._bounds[occurrence + 1]]

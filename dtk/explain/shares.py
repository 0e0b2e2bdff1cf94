"""A sparse vector's dot product with a direction, as one share for each listed fragment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base.native import core
from dtk.encoding.listing import brackets_in_tree
from dtk.encoding.sparse import SparseEncoder, occurrences_in, rules_of
from dtk.explain.fragments import Fragment


class Shares:
    """A fragment has a share for each place where it occurs."""

    def __init__(self, encoder: SparseEncoder, forest: core.Forest, direction: Any) -> None:
        self._encoder, self._forest = encoder, forest
        self._found = occurrences_in(encoder, forest)
        self.values: NDArray[np.float64] = direction[self._found.columns] * self._found.values

    def by_node(self, parents: Sequence[int]) -> NDArray[np.float64]:
        """For each node, the sum over the fragments that hold it. A root's parent is -1."""
        found = self._found
        shares, of_rest = self.values[found.holders], found.is_rest[found.holders]
        # The entry after the last node is for the parent -1, and stays zero.
        small, rests = (
            np.bincount(found.held[kept], shares[kept], len(parents) + 1).astype(np.float64)
            for kept in (~of_rest, of_rest)
        )
        for node, parent in enumerate(parents):  # a rest holds all of its subtree
            rests[node] += rests[parent]
        return (small + rests)[:-1]

    def largest(self, top: int) -> list[Fragment]:
        found, sizes = self._found, self._forest.nodes(0)[1]

        def nodes_of(index: int) -> tuple[int, ...]:
            start, stop = np.searchsorted(found.holders, np.array([index, index + 1], np.uint32))
            root, *below = found.held[start:stop].tolist()
            return (
                tuple(range(root, root + sizes[root])) if found.is_rest[index] else (root, *below)
            )

        chosen = np.argsort(-np.abs(self.values), kind="stable")[:top]
        brackets = brackets_in_tree(self._forest, rules_of(self._encoder), found.hashes[chosen])
        return list(map(Fragment, brackets, self.values[chosen].tolist(), map(nodes_of, chosen)))

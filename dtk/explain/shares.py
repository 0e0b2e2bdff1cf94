"""A sparse vector's dot product with a direction, as one share for each listed fragment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base.native import core
from dtk.encoding.listing import brackets_in_tree
from dtk.encoding.sparse import SparseEncoder, occurrences_in, rules_of
from dtk.explain.fragments import Fragment, children


class Shares:
    """A fragment has a share for each place where it occurs."""

    def __init__(self, encoder: SparseEncoder, forest: core.Forest, direction: Any) -> None:
        self._encoder, self._forest = encoder, forest
        self._found = occurrences_in(encoder, forest)
        self.values: NDArray[np.float64] = direction[self._found.columns] * self._found.values

    def by_node(self, parents: Sequence[int]) -> NDArray[np.float64]:
        """For each node, the sum over the fragments that hold it. A root's parent is -1."""
        found = self._found

        def sums(nodes: NDArray[np.uint32], shares: NDArray[np.float64]) -> NDArray[np.float64]:
            # The entry after the last node is for the parent -1, and stays zero.
            return np.bincount(nodes, shares, len(parents) + 1).astype(np.float64)

        # A small fragment holds its root, and the children of each node that it expands.
        rooted = sums(found.roots[~found.is_rest], self.values[~found.is_rest])
        expanding = sums(found.expanded, self.values[found.expanders])
        # A rest holds all of its subtree.
        rests = sums(found.roots[found.is_rest], self.values[found.is_rest])
        for node, parent in enumerate(parents):
            rests[node] += rests[parent]
        return (rooted + rests)[:-1] + expanding[list(parents)]

    def largest(self, top: int) -> list[Fragment]:
        found, sizes = self._found, self._forest.nodes(0)[1]
        below = children(sizes)

        def nodes_of(index: int) -> tuple[int, ...]:
            root = int(found.roots[index])
            if found.is_rest[index]:
                return tuple(range(root, root + sizes[root]))
            start, stop = np.searchsorted(found.expanders, np.array([index, index + 1], np.uint32))
            return (root, *sorted(c for node in found.expanded[start:stop] for c in below[node]))

        chosen = np.argsort(-np.abs(self.values), kind="stable")[:top]
        brackets = brackets_in_tree(self._forest, rules_of(self._encoder), found.hashes[chosen])
        return list(map(Fragment, brackets, self.values[chosen].tolist(), map(nodes_of, chosen)))

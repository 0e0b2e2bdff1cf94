"""The largest fragments that a query shares with each of its hits."""

import numpy as np

from dtk.base import core
from dtk.encoding.listing import HeldNodes, brackets_in_tree
from dtk.encoding.sparse import SparseEncoder, occurrences_in, rules_of


class SharedFragments:
    def __init__(self, encoder: SparseEncoder, query: core.Forest) -> None:
        self._encoder, self._query = encoder, query
        found = occurrences_in(encoder, query)
        self._hashes, self._nodes = found.hashes, HeldNodes(found, query)

    def with_tree(self, tree: core.Forest, top: int) -> list[str]:
        """From the largest. One that lies mostly within those before it is left out."""
        shared = np.flatnonzero(np.isin(self._hashes, occurrences_in(self._encoder, tree).hashes))
        covered, chosen = np.zeros(self._query.node_count(), bool), dict[int, None]()
        for occurrence in shared[np.argsort(-self._nodes.counts[shared], kind="stable")].tolist():
            if len(chosen) == top:
                break
            nodes = self._nodes[occurrence]
            if 2 * covered[nodes].sum() <= len(nodes):
                covered[nodes] = True
                chosen[int(self._hashes[occurrence])] = None
        hashes = np.array(list(chosen), np.uint64)
        return brackets_in_tree(self._query, rules_of(self._encoder), hashes)

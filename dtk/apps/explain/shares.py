"""A linear model's value for one tree, as a share for each listed fragment and word n-gram."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.apps.explain.fragments import Fragment, Listed
from dtk.base import core
from dtk.base.pickling import State
from dtk.encoding.listing import HeldNodes, Occurrences, brackets_in_tree
from dtk.encoding.sparse import SparseEncoder, occurrences_in, rules_of
from dtk.trees.treebank import restored_forest


@dataclass(frozen=True)
class Shares:
    """A fragment or an n-gram has a share for each place where it occurs."""

    encoder: SparseEncoder
    forest: core.Forest
    found: Occurrences
    values: NDArray[np.float64]  # one for each occurrence
    is_listed: NDArray[np.bool_]  # likewise; false where the model lacks the fragment
    ngrams: Sequence[Fragment] = ()

    @classmethod
    def along(cls, encoder: SparseEncoder, forest: core.Forest, direction: Any) -> "Shares":
        """Those of the dot product of the tree's vector with `direction`."""
        found = occurrences_in(encoder, forest)
        values = direction[found.columns] * found.values
        return cls(encoder, forest, found, values, np.ones(len(values), bool))

    @classmethod
    def spread(
        cls,
        encoder: SparseEncoder,
        forest: core.Forest,
        by_hash: Mapping[int, float],
        ngrams: Sequence[Fragment],
    ) -> "Shares":
        """Divides each fragment's whole share among its places, in proportion to their weights."""
        found = occurrences_in(replace(encoder, normalize=True), forest)  # so that none overflows
        hashes, group = np.unique(found.hashes, return_inverse=True)
        wholes = np.array([by_hash.get(key, 0.0) for key in hashes.tolist()], np.float64)
        is_known = np.array([key in by_hash for key in hashes.tolist()], bool)
        # Places whose weights all underflow get equal parts.
        weights = np.maximum(np.abs(found.values), np.finfo(np.float64).tiny)
        values = wholes[group] * (weights / np.bincount(group, weights)[group])
        return cls(encoder, forest, found, values, is_known[group], tuple(ngrams))

    def as_plain(self) -> State:
        return vars(self) | {"forest": self.forest.__getstate__(), "found": tuple(self.found)}

    @classmethod
    def from_plain(cls, state: State) -> "Shares":
        forest, found = restored_forest(state["forest"]), Occurrences(*state["found"])
        state = state | {"forest": forest, "found": found}
        return cls(**state)

    def noise(self) -> None:
        """Gives no noise, as the shares are exact."""

    def total(self) -> float:
        return float(self.values.sum() + sum(ngram.score for ngram in self.ngrams))

    def by_node(self, parents: Sequence[int]) -> NDArray[np.float64]:
        """For each node, the sum over all that holds it. A root's parent is -1."""
        found = self.found
        shares, of_rest = self.values[found.holders], found.is_rest[found.holders]
        # The entry after the last node is for the parent -1, and stays zero.
        small, rests = (
            np.bincount(found.held[kept], shares[kept], len(parents) + 1).astype(np.float64)
            for kept in (~of_rest, of_rest)
        )
        for node, parent in enumerate(parents):  # a rest holds all of its subtree
            rests[node] += rests[parent]
        for ngram in self.ngrams:
            small[list(ngram.nodes)] += ngram.score
        return (small + rests)[:-1]

    def largest(self, top: int, candidates: int) -> list[Listed]:
        """Lists the `top` fragments and n-grams, from all of them, whatever `candidates` is.

        Each is summed over its places, and has the nodes of the first.
        """
        both = [*self._largest_fragments(top), *self._summed_ngrams()]
        return sorted(both, key=lambda listed: -abs(listed.fragment.score))[:top]

    def _largest_fragments(self, top: int) -> list[Listed]:
        found, held = self.found, HeldNodes(self.found, self.forest)
        listed = np.flatnonzero(self.is_listed)
        listed = listed[np.argsort(held.roots[listed], kind="stable")]  # by their roots
        hashes, first, group = np.unique(
            found.hashes[listed], return_index=True, return_inverse=True
        )
        sums = np.bincount(group, self.values[listed])
        chosen = np.argsort(-np.abs(sums), kind="stable")[:top]
        brackets = brackets_in_tree(self.forest, rules_of(self.encoder), hashes[chosen])
        nodes = (tuple(held[index].tolist()) for index in listed[first[chosen]])
        fragments = map(Fragment, brackets, sums[chosen].tolist(), nodes)
        return list(map(Listed, fragments, np.bincount(group)[chosen].tolist()))

    def _summed_ngrams(self) -> list[Listed]:
        by_text = defaultdict(list)
        for ngram in self.ngrams:
            by_text[ngram.brackets].append(ngram)
        summed = []
        for text, places in by_text.items():
            score, first = sum(x.score for x in places), min(x.nodes for x in places)
            summed.append(Listed(Fragment(text, float(score), first), len(places)))
        return summed

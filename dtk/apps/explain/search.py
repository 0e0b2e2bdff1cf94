"""Finds the fragments whose scores are largest in size, under a dense encoder.

A score is a fragment's weight times the dot product of its vector with the direction. Weights are
cheap and fall quickly, so fragments are tried from the heaviest, until one is so light that it
would need an implausible dot product to get on the list.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.apps.explain.candidates import (
    Candidate,
    Shape,
    complete_subtrees,
    heaviest_first,
    lone_labels,
)
from dtk.apps.explain.fragments import Fragment, Listed, brackets
from dtk.base import core
from dtk.base.errors import RangeError
from dtk.base.settings import Weights
from dtk.trees.tree import add_text

# In standard deviations. Chance reaches about 4 among a few thousand fragments, and a direction
# that was trained on a fragment goes beyond that. benchmarks/heat_listing.py counts what is missed.
_PLAUSIBLE = 8
_BATCH = 128
_SUBTREE_NODES_PER_CANDIDATE = 20
_WORK_PER_CANDIDATE = 100  # nodes times places, which bounds the time on a repetitive tree
_NODES_PER_ROW = 256
_COMPLETE_SUBTREES = Weights(node=1, stop=0, word=1, lone=0, scale=1)
_LONE_NODES = Weights(node=1, stop=1, word=1, lone=0, scale=1, gap=1)

# It takes trees, the node of the row that each of their nodes is, and weights. For each node it
# gives the direction's dot product with the fragments that expand it, or that are it alone.
Measure = Callable[[core.Forest, NDArray[np.int64], Weights], Any]


class _Scored(NamedTuple):
    score: float
    candidate: Candidate


@dataclass(frozen=True, kw_only=True)
class Search:
    forest: core.Forest
    labels: Sequence[str]
    shape: Shape
    weights: Weights
    measure: Measure
    log_factor: float  # of what normalising multiplies by
    deviation: float  # of the direction's dot product with the vector of an unrelated fragment

    def largest(self, top: int, limit: int) -> list[Listed]:
        """`limit` is `Heat.fragments`'s `candidates`."""
        try:
            found = [] if self.weights.gap else self._subtrees(limit)
            subtree_roots = {scored.candidate.nodes[0] for scored in found}
            if self.weights.lone:
                found += self._scored(lone_labels(self.shape, self.weights))
            found = self._with_heaviest(_largest(found, top), subtree_roots, top, limit)
            return list(map(self._listed, found))
        except OverflowError:
            raise RangeError("a fragment's score overflows float64") from None

    def _subtrees(self, limit: int) -> list[_Scored]:
        """One pass over the tree scores all complete subtrees."""
        chosen, room = [], _SUBTREE_NODES_PER_CANDIDATE * limit
        for subtree in complete_subtrees(self.shape, self.weights):
            if (room := room - len(subtree.nodes)) >= 0:
                chosen.append(subtree)
        if not chosen:
            return []
        weights = self.weights._replace(stop=0, lone=0)
        holding = self.measure(self.forest, np.arange(len(self.labels)), weights)
        # The subtrees that hold a node are its own and those that hold its parent.
        own = (holding - np.append(holding, 0)[self.shape.parents]).tolist()
        factor = math.exp(self.log_factor)
        return [_Scored(own[x.nodes[0]] * x.places * factor, x) for x in chosen]

    def _with_heaviest(
        self, found: list[_Scored], subtree_roots: set[int], top: int, limit: int
    ) -> list[_Scored]:
        batch: list[Candidate] = []
        plausible_product = _PLAUSIBLE * self.deviation
        room = _WORK_PER_CANDIDATE * (limit + len(self.labels))

        def is_too_light(candidate: Candidate) -> bool:
            if len(found) < top:
                return False
            return self._weight(candidate) * plausible_product < abs(found[-1].score)

        for candidate in itertools.islice(heaviest_first(self.shape, self.weights), limit):
            if batch and (len(batch) >= _BATCH or is_too_light(candidate)):
                products = self._products(batch)
                plausible_product = max(plausible_product, *map(abs, products))
                found, batch = _largest(found + self._weighed(batch, products), top), []
            if is_too_light(candidate) or room < 0:
                break
            root, size = candidate.nodes[0], len(candidate.nodes)
            room -= size * min(candidate.places, len(self.labels))
            if not (root in subtree_roots and size == self.shape.sizes[root]):
                batch.append(candidate)
        return _largest(found + self._scored(batch), top)

    def _weight(self, candidate: Candidate) -> float:
        return math.exp(candidate.log_weight + self.log_factor)

    def _scored(self, candidates: list[Candidate]) -> list[_Scored]:
        return self._weighed(candidates, self._products(candidates))

    def _weighed(self, candidates: list[Candidate], products: list[float]) -> list[_Scored]:
        pairs = zip(candidates, products, strict=True)
        return [_Scored(product * self._weight(x), x) for x, product in pairs]

    def _products(self, candidates: list[Candidate]) -> list[float]:
        """The direction's dot product with each one's vector."""
        products = np.empty(len(candidates))
        for is_lone, unweighted in ((True, _LONE_NODES), (False, _COMPLETE_SUBTREES)):
            chosen = [i for i, x in enumerate(candidates) if (len(x.nodes) == 1) == is_lone]
            if chosen:
                listed = [candidates[i].nodes for i in chosen]
                nodes = np.fromiter(itertools.chain.from_iterable(listed), np.int64)
                roots = list(itertools.accumulate(map(len, listed[:-1]), initial=0))
                products[chosen] = self.measure(self._forest_of(listed), nodes, unweighted)[roots]
        return list(products.tolist())

    def _forest_of(self, listed: list[Sequence[int]]) -> core.Forest:
        """The fragments of a row share one copy of the direction, so each row has many."""
        forest, texts, row_nodes = core.Forest(), [], 0
        for end, nodes in enumerate(listed, 1):
            texts.append(brackets(self.labels, self.shape.sizes, nodes))
            row_nodes += len(nodes)
            if row_nodes >= _NODES_PER_ROW or end == len(listed):
                add_text(forest, " ".join(texts), "", 0, core.Combine.sum)
                texts, row_nodes = [], 0
        return forest

    def _listed(self, scored: _Scored) -> Listed:
        score, candidate = scored
        text = brackets(self.labels, self.shape.sizes, candidate.nodes)
        noise = self._weight(candidate) * self.deviation
        return Listed(Fragment(text, score, tuple(candidate.nodes)), candidate.places, noise)


def _largest(found: list[_Scored], top: int) -> list[_Scored]:
    return heapq.nlargest(top, found, key=lambda scored: abs(scored.score))

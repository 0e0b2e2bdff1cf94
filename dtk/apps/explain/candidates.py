"""A tree's distinct fragments, from the heaviest, each with its weight over all of its places.

A fragment grows from a smaller one, and only at its right edge, so each is met once. It inherits
the places of the smaller one that can grow in the same way, so none of its places is missed.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from dtk.apps.explain.fragments import Nodes, children, parents_of
from dtk.base.settings import Weights


class Candidate(NamedTuple):
    log_weight: float  # of all its places together
    places: int
    nodes: Sequence[int]  # of its first place


class Shape:
    """One row's nodes. `identities` are equal for nodes that have the same vector."""

    def __init__(self, identities: Sequence[Hashable], sizes: Sequence[int]) -> None:
        self.identities, self.sizes = identities, sizes
        self.below = children(sizes)
        self.parents = parents_of(self.below)
        # Under a parent, a word is printed and weighed differently from a node with its label.
        numbers: dict[Hashable, int] = {}
        self.kinds = [
            numbers.setdefault((identity, size == 1), len(numbers))
            for identity, size in zip(identities, sizes, strict=True)
        ]


def heaviest_first(shape: Shape, weights: Weights) -> Iterator[Candidate]:
    """Nothing under a kernel that has only complete subtrees."""
    if weights.gap:
        return _partial_trees(shape, weights)
    return _whole_productions(shape, weights) if weights.stop else iter(())


def complete_subtrees(shape: Shape, weights: Weights) -> list[Candidate]:
    """From the smallest. The weights are those of a kernel of whole productions."""
    numbers: dict[tuple[int, ...], int] = {}
    subtree_at, words = [0] * len(shape.sizes), [1] * len(shape.sizes)
    roots = defaultdict(list)
    for node in reversed(range(len(shape.sizes))):
        below = shape.below[node]
        key = (shape.kinds[node], *[subtree_at[child] for child in below])
        subtree_at[node] = numbers.setdefault(key, len(numbers))
        if below:
            words[node] = sum([words[child] for child in below])
            roots[subtree_at[node]].append(node)
    log_node, log_word = math.log(weights.node), math.log(weights.word)
    found = []
    for equal in roots.values():
        first, size = equal[-1], shape.sizes[equal[-1]]
        log_weight = (size - words[first]) * log_node + words[first] * log_word
        log_weight += math.log(weights.scale * len(equal))
        found.append(Candidate(log_weight, len(equal), range(first, first + size)))
    return sorted(found, key=lambda subtree: len(subtree.nodes))


def lone_labels(shape: Shape, weights: Weights) -> list[Candidate]:
    """The fragments of one node that the kernel "paper" adds to those of whole productions."""
    equal = defaultdict(list)
    for node, size in enumerate(shape.sizes):
        if size > 1:
            equal[shape.kinds[node]].append(node)
    weight = weights.scale * weights.lone
    return [Candidate(math.log(weight * len(some)), len(some), some[:1]) for some in equal.values()]


_Place = tuple[Nodes, list[int]]  # a fragment's open stops there, and all of its nodes


def _whole_productions(shape: Shape, weights: Weights) -> Iterator[Candidate]:
    """A fragment grows by expanding one of its open stops: those after its last expanded node."""
    log_node, log_stop, log_word = map(math.log, (weights.node, weights.stop, weights.word))
    below, sizes, kinds = shape.below, shape.sizes, shape.kinds
    stops: dict[int, Nodes] = {}  # the children of each inner node that are not words
    productions: dict[int, Nodes] = {}
    log_growth: dict[int, float] = {}  # what expanding the node does to a fragment's weight
    for node, some in enumerate(below):
        if some:
            stops[node] = inner = tuple([child for child in some if sizes[child] > 1])
            productions[node] = (kinds[node], *[kinds[child] for child in some])
            words = len(some) - len(inner)
            log_growth[node] = log_node + (len(inner) - 1) * log_stop + words * log_word

    waiting: list[tuple[float, int, float, int, list[_Place]]] = []
    turns = itertools.count()  # among equal weights, fragments with fewer steps come first

    def offer(log_each: float, stop: int, places: list[_Place]) -> None:
        """Queues each way to expand the fragment's open stop of that number."""
        by_production = defaultdict(list)
        for place in places:
            by_production[productions[place[0][stop]]].append(place)
        for equal in by_production.values():
            log_grown = log_each + log_growth[equal[0][0][stop]]
            priority = -log_grown - math.log(len(equal))
            heapq.heappush(waiting, (priority, next(turns), log_grown, stop, equal))

    offer(math.log(weights.scale) + log_stop, 0, [((node,), [node]) for node in stops])
    while waiting:
        priority, _, log_each, stop, places = heapq.heappop(waiting)
        places = [
            (stops[open_stops[stop]] + open_stops[stop + 1 :], nodes + below[open_stops[stop]])
            for open_stops, nodes in places
        ]
        open_stops, nodes = places[0]
        yield Candidate(-priority, len(places), sorted(nodes))
        for stop in range(len(open_stops)):
            offer(log_each, stop, places)


class _Merged(NamedTuple):
    """Those of a partial tree that end at one node. They can be far too many to keep apart."""

    weight: float  # the sum of gap^skipped children
    number: int
    first: Nodes

    def merged(self, other: "_Merged | None") -> "_Merged":
        if other is None:
            return self
        first = min(self.first, other.first)
        return _Merged(self.weight + other.weight, self.number + other.number, first)


_Ends = dict[int, _Merged]  # by the node at which they end


def _partial_trees(shape: Shape, weights: Weights) -> Iterator[Candidate]:
    """A fragment grows by a new last node, under any node of the path to its old last node.

    The order is only roughly by weight, since a larger fragment may have more places.
    """
    log_node, log_gap = math.log(weights.node), math.log(weights.gap)
    waiting: list[tuple[float, int, float, int, _Ends]] = []
    turns = itertools.count()

    def offer(log_each: float, depth: int, ends: _Ends, kinds: Sequence[Any]) -> None:
        """Queues a fragment for each kind of last node. That is `depth` levels under the root."""
        by_kind: defaultdict[Any, _Ends] = defaultdict(dict)
        for node, places in ends.items():
            by_kind[kinds[node]][node] = places
        for equal in by_kind.values():
            if weight := sum([places.weight for places in equal.values()]):
                priority = -log_each - math.log(weight)
                heapq.heappush(waiting, (priority, next(turns), log_each, depth, equal))

    alone = {node: _Merged(1, 1, ()) for node in range(len(shape.sizes))}
    offer(log_node + log_gap, 0, alone, shape.identities)
    while waiting:
        priority, _, log_each, depth, ends = heapq.heappop(waiting)
        ends = {node: _Merged(w, n, (*first, node)) for node, (w, n, first) in ends.items()}
        number = sum([places.number for places in ends.values()])
        yield Candidate(-priority, number, min([places.first for places in ends.values()]))
        first_children = {child: ends[node] for node in ends for child in shape.below[node]}
        offer(log_each + log_node, depth + 1, first_children, shape.kinds)
        for level in range(depth, 0, -1):
            siblings, ends = _later_siblings(shape, ends, weights.gap)
            offer(log_each + log_node + log_gap, level, siblings, shape.kinds)  # one more leaf


def _later_siblings(shape: Shape, ends: _Ends, gap: float) -> tuple[_Ends, _Ends]:
    """The places that can go on to each later sibling of an end, and those under each parent."""
    siblings: _Ends = {}
    parents: _Ends = {}
    for node, places in ends.items():
        parent = shape.parents[node]
        parents[parent] = places.merged(parents.get(parent))
    for parent in parents:
        earlier: _Merged | None = None
        for child in shape.below[parent]:
            if earlier:
                siblings[child] = earlier
                earlier = _Merged(earlier.weight * gap, earlier.number, earlier.first)
            if child in ends:
                earlier = ends[child].merged(earlier)
    return siblings, parents

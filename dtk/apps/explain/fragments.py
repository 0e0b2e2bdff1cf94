"""The fragments of one tree: listing them from the heaviest, and summing their squared weights."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import cached_property, core
from dtk.base.arrays import Rows
from dtk.base.pickling import public
from dtk.base.settings import Weights

Nodes = tuple[int, ...]  # in preorder
CLEAR = 2  # a score stands out from its noise at this many standard deviations


@public("dtk.results")
class Fragment(NamedTuple):
    """A fragment with its score. `brackets` shows a node where it stops as `(NP)`.

    `score` is the sum over all places where the fragment occurs in the tree. `nodes` are those of
    its first place, as positions in preorder.
    """

    brackets: str
    score: float
    nodes: tuple[int, ...]


class Listed(NamedTuple):
    """A fragment, with what a page tells of it besides."""

    fragment: Fragment
    places: int
    noise: float = 0  # the standard deviation that a dense encoding adds to its score


def is_clear(score: float, noise: float) -> bool:
    return abs(score) >= CLEAR * noise


class Shape:
    """The nodes of a forest's one row, in preorder. `word_rows` says which vector each has."""

    def __init__(self, forest: core.Forest, word_rows: Rows | None = None) -> None:
        names, (ids, self.sizes) = forest.labels(), forest.nodes(0)
        self.labels = [names[i] for i in ids]
        # Nodes with one vector have one identity. A word may have a vector that a like tag lacks.
        rows = [-1] * len(ids) if word_rows is None else word_rows.tolist()
        self.identities = list(zip(ids, rows, strict=True))
        self.below: list[list[int]] = [[] for _ in ids]
        self.parents = [-1] * len(ids)  # which stays for a root
        for node, size in enumerate(self.sizes):
            child = node + 1
            while child < node + size:
                self.below[node].append(child)
                self.parents[child] = node
                child += self.sizes[child]

    @cached_property
    def kinds(self) -> list[int]:
        """Numbers the identities, with leaves apart: they are printed and weighed differently."""
        numbers: dict[Hashable, int] = {}
        pairs = zip(self.identities, self.sizes, strict=True)
        return [numbers.setdefault((identity, size == 1), len(numbers)) for identity, size in pairs]

    def brackets(self, nodes: Sequence[int]) -> str:
        """Prints the fragment that holds these nodes."""
        labels, sizes, root = self.labels, self.sizes, nodes[0]
        parts, ends = [f"({labels[root]}"], [root + sizes[root]]
        for node in nodes[1:]:
            while ends[-1] <= node:
                parts.append(")")
                ends.pop()
            if sizes[node] > 1:
                parts.append(f" ({labels[node]}")
                ends.append(node + sizes[node])
            else:
                parts.append(f" {labels[node]}")
        return "".join(parts) + ")" * len(ends)


class Candidate(NamedTuple):
    """A distinct fragment, before it is scored."""

    log_weight: float  # of all its places together
    places: int
    nodes: Sequence[int]  # of its first place


def heaviest_first(shape: Shape, weights: Weights) -> Iterator[Candidate]:
    """Yields the fragments from the heaviest, or none if the kernel has only complete subtrees.

    A fragment grows from a smaller one, and only at its right edge, so each is met once. It
    inherits the places of the smaller one that can grow in the same way, so none is missed.
    """
    if weights.gap:
        return _partial_trees(shape, weights)
    return _whole_productions(shape, weights) if weights.stop else iter(())


def complete_subtrees(shape: Shape, weights: Weights) -> list[Candidate]:
    """Lists the complete subtrees from the smallest, under a kernel of whole productions."""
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
    """Lists the fragments of one node, which the kernel "paper" adds to whole productions."""
    equal = defaultdict(list)
    for node, size in enumerate(shape.sizes):
        if size > 1:
            equal[shape.kinds[node]].append(node)
    weight = weights.scale * weights.lone
    return [Candidate(math.log(weight * len(some)), len(some), some[:1]) for some in equal.values()]


_Place = tuple[Nodes, list[int]]  # a fragment's open stops there, and all of its nodes


def _whole_productions(shape: Shape, weights: Weights) -> Iterator[Candidate]:
    """Grows each fragment by expanding an open stop: one after its last expanded node."""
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
    """The places of a partial tree that end at one node, which can be too many to keep apart."""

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
    """Grows each fragment by a new last node, under any node of the path to its old last node.

    The order is only roughly by weight, since a larger fragment may have more places.
    """
    log_node, log_gap = math.log(weights.node), math.log(weights.gap)
    waiting: list[tuple[float, int, float, int, _Ends]] = []
    turns = itertools.count()

    def offer(log_each: float, depth: int, ends: _Ends, kinds: Sequence[Hashable]) -> None:
        """Queues a fragment for each kind of last node. That is `depth` levels under the root."""
        by_kind: defaultdict[Hashable, _Ends] = defaultdict(dict)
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
    """Finds the places that can go on to each later sibling of an end, and those by parent."""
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


def log_norms(below: list[list[int]], weights: Weights) -> NDArray[np.float64]:
    """Gives each node the logarithm of √Σ weight² over the fragments that hold it.

    A dense score's noise is in proportion to that root, as docs/maths.md derives. The sums take one
    pass up the tree and one down, in logarithms, since they grow exponentially with its size.
    """
    logs = Weights(*(2 * math.log(weight) if weight else -math.inf for weight in weights))
    holding = _partial_squares(below, logs) if weights.gap else _whole_squares(below, logs)
    return (np.array(holding, np.float64) + logs.scale) / 2


def _whole_squares(below: list[list[int]], logs: Weights) -> list[float]:
    rooted = [-math.inf] * len(below)  # the fragments whose root is the node
    up = [logs.word] * len(below)  # the parts that the node can play under its parent
    for node in reversed(range(len(below))):
        if below[node]:
            rooted[node] = logs.node + sum(up[child] for child in below[node])
            up[node] = _add(logs.stop, rooted[node])
    from_above = [-math.inf] * len(below)  # the fragments that hold the node and its parent
    holding = []
    for node, some in enumerate(below):
        expanding = _add(rooted[node], from_above[node] - up[node] + rooted[node])
        for child in some:
            from_above[child] = expanding
        lone = logs.lone if some else -math.inf
        holding.append(_add(from_above[node], _add(rooted[node], lone)))
    return holding


def _partial_squares(below: list[list[int]], logs: Weights) -> list[float]:
    rooted = [0.0] * len(below)
    beside = [0.0] * len(below)  # the choices of siblings that can go with the node
    for node in reversed(range(len(below))):
        parts = [rooted[child] for child in below[node]]
        lefts, rights = _earlier(parts, logs.gap), _earlier(parts[::-1], logs.gap)[::-1]
        choices = logs.gap  # with no children, the node is a leaf
        for child, left, right in zip(below[node], lefts, rights, strict=True):
            choices = _add(choices, left + rooted[child])
            beside[child] = left + right
        rooted[node] = logs.node + choices
    around = [0.0] * len(below)  # all that can surround a fragment rooted at the node, or nothing
    for node, some in enumerate(below):
        for child in some:
            around[child] = _add(0, around[node] + logs.node + beside[child])
    return [outer + inner for outer, inner in zip(around, rooted, strict=True)]


def _earlier(parts: Sequence[float], log_gap: float) -> list[float]:
    """Sums, for each child, over the subsequences of those before it, with the empty one."""
    sums, non_empty = [], -math.inf
    for part in parts:
        sums.append(_add(0, non_empty))
        non_empty = _add(sums[-1] + part, log_gap + non_empty)
    return sums


def _add(a: float, b: float) -> float:
    """Computes log(eᵃ + eᵇ)."""
    low, high = (a, b) if a < b else (b, a)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))

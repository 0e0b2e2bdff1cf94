"""A bounded list of a tree's fragments, each named by the nodes that it holds, with scores."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import RangeError
from dtk.base.native import core
from dtk.base.settings import Weights
from dtk.trees.tree import add_text

_NODES_PER_CANDIDATE = 20
_NODES_PER_ROW = 256
_COMPLETE_SUBTREES = Weights(node=1, stop=0, word=1, lone=0, scale=1)
_LONE_NODES = Weights(node=1, stop=1, word=1, lone=0, scale=1, gap=1)

Nodes = tuple[int, ...]  # in preorder
# It takes fragments as trees, the node that each of their nodes was, and weights. For each node it
# gives the direction's dot product with the fragments that expand it, or that are it alone.
Measure = Callable[[core.Forest, NDArray[np.int64], Weights], Any]


class Fragment(NamedTuple):
    """`brackets` shows a node where it stops as `(NP)`. `nodes` are positions in preorder."""

    brackets: str
    score: float
    nodes: tuple[int, ...]


def children(sizes: Sequence[int]) -> list[list[int]]:
    result: list[list[int]] = [[] for _ in sizes]
    for node, size in enumerate(sizes):
        child = node + 1
        while child < node + size:
            result[node].append(child)
            child += sizes[child]
    return result


def score(
    labels: Sequence[str],
    sizes: Sequence[int],
    weights: Weights,
    log_factor: float,
    limit: int,
    measure: Measure,
) -> list[Fragment]:
    below = children(sizes)
    if weights.gap:
        small = _connected(below, range(len(below)), limit)
        weigh = _partial_log_weight(below, weights)
    else:
        small = _small_whole(below, limit) if weights.stop else iter(())
        weigh = _whole_log_weight(sizes, weights)
    candidates = sorted({*_complete(sizes, limit), *small})
    found = []
    for is_lone, unweighted in ((True, _LONE_NODES), (False, _COMPLETE_SUBTREES)):
        listed = [nodes for nodes in candidates if (len(nodes) == 1) == is_lone]
        if not listed:
            continue
        texts = [_brackets(labels, sizes, nodes) for nodes in listed]
        dots = measure(_forest_of(texts, listed), np.concatenate(listed), unweighted)
        roots = itertools.accumulate(map(len, listed), initial=0)
        try:
            found += [
                Fragment(text, float(dots[root]) * math.exp(weigh(nodes) + log_factor), nodes)
                for text, nodes, root in zip(texts, listed, roots, strict=False)
            ]
        except OverflowError:
            raise RangeError("a fragment's score overflows float64") from None
    return found


def _forest_of(texts: list[str], listed: list[Nodes]) -> core.Forest:
    """The fragments of a row share one copy of the direction, so each row has many."""
    forest, first, row_nodes = core.Forest(), 0, 0
    for end, nodes in enumerate(listed, 1):
        row_nodes += len(nodes)
        if row_nodes >= _NODES_PER_ROW or end == len(listed):
            add_text(forest, " ".join(texts[first:end]), "", 0, core.Combine.sum)
            first, row_nodes = end, 0
    return forest


def _whole_log_weight(sizes: Sequence[int], weights: Weights) -> Callable[[Nodes], float]:
    def weigh(nodes: Nodes) -> float:
        expanded = sum(b < a + sizes[a] for a, b in itertools.pairwise(nodes))
        words = sum(sizes[node] == 1 for node in nodes)
        powers = (expanded, len(nodes) - expanded - words, words, 0, 1, 0)
        return sum(n * math.log(weight) for n, weight in zip(powers, weights, strict=True) if n)

    return weigh


def _partial_log_weight(below: list[list[int]], weights: Weights) -> Callable[[Nodes], float]:
    places = {child: (n, i) for n, some in enumerate(below) for i, child in enumerate(some)}

    def weigh(nodes: Nodes) -> float:
        kept = defaultdict(list)
        for node in nodes[1:]:
            parent, place = places[node]
            kept[parent].append(place)
        gaps = sum(some[-1] - some[0] + 1 - len(some) for some in kept.values())
        leaves = len(nodes) - len(kept)
        return len(nodes) * math.log(weights.node) + (gaps + leaves) * math.log(weights.gap)

    return weigh


def _small_whole(below: list[list[int]], limit: int) -> Iterator[Nodes]:
    inner = [[child for child in some if below[child]] for some in below]
    for expanded in _connected(inner, (node for node, some in enumerate(below) if some), limit):
        yield (expanded[0], *sorted(child for node in expanded for child in below[node]))


def _connected(below: list[list[int]], singles: Iterable[int], limit: int) -> Iterator[Nodes]:
    """Connected sets of one node, then two, and so on while all of a size fit in `limit`."""
    level: set[Nodes] = {(node,) for node in singles}
    room = limit
    while level:
        yield from level
        room -= len(level)
        larger = set()
        for nodes in level:
            for child in (c for node in nodes for c in below[node] if c not in nodes):
                larger.add(tuple(sorted((*nodes, child))))
            if len(larger) > room:
                return
        level = larger


def _complete(sizes: Sequence[int], limit: int) -> Iterator[Nodes]:
    room = _NODES_PER_CANDIDATE * limit
    for size, root in sorted((size, node) for node, size in enumerate(sizes) if size > 1):
        if (room := room - size) < 0:
            return
        yield tuple(range(root, root + size))


def _brackets(labels: Sequence[str], sizes: Sequence[int], nodes: Nodes) -> str:
    root, *others = nodes
    parts, ends = [f"({labels[root]}"], [root + sizes[root]]
    for node in others:
        while ends[-1] <= node:
            parts.append(")")
            ends.pop()
        if sizes[node] > 1:
            parts.append(f" ({labels[node]}")
            ends.append(node + sizes[node])
        else:
            parts.append(f" {labels[node]}")
    return "".join(parts) + ")" * len(ends)

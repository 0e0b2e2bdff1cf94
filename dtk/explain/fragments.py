"""A bounded list of a tree's fragments, each named by the nodes that it expands, with scores."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import RangeError
from dtk.base.native import core
from dtk.base.settings import Weights
from dtk.trees.tree import add_text

_NODES_PER_CANDIDATE = 20
_NODES_PER_ROW = 256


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
    measure: Callable[[core.Forest, NDArray[np.int64]], Any],
) -> list[Fragment]:
    """`measure` takes fragments as trees, with the node that each of their nodes was. It gives each
    node's dot product with the direction, as the root of a complete subtree with no weights.
    """
    below = children(sizes)
    expansions = {*_complete(sizes, limit), *(_small(below, limit) if weights.stop else ())}
    forest, listed = core.Forest(), list[tuple[str, float, list[int]]]()
    row, row_nodes = list[str](), 0
    for expanded in sorted(expansions):
        nodes = sorted([expanded[0], *(child for node in expanded for child in below[node])])
        words = sum(sizes[node] == 1 for node in nodes)
        powers = (len(expanded), len(nodes) - len(expanded) - words, words, 0, 1, 0)
        log_weight = sum(
            n * math.log(weight) for n, weight in zip(powers, weights, strict=True) if n
        )
        listed.append((_brackets(labels, sizes, nodes, set(expanded)), log_weight, nodes))
        row.append(listed[-1][0])
        row_nodes += len(nodes)
        # The fragments of a row share one copy of the direction.
        if row_nodes >= _NODES_PER_ROW or len(listed) == len(expansions):
            add_text(forest, " ".join(row), "", 0, core.Combine.sum)
            row, row_nodes = [], 0
    if not listed:
        return []
    dots = measure(forest, np.concatenate([nodes for _, _, nodes in listed]))
    roots = itertools.accumulate((len(nodes) for _, _, nodes in listed), initial=0)
    try:
        return [
            Fragment(text, float(dots[root]) * math.exp(log_weight + log_factor), tuple(nodes))
            for (text, log_weight, nodes), root in zip(listed, roots, strict=False)
        ]
    except OverflowError:
        raise RangeError("a fragment's score overflows float64") from None


def _small(below: list[list[int]], limit: int) -> Iterator[tuple[int, ...]]:
    level: set[tuple[int, ...]] = {(node,) for node, some in enumerate(below) if some}
    room = limit
    while level:
        yield from level
        room -= len(level)
        larger = set()
        for expanded in level:
            for child in (
                c for node in expanded for c in below[node] if below[c] and c not in expanded
            ):
                larger.add(tuple(sorted((*expanded, child))))
            if len(larger) > room:
                return
        level = larger


def _complete(sizes: Sequence[int], limit: int) -> Iterator[tuple[int, ...]]:
    room = _NODES_PER_CANDIDATE * limit
    for size, root in sorted((size, node) for node, size in enumerate(sizes) if size > 1):
        if (room := room - size) < 0:
            return
        yield tuple(node for node in range(root, root + size) if sizes[node] > 1)


def _brackets(
    labels: Sequence[str], sizes: Sequence[int], nodes: list[int], expanded: set[int]
) -> str:
    parts, ends = [], list[int]()
    for node in nodes:
        while ends and ends[-1] <= node:
            parts.append(")")
            ends.pop()
        if node in expanded:
            parts.append(f" ({labels[node]}")
            ends.append(node + sizes[node])
        else:
            parts.append(f" ({labels[node]})" if sizes[node] > 1 else f" {labels[node]}")
    return "".join(parts)[1:] + ")" * len(ends)

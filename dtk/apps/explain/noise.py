"""How far a dense encoding's noise moves each node's score. docs/maths.md derives it.

A node's noise follows the squared weights of the fragments that hold it. They are summed here by
one pass up the tree and one down, in logarithms, since they grow exponentially with its size.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dtk.base.settings import Weights

CLEAR = 2  # a score stands out from its noise at this many standard deviations

_Children = Sequence[Sequence[int]]


def is_clear(score: float, noise: float) -> bool:
    return abs(score) >= CLEAR * noise


def log_norms(below: _Children, weights: Weights) -> NDArray[np.float64]:
    """For each node, the logarithm of √Σ weight² over the fragments that hold it."""
    logs = Weights(*(2 * math.log(weight) if weight else -math.inf for weight in weights))
    holding = _partial_trees(below, logs) if weights.gap else _whole_productions(below, logs)
    return (np.array(holding, np.float64) + logs.scale) / 2


def _whole_productions(below: _Children, logs: Weights) -> list[float]:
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


def _partial_trees(below: _Children, logs: Weights) -> list[float]:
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
    """For each child, the sum over the subsequences of those before it, with the empty one."""
    sums, non_empty = [], -math.inf
    for part in parts:
        sums.append(_add(0, non_empty))
        non_empty = _add(sums[-1] + part, log_gap + non_empty)
    return sums


def _add(a: float, b: float) -> float:
    """log(eᵃ + eᵇ)"""
    low, high = (a, b) if a < b else (b, a)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))

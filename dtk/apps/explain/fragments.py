"""A tree's fragments, each named by the nodes that it holds."""

from collections.abc import Sequence
from typing import NamedTuple

from dtk.base.pickling import public

Nodes = tuple[int, ...]  # in preorder


@public("dtk.results")
class Fragment(NamedTuple):
    """`brackets` shows a node where it stops as `(NP)`.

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


def children(sizes: Sequence[int]) -> list[list[int]]:
    result: list[list[int]] = [[] for _ in sizes]
    for node, size in enumerate(sizes):
        child = node + 1
        while child < node + size:
            result[node].append(child)
            child += sizes[child]
    return result


def parents_of(below: Sequence[Sequence[int]]) -> list[int]:
    """From each node's children. A root's parent is -1."""
    parents = [-1] * len(below)
    for node, some in enumerate(below):
        for child in some:
            parents[child] = node
    return parents


def brackets(labels: Sequence[str], sizes: Sequence[int], nodes: Sequence[int]) -> str:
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

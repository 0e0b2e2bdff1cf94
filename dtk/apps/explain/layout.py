"""Where a tree's nodes go. A tree that is too wide is wrapped over several strips, as text is.

Every subtree has a range of x of its own within a strip, so boxes cannot overlap.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LEAST_FILL = 0.6  # of a strip's leaves; it may end this early, to break between larger phrases


class Strip(NamedTuple):
    """Some nodes that follow each other in preorder, under their parents from earlier strips."""

    nodes: list[int]
    repeated: int  # how many of the first nodes are from earlier strips; each is above the next
    parents: list[int]  # as positions in `nodes`; -1 for the top
    centres: list[float]
    depths: list[int]
    width: float


def strips(parents: Sequence[int], widths: Sequence[float], room: float) -> Iterator[Strip]:
    """`parents` are those of one tree's nodes in preorder, and `widths` include the gaps."""
    count = len(parents)
    depths = _depths(parents)
    # A strip ends after a leaf.
    ends = [node for node in range(1, count) if parents[node] != node - 1] + [count]
    start, first = 0, 0  # the first node and the first of `ends` that are in no strip yet
    while start < count:
        last = _last_that_fits(parents, widths, room, start, ends, first)
        if ends[last] < count:
            earliest = first + int(_LEAST_FILL * (last - first + 1))
            last = min(range(earliest, last + 1), key=lambda i: (depths[ends[i]], -i))
        yield _strip(parents, widths, start, ends[last])
        start, first = ends[last], last + 1


def _last_that_fits(
    parents: Sequence[int],
    widths: Sequence[float],
    room: float,
    start: int,
    ends: list[int],
    first: int,
) -> int:
    """Among `ends`, from `first`. A strip has at least one leaf, however wide."""
    low, high, leaves = first, first, widths[ends[first] - 1]
    while high + 1 < len(ends) and (leaves := leaves + widths[ends[high + 1] - 1]) <= room:
        high += 1
    while low < high:
        middle = (low + high + 1) // 2
        if _strip(parents, widths, start, ends[middle]).width <= room:
            low = middle
        else:
            high = middle - 1
    return low


def _strip(parents: Sequence[int], widths: Sequence[float], start: int, end: int) -> Strip:
    repeated = sorted({parent for parent in parents[start:end] if 0 <= parent < start})
    nodes = [*repeated, *range(start, end)]
    position = {node: index for index, node in enumerate(nodes)} | {-1: -1}
    above = [*range(-1, len(repeated) - 1), *(position[parent] for parent in parents[start:end])]
    centres, width = _centres(above, [widths[node] for node in nodes])
    return Strip(nodes, len(repeated), above, centres, _depths(above), width)


def _depths(parents: Sequence[int]) -> list[int]:
    depths: list[int] = []
    for parent in parents:
        depths.append(0 if parent < 0 else depths[parent] + 1)
    return depths


def _centres(parents: Sequence[int], widths: Sequence[float]) -> tuple[list[float], float]:
    """Each node's x, and the width of all."""
    count = len(parents)
    below = [0.0] * (count + 1)  # the ranges of a node's children together; the last is for the top
    ranges = [0.0] * count
    for node in reversed(range(count)):
        ranges[node] = max(widths[node], below[node])
        below[parents[node]] += ranges[node]
    starts, free = [0.0] * count, [0.0] * (count + 1)
    for node, parent in enumerate(parents):
        starts[node] = free[parent]
        free[parent] += ranges[node]
        free[node] = starts[node] + (ranges[node] - below[node]) / 2
    centres = [0.0] * count
    outer: dict[int, tuple[float, float]] = {}  # the centres of a node's first and last child
    for node in reversed(range(count)):
        low, high, half = starts[node], starts[node] + ranges[node], widths[node] / 2
        centre = min(max(sum(outer.get(node, (low, high))) / 2, low + half), high - half)
        centres[node] = centre
        outer[parents[node]] = centre, outer.get(parents[node], (0, centre))[1]
    return centres, below[-1]

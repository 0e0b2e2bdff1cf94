"""Trees whose inner labels give their class away, as the Stanford Sentiment Treebank's do."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.trees.treebank import tag_counts

_FEWEST_ROWS = 20
_ROWS_FOR_EACH_LABEL = 4  # with fewer, labels such as words would fit any classes
_ALL_BUT_CERTAIN = 0.98
_DEEPEST = 3  # wrappers such as ROOT may stand above the label


def are_sentiment_grades(tags: Iterable[str]) -> bool:
    numbers = set(filter(str.isdecimal, tags))
    return bool(numbers) and numbers <= set("01234")


def leak_in(forest: core.Forest, targets: Rows) -> str | None:
    """How the trees give the classes away, if they seem to."""
    if are_sentiment_grades(tag_counts(forest)):
        return "the trees have labels from 0 to 4, which in SST are the answers"
    labels, sizes, starts = forest.arrays()
    rows = np.flatnonzero(np.diff(starts) > _DEEPEST - 1)
    if len(rows) < _FEWEST_ROWS:
        return None
    targets = targets[rows]
    misses_of_majority = len(rows) - np.bincount(targets).max()
    for depth in range(_DEEPEST):
        nodes = starts[rows] + depth
        if (sizes[nodes] == 1).any():
            break
        misses = _misses(labels[nodes].tolist(), targets.tolist())
        # If one class has nearly all rows, any label misses few, so the bar is then lower.
        if misses < (1 - _ALL_BUT_CERTAIN) * min(len(rows), 2 * misses_of_majority):
            return (
                "the label at the top of a tree alone gives the class of "
                f"{1 - misses / len(rows):.0%} of the rows"
            )
        if (labels[nodes] != labels[nodes[0]]).any():  # so it is no wrapper
            break
    return None


def _misses(labels: list[int], targets: list[int]) -> int:
    """Of a classifier that gives each label its most common class."""
    if len(set(labels)) * _ROWS_FOR_EACH_LABEL > len(labels):
        return len(labels)
    hits: dict[int, int] = {}
    for (label, _), number in Counter(zip(labels, targets, strict=True)).items():
        hits[label] = max(number, hits.get(label, 0))
    return len(labels) - sum(hits.values())

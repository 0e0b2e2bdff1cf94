"""The best rows by their exact scores, when only estimates of those are cheap."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dtk.base.arrays import Floats, Rows

Scores = NDArray[np.float64]

_LONGEST_SHORTLIST = 8192
_MARGIN = 8  # a shortlist is at least this many times as long as the place of its last hit


def best_rows(
    estimates: Floats, exact: Callable[[Rows], Scores], k: int, *, shortest: int
) -> tuple[Scores, Rows]:
    """From the best, with equal scores in the order of their rows.

    The rows with the best estimates are scored. If a hit was far down that shortlist, the
    estimates are poor for this query, and the shortlist grows.
    """
    longest = min(max(_LONGEST_SHORTLIST, _MARGIN * k), len(estimates))
    wanted, scores = max(shortest, _MARGIN * k), np.empty(0)
    while True:
        rows = _first(estimates, min(wanted, longest))
        scores = np.append(scores, exact(rows[len(scores) :]))
        best = np.lexsort((rows, -scores))[:k]
        # Of many rows with one score, any will do.
        needed = _MARGIN * (1 + np.argsort(-scores, kind="stable")[:k].max())
        if needed <= len(rows) or len(rows) == longest:
            return scores[best], rows[best]
        wanted = max(needed, 2 * wanted)


def _first(estimates: Floats, count: int) -> Rows:
    """The start of the rows in order of their estimates, without sorting all of them."""
    least = np.partition(estimates, -count)[-count]
    above = np.flatnonzero(estimates > least)
    above = above[np.argsort(-estimates[above], kind="stable")]
    return np.append(above, np.flatnonzero(estimates == least)[: count - len(above)])

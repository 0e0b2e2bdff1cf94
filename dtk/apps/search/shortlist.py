"""The weighting "kernel": estimates pick a shortlist, and the exact kernel ranks it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from dtk.apps.search.postings import Scores
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import count, notice
from dtk.encoding.sparse import SparseEncoder, exact_cosines
from dtk.trees.forests import name_row, take

# Gives so many of the best estimates and their rows, or all that there are.
Shortlist = Callable[[int], tuple[Scores, Rows]]

_LOW_DECAY = 0.5  # up to which large fragments hardly count, so that a shorter list does
_SHORTLIST_AT_LOW_DECAY, _SHORTLIST, _LONGEST_SHORTLIST = 128, 1024, 8192
_MARGIN = 8  # a shortlist is at least this many times as long as the place of its last hit
# The exact kernel's time grows with the square of a row's nodes, so larger rows keep their
# estimates. Those are close for a sum of sentences, and can be far off for a single tree.
_MOST_NODES_OF_A_SUM, _MOST_NODES_OF_A_TREE = 1000, 10_000


def by_exact_kernel(
    encoder: SparseEncoder,
    query: core.Forest,
    k: int,
    shortlist: Shortlist,
    trees_in: Callable[[Rows], core.Forest],
) -> tuple[Scores, Rows]:
    """Finds one query's `k` best scores and their rows."""

    def exact(estimates: Scores, rows: Rows) -> Scores:
        found, scores = trees_in(rows), estimates.copy()
        small = np.flatnonzero(~too_large(found))
        scores[small] = exact_cosines(encoder, query, take(found, small.tolist()))[0]
        return scores

    if too_large(query).any():
        return shortlist(k)
    shortest = _SHORTLIST_AT_LOW_DECAY if encoder.decay <= _LOW_DECAY else _SHORTLIST
    return best_rows(shortlist, exact, k, shortest=shortest)


def best_rows(
    shortlist: Shortlist,
    exact: Callable[[Scores, Rows], Scores],
    k: int,
    *,
    shortest: int,
) -> tuple[Scores, Rows]:
    """Finds the `k` best exact scores and their rows, with equal scores in the rows' order.

    If a hit was far down the shortlist, the estimates are poor for this query, and the list grows.
    """
    longest = max(_LONGEST_SHORTLIST, _MARGIN * k)
    wanted, scores = max(shortest, _MARGIN * k), np.empty(0)
    while True:
        estimates, rows = shortlist(wanted)
        scores = np.append(scores, exact(estimates[len(scores) :], rows[len(scores) :]))
        # Of many rows with one score, any will do.
        needed = _MARGIN * (1 + np.argsort(-scores, kind="stable")[:k].max())
        if needed <= wanted or wanted == longest or len(rows) < wanted:
            best = np.lexsort((rows, -scores))[:k]
            return scores[best], rows[best]
        wanted = min(max(needed, 2 * wanted), longest)


def too_large(forest: core.Forest) -> NDArray[np.bool_]:
    """Says of each row whether it is too large for the exact kernel."""
    _, sizes, starts = forest.arrays()
    nodes = np.diff(starts)
    is_large = nodes > _MOST_NODES_OF_A_SUM
    is_sum = sizes[starts[:-1][is_large]] < nodes[is_large]
    is_large[is_large] = is_sum | (nodes[is_large] > _MOST_NODES_OF_A_TREE)
    return is_large


def note_estimates(forest: core.Forest, rows: Sequence[int], side: str) -> None:
    if rows:
        notice(
            f"the exact kernel would take too long for {count(len(rows), 'large row')} of the "
            f"{side}, whose scores are estimates: see {name_row(forest, rows[0])}"
        )

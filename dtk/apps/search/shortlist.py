"""The weighting "kernel": estimates pick a shortlist, and the exact kernel ranks it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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


class LargeRows(NamedTuple):
    """Marks the rows of a forest on which the exact kernel is slow."""

    estimated: NDArray[np.bool_]
    flawed: NDArray[np.bool_]  # their vectors are far too short, so they need it all the same


def by_exact_kernel(
    encoder: SparseEncoder,
    query: core.Forest,
    k: int,
    shortlist: Shortlist,
    trees_in: Callable[[Rows], core.Forest],
) -> tuple[Scores, Rows]:
    """Finds one query's `k` best scores and their rows."""
    own = large_rows(encoder, query)

    def exact(estimates: Scores, rows: Rows) -> Scores:
        found, scores = trees_in(rows), estimates.copy()
        other = large_rows(encoder, found)
        chosen = np.flatnonzero(own.flawed | other.flawed | ~(own.estimated | other.estimated))
        if len(chosen):  # or it would still compute the query's kernel with itself
            scores[chosen] = exact_cosines(encoder, query, take(found, chosen.tolist()))[0]
        return scores

    shortest = _SHORTLIST_AT_LOW_DECAY if encoder.decay <= _LOW_DECAY else _SHORTLIST
    return reranked(shortlist, exact, k, shortest=shortest)


def reranked(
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


def large_rows(encoder: SparseEncoder, forest: core.Forest) -> LargeRows:
    """Finds the rows above the limits, and checks their vectors."""
    _, sizes, starts = forest.arrays()
    nodes = np.diff(starts)
    rows = np.flatnonzero(nodes > _MOST_NODES_OF_A_SUM)
    rows = rows[(sizes[starts[rows]] < nodes[rows]) | (nodes[rows] > _MOST_NODES_OF_A_TREE)]
    estimated, flawed = np.zeros((2, len(forest)), bool)
    flawed[rows[[x.row for x in encoder._short_rows(take(forest, rows.tolist()))]]] = True
    estimated[rows] = ~flawed[rows]
    return LargeRows(estimated, flawed)


def note_estimates(forest: core.Forest, rows: Sequence[int], side: str) -> None:
    """Warns that these rows' scores are not exact."""
    if rows:
        notice(
            f"the exact kernel would take too long for {count(len(rows), 'large row')} of the "
            f"{side}, whose scores are estimates: see {name_row(forest, rows[0])}"
        )

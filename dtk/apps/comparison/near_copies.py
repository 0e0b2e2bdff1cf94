"""One construction shows in many fragments: its parts, its variants, and what stands around it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from dtk.apps.comparison.means import Doubles
from dtk.base.arrays import Rows

_NEARLY_AS_KEY = 0.9


class Candidates:
    """The counts of one corpus's best fragments, from the best, in the rows of all corpora."""

    def __init__(self, counts: csc_array, is_own: NDArray[np.bool_], lengths: Rows) -> None:
        self._counts, self._is_own, self._lengths = counts, is_own, lengths
        self._first_own = int(is_own.argmax())
        self._leads = self._leads_among(np.ones_like(is_own))

    def own_rows(self, candidate: int) -> Rows:
        """Those that hold it, as the corpus numbers them."""
        rows = self._rows(candidate)
        return rows[self._is_own[rows]] - self._first_own

    def groups(
        self, brackets: Sequence[str], keyness: Doubles, passes: NDArray[np.bool_]
    ) -> Iterator[tuple[int, list[int]]]:
        """Each construction's fragment, and its near-copies.

        Of the near-copies that are nearly as key as the best, the largest says most, and so stands
        for them all.
        """
        labels = [re.findall("[^ ()]+", text) for text in brackets]
        waiting = list(range(len(brackets)))
        while waiting:
            best = waiting[0]
            copies, least = self._copies_of(best, waiting, labels), _NEARLY_AS_KEY * keyness[best]
            rivals = (x for x in copies if keyness[x] >= least and passes[x] == passes[best])
            chosen = max(rivals, key=lambda x: len(labels[x]))
            group = {*copies, *self._copies_of(chosen, waiting, labels)}
            yield chosen, sorted(group - {chosen})
            waiting = [x for x in waiting if x not in group]

    def _copies_of(self, original: int, among: list[int], labels: list[list[str]]) -> list[int]:
        """With itself. A near-copy may overlap it in a tree, and owes it most of its lead over the
        other corpora: in the rows that lack the original, less than half of that lead is left.
        """
        lacks_it = np.ones_like(self._is_own)
        lacks_it[self._rows(original)] = False
        is_explained = self._leads_among(lacks_it) < self._leads / 2
        is_explained[original] = True
        return [x for x in among if is_explained[x] and _may_overlap(labels[x], labels[original])]

    def _rows(self, candidate: int) -> Rows:
        start, end = self._counts.indptr[candidate : candidate + 2]
        return np.asarray(self._counts.indices[start:end], np.int64)

    def _leads_among(self, rows: NDArray[np.bool_]) -> Doubles:
        """Each candidate's rate in the corpus, less that in the others."""
        sides = rows & self._is_own, rows & ~self._is_own
        own, others = (side / max(int(self._lengths @ side), 1) for side in sides)
        leads: Doubles = (own - others) @ self._counts
        return leads


def _may_overlap(labels: list[str], others: list[str]) -> bool:
    """If two fragments share a node, the root of one lies in the other."""
    return labels[0] in others or others[0] in labels

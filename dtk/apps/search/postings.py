"""An inverted index of fragments, and the cosines that it gives. docs/maths.md defines them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.encoding.sparse import smoothed_idf

Scores = NDArray[np.float64]

_FRAGMENTS_AT_ONCE = 1 << 20


class Postings(NamedTuple):
    """The unit vectors of a corpus in the CSC format, with a column for each distinct fragment."""

    hashes: NDArray[np.uint64]  # of the columns, in order
    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, batches: Iterable[core.Forest], rules: core.Rules, threads: int) -> "Postings":
        """Inverts a corpus, which comes in batches of consecutive rows."""
        return cls(*core.inverted(batches, rules, threads))

    def apply_idf(self, row_count: int) -> None:
        """Multiplies each column by its IDF in place, and scales the rows to unit length again."""
        squares = np.zeros(row_count)
        for part, lengths in self._parts():
            self.values[part] *= np.repeat(smoothed_idf(row_count, lengths), lengths)
            squared = np.square(self.values[part], dtype=np.float64)
            squares += np.bincount(self.rows[part], squared, row_count)
        norms = np.sqrt(squares)
        for part, _ in self._parts():
            self.values[part] /= norms[self.rows[part]]

    def _parts(self) -> Iterator[tuple[slice, Rows]]:
        """Yields the postings of some columns at a time, and how many each column has."""
        for first in range(0, len(self.hashes), _FRAGMENTS_AT_ONCE):
            starts = self.starts[first : first + _FRAGMENTS_AT_ONCE + 1]
            yield slice(starts[0], starts[-1]), np.diff(starts)

    def best(
        self,
        queries: core.Forest,
        rules: core.Rules,
        row_count: int,
        k: int,
        *,
        has_idf: bool,
        threads: int,
    ) -> tuple[Scores, Rows]:
        """Finds each query's `k` best cosines and their rows, with equal ones in the rows' order.

        A fragment that no row has still counts in the query's length. It raises a ValueError if
        the postings that it reads are damaged.
        """
        hashes, owners, rounded = core.unit_vectors(queries, rules, threads)
        columns = core.indices_of(hashes, self.hashes)
        is_known, values = columns >= 0, rounded.astype(np.float64)
        if has_idf:
            holders = (self.starts[columns + 1] - self.starts[columns]) * is_known
            values *= smoothed_idf(row_count, holders)
            values /= np.sqrt(np.bincount(owners, values**2))[owners]
        starts = np.searchsorted(owners[is_known], np.arange(len(queries) + 1, dtype=np.int32))
        known = starts, columns[is_known], values[is_known]
        scores, rows = core.best_rows(known, self[1:], row_count, k, threads)
        scores[scores > 1 - core.COSINE_ROUNDING] = 1
        return scores, rows

"""Weighs each column of sparse vectors by how rare it is."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base.arrays import Rows, csr_from
from dtk.encoding.vocabulary import smoothed_idf

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class IDF(NamedTuple):
    """Each column's smoothed IDF in the fitted rows."""

    # One more entry, past the last column, stands for all that no fitted row has.
    columns: Rows
    weights: NDArray[np.float64]

    @classmethod
    def fit(cls, rows: "csr_array") -> "IDF":
        columns, counts = np.unique(rows.indices, return_counts=True)
        weights = smoothed_idf(rows.shape[0], np.append(counts, 0))
        return cls(np.append(columns, rows.shape[1]), weights)

    def unit_rows(self, rows: "csr_array") -> "csr_array":
        """The weighted rows, each scaled to length 1."""
        places = np.searchsorted(self.columns, rows.indices)
        places[self.columns[places] != rows.indices] = -1
        values = rows.data * self.weights[places]
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        lengths = np.sqrt(np.bincount(owners, values**2))
        values /= np.where(lengths > 0, lengths, 1)[owners]
        return csr_from(values.astype(rows.dtype), rows.indices, rows.indptr, dim=rows.shape[1])

"""Weighs each column of sparse vectors by how rare it is."""

from typing import TYPE_CHECKING

import numpy as np

from dtk.base.arrays import csr_from

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class IDF:
    """A column's weight is 1 + ln((1 + rows) / (1 + rows that have it)), in the `fitted` rows."""

    def __init__(self, fitted: "csr_array") -> None:
        columns, counts = np.unique(fitted.indices, return_counts=True)
        # One more entry, past the last column, stands for all that no fitted row has.
        self._columns = np.append(columns, fitted.shape[1])
        self._weights = 1 + np.log((1 + fitted.shape[0]) / (1 + np.append(counts, 0)))

    def unit_rows(self, rows: "csr_array") -> "csr_array":
        """The weighted rows, each scaled to length 1."""
        places = np.searchsorted(self._columns, rows.indices)
        places[self._columns[places] != rows.indices] = -1
        values = rows.data * self._weights[places]
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        lengths = np.sqrt(np.bincount(owners, values**2))
        values /= np.where(lengths > 0, lengths, 1)[owners]
        return csr_from(values.astype(rows.dtype), rows.indices, rows.indptr, dim=rows.shape[1])

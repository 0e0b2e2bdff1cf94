"""The arrays that cross into the core and out of it."""

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.int64]
# Supplied vectors, and the row of them for each label or node: -1 where there is none.
Table = tuple[Floats, Rows]
# For each row, the base 10 logarithm of its norm before it is normalised, and the share of its
# squared norm that lies in the constant direction.
Measures = NDArray[np.float64]


def is_sparse(value: object) -> bool:
    """Whether it is one of SciPy's sparse arrays, which is known without loading SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def csr_from(
    values: Floats, columns: NDArray[Any], starts: NDArray[Any], *, dim: int, flat: bool = False
) -> "csr_array":
    """Wraps rows whose columns are sorted and distinct. With `flat`, the one row has no axis."""
    from scipy.sparse import csr_array

    rows = csr_array((values, columns, starts), shape=(dim,) if flat else (len(starts) - 1, dim))
    rows.has_canonical_format = True
    return rows


def csr_row(values: Floats, columns: NDArray[Any], starts: NDArray[Any], dim: int) -> "csr_array":
    """Gives what `csr_from` does with `flat`, for arrays from the core, which need no checks.

    SciPy's constructor takes longer than encoding a tree. So this copies the attributes of an
    empty row that SciPy made, whichever they are in its version, and replaces the three arrays.
    """
    empty = _empty_row(dim)
    row = object.__new__(type(empty))
    vars(row).update(vars(empty))
    row.data, row.indices, row.indptr = values, columns, starts
    return row


@functools.lru_cache(maxsize=16)
def _empty_row(dim: int) -> "csr_array":
    return csr_from(np.zeros(0), np.zeros(0, np.int32), np.zeros(2, np.int32), dim=dim, flat=True)


def stacked(parts: "Sequence[csr_array]") -> "csr_array":
    """Joins the parts' rows, in new memory."""
    from scipy.sparse import vstack

    return vstack(parts, format="csr")


def summing(groups: Rows, count: int) -> "csr_array":
    """Makes a matrix that sums the rows of what it multiplies into `count` rows, by `groups`."""
    from scipy.sparse import csc_array

    places = np.arange(len(groups) + 1, dtype=np.int32)
    ones = np.ones(len(groups)), groups.astype(np.int32), places
    return csc_array(ones, shape=(count, len(groups))).tocsr()

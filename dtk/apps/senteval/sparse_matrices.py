"""A task's features when some encoder is sparse. They are never made dense."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from dtk.base.arrays import Rows


class SparseFeatures(NamedTuple):
    """A row an example: the dense encoders' columns, which may be none, beside the sparse ones'.

    Only `dense` is centred, since centring would fill `sparse`.
    """

    dense: Tensor
    sparse: csr_array


class SparseRows(NamedTuple):
    """A CSR matrix on any of torch's devices. torch's own is in beta, and warns that it is."""

    values: Tensor
    columns: Tensor
    starts: Tensor

    @classmethod
    def of(cls, rows: csr_array, like: Tensor) -> "SparseRows":
        columns, starts = (
            torch.from_numpy(x.astype(np.int64)).to(like.device)
            for x in (rows.indices, rows.indptr)
        )
        return cls(torch.from_numpy(rows.data).to(like), columns, starts)

    def __matmul__(self, matrix: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns,
            matrix.contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )


def without_empty_columns(rows: csr_array) -> tuple[csr_array, Rows]:
    """The rows in only the columns that they use, and which those are. One is left at least."""
    used, columns = np.unique(rows.indices, return_inverse=True)
    used = used if len(used) else np.zeros(1, used.dtype)
    return csr_array((rows.data, columns, rows.indptr), shape=(rows.shape[0], len(used))), used

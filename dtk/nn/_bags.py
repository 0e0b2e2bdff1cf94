"""Sparse vectors as the arguments of torch.nn.EmbeddingBag."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from dtk.base.arrays import is_sparse
from dtk.base.errors import InputError
from dtk.base.pickling import public


@public("dtk.nn")
class Bags(NamedTuple):
    """Sparse rows as the arguments of `EmbeddingBag`, from `bags`."""

    input: Tensor
    offsets: Tensor
    per_sample_weights: Tensor

    def to(self, *args: Any, **kwargs: Any) -> "Bags":
        """As `Tensor.to`. A dtype is for the weights alone."""
        weights = self.per_sample_weights.to(*args, **kwargs)
        return Bags(self.input.to(weights.device), self.offsets.to(weights.device), weights)


@public("dtk.nn")
def bags(vectors: Any) -> Bags:
    """The rows of a SciPy sparse array, as `EmbeddingBag`'s three arguments.

    >>> import dtk
    >>> encoder, layer = dtk.SparseEncoder(dim=4096), torch.nn.EmbeddingBag(4096, 8, mode="sum")
    >>> layer(*bags(encoder.encode(["(NP (DT the) (NN chef))", "(VP (VB Cook))"]))).shape
    torch.Size([2, 8])

    The layer, which must have `mode="sum"`, then gives `vectors @ layer.weight`. A single vector is
    a batch of one. `bags(vectors).to(device)` moves all three tensors.
    """
    if not is_sparse(vectors):
        hint = "; index it, or call .tocsr()" if hasattr(vectors, "tocsr") else ""
        raise InputError(f"bags takes a SciPy sparse array, not {type(vectors).__name__}{hint}")
    rows = vectors.tocsr()
    return Bags(
        torch.tensor(rows.indices, dtype=torch.int64),
        torch.tensor(rows.indptr[:-1], dtype=torch.int64),
        torch.tensor(rows.data),
    )

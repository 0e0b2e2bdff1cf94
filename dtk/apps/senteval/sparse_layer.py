"""The weights from sparse columns to the hidden units of many small networks, with their Adam."""

from typing import NamedTuple

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dtk.apps.senteval.sparse_matrices import SparseRows, without_empty_columns

# torch's defaults for Adam
_RATE, _MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 1e-3, 0.9, 0.999, 1e-8


class _ForwardPass(NamedTuple):
    batch: csr_array  # in only the columns that it uses
    columns: Tensor
    weights: Tensor  # of those columns
    sums: Tensor  # (rows, networks * hidden)


class SparseLayer:
    """A step moves only the columns that its minibatch has, as `torch.optim.SparseAdam` does.

    So a step's cost follows the numbers that are stored, and not the width. Weight decay too
    reaches a column only then. Weights start at 0, so a column that no training row has adds
    nothing. The next layer's random weights make the hidden units differ.
    """

    def __init__(self, features: csr_array, hidden: int, decays: Tensor) -> None:
        """There is one network for each of the weight `decays`."""
        self._features, self._decays = features, decays[:, None]
        shape = features.shape[1], len(decays), hidden
        self._weights, self._kept, self._means, self._squares = decays.new_zeros(4, *shape)
        self._steps = 0
        self._last: _ForwardPass | None = None

    def sums(self, rows: Tensor) -> Tensor:
        """What the rows add to the hidden units: (networks, hidden, rows)."""
        batch, used = without_empty_columns(self._features[rows.cpu().numpy()])
        columns = torch.from_numpy(used).to(self._weights.device, torch.int64)
        weights = self._weights.index_select(0, columns)
        sums: Tensor = (SparseRows.of(batch, like=weights) @ weights.flatten(1)).requires_grad_()
        self._last = _ForwardPass(batch, columns, weights, sums)
        return sums.view(len(rows), *weights.shape[1:]).permute(1, 2, 0)

    def step(self) -> None:
        """After a backward pass through the last `sums`."""
        assert self._last is not None
        batch, columns, used, sums = self._last
        assert sums.grad is not None
        gradient = SparseRows.of(batch.T.tocsr(), like=used) @ sums.grad
        gradient = gradient.view_as(used).addcmul_(self._decays, used)
        means = self._means.index_select(0, columns).lerp_(gradient, 1 - _MEAN_DECAY)
        squares = self._squares.index_select(0, columns).lerp_(
            gradient.square_(), 1 - _SQUARE_DECAY
        )
        self._means.index_copy_(0, columns, means)
        self._squares.index_copy_(0, columns, squares)
        self._steps += 1
        rate = _RATE * (1 - _SQUARE_DECAY**self._steps) ** 0.5 / (1 - _MEAN_DECAY**self._steps)
        used.addcdiv_(means, squares.sqrt_().add_(_EPSILON), value=-rate)
        self._weights.index_copy_(0, columns, used)

    def keep(self, networks: Tensor) -> None:
        """Remembers the weights of the networks in this mask."""
        torch.where(networks[:, None], self._weights, self._kept, out=self._kept)

    def restore_kept(self) -> None:
        self._weights.copy_(self._kept)

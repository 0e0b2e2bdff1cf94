"""The weights from sparse columns to the hidden units of many small networks, with their Adam."""

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dtk.senteval.sparse_matrices import SparseRows, without_empty_columns

# torch's defaults for Adam
_RATE, _MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 1e-3, 0.9, 0.999, 1e-8


class SparseLayer:
    """A step moves only the columns that its minibatch has, as `torch.optim.SparseAdam` does.

    So a step's cost follows the numbers that are stored, and not the width. Weight decay too
    reaches a column only then.
    """

    def __init__(
        self, features: csr_array, hidden: int, decays: Tensor, random: torch.Generator
    ) -> None:
        """There is one network for each of the weight `decays`."""
        # The gain and the first weights are a dense layer's, of as many inputs as a row stores.
        inputs = max(1, features.nnz / features.shape[0])
        self._features, self._decays = features * max(1, inputs**0.5 / 4), decays[:, None]
        drawn = torch.rand(features.shape[1], 1, hidden, generator=random, device="cpu")
        drawn = drawn.mul_(2).sub_(1).div_(inputs**0.5).to(decays)
        self._weights = drawn.repeat(1, len(decays), 1)  # (columns, networks, hidden)
        self._kept = self._weights.clone()
        self._means, self._squares = torch.zeros_like(self._kept), torch.zeros_like(self._kept)
        self._steps = 0

    def sums(self, rows: Tensor) -> Tensor:
        """What the rows add to the hidden units: (networks, hidden, rows)."""
        self._batch, columns = without_empty_columns(self._features[rows.cpu().numpy()])
        self._columns = torch.from_numpy(columns).to(self._weights.device, torch.int64)
        self._used = self._weights.index_select(0, self._columns)
        self._sums = SparseRows.of(self._batch, like=self._used) @ self._used.flatten(1)
        self._sums.requires_grad_()
        return self._sums.view(len(rows), *self._weights.shape[1:]).permute(1, 2, 0)

    def step(self) -> None:
        """After a backward pass through the last `sums`."""
        assert self._sums.grad is not None
        columns, used = self._columns, self._used
        gradient = SparseRows.of(self._batch.T.tocsr(), like=used) @ self._sums.grad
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

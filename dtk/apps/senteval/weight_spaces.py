"""Two ways to hold the weights of linear models: by the features' columns, or by their rows.

Weights are arrays (fits, outputs, width + 1). The last number is the intercept, and the others are
the slopes. Both ways describe the same models, so an optimiser takes the same steps in either.
"""

import math
from typing import Protocol

import torch
from torch import Tensor

from dtk.apps.senteval.sparse_matrices import SparseFeatures, SparseRows

_RANK = 384  # how many principal axes are found
_ROWS_SAMPLED = 6000  # to find them
_SPARSE_RANK = 128  # each axis costs more there, and the variance is spread over far more of them
_PRODUCTS_AT_ONCE = 64  # each has a number for every sparse column on its way


class WeightSpace(Protocol):
    # Roughly the training rows' leading principal axes (width, rank), and the variance along each,
    # the least first. They speed a fit up, and do not change its end.
    axes: Tensor
    variances: Tensor

    def logits(self, weights: Tensor) -> Tensor:
        """For the training rows."""

    def all_logits(self, weights: Tensor) -> Tensor: ...

    def sum_of_rows(self, shares: Tensor) -> Tensor:
        """As slopes: the training rows, each times its share, summed."""

    def along_axes(self, slopes: Tensor) -> Tensor: ...

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        """Of two fits' slopes, or of their whole weights."""


def dot(a: Tensor, b: Tensor) -> Tensor:
    """One number for each fit."""
    return (a * b).sum(dim=(-2, -1), keepdim=True)


class ByColumns:
    """A slope for each column of centred features, whose first `trained` rows are for training."""

    def __init__(self, features: Tensor, trained: int) -> None:
        self._all, self._features = features, features[:trained]
        sample = self._features[:: math.ceil(trained / _ROWS_SAMPLED)]
        rank = min(_RANK, *sample.shape)
        guess = sample[torch.linspace(0, len(sample) - 1, rank).long()]
        basis = torch.linalg.qr(sample.T @ (sample @ guess.T)).Q
        self.axes, self.variances = _principal_axes(basis, sample @ basis)

    def logits(self, weights: Tensor) -> Tensor:
        return self._logits(weights, self._features)

    def all_logits(self, weights: Tensor) -> Tensor:
        return self._logits(weights, self._all)

    def sum_of_rows(self, shares: Tensor) -> Tensor:
        return (shares.flatten(0, 1) @ self._features).view(*shares.shape[:2], -1)

    def along_axes(self, slopes: Tensor) -> Tensor:
        return slopes @ self.axes

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return dot(a, b)

    @staticmethod
    def _logits(weights: Tensor, features: Tensor) -> Tensor:
        flat = weights.flatten(0, 1)
        # With few fits, BLAS is twice as fast in this order as in the other.
        products = (features @ flat[:, :-1].contiguous().T).T.contiguous()
        return products.add_(flat[:, -1:]).view(*weights.shape[:2], -1)


class ByRows:
    """For features with far more columns than rows. The first `trained` rows are for training.

    Under a penalty on their squares, the slopes are always a weighted sum of the centred training
    rows. So they are held as each training row's share in that sum, followed by the sum's dot
    product with every row. Nothing that is kept grows with the number of columns.
    """

    def __init__(self, features: SparseFeatures, trained: int) -> None:
        self._trained, self._dense = trained, features.dense
        self._sparse = SparseRows.of(features.sparse, like=features.dense)
        self._transposed = SparseRows.of(features.sparse[:trained].T.tocsr(), like=features.dense)

        rank = min(_SPARSE_RANK, trained)
        guess = features.dense.new_zeros(trained, rank)
        guess[torch.linspace(0, trained - 1, rank).long(), torch.arange(rank)] = 1
        shares = torch.linalg.qr(self._products(guess)[:trained]).Q
        products = self._products(shares)
        # The shares are orthonormal, and the sums that they stand for must become so.
        squares, turn = torch.linalg.eigh(shares.T @ products[:trained])
        basis = torch.cat([shares, products]) @ (turn / squares.clamp(min=1e-2).sqrt())
        self.axes, self.variances = _principal_axes(basis, basis[trained : 2 * trained])

    def logits(self, weights: Tensor) -> Tensor:
        return weights[..., self._trained : 2 * self._trained] + weights[..., -1:]

    def all_logits(self, weights: Tensor) -> Tensor:
        return weights[..., self._trained : -1] + weights[..., -1:]

    def sum_of_rows(self, shares: Tensor) -> Tensor:
        products = self._products(shares.flatten(0, 1).T).T.unflatten(0, shares.shape[:2])
        return torch.cat([shares, products], dim=2)

    def along_axes(self, slopes: Tensor) -> Tensor:
        return slopes[..., self._trained : 2 * self._trained] @ self.axes[: self._trained]

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        rows, width = self._trained, len(self.axes)
        return dot(a[..., :rows], b[..., rows : 2 * rows]) + dot(a[..., width:], b[..., width:])

    def _products(self, shares: Tensor) -> Tensor:
        """For `shares` (training rows, sums), the dot product of every row with each sum."""
        # Centring the shares and the products is the same as centring the rows.
        shares = shares - shares.mean(dim=0)
        some_sums = shares.split(_PRODUCTS_AT_ONCE, dim=1)
        products = torch.cat([self._sparse @ (self._transposed @ x) for x in some_sums], dim=1)
        products += self._dense @ (self._dense[: self._trained].T @ shares)
        return products - products[: self._trained].mean(dim=0)


def _principal_axes(basis: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
    """Within an orthonormal basis, given the rows' coordinates in it."""
    variances, turn = torch.linalg.eigh(projected.T @ projected / len(projected))
    return basis @ turn, variances.clamp(min=0)

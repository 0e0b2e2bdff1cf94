"""Many logistic regressions at once, each on its own rows of one matrix.

They go through L-BFGS in step, so an iteration reads the matrix twice, whatever their number.
Arrays are (fits, outputs, rows or weights). Two classes have one output, and more have one each.
"""

import math
from collections import deque

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dtk.apps.senteval.protocol import Features, multiplier

_MEMORY = 12  # steps that L-BFGS remembers
# The gain that a step foresees, as a share of the objective. A rough fit only ranks penalties.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 1e-3
_MAX_STEPS = 1000
_RANK = 384  # how many principal axes are found
_ROWS_SAMPLED = 6000  # to find them
_SPARSE_RANK = 128  # each axis costs more there, and the variance is spread over far more of them
_PRODUCTS_AT_ONCE = 64  # each has a number for every sparse column on its way


class Logistic:
    """Minimises `sum of losses + penalty/2 · |weights|²`. The intercept has no penalty."""

    # For features that are centred, with a total variance of 1. The strongest is first.
    penalties = tuple(10 ** (power / 2) for power in range(2, -9, -1))

    def __init__(self, features: Features, labels: Tensor, classes: int) -> None:
        """Takes `labels` for the first rows, which alone can be trained on."""
        (dense, sparse), rows = features, len(labels)
        self._space = ByColumns(dense, rows) if sparse is None else ByRows(dense, sparse, rows)
        self._is_binary = classes == 2
        wanted = labels == torch.arange(classes, device=labels.device)[:, None]
        self._targets = (wanted[1:] if self._is_binary else wanted).to(self._space.axes)
        # A fit starts from the last one on the same rows. Any other has seen rows that it must not.
        self._last: dict[bytes, Tensor] = {}
        self.unfinished_fits = 0

    def predict(self, trained_on: Tensor, penalties: Tensor, rough: bool) -> Tensor:
        keys = [mask.tobytes() for mask in trained_on.cpu().numpy()]
        zeros = self._targets.new_zeros(len(self._targets), len(self._space.axes) + 1)
        start = torch.stack([self._last.get(key, zeros) for key in keys])
        weights = self.fit(trained_on, penalties, start, _ROUGH_TOLERANCE if rough else _TOLERANCE)
        self._last.update(zip(keys, weights, strict=True))
        logits = self._space.logits(weights, of_all=True)
        return (logits[:, 0] > 0).long() if self._is_binary else logits.argmax(dim=1)

    def fit(
        self, trained_on: Tensor, penalties: Tensor, weights: Tensor, tolerance: float
    ) -> Tensor:
        """Finds the best weights, from a first guess."""
        mask, penalty = trained_on[:, None].to(weights), penalties[:, None, None].to(weights)
        space = self._space
        logits = space.logits(weights)
        history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_MEMORY)
        step = before = None
        for _ in range(_MAX_STEPS):
            chances = self._chances(logits)
            errors = (chances - self._targets).mul_(mask)
            pulls = space.sum_of_rows(errors)
            gradient = torch.cat([pulls + penalty * weights[..., :-1], errors.sum(2, True)], dim=2)
            if step is not None and before is not None:
                change = gradient - before
                curvature = space.dot(step, change)
                history.append((step, change, torch.where(curvature > 1e-20, 1 / curvature, 0)))
            spread = (chances * mask).mul_(1 - chances).sum(dim=2, keepdim=True)
            direction = -self._inverse_hessian(gradient, history, spread + 1e-3, penalty)
            slopes = weights[..., :-1]
            loss = self._loss(logits, mask) + penalty / 2 * space.dot(slopes, slopes)
            is_going = -space.dot(gradient, direction) > tolerance * loss
            if not is_going.any():
                break
            moved = space.logits(direction)
            length = is_going * self._line_search(logits, moved, mask, weights, direction, penalty)
            step, before = length * direction, gradient
            weights, logits = weights + step, logits.addcmul_(length, moved)
        self.unfinished_fits += int(is_going.sum())
        return weights

    def _chances(self, logits: Tensor) -> Tensor:
        # Smaller chances count for nothing, and their products would be slow denormals.
        chances = logits.sigmoid() if self._is_binary else logits.softmax(dim=1)
        return chances.clamp_(min=1e-12)

    def _loss(self, logits: Tensor, mask: Tensor) -> Tensor:
        if self._is_binary:
            return dot(torch.nn.functional.softplus(logits * (1 - 2 * self._targets)), mask)
        return -dot(logits.log_softmax(dim=1) * self._targets, mask)

    def _inverse_hessian(
        self,
        vector: Tensor,
        history: deque[tuple[Tensor, Tensor, Tensor]],
        spread: Tensor,
        penalty: Tensor,
    ) -> Tensor:
        """Runs L-BFGS's two loops, around the Hessian that rows of equal curvature would have."""
        space = self._space

        def precondition(vector: Tensor) -> Tensor:
            gains = 1 / (spread * space.variances + penalty)
            plain, least = vector[..., :-1], gains[..., :1]
            along = space.along_axes(plain) * (gains - least)
            return torch.cat([least * plain + along @ space.axes.T, vector[..., -1:] / spread], 2)

        vector, shares = vector.clone(), []
        for step, change, inverse in reversed(history):
            shares.append(inverse * space.dot(step, vector))
            vector.addcmul_(shares[-1], change, value=-1)
        vector = precondition(vector)
        if history:
            _, change, inverse = history[-1]
            vector *= torch.where(
                inverse > 0, 1 / (inverse * space.dot(change, precondition(change))), 1
            )
        for step, change, inverse in history:
            vector.addcmul_(shares.pop() - inverse * space.dot(change, vector), step)
        return vector

    def _line_search(
        self,
        logits: Tensor,
        moved: Tensor,
        mask: Tensor,
        weights: Tensor,
        direction: Tensor,
        penalty: Tensor,
    ) -> Tensor:
        """Finds each step's length by Newton's method in a bracket, without reading the matrix."""
        along = direction[..., :-1]
        pull = penalty * self._space.dot(weights[..., :-1], along)
        stiffness = penalty * self._space.dot(along, along)
        masked = moved * mask
        pull -= dot(masked, self._targets)
        length, low, high = (torch.full_like(pull, x) for x in (1, 0, torch.inf))
        for _ in range(30):
            weighted = self._chances(logits.addcmul(length, moved)).mul_(masked)
            means = weighted.sum(dim=1, keepdim=True)
            slope = means.sum(dim=2, keepdim=True) + pull + length * stiffness
            bend = (dot(weighted, moved) - dot(means, means) + stiffness).clamp_(min=1e-30)
            low, high = low.where(slope > 0, length), length.where(slope > 0, high)
            newton = (length - slope / bend).minimum(4 * length)
            last = length
            length = newton.where((low <= newton) & (newton <= high), (low + high) / 2)
            if ((length - last).abs() <= 0.25 * last).all():
                break
        return length


# Two ways to hold the weights, in which an optimiser takes the same steps. A weight's last number
# is the intercept, and the others are slopes. Each way has roughly the training rows' leading
# principal `axes` (width, rank), and their `variances`, the least first. Those only speed a fit up.


class ByColumns:
    """Holds a slope for each column of centred features, whose first `trained` rows train."""

    def __init__(self, features: Tensor, trained: int) -> None:
        self._all, self._features = features, features[:trained]
        sample = self._features[:: math.ceil(trained / _ROWS_SAMPLED)]
        rank = min(_RANK, *sample.shape)
        guess = sample[torch.linspace(0, len(sample) - 1, rank).long()]
        basis = torch.linalg.qr(sample.T @ (sample @ guess.T)).Q
        self.axes, self.variances = _principal_axes(basis, sample @ basis)

    def logits(self, weights: Tensor, *, of_all: bool = False) -> Tensor:
        """Gives the logits of the training rows, or of all."""
        flat, features = weights.flatten(0, 1), self._all if of_all else self._features
        # With few fits, BLAS is twice as fast in this order as in the other.
        products = (features @ flat[:, :-1].contiguous().T).T.contiguous()
        return products.add_(flat[:, -1:]).view(*weights.shape[:2], -1)

    def sum_of_rows(self, shares: Tensor) -> Tensor:
        """Sums the training rows, each times its share, into slopes."""
        return (shares.flatten(0, 1) @ self._features).view(*shares.shape[:2], -1)

    def along_axes(self, slopes: Tensor) -> Tensor:
        return slopes @ self.axes

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        """Multiplies two fits' slopes, or their whole weights."""
        return dot(a, b)


class ByRows:
    """Does what `ByColumns` does, for features with far more columns than rows.

    Under a penalty on their squares, the slopes are always a weighted sum of the centred training
    rows. So they are held as each training row's share in that sum, followed by the sum's dot
    product with every row. Nothing that is kept grows with the number of columns.
    """

    def __init__(self, dense: Tensor, sparse: csr_array, trained: int) -> None:
        self._trained, self._dense, self._by_sparse = trained, dense, multiplier(sparse, like=dense)
        self._by_transposed = multiplier(sparse[:trained].T.tocsr(), like=dense)

        rank = min(_SPARSE_RANK, trained)
        guess = dense.new_zeros(trained, rank)
        guess[torch.linspace(0, trained - 1, rank).long(), torch.arange(rank)] = 1
        shares = torch.linalg.qr(self._products(guess)[:trained]).Q
        products = self._products(shares)
        # The shares are orthonormal, and the sums that they stand for must become so.
        squares, turn = torch.linalg.eigh(shares.T @ products[:trained])
        basis = torch.cat([shares, products]) @ (turn / squares.clamp(min=1e-2).sqrt())
        self.axes, self.variances = _principal_axes(basis, basis[trained : 2 * trained])

    def logits(self, weights: Tensor, *, of_all: bool = False) -> Tensor:
        return weights[..., self._trained : -1 if of_all else 2 * self._trained] + weights[..., -1:]

    def sum_of_rows(self, shares: Tensor) -> Tensor:
        products = self._products(shares.flatten(0, 1).T).T.unflatten(0, shares.shape[:2])
        return torch.cat([shares, products], dim=2)

    def along_axes(self, slopes: Tensor) -> Tensor:
        return slopes[..., self._trained : 2 * self._trained] @ self.axes[: self._trained]

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        rows, width = self._trained, len(self.axes)
        return dot(a[..., :rows], b[..., rows : 2 * rows]) + dot(a[..., width:], b[..., width:])

    def _products(self, shares: Tensor) -> Tensor:
        """Gives every row's dot product with each sum, for `shares` (training rows, sums)."""
        # Centring the shares and the products is the same as centring the rows.
        shares = shares - shares.mean(dim=0)
        some_sums = shares.split(_PRODUCTS_AT_ONCE, dim=1)
        products = torch.cat([self._by_sparse(self._by_transposed(x)) for x in some_sums], dim=1)
        products += self._dense @ (self._dense[: self._trained].T @ shares)
        return products - products[: self._trained].mean(dim=0)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Gives one dot product for each fit."""
    return (a * b).sum(dim=(-2, -1), keepdim=True)


def _principal_axes(basis: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
    """Finds the axes and variances within an orthonormal basis, from the rows' coordinates."""
    variances, turn = torch.linalg.eigh(projected.T @ projected / len(projected))
    return basis @ turn, variances.clamp(min=0)

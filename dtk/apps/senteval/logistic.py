"""Many logistic regressions at once, each on its own rows of one matrix.

They go through L-BFGS in step, so an iteration reads the matrix twice, whatever their number.
Arrays are (fits, outputs, rows or weights). Two classes have one output, and more have one each.
"""

from collections import deque

import torch
from torch import Tensor

from dtk.apps.senteval.sparse_matrices import SparseFeatures
from dtk.apps.senteval.weight_spaces import ByColumns, ByRows, WeightSpace, dot

_MEMORY = 12
# The gain that a step foresees, as a share of the objective. A rough fit only ranks penalties.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 1e-3
_MAX_STEPS = 1000


class Logistic:
    """Minimises `sum of losses + penalty/2 · |weights|²`. The intercept has no penalty."""

    # For features that are centred, with a total variance of 1. The strongest is first.
    penalties = tuple(10 ** (power / 2) for power in range(2, -9, -1))

    def __init__(self, features: Tensor | SparseFeatures, labels: Tensor, classes: int) -> None:
        """Only the first rows have `labels`, and can be trained on."""
        self._space: WeightSpace = (
            ByRows(features, len(labels))
            if isinstance(features, SparseFeatures)
            else ByColumns(features, len(labels))
        )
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
        logits = self._space.all_logits(weights)
        return (logits[:, 0] > 0).long() if self._is_binary else logits.argmax(dim=1)

    def fit(
        self, trained_on: Tensor, penalties: Tensor, weights: Tensor, tolerance: float
    ) -> Tensor:
        """The best weights, from a first guess. The last one is the intercept."""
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
        """L-BFGS's two loops, around the Hessian that rows of equal curvature would have."""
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
        """Newton's method within a bracket. Logits are linear, so it does not read the matrix."""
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

"""Many small networks at once, each on its own rows of one matrix.

Each is SentEval's: a hidden layer of sigmoids, trained by Adam and stopped early. They share their
minibatches, so that all their first layers are one matrix product.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

_BATCH = 64
_HELD_OUT = 0.05  # of a fit's own training rows, to stop on
_STEPS_A_ROUND = 100  # at least, so that a small task is not stopped before it has begun
_PATIENCE = 5  # rounds
_MAX_ROUNDS = 200


class MLP:
    penalties = (1e-2, 1e-3, 1e-4, 1e-5)  # Adam's weight decay

    def __init__(
        self, features: Tensor, labels: Tensor, classes: int, hidden: int, seed: int
    ) -> None:
        """Only the first rows have `labels`, and can be trained on."""
        self._features, self._labels, self._classes = features, labels, classes
        self._hidden, self._seed = hidden, seed
        # The features have a total variance of 1. Adam's rate suits about 1/16 for each.
        self._gain = max(1, features.shape[1] ** 0.5 / 4)

    def predict(self, trained_on: Tensor, penalties: Tensor, rough: bool) -> Tensor:
        random, device = torch.Generator().manual_seed(self._seed), trained_on.device
        rows = trained_on.any(dim=0).nonzero().flatten()
        order = torch.randperm(len(self._labels), generator=random).to(device)
        turns = trained_on[:, order].cumsum(dim=1)[:, order.argsort()]
        held_out = trained_on & (turns <= (_HELD_OUT * trained_on.sum(1, keepdim=True)).ceil())
        learned = (trained_on & ~held_out).to(self._features)
        weights = self._start(len(trained_on), random)
        optimizer = torch.optim.Adam(weights, fused=device.type in ("cpu", "cuda"))
        decay = penalties[:, None, None].to(self._features)

        best = [x.detach().clone() for x in weights]
        least = torch.full_like(penalties, torch.inf, dtype=learned.dtype)
        waited, checked = torch.zeros_like(least), held_out.any(dim=0).nonzero().flatten()
        for _ in range(_MAX_ROUNDS):
            epochs = math.ceil(_STEPS_A_ROUND * _BATCH / len(rows))
            shuffled = [rows[torch.randperm(len(rows), generator=random)] for _ in range(epochs)]
            for batch in torch.cat(shuffled).split(_BATCH):
                with torch.enable_grad():
                    losses = self._losses(weights, batch, learned).sum()
                for x, gradient in zip(weights, torch.autograd.grad(losses, weights), strict=True):
                    x.grad = gradient.addcmul_(decay, x.detach())
                optimizer.step()
            with torch.no_grad():
                loss = self._losses(weights, checked, held_out.to(learned))
                is_better = (loss < least - 1e-3) & (waited < _PATIENCE)
                for kept, x in zip(best, weights, strict=True):
                    kept[is_better] = x[is_better]
            least = torch.where(is_better, loss, least)
            waited = torch.where(is_better, 0, waited + 1)
            if (waited >= _PATIENCE).all():
                break
        return torch.cat([self._logits(best, x).argmax(1) for x in self._features.split(4096)], 1)

    def _start(self, fits: int, random: torch.Generator) -> list[Tensor]:
        weights = []
        for inputs, outputs in (
            (self._features.shape[1], self._hidden),
            (self._hidden, self._classes),
        ):
            for columns in (inputs, 1):
                drawn = 2 * torch.rand(outputs, columns, generator=random, device="cpu") - 1
                weights.append((drawn / inputs**0.5).to(self._features).repeat(fits, 1, 1))
        return [x.requires_grad_() for x in weights]

    def _logits(self, weights: list[Tensor], features: Tensor) -> Tensor:
        first, first_bias, second, second_bias = weights
        sums = (first.flatten(0, 1) @ (self._gain * features).T).unflatten(0, first.shape[:2])
        return second_bias.baddbmm(second, (sums + first_bias).sigmoid())

    def _losses(self, weights: list[Tensor], rows: Tensor, counted: Tensor) -> Tensor:
        """Each fit's mean over those of `rows` that count for it."""
        logits, shares = self._logits(weights, self._features[rows]), counted[:, rows]
        wanted = self._labels[rows].expand(len(logits), -1)
        losses = functional.cross_entropy(logits, wanted, reduction="none")
        return (losses * shares).sum(dim=1) / shares.sum(dim=1).clamp(min=1)

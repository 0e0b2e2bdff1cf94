"""Many small networks at once, each on its own rows of one matrix.

Each is SentEval's: a hidden layer of sigmoids, trained by Adam and stopped early. They share their
minibatches, so that all their first layers are one matrix product.
"""

import math

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from dtk.apps.senteval.protocol import Features, multiplier, without_empty_columns

_BATCH = 64
_HELD_OUT = 0.05  # of a fit's own training rows, to stop on
_STEPS_A_ROUND = 100  # at least, so that a small task is not stopped before it has begun
_PATIENCE = 5  # rounds
_MAX_ROUNDS = 200
_SPARSE_WEIGHTS_AT_ONCE = 1 << 25  # of all the fits that run together, at 16 bytes each
_RATE, _MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 1e-3, 0.9, 0.999, 1e-8  # torch's defaults for Adam


class SparseLayer:
    """Holds and trains the weights from sparse columns to the hidden units of many networks.

    A step moves and decays only the columns that its minibatch has, as `torch.optim.SparseAdam`
    does, so its cost does not follow the width. Weights start at 0, so a column that no training
    row has adds nothing. The next layer's random weights make the hidden units differ.
    """

    def __init__(self, features: csr_array, hidden: int, decays: Tensor) -> None:
        """Makes one network for each of the weight `decays`."""
        self._features, self._decays = features, decays[:, None]
        shape = features.shape[1], len(decays), hidden
        self._weights, self._kept, self._means, self._squares = decays.new_zeros(4, *shape)
        self._steps = 0

    def sums(self, rows: Tensor) -> Tensor:
        """Computes what the rows add to the hidden units: (networks, hidden, rows)."""
        batch, used = without_empty_columns(self._features[rows.cpu().numpy()])
        columns = torch.from_numpy(used).to(self._weights.device, torch.int64)
        weights = self._weights.index_select(0, columns)
        sums = multiplier(batch, like=weights)(weights.flatten(1)).requires_grad_()
        self._last = batch, columns, weights, sums
        return sums.view(len(rows), *weights.shape[1:]).permute(1, 2, 0)

    def step(self) -> None:
        """Takes a step of Adam, after a backward pass through the last `sums`."""
        batch, columns, used, sums = self._last
        assert sums.grad is not None
        gradient = multiplier(batch.T.tocsr(), like=used)(sums.grad)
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


class MLP:
    penalties = (1e-2, 1e-3, 1e-4, 1e-5)  # Adam's weight decay

    def __init__(
        self, features: Features, labels: Tensor, classes: int, hidden: int, seed: int
    ) -> None:
        """Takes `labels` for the first rows, which alone can be trained on."""
        self._features, self._sparse = features
        self._gain = _gain(self._features.shape[1])
        if self._sparse is not None:
            self._sparse = self._sparse * _gain(self._sparse.indptr[len(labels)] / len(labels))
        self._labels, self._classes = labels, classes
        self._hidden, self._seed = hidden, seed
        self.unfinished_fits = 0

    def predict(self, trained_on: Tensor, penalties: Tensor, rough: bool) -> Tensor:
        together = len(trained_on)
        if self._sparse is not None:
            together = max(1, _SPARSE_WEIGHTS_AT_ONCE // (self._sparse.shape[1] * self._hidden))
        groups = zip(trained_on.split(together), penalties.split(together), strict=True)
        return torch.cat([self._fit_and_predict(*group) for group in groups])

    def _fit_and_predict(self, trained_on: Tensor, penalties: Tensor) -> Tensor:
        random, device = torch.Generator().manual_seed(self._seed), trained_on.device
        rows = trained_on.any(dim=0).nonzero().flatten()
        order = torch.randperm(len(self._labels), generator=random).to(device)
        turns = trained_on[:, order].cumsum(dim=1)[:, order.argsort()]
        held_out = trained_on & (turns <= (_HELD_OUT * trained_on.sum(1, keepdim=True)).ceil())
        learned = (trained_on & ~held_out).to(self._features)
        weights = self._start(len(trained_on), random)
        optimizer = torch.optim.Adam(weights, fused=device.type in ("cpu", "cuda"))
        decay = penalties[:, None, None].to(self._features)

        layer = None
        if self._sparse is not None:
            layer = SparseLayer(self._sparse, self._hidden, decay.flatten())

        best = [x.detach().clone() for x in weights]
        least = torch.full_like(penalties, torch.inf, dtype=learned.dtype)
        waited, checked = torch.zeros_like(least), held_out.any(dim=0).nonzero().flatten()
        for _ in range(_MAX_ROUNDS):
            epochs = math.ceil(_STEPS_A_ROUND * _BATCH / len(rows))
            shuffled = [rows[torch.randperm(len(rows), generator=random)] for _ in range(epochs)]
            for batch in torch.cat(shuffled).split(_BATCH):
                with torch.enable_grad():
                    self._losses(weights, layer, batch, learned).sum().backward()
                for x in weights:
                    assert x.grad is not None
                    x.grad.addcmul_(decay, x.detach())
                optimizer.step()
                optimizer.zero_grad()
                if layer:
                    layer.step()
            with torch.no_grad():
                loss = self._losses(weights, layer, checked, held_out.to(learned))
                is_better = (loss < least - 1e-3) & (waited < _PATIENCE)
                for kept, x in zip(best, weights, strict=True):
                    kept[is_better] = x[is_better]
                if layer:
                    layer.keep(is_better)
            least = torch.where(is_better, loss, least)
            waited = torch.where(is_better, 0, waited + 1)
            if (waited >= _PATIENCE).all():
                break
        self.unfinished_fits += int((waited < _PATIENCE).sum())
        if layer:
            layer.restore_kept()
        every_row = torch.arange(len(self._features), device=device)
        with torch.no_grad():
            logits = (self._logits(best, layer, rows) for rows in every_row.split(4096))
            return torch.cat([x.argmax(dim=1) for x in logits], dim=1)

    def _start(self, fits: int, random: torch.Generator) -> list[Tensor]:
        weights = []
        for inputs, outputs in (
            (self._features.shape[1], self._hidden),
            (self._hidden, self._classes),
        ):
            for columns in (inputs, 1):
                drawn = 2 * torch.rand(outputs, columns, generator=random, device="cpu") - 1
                weights.append(
                    (drawn / max(1, inputs) ** 0.5).to(self._features).repeat(fits, 1, 1)
                )
        return [x.requires_grad_() for x in weights]

    def _logits(self, weights: list[Tensor], layer: SparseLayer | None, rows: Tensor) -> Tensor:
        first, first_bias, second, second_bias = weights
        features = self._gain * self._features[rows]
        sums = (first.flatten(0, 1) @ features.T).unflatten(0, first.shape[:2])
        if layer:
            sums = sums + layer.sums(rows)
        return second_bias.baddbmm(second, (sums + first_bias).sigmoid())

    def _losses(
        self, weights: list[Tensor], layer: SparseLayer | None, rows: Tensor, counted: Tensor
    ) -> Tensor:
        """Gives each fit's mean loss over those of `rows` that count for it."""
        logits, shares = self._logits(weights, layer, rows), counted[:, rows]
        wanted = self._labels[rows].expand(len(logits), -1)
        losses = functional.cross_entropy(logits, wanted, reduction="none")
        return (losses * shares).sum(dim=1) / shares.sum(dim=1).clamp(min=1)


def _gain(inputs: float) -> float:
    """Scales `inputs` whose total variance is 1 to about 1/16 each, which suits Adam's rate."""
    return max(1, float(inputs**0.5) / 4)

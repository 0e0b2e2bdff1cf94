"""KERMIT's forward pass stage by stage, so that a stage can be kept or explained on its own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dtk.apps.classify.transformer import SentenceState
from dtk.base.errors import InputError
from dtk.nn.layer import TreeEncoder


class Stages(NamedTuple):
    """`stages_of(model)` gives it. A part that the model lacks is None, and so is its result."""

    trees: TreeEncoder | None
    texts: SentenceState | None
    mlp: nn.Sequential
    head: nn.Linear
    state_mean: Tensor
    state_gain: Tensor

    def vectors(self, trees: object) -> Tensor | None:
        if self.trees is None:
            return None
        if trees is None:
            raise InputError("the model needs trees")
        vectors: Tensor = self.trees(trees)
        return vectors.reshape(-1, vectors.shape[-1])

    def states(self, texts: Sequence[str] | None) -> Tensor | None:
        if self.texts is None:
            return None
        if texts is None:
            raise InputError("the model needs texts")
        states: Tensor = self.texts([texts] if isinstance(texts, str) else texts)
        return states

    def features(self, vectors: Tensor | None, states: Tensor | None) -> list[Tensor]:
        """What the head reads: syntax's part, and then the transformer's."""
        parts = []
        if vectors is not None:
            parts.append(self.mlp(vectors))
        if states is not None:
            parts.append((states - self.state_mean) * self.state_gain)
        return parts

    def logits(self, vectors: Tensor | None, states: Tensor | None) -> Tensor:
        logits: Tensor = self.head(torch.cat(self.features(vectors, states), 1))
        return logits

    def standardise(self, states: Tensor) -> None:
        """Makes states such as these centred, and as large as a unit vector of the trees."""
        spread = states.std(0, correction=0) * math.sqrt(states.shape[1])
        self.state_mean.copy_(states.mean(0))
        self.state_gain.copy_(torch.where(spread > 1e-6, 1 / spread, 0))

"""Encoders that read a sentence from both ends."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtk.apps.priors._pooled import PackedSentences, Pooled
from dtk.base.arrays import Rows


class Recurrent(Pooled):
    """Each weight has the two directions on its first axis. Each gives half of `dim`."""

    _batch_numbers = 1 << 25
    input_weights: Tensor
    recurrent_weights: Tensor

    def __init__(self, word_vectors: Any, dim: int, pooling: str, seed: int) -> None:
        super().__init__(word_vectors, dim, pooling, seed)
        self._hidden = self._check_parts(2, "the two directions")

    def _step(self, direction: int, sums: Tensor, memory: Tensor) -> Tensor:
        """The next state, from the weighted word and state. It may change both arguments."""
        raise NotImplementedError

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        lengths, starts = batch.lengths, batch.starts
        states = self._like.new_empty(len(batch.ids), 2, self._hidden)
        for direction, (firsts, stride) in enumerate([(starts, 1), (starts + lengths - 1, -1)]):
            weighted = batch.vectors @ self.input_weights[direction]
            state, memory = torch.zeros_like(states[: len(lengths), :]).unbind(1)
            for time in range(lengths[0]):
                going = np.count_nonzero(lengths > time)
                tokens = batch.index(firsts[:going] + stride * time)
                sums = weighted.index_select(0, batch.ids[tokens])
                if time:
                    sums.addmm_(state[:going], self.recurrent_weights[direction])
                states[tokens, direction] = state = self._step(direction, sums, memory[:going])
        return states.flatten(1), lengths

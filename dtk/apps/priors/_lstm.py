"""The random bidirectional LSTM."""

from typing import Any

from torch import Tensor

from dtk.apps.priors._recurrent import Recurrent
from dtk.base.pickling import public


@public("dtk.priors")
class RandLSTM(Recurrent):
    """The states of a bidirectional LSTM, pooled."""

    bias: Tensor

    def __init__(
        self, word_vectors: Any, dim: int = 4096, *, pooling: str = "max", seed: int = 0
    ) -> None:
        super().__init__(word_vectors, dim, pooling, seed)
        gates, bound = 4 * self._hidden, self._hidden**-0.5
        self._draw("input_weights", (2, self._width, gates), bound)
        self._draw("recurrent_weights", (2, self._hidden, gates), bound)
        self._draw("bias", (2, gates), bound)

    def _step(self, direction: int, sums: Tensor, memory: Tensor) -> Tensor:
        admit, forget, update, emit = sums.add_(self.bias[direction]).chunk(4, dim=1)
        memory.mul_(forget.sigmoid_()).addcmul_(admit.sigmoid_(), update.tanh_())
        return memory.tanh().mul_(emit.sigmoid_())

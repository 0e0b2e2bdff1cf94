"""The random convolution over words."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtk.apps.priors._pooled import PackedSentences, Pooled
from dtk.base.arrays import Rows
from dtk.base.pickling import public
from dtk.base.settings import check_integer


@public("dtk.priors")
class CNN(Pooled):
    """Each `window` words in a row times one random matrix, pooled. A window of 1 is BOREP.

    `padding` puts that many vectors of zeros at each end of a sentence, so that its first and last
    words also get windows of their own. If it is still shorter than the window, more go at its end.
    """

    projection: Tensor

    def __init__(
        self,
        word_vectors: Any,
        dim: int = 4096,
        *,
        window: int = 3,
        padding: int = 0,
        pooling: str = "max",
        seed: int = 0,
    ) -> None:
        super().__init__(word_vectors, dim, pooling, seed)
        self.window = check_integer("window", window, 1, 1024)
        self.padding = check_integer("padding", padding, 0, self.window - 1)
        self._draw("projection", (self.window * self._width, self.dim), self._width**-0.5)

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        counts = np.maximum(batch.lengths + 2 * self.padding - self.window + 1, 1)
        sentence = np.repeat(np.arange(len(counts)), counts)
        first = np.arange(counts.sum()) - (np.cumsum(counts) - counts)[sentence]
        words = first[:, None] + np.arange(self.window) - self.padding
        is_inside = (words >= 0) & (words < batch.lengths[sentence, None])
        tokens = np.where(is_inside, batch.starts[sentence, None] + words, -1)
        vectors = torch.cat([batch.vectors[batch.ids], batch.vectors.new_zeros(1, self._width)])
        return vectors[batch.index(tokens)].flatten(1) @ self.projection, counts

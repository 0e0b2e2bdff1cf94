"""The bag of random embedding projections."""

from typing import Any

from torch import Tensor

from dtk.apps.priors._pooled import PackedSentences, Pooled
from dtk.base.arrays import Rows
from dtk.base.pickling import public


@public("dtk.priors")
class BOREP(Pooled):
    """Each word's vector times one random matrix, pooled."""

    projection: Tensor

    def __init__(
        self, word_vectors: Any, dim: int = 4096, *, pooling: str = "max", seed: int = 0
    ) -> None:
        super().__init__(word_vectors, dim, pooling, seed)
        self._draw("projection", (self._width, self.dim), self._width**-0.5)

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        return (batch.vectors @ self.projection).index_select(0, batch.ids), batch.lengths

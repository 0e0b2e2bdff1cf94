"""The bag of embeddings."""

from typing import Any

from torch import Tensor

from dtk.apps.priors._pooled import PackedSentences, Pooled
from dtk.base.arrays import Rows
from dtk.base.pickling import public


@public("dtk.priors")
class BOE(Pooled):
    """The word vectors themselves, pooled. Its `dim` is their width.

    >>> BOE({"good": [1.0, 0.0], "soup": [0.0, 3.0]}).encode("good soup").tolist()
    [0.5, 1.5]
    """

    def __init__(self, word_vectors: Any, *, pooling: str = "mean") -> None:
        super().__init__(word_vectors, 1, pooling, 0)
        self.dim = self._width

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        return batch.vectors[batch.ids], batch.lengths

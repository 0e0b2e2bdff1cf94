"""dtk's own encoder as a prior."""

from typing import Any

import numpy as np
from torch import Tensor

from dtk.apps.priors._prior import Prior
from dtk.apps.priors._sentences import Sentences
from dtk.base.pickling import public
from dtk.base.settings import check_seed
from dtk.encoding.combining import combine_of
from dtk.encoding.encoder import Encoder
from dtk.io.reading import as_forest
from dtk.nn import TreeEncoder
from dtk.trees.treebank import Treebank, take

_STAND_IN = "(X x)"


@public("dtk.priors")
class DTK(Prior):
    """The unit vectors of `dtk.Encoder`, which documents the arguments. It has no pooling.

    >>> DTK(dim=256).encode(["(NP (DT the) (NN chef))"]).shape
    (1, 256)
    """

    needs_trees = True

    def __init__(
        self,
        word_vectors: Any = None,
        dim: int = 4096,
        *,
        decay: float = Encoder.decay,
        kernel: str = Encoder.kernel,
        method: str | None = None,
        seed: int = 0,
        gap: float = Encoder.gap,
    ) -> None:
        super().__init__()
        encoder = Encoder(
            dim, decay, kernel, method, seed, normalize=True, word_vectors=word_vectors, gap=gap
        )
        self.dim, self.seed, self._layer = encoder.dim, check_seed(seed), TreeEncoder(encoder)

    def _combining(self) -> str:
        return combine_of(self._layer.encoder)  # which a `state_dict` sets too

    def _encode(self, sentences: Sentences) -> Tensor:
        assert sentences.forest is not None
        forest = sentences.forest
        is_empty = np.diff(forest.arrays()[2]) == 0
        if is_empty.any():
            # The encoder would warn of them. Here they give zeros, as in every prior. Each has a
            # stand-in, so that a warning about another row has that row's number.
            rows = np.where(is_empty, len(forest), np.arange(len(forest)))
            with_stand_in = take(forest, range(len(forest)))
            with_stand_in.extend(as_forest(_STAND_IN)[0])
            forest = take(with_stand_in, rows.tolist())
        vectors: Tensor = self._layer(Treebank(forest))
        vectors[np.flatnonzero(is_empty).tolist()] = 0
        return vectors

"""dtk's own encoder as a prior."""

from typing import Any

import torch
from torch import Tensor

from dtk.encoding.encoder import Encoder
from dtk.nn import TreeEncoder
from dtk.priors._prior import Prior
from dtk.priors._sentences import Sentences
from dtk.trees.treebank import Treebank, take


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
        method: str = Encoder.method,
        seed: int = 0,
        gap: float = Encoder.gap,
    ) -> None:
        super().__init__()
        encoder = Encoder(
            dim, decay, kernel, method, seed, normalize=True, word_vectors=word_vectors, gap=gap
        )
        self.dim, self.seed, self._layer = encoder.dim, encoder.seed, TreeEncoder(encoder)

    def _encode(self, sentences: Sentences) -> Tensor:
        assert sentences.forest is not None
        # The encoder would warn of the empty ones. Here they give zeros, as in every prior.
        forest = sentences.forest
        rows = torch.from_numpy(forest.arrays()[2]).diff().nonzero().flatten()
        vectors: Tensor = self._layer(Treebank(take(forest, rows.tolist())))
        if len(rows) == len(forest):
            return vectors
        with_zeros = vectors.new_zeros(len(forest), self.dim)
        return with_zeros.index_copy_(0, rows.to(vectors.device), vectors)

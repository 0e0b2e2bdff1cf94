"""What all the encoders have in common."""

import torch
from torch import Tensor, nn

from dtk.base.arrays import Floats
from dtk.base.errors import RangeError
from dtk.priors._sentences import Sentences, as_sentences


class Prior(nn.Module):
    """An untrained encoder of sentences. It has no parameters, and `.to()` moves it.

    It is the type of dtk's encoders, and not a base for others.

    Attributes:
        dim: the length of a sentence's vector.
        needs_trees: whether a sentence must be a tree.
    """

    dim: int
    needs_trees = False

    def encode(self, sentences: object) -> Floats:
        """An array of shape (n, dim), or (dim,) for a single string or tree.

        A sentence is a list of words, a string of words with spaces between, or a tree as
        `Encoder.encode` takes it. An empty one gives zeros.
        """
        vectors: Tensor = self(sentences).cpu()
        return (vectors if vectors.dtype == torch.float64 else vectors.float()).numpy()

    @torch.no_grad()
    def forward(self, sentences: object) -> Tensor:
        """As `encode`, but a tensor on the encoder's device."""
        given, single = as_sentences(sentences, self.needs_trees)
        vectors = self._encode(given)
        is_bad = ~vectors.sum(dim=1, dtype=torch.float32).isfinite()
        if not vectors.is_meta and is_bad.any():
            row = int(is_bad.nonzero()[0])
            raise RangeError(f"sentence {row}: its vector overflows {vectors.dtype}")
        return vectors[0] if single else vectors

    def _encode(self, sentences: Sentences) -> Tensor:
        raise NotImplementedError

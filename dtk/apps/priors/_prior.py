"""What all the encoders have in common."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from dtk.apps.priors._sentences import Sentences, as_sentences
from dtk.base.arrays import Floats, csr_from
from dtk.base.errors import RangeError
from dtk.base.pickling import State, opened, public, stamped
from dtk.encoding.combining import combine_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@public("dtk.priors")
class Prior(nn.Module):
    """An untrained encoder of sentences. It has no parameters, and `.to()` moves it.

    It is the type of dtk's encoders, and not a base for others.

    Attributes:
        dim: the length of a sentence's vector.
        needs_trees: whether a sentence must be a tree.
        is_sparse: whether `encode` gives a SciPy CSR array, and a call a sparse COO tensor.
    """

    dim: int
    needs_trees = False
    is_sparse = False

    def encode(self, sentences: object) -> "Floats | csr_array":
        """An array of shape (n, dim), or (dim,) for a single string or tree.

        A sentence is a list of words, a string of words with spaces between, or a tree as
        `Encoder.encode` takes it. An empty one gives zeros.
        """
        if self.is_sparse:
            given, single = self._sentences(sentences)
            rows = self._encode_sparse(given)
            return csr_from(rows.data, rows.indices, rows.indptr, dim=self.dim, flat=single)
        vectors: Tensor = self(sentences).cpu()
        return (vectors if vectors.dtype == torch.float64 else vectors.float()).numpy()

    @torch.no_grad()
    def forward(self, sentences: object) -> Tensor:
        """As `encode`, but a tensor on the encoder's device."""
        if self.is_sparse:
            return self._sparse_tensor(self.encode(sentences))
        given, single = self._sentences(sentences)
        vectors = self._encode(given)
        is_bad = ~vectors.sum(dim=1, dtype=torch.float32).isfinite()
        if not vectors.is_meta and is_bad.any():
            row = int(is_bad.nonzero()[0])
            raise RangeError(f"sentence {row}: its vector overflows {vectors.dtype}")
        return vectors[0] if single else vectors

    def _sentences(self, given: object) -> tuple[Sentences, bool]:
        reads_words = any(isinstance(x, Prior) and not x.needs_trees for x in self.modules())
        return as_sentences(given, self.needs_trees, reads_words, self._combining())

    def _combining(self) -> str:
        return combine_of(self)

    def __getstate__(self) -> State:
        return stamped(super().__getstate__())  # type: ignore[no-untyped-call]

    def __setstate__(self, state: State) -> None:
        super().__setstate__(opened(self, state))  # type: ignore[no-untyped-call]

    def _encode(self, sentences: Sentences) -> Tensor:
        raise NotImplementedError

    def _encode_sparse(self, sentences: Sentences) -> "csr_array":
        """In place of `_encode`, if `is_sparse`. Each row's columns are sorted and distinct."""
        raise NotImplementedError

    def _sparse_tensor(self, rows: "csr_array") -> Tensor:
        like = next(x for x in self.buffers() if x.is_floating_point())  # it follows .to()
        values = torch.from_numpy(rows.data).to(like)
        if not values.isfinite().all():
            raise RangeError(f"a sentence's vector overflows {values.dtype}")
        places = torch.from_numpy(np.array(rows.tocoo().coords, np.int64)).to(like.device)
        return torch.sparse_coo_tensor(
            places, values, rows.shape, is_coalesced=True, check_invariants=False
        )

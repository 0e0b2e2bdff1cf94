"""dtk's sparse encoder as a prior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from dtk.apps.priors._idf import IDF
from dtk.apps.priors._prior import Prior
from dtk.apps.priors._sentences import Sentences, as_sentences
from dtk.base.errors import InputError, errors_at, notice
from dtk.base.pickling import State, public
from dtk.encoding.reporting import empty_notice, report_unreliable
from dtk.encoding.sparse import SparseEncoder, encode_forest, unreliable_rows
from dtk.trees.treebank import name_row

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@public("dtk.priors")
class SparseDTK(Prior):
    """The unit vectors of `dtk.SparseEncoder`, which documents the other arguments.

    >>> SparseDTK().encode(["(NP (DT the) (NN chef))"]).shape
    (1, 1048576)

    Args:
        idf_from: training trees. The fewer of them have a column, the more it weighs, as in
            TF-IDF. They are counted once, here, so what is encoded later changes no weight.
    """

    needs_trees = True
    is_sparse = True
    _like: Tensor

    def __init__(
        self,
        *,
        dim: int = SparseEncoder.dim,
        decay: float = SparseEncoder.decay,
        kernel: str = SparseEncoder.kernel,
        gap: float = SparseEncoder.gap,
        detail: int = SparseEncoder.detail,
        seed: int = 0,
        idf_from: object = None,
    ) -> None:
        super().__init__()
        encoder = SparseEncoder(dim, decay, kernel, seed, normalize=True, detail=detail, gap=gap)
        self.dim, self.seed, self._encoder = encoder.dim, encoder.seed, encoder
        self.register_buffer("_like", torch.empty(0, dtype=torch.float32), persistent=False)
        self._idf = None if idf_from is None else self._fit_idf(idf_from)

    def _fit_idf(self, trees: object) -> IDF:
        with errors_at("idf_from"):
            rows = self._unweighted(as_sentences(trees, needs_trees=True)[0])
        if not rows.nnz:
            raise InputError("idf_from holds no tree with fragments")
        return IDF.fit(rows)

    def _encode_sparse(self, sentences: Sentences) -> "csr_array":
        rows = self._unweighted(sentences)
        return rows if self._idf is None else self._idf.unit_rows(rows)

    def _unweighted(self, sentences: Sentences) -> "csr_array":
        assert sentences.forest is not None
        dtype = "float64" if self._like.dtype == torch.float64 else "float32"
        forest = sentences.forest
        # There are no failures, as unit vectors cannot be out of range.
        rows, _ = encode_forest(replace(self._encoder, dtype=dtype), forest)
        # An empty tree gives zeros with no warning, as in every prior.
        sizes = np.diff(forest.arrays()[2])
        if bare := [row for row in forest.rows_without_fragments() if sizes[row]]:
            notice(empty_notice(len(bare), name_row(forest, bare[0]), self._encoder.kernel))
        report_unreliable(forest, unreliable_rows(self._encoder, forest))
        return rows

    def get_extra_state(self) -> State:
        """What a `state_dict` holds. The IDF's length varies, so it cannot be a buffer."""
        return {"idf": [torch.tensor(x) for x in self._idf or ()], "combine": self._combining()}

    def set_extra_state(self, state: State | list[Tensor]) -> None:
        if isinstance(state, list):  # of release 0.2.0
            state = {"idf": state, "combine": "join"}
        self._idf = IDF(*(x.cpu().numpy() for x in state["idf"])) if state["idf"] else None
        self._combine = state["combine"]

    def __getstate__(self) -> State:
        return super().__getstate__() | {"_idf": self._idf and tuple(self._idf)}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state | {"_idf": state["_idf"] and IDF(*state["_idf"])})

    def extra_repr(self) -> str:
        return f"{self._encoder}{'' if self._idf is None else ', with IDF'}"

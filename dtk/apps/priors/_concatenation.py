"""Several encoders side by side."""

import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from dtk.apps.priors._prior import Prior
from dtk.apps.priors._sentences import Sentences
from dtk.base.errors import InputError, RangeError
from dtk.base.pickling import public

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@public("dtk.priors")
class Concatenation(Prior):
    """The vectors of `parts` end to end, each times its weight. Its `dim` is the sum of theirs.

    Encoders differ widely in scale, and a regularised classifier favours the largest. If any part
    is sparse, so is the whole.
    """

    def __init__(self, *parts: Prior, weights: Sequence[float] | None = None) -> None:
        super().__init__()
        if not parts or not all(isinstance(part, Prior) for part in parts):
            raise InputError("give one or more priors, as in Concatenation(a, b)")
        self.weights = [1.0] * len(parts) if weights is None else np.ravel(weights).tolist()
        are_numbers = all(isinstance(x, numbers.Real) and math.isfinite(x) for x in self.weights)
        if len(self.weights) != len(parts) or not are_numbers:
            raise InputError(f"weights must be a number for each part, not {weights!r}")
        self.parts = nn.ModuleList(parts)
        self.dim = sum(part.dim for part in parts)
        self.needs_trees = any(part.needs_trees for part in parts)
        self.is_sparse = any(part.is_sparse for part in parts)

    def _combining(self) -> str:
        """How it combines a row's trees. The parts share one reading, which joins if any does."""
        parts = (x for x in self.parts if isinstance(x, Prior) and x.needs_trees)
        return "join" if any(x._combining() == "join" for x in parts) else "sum"

    def _encode(self, sentences: Sentences) -> Tensor:
        weighted = zip(self.parts, self.weights, strict=True)
        return torch.cat([part(sentences).mul_(float(weight)) for part, weight in weighted], dim=1)

    def _encode_sparse(self, sentences: Sentences) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        blocks = []
        for part, weight in zip(self.parts, self.weights, strict=True):
            assert isinstance(part, Prior)
            block = csr_array(part.encode(sentences))
            with np.errstate(over="ignore"):  # for a large Python float, NumPy 1 would widen it
                blocks.append(block * block.dtype.type(weight))
        rows = hstack(blocks, format="csr")
        if not np.isfinite(rows.data).all():
            raise RangeError(f"a sentence's vector overflows {rows.dtype}; lower the weights")
        return rows

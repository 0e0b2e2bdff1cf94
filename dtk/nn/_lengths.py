"""Holds each learned label's vector at a fixed length, so that only its direction is learned.

A fragment's length is the product of its labels' lengths. Adam moves each coordinate by about its
rate, so free vectors would soon grow until the largest fragments drowned the rest.

On the CPU this uses NumPy, since torch's threads would go on spinning on the cores that ours need.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtk.nn._devices import native


def lengths_of(vectors: Tensor) -> Tensor:
    return torch.as_tensor(_dots(native(vectors), native(vectors)) ** 0.5, device=vectors.device)


class AtLengths(torch.autograd.Function):
    """Scales each row of `vectors` to its one of `lengths`. A row of zeros stays as it is."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, lengths: Tensor) -> Tensor:
        rows = native(vectors)
        ctx.save_for_backward(vectors)
        with np.errstate(all="ignore"):  # the recursion reports inf and NaN
            squares = _dots(rows, rows)
            ctx.squares = squares + (squares == 0)
            ctx.factors = native(lengths) * squares**0.5 / ctx.squares
            return torch.as_tensor(rows * ctx.factors, device=vectors.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rows, given = native(ctx.saved_tensors[0]), native(gradient)
        with np.errstate(all="ignore"):
            across = rows * (-_dots(rows, given) / ctx.squares)
            across += given
            across *= ctx.factors
        return torch.as_tensor(across, device=gradient.device), None


def _dots(a: Any, b: Any) -> Any:
    """Each row's dot product, as a column."""
    if isinstance(a, np.ndarray):
        return (a[:, None] @ b[:, :, None])[:, 0]
    return (a * b).sum(1, keepdim=True)  # autocast or TF32 would round a matrix product

"""The bidirectional echo state network."""

import math
import numbers
from typing import Any

import torch
from torch import Tensor

from dtk.apps.priors._pooled import uniform
from dtk.apps.priors._recurrent import Recurrent
from dtk.base.errors import InputError
from dtk.base.pickling import public


@public("dtk.priors")
class ESN(Recurrent):
    """The states of two reservoirs, `tanh(word @ W + state @ U)`, pooled.

    Args:
        spectral_radius: the largest modulus among U's eigenvalues.
        sparsity: the share of U that is zero.
        input_scale: W is uniform from minus this to plus this.
    """

    def __init__(
        self,
        word_vectors: Any,
        dim: int = 4096,
        *,
        spectral_radius: float = 1.0,
        sparsity: float = 0.5,
        input_scale: float = 0.1,
        pooling: str = "max",
        seed: int = 0,
    ) -> None:
        super().__init__(word_vectors, dim, pooling, seed)
        self.spectral_radius = _check_number("spectral_radius", spectral_radius, math.inf)
        self.sparsity = _check_number("sparsity", sparsity, 1)
        self.input_scale = _check_number("input_scale", input_scale, math.inf)
        self._draw("input_weights", (2, self._width, self._hidden), self.input_scale)

        shape = (2, self._hidden, self._hidden)
        is_kept = uniform(self.seed, "sparsity", shape, 0.5) >= self.sparsity - 0.5
        reservoirs = uniform(self.seed, "recurrent_weights", shape, 1) * is_kept
        radii = torch.linalg.eigvals(reservoirs).abs().amax(dim=1)
        if radii.min() == 0:
            raise InputError(f"sparsity {sparsity} leaves no reservoir at dim {dim}; lower it")
        reservoirs *= (self.spectral_radius / radii)[:, None, None]
        self.register_buffer("recurrent_weights", reservoirs.to(self._like.device))

    def _step(self, direction: int, sums: Tensor, memory: Tensor) -> Tensor:
        return sums.tanh_()


def _check_number(name: str, value: object, below: float) -> float:
    if (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and 0 <= float(value) < below
    ):
        return float(value)
    limit = f" and below {below}" if math.isfinite(below) else ""
    raise InputError(f"{name} must be a number, at least 0{limit}, not {value!r}")

"""What the forward and backward passes are given, on either device. See csrc/differentiable.hpp."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Table
from dtk.base.settings import Weights

# Each row that is out of range, and left as zeros, with the base 10 logarithm of its norm.
Failures = list[tuple[int, float]]


class Unreliable(NamedTuple):
    """A row whose vector is a poor estimate of the kernel. See csrc/reliability.hpp."""

    row: int
    flaw: str  # one of reporting.FLAWS
    amount: float


class Findings(NamedTuple):
    """What is wrong with the rows of one call, each list in order."""

    failures: Failures
    unreliable: list[Unreliable]


class Supplied(NamedTuple):
    """The kernel's weights, and any vectors that take the place of hashed ones."""

    weights: Weights
    labels: Table | None = None  # with a row number for each label of the forest
    words: Table | None = None  # with a row number for each node
    # On the CPU, the forward pass keeps its products here, and the backward pass uses them up.
    recording: core.Recording | None = None


class Gradients(NamedTuple):
    """Arrays of zeros for the backward pass to fill. None is one that is not wanted."""

    labels: Any = None
    words: Any = None
    # For each node, the derivatives by the logarithms of the weights node, stop, word and lone.
    terms: NDArray[np.float64] | None = None
    holds_norm: bool = False  # takes the norm of a normalised output for a constant, as heat does

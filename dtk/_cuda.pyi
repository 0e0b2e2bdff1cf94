"""The CUDA back end, if built. csrc/cuda/engine.hpp describes it, and encoding/backend.py wraps it.

An array on the GPU is a DLPack capsule. Only the `out` of `forward` may be either kind of array.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dtk._core import Forest, Settings
from dtk.base.arrays import Floats, Rows
from dtk.base.settings import Weights

_Table: TypeAlias = tuple[object, Rows] | None

class Error(OSError): ...
class OutOfMemory(MemoryError): ...

class _Passes:
    def __init__(self, settings: Settings, device: int, budget_bytes: int, /) -> None: ...
    def forward(
        self,
        forest: Forest,
        *,
        weights: Weights,
        labels: _Table,
        words: _Table,
        threads: int,
        stream: int,
        out: object,
        pretrained: tuple[Floats, Rows] | None = None,
        measures: NDArray[np.float64] | None = None,
    ) -> list[tuple[int, float]]: ...
    def project(self, pretrained: Floats, stream: int, out: object, /) -> list[bool]:
        """Whether each word has a direction."""
    def backward(
        self,
        forest: Forest,
        *,
        weights: Weights,
        labels: _Table,
        words: _Table,
        threads: int,
        stream: int,
        directions: object,
        of_labels: object,
        of_words: object,
        wants_terms: bool,
    ) -> tuple[bool, list[float]]: ...
    def bind(
        self, u: object, u_rows: Rows, v: object, v_rows: Rows, stream: int, out: object, /
    ) -> list[tuple[int, float]]: ...
    def planned_rows(self) -> int:
        """How many rows did not take the walk, over all passes so far."""

class Passes32(_Passes): ...
class Passes64(_Passes): ...

def device_count() -> int: ...
def current_device() -> int: ...
def device_name(device: int, /) -> str: ...
def architecture(device: int, /) -> int:
    """Its compute capability, such as 90."""

def oldest_architecture() -> int: ...
def versions() -> str: ...

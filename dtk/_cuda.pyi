"""The CUDA back end, if built. csrc/cuda/engine.hpp describes it, and encoding/gpu.py wraps it.

An array on the GPU is a DLPack capsule. Only `out` and the words of `forward` may be NumPy arrays.
"""

from typing import TypeAlias

from dtk._core import Forest, Settings
from dtk.base.arrays import Rows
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
    ) -> list[tuple[int, float]]: ...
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

class Passes32(_Passes): ...
class Passes64(_Passes): ...

def device_count() -> int: ...
def current_device() -> int: ...
def device_name(device: int, /) -> str: ...
def versions() -> str: ...

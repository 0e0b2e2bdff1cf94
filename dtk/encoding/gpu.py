"""The CUDA back end, behind the interface of the CPU's. It imports neither torch nor CuPy."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Floats, Measures, Rows, Table
from dtk.base.errors import InputError
from dtk.base.settings import megabytes
from dtk.encoding import devices
from dtk.encoding.passes import Failures, Gradients, Supplied

if TYPE_CHECKING:
    from dtk import _cuda

_DEFAULT_MB = 2048
_Result = TypeVar("_Result")


def _budget() -> int:
    return megabytes("DTK_CUDA_MB", _DEFAULT_MB)


def room_for_words() -> int:
    """The bytes that projected word vectors may take on a GPU."""
    return _budget() // 8


def _is_tensor(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def gpu_of(array: Any) -> int | None:
    """The GPU that holds a torch tensor or a CuPy array. None for anything else."""
    if _is_tensor(array):
        return int(array.device.index) if array.is_cuda else None
    is_cupy = isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))
    return int(array.device.id) if is_cupy else None


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def _stream(array: Any) -> int:
    """The stream on which the array's own library would now queue work for it."""
    if _is_tensor(array):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    with array.device:
        return int(sys.modules["cupy"].cuda.get_current_stream().ptr)


def _export(array: Any) -> object:
    """The work goes on that same stream, so the library has nothing to wait for."""
    if array is None or isinstance(array, np.ndarray):
        return array
    if _is_tensor(array):
        return sys.modules["torch"].utils.dlpack.to_dlpack(array.detach())
    with array.device:
        return array.__dlpack__(stream=-1)


def _export_supplied(supplied: Supplied) -> dict[str, Any]:
    def export(table: Table | None) -> tuple[object, Rows] | None:
        return None if table is None else (_export(table[0]), table[1])

    labels, words = export(supplied.labels), export(supplied.words)
    return {"weights": supplied.weights, "labels": labels, "words": words}


def _with_room(
    call: Callable[..., _Result], *arguments: Any, sums: Sequence[Any] = (), **keywords: Any
) -> _Result:
    """Makes the call, and makes it once more if memory runs out.

    By then dtk has freed its own, and torch and CuPy are asked for what they keep spare. `sums`
    are the arrays that the call adds to, which start from zero again.
    """
    try:
        return call(*arguments, **keywords)
    except MemoryError:
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        if cupy := sys.modules.get("cupy"):
            cupy.get_default_memory_pool().free_all_blocks()
    for array in sums:
        if array is not None:
            array[...] = 0
    return call(*arguments, **keywords)


class Passes:
    """As `cpu.Passes`, for arrays on a GPU. `out` may be on the host too."""

    def __init__(self, settings: core.Settings, dtype: str, device: str) -> None:
        self._settings, self._dtype, self._index = settings, dtype, devices.index_of(device)
        self._by_gpu: dict[int, _cuda.Passes32 | _cuda.Passes64] = {}

    def _for(self, array: Any) -> "tuple[_cuda.Passes32 | _cuda.Passes64, int]":
        """The passes on the array's GPU, and the stream to use."""
        if cause := devices.problem():  # an encoder may have been pickled on another machine
            raise InputError(f"device 'cuda' is not available: {cause}")
        cuda, array_gpu = devices.cuda_module(), gpu_of(array)
        if array_gpu is not None and self._index not in (None, array_gpu):
            raise InputError(
                f"the array is on cuda:{array_gpu}, but the device is cuda:{self._index}"
            )
        gpu = next(i for i in (array_gpu, self._index, cuda.current_device()) if i is not None)
        if gpu not in self._by_gpu:
            devices.check_device(f"cuda:{gpu}")
            kind = cuda.Passes32 if self._dtype == "float32" else cuda.Passes64
            made = kind(self._settings, gpu, _budget())
            self._by_gpu.setdefault(gpu, made)
        return self._by_gpu[gpu], 0 if array_gpu is None else _stream(array)

    def forward(
        self,
        forest: core.Forest,
        supplied: Supplied,
        out: Any,
        *,
        threads: int,
        pretrained: Table | None = None,
        measures: Measures | None = None,
    ) -> Failures:
        """`pretrained` is as `look_up` gives it. The GPU projects it, in place of any words."""
        passes, stream = self._for(out)
        return _with_room(
            passes.forward,
            forest,
            **_export_supplied(supplied),
            threads=threads,
            stream=stream,
            out=_export(out),
            pretrained=pretrained,
            measures=measures,
        )

    def project(self, pretrained: Floats, out: Any) -> NDArray[np.bool_]:
        """Writes each word's vector, and returns whether each has a direction."""
        passes, stream = self._for(out)
        return np.array(_with_room(passes.project, pretrained, stream, _export(out)), bool)

    def backward(
        self,
        forest: core.Forest,
        supplied: Supplied,
        directions: Any,
        gradients: Gradients,
        *,
        threads: int,
    ) -> bool:
        """The first row of the terms gets their sum over all nodes, and it needs no other."""
        assert not gradients.holds_norm, "only heat holds the norm, and it runs on the CPU"
        passes, stream = self._for(directions)
        is_finite, sums = _with_room(
            passes.backward,
            forest,
            **_export_supplied(supplied),
            threads=threads,
            stream=stream,
            directions=_export(directions),
            of_labels=_export(gradients.labels),
            of_words=_export(gradients.words),
            wants_terms=gradients.terms is not None,
            sums=(gradients.labels, gradients.words),
        )
        if gradients.terms is not None:
            gradients.terms[:1] = sums
        return is_finite

    def planned_rows(self) -> int:
        """How many rows did not take the walk, over all passes so far."""
        return sum(passes.planned_rows() for passes in self._by_gpu.values())

    def bind(self, u: Any, u_rows: Rows, v: Any, v_rows: Rows, out: Any) -> Failures:
        passes, stream = self._for(out)
        return _with_room(passes.bind, _export(u), u_rows, _export(v), v_rows, stream, _export(out))

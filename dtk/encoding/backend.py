"""The forward and backward passes of dense encoding, on the CPU and on a GPU.

csrc/differentiable.hpp describes the passes.
"""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Floats, Measures, Rows, Table
from dtk.base.errors import InputError
from dtk.base.settings import Weights, megabytes
from dtk.encoding import devices
from dtk.encoding.devices import export
from dtk.encoding.reporting import Failures

if TYPE_CHECKING:
    from dtk import _cuda

_DEFAULT_TAPE_MB, _DEFAULT_CUDA_MB = 512, 2048
_Result = TypeVar("_Result")
# Pretrained vectors, and the row of their matrix for each node: -1 where there is none.
Projected = tuple[core.Projection, Rows]


class Supplied(NamedTuple):
    """The kernel's weights, and any vectors that take the place of hashed ones."""

    weights: Weights
    labels: Table | None = None  # with a row number for each label of the forest
    words: Table | None = None  # with a row number for each node
    # On the CPU, in place of `words`: the pass projects each word that is not in its cache.
    projected: Projected | None = None
    # On the CPU, the forward pass keeps its products here, and the backward pass uses them up.
    recording: core.Recording | None = None


class Gradients(NamedTuple):
    """Arrays of zeros for the backward pass to fill. None is one that is not wanted."""

    labels: Any = None
    words: Any = None
    # For each node, the derivatives by the logarithms of the weights node, stop, word and lone.
    # A GPU needs only one row, which gets their sum over all nodes.
    terms: NDArray[np.float64] | None = None
    holds_norm: bool = False  # takes the norm of a normalised output for a constant, as heat does


class Learned(NamedTuple):
    """What a `dtk.nn.TreeEncoder` has learned so far, as it applies to one tree."""

    encoder: Any  # an `Encoder`, with the learned decay
    labels: tuple[Floats, dict[str, int]] | None  # the vectors, and each label's row
    words: Table | None  # those that were given


class Passes:
    """Runs the passes on NumPy arrays, or on a GPU on torch's or CuPy's.

    A GPU's `out` may be on the host too. `project`, `bind` and `planned_rows` are only for a GPU.
    """

    def __init__(self, settings: core.Settings, dtype: str, device: str) -> None:
        self._settings, self._dtype, self._index = settings, dtype, devices.index_of(device)
        self._by_gpu: dict[int, _cuda.Passes32 | _cuda.Passes64] = {}
        self._cpu = None
        if device == "cpu":
            kind = core.Differentiable32 if dtype == "float32" else core.Differentiable64
            self._cpu = kind(settings, megabytes("DTK_TAPE_MB", _DEFAULT_TAPE_MB))

    def _for(self, array: Any) -> "tuple[_cuda.Passes32 | _cuda.Passes64, int]":
        """Finds or makes the native passes for the array's GPU, and gives the stream to use."""
        if cause := devices.problem():  # an encoder may have been pickled on another machine
            raise InputError(f"device 'cuda' is not available: {cause}")
        cuda, array_gpu = devices.cuda_module(), devices.gpu_of(array)
        if array_gpu is not None and self._index not in (None, array_gpu):
            raise InputError(
                f"the array is on cuda:{array_gpu}, but the device is cuda:{self._index}"
            )
        gpu = next(i for i in (array_gpu, self._index, cuda.current_device()) if i is not None)
        if gpu not in self._by_gpu:
            devices.check_device(f"cuda:{gpu}")
            kind = cuda.Passes32 if self._dtype == "float32" else cuda.Passes64
            self._by_gpu.setdefault(gpu, kind(self._settings, gpu, gpu_budget()))
        return self._by_gpu[gpu], 0 if array_gpu is None else devices.stream_of(array)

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
        """Writes each row's vector. A GPU projects `pretrained`, from `look_up`, as the words."""
        if self._cpu is not None:
            return self._cpu.forward(
                forest, **supplied._asdict(), threads=threads, out=out, measures=measures
            )
        passes, stream = self._for(out)
        return _with_room(
            passes.forward,
            forest,
            **_export_supplied(supplied),
            threads=threads,
            stream=stream,
            out=export(out),
            pretrained=pretrained,
            measures=measures,
        )

    def project(self, pretrained: Floats, out: Any) -> NDArray[np.bool_]:
        """Writes each word's vector, and returns whether each has a direction."""
        passes, stream = self._for(out)
        return np.array(_with_room(passes.project, pretrained, stream, export(out)), bool)

    def backward(
        self,
        forest: core.Forest,
        supplied: Supplied,
        directions: Any,
        gradients: Gradients,
        *,
        threads: int,
    ) -> bool:
        """Fills in the gradients of Σ direction·vector, and returns whether all are finite."""
        if self._cpu is not None:
            return self._cpu.backward(
                forest,
                **supplied._asdict(),
                threads=threads,
                directions=directions,
                of_labels=gradients.labels,
                of_words=gradients.words,
                terms=gradients.terms,
                holds_norm=gradients.holds_norm,
            )
        assert not gradients.holds_norm, "only heat holds the norm, and it runs on the CPU"
        passes, stream = self._for(directions)
        is_finite, sums = _with_room(
            passes.backward,
            forest,
            **_export_supplied(supplied),
            threads=threads,
            stream=stream,
            directions=export(directions),
            of_labels=export(gradients.labels),
            of_words=export(gradients.words),
            wants_terms=gradients.terms is not None,
            sums=(gradients.labels, gradients.words),
        )
        if gradients.terms is not None:
            gradients.terms[:1] = sums
        return is_finite

    def planned_rows(self) -> int:
        """Counts the rows that did not take the walk, over all passes so far."""
        return sum(passes.planned_rows() for passes in self._by_gpu.values())

    def bind(self, u: Any, u_rows: Rows, v: Any, v_rows: Rows, out: Any) -> Failures:
        """Writes the shuffled convolution of each pair of rows."""
        passes, stream = self._for(out)
        return _with_room(passes.bind, export(u), u_rows, export(v), v_rows, stream, export(out))


def gpu_budget() -> int:
    return megabytes("DTK_CUDA_MB", _DEFAULT_CUDA_MB)


def _export_supplied(supplied: Supplied) -> dict[str, Any]:
    labels, words = (x and (export(x[0]), x[1]) for x in (supplied.labels, supplied.words))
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

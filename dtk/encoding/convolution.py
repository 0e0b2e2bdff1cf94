"""The binding of the convolution method, on its own."""

import contextlib
import functools
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dtk.base import core
from dtk.base.arrays import Floats
from dtk.base.errors import InputError, RangeError
from dtk.base.pickling import public
from dtk.base.settings import check_integer, check_seed, settings_without_kernel, thread_count
from dtk.encoding import devices
from dtk.encoding.backend import Passes


@public("dtk")
def shuffled_convolution(
    u: ArrayLike, v: ArrayLike, seed: int = 0, *, threads: int | None = None
) -> Floats:
    """Convolves `u[..., P1]` with `v[..., P2]` circularly, for the permutations of `seed`.

    >>> shuffled_convolution(np.ones((5, 1, 64)), np.ones((3, 64))).shape
    (5, 3, 64)

    The last axes have one length, and the others broadcast. The result is float32 if that holds
    both inputs, and otherwise float64. Two CuPy arrays give a CuPy array, computed on their GPU.
    """
    seed, threads = check_seed(seed), thread_count(threads)
    array_gpu = devices.gpu_of(u)
    if array_gpu != devices.gpu_of(v):
        raise InputError("u and v do not match: they are on different devices")
    if array_gpu is not None and hasattr(u, "is_cuda"):
        raise InputError("u and v are CUDA tensors; dtk.nn.shuffled_convolution takes those")
    arrays: Any = np if array_gpu is None else sys.modules["cupy"]
    with contextlib.nullcontext() if array_gpu is None else arrays.cuda.Device(array_gpu):
        left, right = _check_real("u", arrays.asarray(u)), _check_real("v", arrays.asarray(v))
        try:
            shape = np.broadcast_shapes(left.shape, right.shape)
        except ValueError:
            shape = ()
        if not shape or right.shape[-1] != left.shape[-1]:
            raise InputError(
                f"u and v do not match: their shapes are {left.shape} and {right.shape}"
            )
        is_float32 = np.result_type(left.dtype, right.dtype, np.float32) == np.float32
        out: Floats = arrays.empty(shape, np.float32 if is_float32 else np.float64)
        left, right = (arrays.ascontiguousarray(x, out.dtype) for x in (left, right))
        convolve_into(left, right, out, seed=seed, threads=threads, strict=True)
    return out


def convolve_into(u: Any, v: Any, out: Any, *, seed: int, threads: int, strict: bool) -> None:
    """Writes the shuffled convolution to `out`. The arrays are contiguous, of one dtype and device.

    Unless `strict`, inf, NaN and underflow pass into `out` with no error.
    """
    dim = check_integer("dim, the length of the last axis,", out.shape[-1], 2, core.MAX_DIM)
    shape, dtype = tuple(out.shape), devices.dtype_name(out)
    u_rows, v_rows = _broadcast_rows(u.shape, shape), _broadcast_rows(v.shape, shape)

    def place(row: int) -> str:
        return f"at index {tuple(map(int, np.unravel_index(row, shape[:-1])))}"

    if devices.gpu_of(out) is not None:
        for row, log10_norm in _gpu_passes(dim, seed, dtype).bind(u, u_rows, v, v_rows, out):
            if strict and math.isnan(log10_norm):
                raise InputError(f"u or v holds inf or NaN, for the result {place(row)}")
            if strict:
                raise _out_of_range(place(row), log10_norm > 0, dtype)
        return
    u, v = (np.require(x, requirements=["A"]).reshape(-1, dim) for x in (u, v))
    convolver = _convolver(dim, seed, dtype)
    for row in convolver.batch(u, u_rows, v, v_rows, threads, out):
        pair = u[u_rows[row]], v[v_rows[row]]
        try:
            out.reshape(-1, dim)[row] = _rescaled(convolver, *pair, place(row))
        except InputError:
            if strict:
                raise


@functools.lru_cache(maxsize=2)  # each may hold DTK_CUDA_MB
def _gpu_passes(dim: int, seed: int, dtype: str) -> Passes:
    settings = settings_without_kernel(core.Method.convolution, dim, seed)
    return Passes(settings, dtype, "cuda")


@functools.lru_cache(maxsize=8)
def _convolver(dim: int, seed: int, dtype: str) -> core.Convolver32 | core.Convolver64:
    devices.load_fftw()
    kind = core.Convolver32 if dtype == "float32" else core.Convolver64
    return kind(dim, seed)


def _check_real(name: str, array: Floats) -> Floats:
    if array.ndim == 0 or array.dtype.kind not in "fiub":
        raise InputError(f"{name} must be real vectors, not {array.dtype} of shape {array.shape}")
    return array


def _broadcast_rows(shape: tuple[int, ...], whole: tuple[int, ...]) -> NDArray[np.int64]:
    rows = np.arange(math.prod(shape[:-1]), dtype=np.int64).reshape(shape[:-1])
    return np.broadcast_to(rows, whole[:-1]).ravel()


def _rescaled(
    convolver: core.Convolver32 | core.Convolver64, u: Floats, v: Floats, place: str
) -> Floats:
    """Convolves one pair of very large or very small vectors, with their exponents taken out."""
    for name, x in (("u", u), ("v", v)):
        if not np.isfinite(x).all():
            raise InputError(f"{name} holds inf or NaN, for the result {place}")
    u_shift, v_shift = (math.frexp(np.abs(x).max())[1] for x in (u, v))
    out, row = np.empty_like(u), np.zeros(1, np.int64)
    convolver.batch(np.ldexp(u, -u_shift), row, np.ldexp(v, -v_shift), row, 1, out)
    exponent = math.frexp(np.abs(out).max())[1] + u_shift + v_shift
    if out.any() and not np.finfo(u.dtype).minexp < exponent <= np.finfo(u.dtype).maxexp:
        raise _out_of_range(place, exponent > 0, str(u.dtype))
    return np.ldexp(out, u_shift + v_shift)


def _out_of_range(place: str, is_large: bool, dtype: str) -> RangeError:
    verb = "overflows" if is_large else "underflows"
    return RangeError(f"the result {place} {verb} {dtype}; scale u or v")

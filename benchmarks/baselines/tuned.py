"""Python at its best: float32, real FFTs on measured pyFFTW plans, numba between the FFTs, and
the spectra of heads and (tag, word) pairs cached without limit. Plans and compiling are not timed.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pyfftw

from benchmarks.baselines.parsing import Node, parse
from dtk.base.arrays import Floats
from dtk.encoding.reference import kermit_hash


@numba.njit(fastmath=True)
def _gather(out: Any, x: Any, order: Any) -> None:
    for i in range(len(order)):
        out[i] = x[order[i]]


@numba.njit(fastmath=True)
def _multiply(out: Any, a: Any, b: Any, gain: Any) -> None:
    for i in range(len(a)):
        out[i] = a[i] * b[i] * gain


@numba.njit(fastmath=True)
def _finish(total: Any, s: Any, x: Any, stop: Any, out: Any, order: Any) -> None:
    """Adds s to the total, and shuffles stop·x + s into `out`. It overwrites s."""
    for i in range(len(s)):
        total[i] += s[i]
        s[i] += stop * x[i]
    for i in range(len(order)):
        out[i] = s[order[i]]


@numba.njit(fastmath=True)
def _add(total: Any, s: Any) -> None:
    for i in range(len(s)):
        total[i] += s[i]


@functools.cache
def _plans(dim: int) -> tuple[Any, Any]:
    def plan(direction: str) -> Any:
        arrays = (
            pyfftw.empty_aligned(dim, "float32"),
            pyfftw.empty_aligned(dim // 2 + 1, "complex64"),
        )
        ordered = arrays if direction == "FFTW_FORWARD" else arrays[::-1]
        return pyfftw.FFTW(
            *ordered, direction=direction, flags=["FFTW_MEASURE", "FFTW_DESTROY_INPUT"]
        )

    return plan("FFTW_FORWARD"), plan("FFTW_BACKWARD")


def encode(texts: Sequence[str], dim: int, decay: float) -> Floats:
    forward, backward = _plans(dim)
    shuffled, spectrum = forward.input_array, forward.output_array
    product, result = backward.input_array, backward.output_array
    first, second = (np.random.RandomState(s).permutation(dim).astype(np.uint32) for s in (0, 123))
    q, inner_gain, last_gain = np.float32([decay**0.5, 1 / dim, decay**0.5 / dim])
    generator = np.random.RandomState()

    @functools.cache
    def x(label: str) -> Floats:
        generator.seed(abs(kermit_hash(label)))
        return generator.normal(0, dim**-0.5, dim).astype(np.float32)

    def transform(vector: Floats, order: Any) -> Any:
        _gather(shuffled, vector, order)
        forward.execute()
        return spectrum

    def convolve(left: Any, right: Any, gain: Any) -> Any:
        _multiply(product, left, right, gain)
        backward.execute()
        return result

    separator = transform(x("separator"), second).copy()

    @functools.cache
    def head(label: str) -> Any:
        return transform(convolve(transform(x(label), first), separator, inner_gain), first).copy()

    @functools.cache
    def pair(tag: str, word: str) -> tuple[Any, Any]:
        s = convolve(head(tag), transform(x(word), second), last_gain).copy()
        return s, transform(q * x(tag) + s, second).copy()

    def up(node: Node | str, total: Floats, is_root: bool = False) -> Any:
        """The spectrum of up(node), shuffled as a right operand."""
        if isinstance(node, str):
            return transform(x(node), second).copy()
        if len(node) == 2 and isinstance(node[1], str):
            s, transformed = pair(*node)
            _add(total, s)
            return transformed
        *others, last = [up(child, total) for child in node[1:]]
        left = head(node[0])
        for right in others:
            left = transform(convolve(left, right, inner_gain), first)
        convolve(left, last, last_gain)
        if is_root:
            return _add(total, result)
        _finish(total, result, x(node[0]), q, shuffled, second)
        forward.execute()
        return spectrum.copy()

    out = np.zeros((len(texts), dim), np.float32)
    for text, row in zip(texts, out, strict=True):
        up(parse(text), row, is_root=True)
    return out

"""The recursion as first written in NumPy: float64, three complex FFTs a binding, labels cached."""

import functools
from collections.abc import Sequence

import numpy as np

from benchmarks.baselines.parsing import Node, parse
from dtk.base.arrays import Floats
from dtk.encoding.reference import Convolution


def encode(texts: Sequence[str], dim: int, decay: float) -> Floats:
    space = Convolution(dim)
    x, (first, second), q = functools.cache(space.label), space.shuffles, np.sqrt(decay)

    def bind(u: Floats, v: Floats) -> Floats:
        return np.fft.ifft(np.fft.fft(u[first]) * np.fft.fft(v[second])).real

    def up(node: Node | str, total: Floats) -> Floats:
        if isinstance(node, str):
            return x(node)
        s = bind(x(node[0]), x("separator"))
        for child in node[1:]:
            s = bind(s, up(child, total))
        s = q * s
        total += s
        return q * x(node[0]) + s

    out = np.zeros((len(texts), dim))
    for text, row in zip(texts, out, strict=True):
        up(parse(text), row)
    return out

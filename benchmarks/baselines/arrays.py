"""The level-batched forward pass in CuPy, or in any library with NumPy's interface."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import dtk
from benchmarks.baselines.levels import products_by_level
from dtk.encoding.reference import Convolution


def prepare(
    xp: Any, dim: int, decay: float, tags: Sequence[str], trees: Sequence[dtk.Tree]
) -> Callable[[], Any]:
    """Plans a batch and transforms its words, and returns the forward pass."""
    binding, q = Convolution(dim), math.sqrt(decay)
    first, second = map(xp.asarray, binding.shuffles)

    def labels(names: Sequence[str]) -> Any:
        return xp.asarray(np.array([binding.label(name) for name in names], np.float32))

    words: dict[str, int] = {}
    levels = products_by_level(trees, {tag: row for row, tag in enumerate(tags)}, words)
    x, separator = labels(tags), xp.fft.rfft(labels(["separator"])[:, second])
    # One array has every operand's spectrum: the heads, the words, and then each level's results.
    starts = np.cumsum([0, len(tags) + len(words), *map(len, levels[1:])])
    spectra = xp.empty((int(starts[-1]), dim // 2 + 1), np.complex64)
    spectra[len(tags) : starts[1]] = xp.fft.rfft(labels(list(words))[:, second])

    def row_of(side: int, level: int, row: int) -> int:
        return int(starts[level]) + row + (len(tags) if side and not level else 0)

    steps = []
    for level, products in enumerate(levels[1:], 1):
        operands = [[row_of(side, *p.operands[side]) for p in products] for side in range(2)]
        extending = [row for row, p in enumerate(products) if p.tag < 0]
        closing = [row for row, p in enumerate(products) if p.tag >= 0]
        lists = [*operands, extending, closing]
        lists += [[products[row].tag for row in closing], [products[row].tree for row in closing]]
        steps.append(
            (int(starts[level]), *(xp.asarray(np.array(rows, np.int64)) for rows in lists))
        )

    def forward() -> Any:
        heads = xp.fft.irfft(xp.fft.rfft(x[:, first]) * separator, dim)
        spectra[: len(tags)] = xp.fft.rfft(heads[:, first])
        total = xp.zeros((len(trees), dim), np.float32)
        for start, left, right, extending, closing, closed_tags, owners in steps:
            products = xp.fft.irfft(spectra[left] * spectra[right], dim)
            if len(extending):
                spectra[start + extending] = xp.fft.rfft(products[extending[:, None], first])
            if len(closing):
                s = products[closing]
                xp.add.at(total, owners, s)
                spectra[start + closing] = xp.fft.rfft((q * (s + x[closed_tags]))[:, second])
        return q * total

    return forward

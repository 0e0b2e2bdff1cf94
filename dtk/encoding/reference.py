"""dtk's vectors in plain NumPy: slow, short, and sharing no code with the core.

Read it beside docs/maths.md. The tests hold the core to it.
"""

import functools
import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dtk.base.settings import kernel_weights
from dtk.trees.tree import Tree

Vector = NDArray[np.float64]


class Binding(Protocol):
    dim: int

    def label(self, label: str) -> Vector: ...
    def bind(self, u: Vector, v: Vector) -> Vector: ...


def encode(tree: Tree, binding: Binding, decay: float = 0.4, kernel: str = "kermit") -> Vector:
    """D(tree)."""
    weights = kernel_weights(kernel, decay)
    x = functools.cache(binding.label)
    nodes = [tree]
    for node in nodes:  # parents before children
        nodes.extend(node.children)

    total = np.zeros(binding.dim)
    up: dict[int, Vector] = {}
    for node in reversed(nodes):
        if not node.children:
            up[id(node)] = weights.word * x(node.label)
            continue
        head = binding.bind(x(node.label), x("separator"))
        s = weights.node * functools.reduce(binding.bind, (up[id(c)] for c in node.children), head)
        up[id(node)] = weights.stop * x(node.label) + s
        total += s + weights.lone * x(node.label)
    return weights.scale * total


class Convolution:
    """u ⊗ v = u[P1] ⋆ v[P2]. Seed 0 is kerMIT's space."""

    def __init__(self, dim: int, seed: int = 0) -> None:
        self.dim, self.seed = dim, seed
        if seed == 0:
            self.shuffles = [np.random.RandomState(s).permutation(dim) for s in (0, 123)]
        else:
            self.shuffles = [np.argsort(stream(key, dim)) for key in stream(seed, 3)[1:]]

    def label(self, label: str) -> Vector:
        if self.seed == 0:
            generator = np.random.RandomState(abs(kermit_hash(label)))
            return generator.normal(0, 1 / math.sqrt(self.dim), self.dim)
        halves = stream(label_key(label, self.seed), self.dim).astype("<u8").view("<u4")
        draws: Vector = (halves[: self.dim] & 0xFFFFFF).astype(np.float64)
        draws -= draws.mean()
        return draws / float(np.linalg.norm(draws))

    def bind(self, u: Vector, v: Vector) -> Vector:
        spectra = np.fft.rfft(u[self.shuffles[0]]) * np.fft.rfft(v[self.shuffles[1]])
        return np.fft.irfft(spectra, self.dim)


class Spectral:
    """u ⊗ v multiplies shuffled frequency bins. A block is 8 real parts, then the 8 imaginary."""

    def __init__(self, dim: int, seed: int = 0) -> None:
        self.dim, self.seed = dim, seed
        self.shuffles = [self._shuffle(key, dim // 16) for key in stream(seed, 5)[3:]]

    @staticmethod
    def _shuffle(key: int, blocks: int) -> NDArray[np.intp]:
        words = stream(key, 9 * blocks)
        cycle = np.argsort(words[:blocks])
        sources = np.empty_like(cycle)
        sources[cycle] = np.roll(cycle, -1)
        lanes = np.argsort(words[blocks:].reshape(blocks, 8), axis=1)
        return np.ravel(8 * sources[:, None] + lanes)

    def label(self, label: str) -> Vector:
        words = stream(label_key(label, self.seed), math.ceil(self.dim / 64))
        bits = np.unpackbits(words.astype("<u8").view(np.uint8), bitorder="little")
        return np.where(bits[: self.dim], -1.0, 1.0) / math.sqrt(self.dim)

    def bind(self, u: Vector, v: Vector) -> Vector:
        left, right = ((x[:, :8] + 1j * x[:, 8:]).ravel() for x in np.reshape([u, v], (2, -1, 16)))
        bins = (left[self.shuffles[0]] * right[self.shuffles[1]]).reshape(-1, 8)
        reals: Vector = np.hstack([bins.real, bins.imag]).ravel()
        return reals * math.sqrt(self.dim / 2)


def kermit_hash(label: str) -> int:
    h = ord(label[0]) << 7
    for character in label:
        h = (h * 1000003 ^ ord(character)) % 2**32
    h = ((h ^ len(label)) + 2**31) % 2**32 - 2**31
    return -2 if h == -1 else h


def mix(z: NDArray[np.uint64]) -> NDArray[np.uint64]:
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def stream(key: int, count: int) -> NDArray[np.uint64]:
    """The first `count` outputs of SplitMix64 from the state `key`."""
    steps = np.arange(1, count + 1, dtype=np.uint64)
    return mix(np.uint64(key) + steps * np.uint64(0x9E3779B97F4A7C15))


def label_key(label: str, seed: int) -> int:
    data = label.encode()
    h = stream(len(data), 1)
    for start in range(0, len(data), 8):
        h = mix(h ^ np.uint64(int.from_bytes(data[start : start + 8], "little")))
    return int(mix(h ^ stream(seed, 1))[0])

"""Word vectors in an encoder's space. docs/maths.md defines the projection."""

import numpy as np
from numpy.typing import DTypeLike

from dtk.base import core
from dtk.base.arrays import Floats, Table
from dtk.base.settings import settings_without_kernel
from dtk.words.lookup import look_up, without_rows
from dtk.words.vectors import WordVectors


class Projection:
    def __init__(self, vectors: WordVectors, dim: int, seed: int, dtype: DTypeLike) -> None:
        self._vectors, self._dtype = vectors, dtype
        width = vectors.matrix.shape[1]
        signs = np.empty((width, dim), np.float32)
        space = settings_without_kernel(core.Method.spectral, dim, seed)
        core.label_vectors(space, [f"({row})" for row in range(width)], signs)
        self._signs = np.sign(signs)
        self._sums = self._signs.sum(axis=1, dtype=np.float64)

    def table(self, forest: core.Forest) -> Table:
        """A vector for each distinct word that has one, and the row of it for each node."""
        found, node_rows = look_up(self._vectors, forest)
        projected, has_direction = self._project(found)
        return projected, without_rows(node_rows, has_direction)

    def _project(self, vectors: Floats) -> tuple[Floats, np.typing.NDArray[np.bool_]]:
        # Whole numbers this small add up exactly in float32. So the result does not depend on the
        # order in which BLAS sums, which changes with the batch and the threads.
        width, dim = self._signs.shape
        peaks = np.abs(vectors).max(axis=1, keepdims=True).astype(np.float64)
        whole = np.rint(vectors / np.where(peaks > 0, peaks, 1) * (2**24 // width))
        projected: Floats = (whole.astype(np.float32) @ self._signs).astype(self._dtype, copy=False)
        projected -= (whole @ self._sums / dim).astype(self._dtype)[:, None]
        norms = np.sqrt(np.square(projected).sum(axis=1))
        projected /= np.where(norms > 0, norms, 1)[:, None]
        return projected, norms > 0

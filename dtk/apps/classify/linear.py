"""A linear model over fragments, n-grams and a transformer's states, and how it weights them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from dtk.base.arrays import Floats, Rows


class Inputs(NamedTuple):
    """Three matrices with the same rows. A kind that the model does not use has no columns."""

    fragments: csr_array
    ngrams: csr_array
    states: Floats

    @classmethod
    def of_ngrams(cls, ngrams: csr_array) -> "Inputs":
        rows = ngrams.shape[0]
        return cls(csr_array((rows, 0)), ngrams, np.zeros((rows, 0)))

    def take(self, rows: Rows) -> "Inputs":
        return Inputs(*(part[rows] for part in self))


@dataclass(frozen=True)
class Weighting:
    """Turns inputs into the features that the model reads, the three kinds side by side."""

    fragment_factors: Floats
    ngram_factors: Floats
    lengths: Floats  # to which each row's fragments, and its n-grams, are then scaled
    state_mean: Floats
    state_gain: Floats

    @property
    def bounds(self) -> list[int]:
        """The first column of each kind, and the end of the last."""
        parts = self.fragment_factors, self.ngram_factors, self.state_mean
        return [0, *np.cumsum(list(map(len, parts))).tolist()]

    def features(self, inputs: Inputs) -> csr_array:
        parts = [
            _scaled(inputs.fragments, self.fragment_factors, self.lengths[0]),
            _scaled(inputs.ngrams, self.ngram_factors, self.lengths[1]),
            csr_array((inputs.states - self.state_mean) * self.state_gain),
        ]
        features = hstack(parts, format="csr", dtype=np.float64)
        features.eliminate_zeros()
        return features


@dataclass(frozen=True)
class Linear:
    weighting: Weighting
    weights: Floats  # a row for each feature, and a column for each class
    bias: Floats

    def decide(self, inputs: Inputs) -> Floats:
        decisions: Floats = self.weighting.features(inputs) @ self.weights + self.bias
        return decisions


def _scaled(matrix: csr_array, factors: Floats, length: float) -> csr_array:
    values = np.multiply(matrix.data, factors[matrix.indices], dtype=np.float64)
    squares = csr_array((values**2, matrix.indices, matrix.indptr), matrix.shape)
    norms = np.sqrt(squares.sum(axis=1))
    values *= np.repeat(length / np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)

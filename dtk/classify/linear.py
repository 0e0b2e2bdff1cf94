"""A linear model over fragments, n-grams and a transformer's states, and how it weights them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import rel_entr

from dtk.base.arrays import Floats, Rows
from dtk.encoding.vocabulary import smoothed_idf

# A fragment of one row only is no help, and most fragments are such. A rare word does help.
FEWEST_ROWS_OF_A_FRAGMENT = 2
_SQUARED_LENGTHS = (1, 3)  # of a row's fragments and of its n-grams, in proportion
_POWER_OF_INFORMATION = 0.25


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

    @classmethod
    def learned(cls, inputs: Inputs, targets: Rows) -> "Weighting":
        squares = np.multiply(_SQUARED_LENGTHS, [part.shape[1] > 0 for part in inputs[:2]])
        spread = inputs.states.std(axis=0) * math.sqrt(inputs.states.shape[1])
        return cls(
            fragment_factors=_factors(inputs.fragments, targets, FEWEST_ROWS_OF_A_FRAGMENT),
            ngram_factors=_factors(inputs.ngrams, targets, 1),
            lengths=np.sqrt(squares / max(squares.sum(), 1)),
            state_mean=inputs.states.mean(axis=0),
            state_gain=np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6),
        )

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


def _factors(matrix: csr_array, targets: Rows, fewest_rows: int) -> Floats:
    """Each column's IDF, times a root of what it tells about the class."""
    rows, columns = matrix.shape
    by_class = sums_by_class(matrix.astype(bool), targets)
    rows_with = np.bincount(matrix.indices, minlength=columns)
    information = _information(by_class, rows_with) if matrix.nnz else 0
    factors = smoothed_idf(rows, rows_with) * information**_POWER_OF_INFORMATION
    return np.where(rows_with >= fewest_rows, factors, 0).astype(np.float32)


def sums_by_class(matrix: csr_array, targets: Rows) -> csr_array:
    """A row for each class up to the last that occurs, with the sum of its rows."""
    rows = len(targets)
    members = csr_array((np.ones(rows, np.float32), (targets, np.arange(rows))))
    return members @ matrix


def _information(by_class: csr_array, rows_with: Rows) -> Floats:
    """The KL divergence of the classes' shares in each column from their shares in all columns.

    A column's shares are smoothed with one imagined row for each class, so that a rare feature is
    not taken at its word. No array has a cell for every class and column.
    """
    totals = by_class.sum(axis=1, dtype=np.float64)
    usual, imagined = totals / totals.sum(), np.count_nonzero(totals)
    cells = by_class.tocoo()
    usual_here, smoothed_rows = usual[cells.row], rows_with + imagined
    shares = (cells.data + imagined * usual_here) / smoothed_rows[cells.col]
    of_present = np.bincount(cells.col, rel_entr(shares, usual_here), len(rows_with))
    # A class that lacks the feature keeps this part of its usual share, whichever class it is.
    kept = imagined / smoothed_rows
    usual_of_absent = 1 - np.bincount(cells.col, usual_here, len(rows_with))
    information: Floats = np.maximum(of_present + usual_of_absent * kept * np.log(kept), 0)
    return information


def _scaled(matrix: csr_array, factors: Floats, length: float) -> csr_array:
    values = np.multiply(matrix.data, factors[matrix.indices], dtype=np.float64)
    squares = csr_array((values**2, matrix.indices, matrix.indptr), matrix.shape)
    norms = np.sqrt(squares.sum(axis=1))
    values *= np.repeat(length / np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)

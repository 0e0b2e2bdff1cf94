"""What each feature tells about the classes, by counting the training rows that have it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dtk.apps.classify.linear import Inputs, Weighting
from dtk.base.arrays import Floats, Rows
from dtk.encoding.sparse import smoothed_idf

# A fragment of one row only is no help, and most fragments are such. A rare word does help.
FEWEST_ROWS_OF_A_FRAGMENT = 2
_SQUARED_LENGTHS = (1, 3)  # of a row's fragments and of its n-grams, in proportion
_POWER_OF_DIVERGENCE = 0.25


class Evidence(NamedTuple):
    weighting: Weighting
    # Naive Bayes's weights: a row for each fragment and n-gram, with a mean of 0 over the classes.
    log_ratios: Floats


def weigh(inputs: Inputs, targets: Rows, classes: int) -> Evidence:
    fragment_factors, fragment_ratios = _counted(
        inputs.fragments, targets, classes, FEWEST_ROWS_OF_A_FRAGMENT
    )
    ngram_factors, ngram_ratios = _counted(inputs.ngrams, targets, classes, 1)
    squares = np.multiply(_SQUARED_LENGTHS, [len(fragment_factors) > 0, len(ngram_factors) > 0])
    spread = inputs.states.std(axis=0) * math.sqrt(inputs.states.shape[1])
    weighting = Weighting(
        fragment_factors=fragment_factors,
        ngram_factors=ngram_factors,
        lengths=np.sqrt(squares / max(squares.sum(), 1)),
        state_mean=inputs.states.mean(axis=0),
        state_gain=np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6),
    )
    return Evidence(weighting, np.concatenate([fragment_ratios, ngram_ratios]))


def sums_by_class(matrix: csr_array, targets: Rows) -> csr_array:
    """A row for each class up to the last that occurs, with the sum of its rows."""
    rows = len(targets)
    members = csr_array((np.ones(rows, np.float32), (targets, np.arange(rows))))
    return members @ matrix


def _counted(
    matrix: csr_array, targets: Rows, classes: int, fewest_rows: int
) -> tuple[Floats, Floats]:
    """Each column's factor, and the logarithm of each class's share of it over its usual share.

    Shares are smoothed with one imagined row for each class, so that a rare feature is not taken
    at its word.
    """
    rows, columns = matrix.shape
    by_class = sums_by_class(matrix.astype(bool), targets)
    rows_with = np.bincount(matrix.indices, minlength=columns)
    kept = np.flatnonzero(rows_with >= fewest_rows)
    totals = by_class[:, kept].sum(axis=1, dtype=np.float64)
    seen = np.flatnonzero(totals)
    factors, ratios = np.zeros(columns, np.float32), np.zeros((columns, classes), np.float32)
    divergence, sum_of_ratios = np.zeros(len(kept)), np.zeros(len(kept))
    for index in seen:
        usual, counts = totals[index] / totals.sum(), by_class[[index]].toarray()[0, kept]
        share = (counts + len(seen) * usual) / (rows_with[kept] + len(seen))
        ratios[kept, index] = log_ratio = np.log(share / usual)
        divergence += share * log_ratio
        sum_of_ratios += log_ratio
    for index in seen:
        ratios[kept, index] -= sum_of_ratios / len(seen)
    idf = smoothed_idf(rows, rows_with[kept])
    factors[kept] = idf * np.maximum(divergence, 0) ** _POWER_OF_DIVERGENCE
    return factors, ratios

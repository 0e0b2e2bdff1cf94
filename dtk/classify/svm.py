"""Fits a `Linear` with scikit-learn's linear SVM, and chooses its penalty by cross-validation."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, notice
from dtk.base.progress import progress_bar
from dtk.classify.linear import Inputs, Linear, Weighting

COSTS = (0.1, 0.3, 1.0, 3.0, 10.0)  # the SVM's C: the higher, the weaker the penalty
_TOLERANCE = 0.1  # liblinear's own for this solver. scikit-learn's 0.0001 only takes longer.
_MOST_STEPS = 1000
_MOST_STORED_NUMBERS = 2**31 - 1  # liblinear counts them in an int


@dataclass(frozen=True)
class Search:
    """What cross-validation found."""

    accuracies: dict[float, float]  # by cost, in percent
    cost: float
    decisions: Floats  # at that cost, for each row while it was held out


def search(inputs: Inputs, targets: Rows, classes: int, folds: Rows) -> Search:
    """Each fold is weighted and fitted on the other folds alone. One fold settles nothing."""
    decisions = np.zeros((len(COSTS), len(targets), classes), np.float32)
    for fold in progress_bar(np.unique(folds) if folds.any() else [], "folds"):
        known, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        known_inputs = inputs.take(known)
        weighting = Weighting.learned(known_inputs, targets[known])
        features, held_features = map(weighting.features, (known_inputs, inputs.take(held)))
        for of_cost, cost in zip(decisions, COSTS, strict=True):
            weights, bias, _ = _solve(features, targets[known], classes, cost)
            of_cost[held] = held_features @ weights + bias
    accuracies = 100 * (decisions.argmax(axis=2) == targets).mean(axis=1)
    best = max(range(len(COSTS)), key=lambda i: (accuracies[i], -abs(math.log(COSTS[i]))))
    return Search(dict(zip(COSTS, accuracies.tolist(), strict=True)), COSTS[best], decisions[best])


def fit(inputs: Inputs, targets: Rows, classes: int, cost: float) -> Linear:
    weighting = Weighting.learned(inputs, targets)
    weights, bias, has_converged = _solve(weighting.features(inputs), targets, classes, cost)
    if not has_converged:
        notice(f"the SVM stopped at its limit of {_MOST_STEPS:,} steps, short of its optimum")
    weights[:] = weights.astype(np.float32)  # as they are stored
    return Linear(weighting, np.ascontiguousarray(weights), bias)


def sharpness(decisions: Floats, targets: Rows) -> float:
    """The factor on held-out decision values with which their softmax fits the answers best.

    As in Platt's scaling, the answers are a little less than certain, which keeps it finite.
    """
    rows, classes = decisions.shape
    answers = np.full((rows, classes), 1 / (rows + classes))
    answers[np.arange(rows), targets] += rows / (rows + classes)

    def loss(log_factor: float) -> float:
        return -float((answers * log_softmax(math.exp(log_factor) * decisions, axis=1)).sum())

    return math.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)


def _solve(
    features: csr_array, targets: Rows, classes: int, cost: float
) -> tuple[Floats, Floats, bool]:
    """The weights, the bias, and whether it converged. Each class is set against the rest."""
    if features.nnz + 2 * len(targets) > _MOST_STORED_NUMBERS:
        raise InputError(
            f"{features.nnz:,} stored numbers are too many for the SVM; use fewer rows"
        )
    present = np.unique(targets)
    weights, bias = np.zeros((features.shape[1], classes)), np.full(classes, -1.0)
    if len(present) == 1:
        bias[present] = 1
        return weights, bias, True
    svm = LinearSVC(C=cost, dual=True, tol=_TOLERANCE, max_iter=_MOST_STEPS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # in a small fold
        svm.fit(features, targets)
    sides = np.array([-1, 1]) if len(present) == 2 else 1  # for two, it fits only the second's
    weights[:, present], bias[present] = svm.coef_.T * sides, svm.intercept_ * sides
    return weights, bias, svm.n_iter_ < _MOST_STEPS

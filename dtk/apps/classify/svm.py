"""Fits a `Linear` with scikit-learn's linear SVM, and chooses its penalty by cross-validation."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from dtk.apps.classify.evidence import weigh
from dtk.apps.classify.linear import Inputs, Linear
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, notice
from dtk.base.terminal import progress_bar

# The SVM's C. The higher it is, the weaker the penalty.
MIDDLE_COST, HIGHER_COSTS, LOWER_COSTS = 1.0, (3.0, 10.0), (0.3, 0.1, 0.03)
_TOLERANCE = 0.1  # liblinear's own for this solver. scikit-learn's 0.0001 only takes longer.
# Naive Bayes's weights are added, times this over the number of classes. They steady the SVM's
# where rows are few, but do harm among many classes.
_NAIVE_BAYES = 0.5
_MOST_STEPS = 1000
_MOST_STORED_NUMBERS = 2**31 - 1  # liblinear counts them in an int


@dataclass(frozen=True)
class Search:
    """What cross-validation found."""

    accuracies: dict[float, float]  # by each cost that was tried, in percent
    cost: float
    decisions: Floats  # at that cost, for each row while it was held out


def search(inputs: Inputs, targets: Rows, classes: int, folds: Rows) -> Search:
    """From the middle cost, it goes up for as long as the accuracy rises, or else down."""
    best_cost, best = MIDDLE_COST, _held_out_decisions(inputs, targets, classes, folds, MIDDLE_COST)
    accuracies = {best_cost: _accuracy(best, targets)}
    for costs in (HIGHER_COSTS, LOWER_COSTS):
        for cost in costs:
            decisions = _held_out_decisions(inputs, targets, classes, folds, cost)
            accuracies[cost] = _accuracy(decisions, targets)
            if accuracies[cost] <= accuracies[best_cost]:
                break
            best_cost, best = cost, decisions
        if best_cost != MIDDLE_COST:
            break
    return Search(accuracies, best_cost, best)


def _accuracy(decisions: Floats, targets: Rows) -> float:
    return 100 * float(np.mean(decisions.argmax(axis=1) == targets))


def _held_out_decisions(
    inputs: Inputs, targets: Rows, classes: int, folds: Rows, cost: float
) -> Floats:
    """Each fold is weighted and fitted on the other folds alone. A single fold gets zeros."""
    decisions = np.zeros((len(targets), classes))
    for fold in progress_bar(np.unique(folds) if folds.any() else [], f"folds at C = {cost:g}"):
        known, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        linear, _ = _fitted(inputs.take(known), targets[known], classes, cost)
        decisions[held] = linear.decide(inputs.take(held))
    return decisions


def fit(inputs: Inputs, targets: Rows, classes: int, cost: float) -> Linear:
    linear, has_converged = _fitted(inputs, targets, classes, cost)
    if not has_converged:
        notice(f"the SVM stopped at its limit of {_MOST_STEPS:,} steps, short of its optimum")
    linear.weights[:] = linear.weights.astype(np.float32)  # as they are stored
    return linear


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


def _fitted(inputs: Inputs, targets: Rows, classes: int, cost: float) -> tuple[Linear, bool]:
    """The model, and whether it converged. Each class is set against the rest."""
    weighting, log_ratios = weigh(inputs, targets, classes)
    features, present = weighting.features(inputs), np.unique(targets)
    if features.nnz + 2 * len(targets) > _MOST_STORED_NUMBERS:
        raise InputError(f"the SVM cannot take {features.nnz:,} stored numbers; use fewer rows")
    weights, bias = np.zeros((features.shape[1], classes)), np.full(classes, -1.0)
    if len(present) == 1:
        bias[present] = 1
        return Linear(weighting, weights, bias), True
    svm = LinearSVC(C=cost, dual=True, tol=_TOLERANCE, max_iter=_MOST_STEPS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # in a small fold
        svm.fit(features, targets)
    if len(present) == 2:  # then it fits only the second class
        svm.coef_, svm.intercept_ = svm.coef_ * [[-1], [1]], svm.intercept_ * [-1, 1]
    weights[:, present], bias[present] = svm.coef_.T, svm.intercept_
    weights[: len(log_ratios)] += _NAIVE_BAYES / len(present) * log_ratios
    return Linear(weighting, weights, bias), svm.n_iter_ < _MOST_STEPS

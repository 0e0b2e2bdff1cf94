"""SentEval's protocol: which rows choose the penalty, which train, and which are scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Cached scores are keyed by it. Raise it with any change here, in the features or in a classifier
# that can alter a score.
VERSION = 1

Mask = NDArray[np.bool_]
_FEW_ROWS = 1000  # below this, scores are too noisy to end a search on, and it is quick anyway


class Classifier(Protocol):
    unfinished_fits: int  # how many so far have stopped at the limit of steps

    @property
    def penalties(self) -> Sequence[float]: ...
    def predict(self, trained_on: Tensor, penalties: Tensor, rough: bool) -> Tensor:
        """For a mask (fits, training rows) and a penalty each, every fit's class for every row."""


class Split(NamedTuple):
    trained: Mask  # of the training rows
    scored: Mask  # of all rows


@dataclass
class Trial:
    """One test score. The inner splits choose its penalty, and hold none of its test rows."""

    outer: Split
    inner: list[Split]
    merits: list[float] = field(default_factory=list)  # for each penalty tried

    @property
    def is_searching(self) -> bool:
        """It ends one standard error below its best, or after two penalties in a row below it."""
        if not self.merits or len(self.outer.trained) < _FEW_ROWS:
            return True
        best, rows = max(self.merits), sum(split.scored.sum() for split in self.inner)
        error = math.sqrt(best * (100 - best) / rows)
        return self.merits[-1] >= best - error and best in self.merits[-2:]


class Score(NamedTuple):
    accuracy: float  # percent
    validation: float  # percent, on the inner splits at the chosen penalty
    penalties: list[float]  # the chosen one of each trial
    unfinished_fits: int


def mean_score(scores: Sequence[Score]) -> Score:
    """Of trials that were evaluated one by one."""
    return Score(
        float(np.mean([score.accuracy for score in scores])),
        float(np.mean([score.validation for score in scores])),
        [penalty for score in scores for penalty in score.penalties],
        sum(score.unfinished_fits for score in scores),
    )


def make_trials(labels: NDArray[np.int64], splits: Sequence[str], k: int, seed: int) -> list[Trial]:
    """The training rows must come first."""
    train, validation, test = (np.array(splits) == x for x in ("train", "validation", "test"))
    whole = np.ones(train.sum(), bool)
    if validation.any():
        return [Trial(Split(whole, test), [Split(whole, validation)])]
    folds = np.full(len(labels), -1)
    folds[train] = stratified_folds(labels[train], k, seed)

    def cross_validation(rows: Mask) -> list[Split]:
        return [
            Split(rows & (folds[train] != x), folds == x) for x in np.unique(folds[train][rows])
        ]

    if test.any():
        return [Trial(Split(whole, test), cross_validation(whole))]
    # The inner folds are the other outer ones. The fit without folds i and j then serves twice.
    return [Trial(outer, cross_validation(outer.trained)) for outer in cross_validation(whole)]


def stratified_folds(labels: NDArray[np.int64], k: int, seed: int) -> NDArray[np.int64]:
    """Each class is shuffled and dealt round, going on where the class before it ended."""
    order = np.lexsort([np.random.PCG64(seed).random_raw(len(labels)), labels])
    return np.argsort(order) % k


def evaluate(classifier: Classifier, labels: Tensor, trials: Sequence[Trial]) -> Score:
    def accuracies(splits: Sequence[Split], penalties: Sequence[float], rough: bool) -> list[float]:
        keys = [(x.trained.tobytes(), p) for x, p in zip(splits, penalties, strict=True)]
        fits = dict(zip(keys, splits, strict=True))
        predicted = classifier.predict(
            torch.from_numpy(np.stack([x.trained for x in fits.values()])).to(labels.device),
            torch.tensor([penalty for _, penalty in fits], device=labels.device),
            rough,
        )
        is_right = dict(zip(fits, (predicted == labels).cpu().numpy(), strict=True))
        return [
            100 * float(is_right[key][x.scored].mean()) for key, x in zip(keys, splits, strict=True)
        ]

    for penalty in classifier.penalties:
        if not (searching := [trial for trial in trials if trial.is_searching]):
            break
        splits = [split for trial in searching for split in trial.inner]
        results = iter(accuracies(splits, [penalty] * len(splits), rough=True))
        for trial in searching:
            trial.merits.append(float(np.mean([next(results) for _ in trial.inner])))
    chosen = [classifier.penalties[int(np.argmax(trial.merits))] for trial in trials]
    return Score(
        float(np.mean(accuracies([trial.outer for trial in trials], chosen, rough=False))),
        float(np.mean([max(trial.merits) for trial in trials])),
        chosen,
        classifier.unfinished_fits,
    )

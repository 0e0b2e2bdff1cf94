"""SentEval's protocol: a task's features, and which rows choose the penalty, train and score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from torch import Tensor
from torch.nn import functional

from dtk.apps.priors.kernels import IDF
from dtk.base.arrays import Rows

# Cached scores are keyed by it. Raise it with any change, here or in a classifier, that can alter
# a score.
VERSION = 2

Mask = NDArray[np.bool_]
_FEW_ROWS = 1000  # below this, scores are too noisy to end a search on, and it is quick anyway


class Features(NamedTuple):
    """A row for each example: the dense encoders' columns, if any, beside the sparse ones'.

    Only `dense` is centred, since centring would fill `sparse`.
    """

    dense: Tensor
    sparse: csr_array | None = None


def dense_features(blocks: list[Tensor], examples: Rows, trained: int, encoders: int) -> Tensor:
    """Turns each encoder's vectors of the sentences into centred rows. It empties `blocks`.

    One factor gives each encoder's block a variance of 1 / `encoders`. Only the first `trained`
    examples count, and not their labels.
    """
    sentences, scaled = torch.as_tensor(examples, device=blocks[0].device), []
    train = torch.arange(len(examples), device=sentences.device) < trained
    shares = train / train.sum()
    while blocks:
        vectors = blocks.pop(0)
        block = vectors[sentences[:, 0]]
        if sentences.shape[1] == 2:
            other = vectors[sentences[:, 1]]
            block = torch.cat([(block - other).abs_(), block * other], dim=1)
        block -= shares @ block
        variance = float(shares @ torch.linalg.vector_norm(block, dim=1).square())
        scaled.append(block.div_((encoders * variance) ** 0.5 or 1))
    return scaled[0] if len(scaled) == 1 else torch.cat(scaled, dim=1)


def sparse_features(
    blocks: Sequence[tuple[csr_array, bool]], examples: Rows, trained: Mask, encoders: int
) -> csr_array:
    """Does what `dense_features` does, but does not centre. Each block says if it uses an IDF.

    The IDF and the factor come from the `trained` ones among the training rows alone.
    """
    fitted, scaled = np.flatnonzero(trained), []
    for vectors, uses_idf in blocks:
        if uses_idf:
            vectors = IDF.fit(vectors[np.unique(examples[fitted])]).unit_rows(vectors)
        block = vectors[examples[:, 0]]
        if examples.shape[1] == 2:
            other = vectors[examples[:, 1]]
            block = hstack([abs(block - other), block * other], format="csr")
        block.data /= (encoders * _total_variance(block[fitted])) ** 0.5 or 1
        scaled.append(block)
    return hstack(scaled, format="csr")


def _total_variance(rows: csr_array) -> float:
    values, count = rows.data.astype(np.float64), rows.shape[0]
    means = np.bincount(rows.indices, values) / count
    mean_square = values @ values / count
    variance = float(mean_square - means @ means)
    return variance if variance > 1e-9 * mean_square else 0  # equal rows leave only rounding


def multiplier(rows: csr_array, like: Tensor) -> Callable[[Tensor], Tensor]:
    """Makes `lambda x: rows @ x` for any device. torch's own CSR is in beta, and warns of it."""
    values = torch.from_numpy(rows.data).to(like)
    columns, starts = (
        torch.from_numpy(x.astype(np.int64)).to(like.device) for x in (rows.indices, rows.indptr)
    )
    options: Any = {"mode": "sum", "per_sample_weights": values, "include_last_offset": True}
    return lambda x: functional.embedding_bag(columns, x.contiguous(), starts, **options)


def without_empty_columns(rows: csr_array) -> tuple[csr_array, Rows]:
    """Keeps only the columns that the rows use, but one at least, and says which those are."""
    used, columns = np.unique(rows.indices, return_inverse=True)
    used = used if len(used) else np.zeros(1, used.dtype)
    return csr_array((rows.data, columns, rows.indptr), shape=(rows.shape[0], len(used))), used


class Classifier(Protocol):
    unfinished_fits: int  # how many so far have stopped at the limit of steps

    @property
    def penalties(self) -> Sequence[float]: ...
    def predict(self, trained_on: Tensor, penalties: Tensor, rough: bool) -> Tensor:
        """Fits a model to each mask of the training rows, and gives its class for every row."""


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
        """Whether to go on. It stops one standard error below its best, or twice below it."""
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
    """Combines the scores of trials that were evaluated one by one."""
    return Score(
        float(np.mean([score.accuracy for score in scores])),
        float(np.mean([score.validation for score in scores])),
        [penalty for score in scores for penalty in score.penalties],
        sum(score.unfinished_fits for score in scores),
    )


def make_trials(
    labels: Rows, splits: Sequence[str], k: int, seed: int, groups: Rows | None = None
) -> list[Trial]:
    """Makes one trial, or without test rows one for each fold. Training rows must come first.

    Rows with the same number in `groups` share a fold.
    """
    train, validation, test = (np.array(splits) == x for x in ("train", "validation", "test"))
    whole = np.ones(train.sum(), bool)
    if validation.any():
        return [Trial(Split(whole, test), [Split(whole, validation)])]
    folds = np.full(len(labels), -1)
    groups = np.arange(len(labels)) if groups is None else groups
    _, firsts, members = np.unique(groups[train], return_index=True, return_inverse=True)
    folds[train] = stratified_folds(labels[firsts], k, seed)[members]

    def cross_validation(rows: Mask) -> list[Split]:
        return [
            Split(rows & (folds[train] != x), folds == x) for x in np.unique(folds[train][rows])
        ]

    if test.any():
        return [Trial(Split(whole, test), cross_validation(whole))]
    # The inner folds are the other outer ones. The fit without folds i and j then serves twice.
    return [Trial(outer, cross_validation(outer.trained)) for outer in cross_validation(whole)]


def stratified_folds(labels: NDArray[np.int64], k: int, seed: int) -> NDArray[np.int64]:
    """Shuffles each class and deals it round, going on where the class before it ended."""
    order = np.lexsort([np.random.PCG64(seed).random_raw(len(labels)), labels])
    return np.argsort(order) % k


def evaluate(classifier: Classifier, labels: Tensor, trials: Sequence[Trial]) -> Score:
    """Chooses each trial's penalty on its inner splits, and scores its outer one with that."""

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

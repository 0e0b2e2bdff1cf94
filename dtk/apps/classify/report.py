"""Scores a trained model beside two baselines, for metrics.json and for the terminal."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score

from dtk.apps.classify import svm
from dtk.apps.classify.dataset import Dataset, TrainingResult
from dtk.apps.classify.sparse_classifier import LinearInputs, Ngrams, RowWords
from dtk.base.arrays import Rows
from dtk.base.errors import count, notice
from dtk.base.terminal import aligned, columns_taken, one_line

_MOST_WEIGHTS = 2**28  # a baseline must not take the memory that the model's own training spared
_WIDEST_MATRIX = 120  # in characters
_MISTAKES_SHOWN = 15
_SIGNIFICANT = 0.05


def evaluate(dataset: Dataset, result: TrainingResult) -> tuple[dict[str, Any], str]:
    """Gives all of metrics.json but the time, and the tables to print. Scores are in percent."""
    names, scores = dataset.classes.names, {}
    shown, sizes = list(map(one_line, names)), np.bincount(dataset.targets[dataset.train]).tolist()
    rows = ([name, f"{size:,}"] for name, size in zip(shown, sizes, strict=True))
    parts = [aligned([["class", "rows"], *rows])]
    leaves = "tag" if dataset.input["reading"]["drop_words"] else "word"
    baselines = {"ngrams": _ngram_baseline(dataset, result), "majority": _majority(dataset, result)}
    for split, (held, predicted) in result.held_out.items():
        others = {name: found[held] for name, found in baselines.items() if found is not None}
        scores[split], confusion = _scores(dataset.targets[held], predicted, others, names)
        parts.append(_table(split, scores[split], leaves))
    if scores:
        parts += [_mistakes(split, confusion, shown), *dataset.cautions]  # of the last split
    else:
        parts.append("No rows were held out, so there is no score; give --test for one.")
    classes = dict(zip(names, sizes, strict=True))
    metrics = result.metrics | {"classes": classes, "scores": scores, "warning": dataset.warning}
    return metrics, "\n\n".join(filter(None, [*parts, dataset.warning]))


def summary(kind: str, metrics: dict[str, Any]) -> str:
    """Words the metrics in one line. A dense model's accuracies are the mean of its runs."""
    examples = count(metrics["examples"]["train"], "example")
    parts = [f"a {kind} model from {examples} of {len(metrics['classes'])} classes"]
    for split, scores in metrics["scores"].items():
        runs = metrics.get(f"{split}_accuracy", {"mean": scores["model"]["accuracy"]})
        deviation = "" if runs.get("deviation") is None else f" ± {runs['deviation']:.1f}"
        parts.append(f"{split} accuracy {runs['mean']:.1f}{deviation}")
    return ", ".join([*parts, f"in {metrics['seconds']} s"])


# Each baseline predicts every row of the dataset. A training row is predicted from the other folds.


def _majority(dataset: Dataset, result: TrainingResult) -> Rows:
    targets = dataset.targets[result.train]
    predicted = np.full_like(dataset.targets, np.bincount(targets).argmax())
    for held in (result.folds == fold for fold in np.unique(result.folds)):
        predicted[result.train[held]] = np.bincount(targets[~held], minlength=1).argmax()
    return predicted


def _ngram_baseline(dataset: Dataset, result: TrainingResult) -> Rows | None:
    """Fits a sparse model of n-grams alone: of the trees' words, or the texts if it read none."""
    trees, classes, targets = dataset.trees, len(dataset.classes), dataset.targets[result.train]
    if result.model._encoder:
        words = RowWords.of_trees(trees._forest)
    else:
        words = RowWords.of_texts(trees._texts or [])
    ngrams = Ngrams.of(words)  # one that no training row has will get no weight
    if not result.held_out or not len(ngrams.keys):
        return None
    if len(ngrams.keys) * classes > _MOST_WEIGHTS:
        notice("there are too many classes and words to score a model of word n-grams")
        return None
    inputs = LinearInputs(
        csr_array((len(trees), 0)), ngrams.matrix(words), np.zeros((len(trees), 0))
    )
    others = np.setdiff1d(np.arange(len(trees)), result.train)
    inputs, unseen = inputs.take(result.train), inputs.take(others)
    cost, decisions, _ = svm.search(inputs, targets, classes, result.folds)
    predicted = np.empty_like(dataset.targets)
    predicted[result.train] = decisions.argmax(axis=1)
    if len(others):
        predicted[others] = svm.fit(inputs, targets, classes, cost).decide(unseen).argmax(axis=1)
    return predicted


def _scores(
    targets: Rows, predicted: Rows, baselines: dict[str, Rows], names: Sequence[str]
) -> tuple[dict[str, Any], Rows]:
    """Scores one split. In the confusion matrix, a last row is for labels that are no class."""
    scores: dict[str, Any] = {"rows": len(targets)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # in a small split
        for name, found in {"model": predicted, **baselines}.items():
            seen = np.union1d(targets[targets >= 0], found)
            scores[name] = {
                "accuracy": 100 * accuracy_score(targets, found),
                "macro_f1": 100 * f1_score(targets, found, labels=seen, average="macro"),
            }
        confusion = confusion_matrix(targets, predicted, labels=[*range(len(names)), -1])[:, :-1]
    scores["sign_test_p"] = None
    if "ngrams" in baselines:  # the test is over the rows that only one of the two gets right
        ours, theirs = predicted == targets, baselines["ngrams"] == targets
        wins, rows = int((ours & ~theirs).sum()), int((ours != theirs).sum())
        scores["sign_test_p"] = float(binomtest(wins, rows).pvalue) if rows else 1.0
    scores["confusion"] = {
        answer: {names[column]: int(row[column]) for column in np.flatnonzero(row).tolist()}
        for answer, row in zip(names, confusion, strict=False)
    }
    return scores, confusion


def _table(split: str, scores: dict[str, Any], leaves: str) -> str:
    titles = {"model": "this model", "ngrams": f"{leaves} n-grams", "majority": "majority class"}
    rows = [
        [title, f"{scores[name]['accuracy']:.1f}", f"{scores[name]['macro_f1']:.1f}"]
        for name, title in titles.items()
        if name in scores
    ]
    table = aligned([[f"{split}, {count(scores['rows'], 'row')}", "accuracy", "macro-F1"], *rows])
    if "ngrams" not in scores:
        return table
    gain, p = scores["model"]["accuracy"] - scores["ngrams"]["accuracy"], scores["sign_test_p"]
    if not gain:
        return f"{table}\nThis model is level with the n-grams."
    return (
        f"{table}\nThis model is {abs(gain):.1f} points {'above' if gain > 0 else 'below'} the "
        f"n-grams, which {'is more than' if p < _SIGNIFICANT else 'could be'} chance "
        f"(sign test, p = {p:.2g})."
    )


def _mistakes(split: str, counts: Rows, names: Sequence[str]) -> str:
    """Draws the confusion matrix, or lists its largest mistakes if no terminal could hold it."""
    answers = [*names, "(no class)"] if counts[-1].any() else names
    numbers = [f"#{number}" for number in range(1, len(names) + 1)]
    numbered = [f"{number} {name}" for number, name in zip(numbers, names, strict=True)]
    for heads, sides in ((names, answers), (numbers, [*numbered, *answers[len(names) :]])):
        if columns_taken("  ".join(heads)) > _WIDEST_MATRIX:
            continue
        body = ([side, *map(str, row)] for side, row in zip(sides, counts, strict=False))
        matrix = aligned([["", *heads], *body])
        if columns_taken(matrix.partition("\n")[0]) <= _WIDEST_MATRIX:
            return (
                f"{split} confusion: rows are true classes, and columns are predictions\n{matrix}"
            )
    wrong = [(counts[a, b], a, b) for a, b in zip(*counts.nonzero(), strict=True) if a != b]
    largest = sorted(wrong, key=lambda mistake: -mistake[0])[:_MISTAKES_SHOWN]
    rows = [[f"{answers[a]} taken for {names[b]}", f"{number:,}"] for number, a, b in largest]
    return aligned(
        [[f"{split} confusion: the most common mistakes (metrics.json has all)", "rows"], *rows]
    )

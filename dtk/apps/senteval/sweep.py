"""Every encoder on every task, at each dim and seed. One such cell is one record."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtk._version import __version__
from dtk.apps.priors._sentences import Sentences
from dtk.apps.priors.cache import Cache, digest
from dtk.apps.priors.tree_source import TreeSource
from dtk.apps.senteval import protocol
from dtk.apps.senteval.encoders import Part
from dtk.apps.senteval.features import SparseBlock, dense_features, sparse_features
from dtk.apps.senteval.logistic import Logistic
from dtk.apps.senteval.mlp import MLP
from dtk.apps.senteval.sparse_matrices import SparseFeatures, without_empty_columns
from dtk.apps.senteval.tasks import Task
from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.priors import Prior
from dtk.trees.printed import print_row
from dtk.words.vectors import WordVectors


@dataclass
class Sweep:
    tasks: Sequence[Task]
    encoders: Sequence[tuple[str, list[Part]]]
    seeds: Sequence[int]
    folds: int
    hidden: int  # 0 for logistic regression
    device: str
    trees: TreeSource
    cache: Cache
    _inputs: dict[str, tuple[Sentences, str, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.tasks) * len(self.encoders) * len(self.seeds)

    def prepare(self) -> None:
        """Finds what is wrong with the input, and parses it, before any long work."""
        parts = [part for _, parts in self.encoders for part in parts]
        for part in parts:
            part.check()
        for task in self.tasks:
            _check_labels(task, self.folds)
        vectors = next(_vectors_of(parts), None)
        for task in self.tasks:
            words = [sentence.words for sentence in task.numbers]
            if vectors:
                _check_coverage(task, words, vectors)
            forest = self.trees.forest(task.places) if any(x.needs_trees for x in parts) else None
            trees = _digest_of(forest) if forest else ""
            content = digest(words, task.examples, task.labels, task.splits)
            self._inputs[task.name] = Sentences(words, forest), content, trees

    def records(self) -> Iterator[dict[str, Any]]:
        for name, parts in self.encoders:
            for seed in self.seeds:
                priors: list[Prior] = []  # made when a cell first needs them
                for task in self.tasks:
                    sentences, content, trees = self._inputs[task.name]
                    trees = trees if any(part.needs_trees for part in parts) else ""
                    settings = [[x.identity() for x in parts], seed, self.folds, self.hidden]
                    key = digest("cell", __version__, protocol.VERSION, content, trees, settings)
                    if (cell := self.cache.get(key)) is None:
                        priors = priors or [part.make(seed).to(self.device) for part in parts]
                        cell = self._cell(task, sentences, parts, priors, seed)
                        self.cache.put([(key, cell)])
                    if cell["unfinished_fits"]:
                        _note_unfinished(f"{name} on {task.name}, seed {seed}", cell)
                    yield {
                        "encoder": name,
                        "task": task.name,
                        "dim": sum(part.dim for part in parts),
                        "seed": seed,
                        **cell,
                        "pooling": "+".join(filter(None, (x.options.get("pooling") for x in parts)))
                        or None,
                        "classifier": "mlp" if self.hidden else "logistic",
                        "hidden": self.hidden or None,
                        "folds": None if "validation" in task.splits else self.folds,
                        "word_vectors": next((x.source for x in _vectors_of(parts)), None),
                    }

    def _cell(
        self,
        task: Task,
        sentences: Sentences,
        parts: Sequence[Part],
        priors: Sequence[Prior],
        seed: int,
    ) -> dict[str, Any]:
        started = time.perf_counter()
        dense = [prior(sentences) for prior in priors if not prior.is_sparse]
        sparse = [
            SparseBlock(without_empty_columns(prior.encode(sentences))[0], part.uses_idf)
            for part, prior in zip(parts, priors, strict=True)
            if prior.is_sparse
        ]
        encoded = time.perf_counter()
        score = self._score(task, dense, sparse, seed)
        return {
            "accuracy": round(score.accuracy, 4),
            "validation_accuracy": round(score.validation, 4),
            "penalties": [float(f"{penalty:.3g}") for penalty in score.penalties],
            "unfinished_fits": score.unfinished_fits,
            "sentences_per_second": round(len(sentences.words) / (encoded - started), 1),
            "classifier_seconds": round(time.perf_counter() - encoded, 2),
        }

    def _score(
        self, task: Task, dense: list[Tensor], sparse: Sequence[SparseBlock], seed: int
    ) -> protocol.Score:
        trained, encoders = task.splits.count("train"), len(dense) + len(sparse)
        names = {name: number for number, name in enumerate(sorted(set(task.labels[:trained])))}
        labels = np.array([names.get(label, -1) for label in task.labels])
        wanted = torch.from_numpy(labels).to(self.device)
        trials = protocol.make_trials(labels, task.splits, self.folds, seed)

        def score(
            features: Tensor | SparseFeatures, trials: Sequence[protocol.Trial]
        ) -> protocol.Score:
            classifier: protocol.Classifier = (
                MLP(features, wanted[:trained], len(names), self.hidden, seed)
                if self.hidden
                else Logistic(features, wanted[:trained], len(names))
            )
            return protocol.evaluate(classifier, wanted, trials)

        no_columns = torch.empty(len(labels), 0, device=self.device)
        centred = dense_features(task, dense, encoders) if dense else no_columns
        if not sparse:
            return score(centred, trials)

        def joined(fitted_on: protocol.Mask) -> SparseFeatures:
            return SparseFeatures(centred, sparse_features(task, sparse, encoders, fitted_on))

        if not any(block.uses_idf for block in sparse):
            return score(joined(np.ones(trained, bool)), trials)
        # A trial's IDF must not count its test rows, so each trial has features of its own.
        return protocol.mean_score([score(joined(x.outer.trained), [x]) for x in trials])


def _note_unfinished(place: str, cell: dict[str, Any]) -> None:
    notice(
        f"{place}: {count(cell['unfinished_fits'], 'fit')} of the classifier stopped at the "
        "limit of steps before converging, so the score may be too low"
    )


def _digest_of(forest: core.Forest) -> str:
    """Brackets do not show which nodes of a centred tree are its words."""
    rows = [print_row(forest, row) for row in range(len(forest))]
    return digest([text if marks is None else [text, marks.tolist()] for text, marks, _ in rows])


def _vectors_of(parts: Sequence[Part]) -> Iterator[WordVectors]:
    return (part.word_vectors for part in parts if part.word_vectors)


def _check_labels(task: Task, folds: int) -> None:
    train = Counter(x for x, part in zip(task.labels, task.splits, strict=True) if part == "train")
    if len(train) < 2:
        raise InputError(f"{task.name}: every training example has the label {min(train)!r}")
    if 2 * len(train) > train.total():
        raise InputError(f"{task.name}: most labels differ; is --label-column right?")
    if "validation" not in task.splits and train.total() < folds:
        raise InputError(f"{task.name}: {train.total()} examples are too few for --folds {folds}")
    if unseen := [label for label in task.labels if label not in train]:
        notice(
            f"{task.name}: no training example has the label {unseen[0]!r}; "
            f"counted as wrong: {count(len(unseen), 'example')}"
        )


def _check_coverage(task: Task, sentences: Sequence[Sequence[str]], vectors: WordVectors) -> None:
    vectors.coverage.is_reported = True  # this check, made for each task, replaces the encoders'
    words = Counter(word for sentence in sentences for word in sentence)
    unknown = Counter(
        {x: words[x] for x, row in zip(words, vectors.rows(words), strict=True) if row < 0}
    )
    if 20 * unknown.total() > words.total():
        some = ", ".join(repr(word) for word, _ in unknown.most_common(3))
        share = unknown.total() / words.total()
        notice(f"{task.name}: {share:.0%} of the words have no vector, such as {some}")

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
from dtk.base.errors import InputError, count, notice
from dtk.examples.cache import Cache, digest
from dtk.examples.tree_source import TreeSource
from dtk.priors import Prior
from dtk.priors._sentences import Sentences
from dtk.senteval import protocol
from dtk.senteval.encoders import Part
from dtk.senteval.logistic import Logistic
from dtk.senteval.mlp import MLP
from dtk.senteval.tasks import Task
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
            trees = digest([forest.print(row) for row in range(len(forest))]) if forest else ""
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
                    key = digest("cell", __version__, content, trees, settings)
                    if (cell := self.cache.get(key)) is None:
                        priors = priors or [part.make(seed).to(self.device) for part in parts]
                        cell = self._cell(task, sentences, priors, seed)
                        self.cache.put([(key, cell)])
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
        self, task: Task, sentences: Sentences, priors: Sequence[Prior], seed: int
    ) -> dict[str, Any]:
        started = time.perf_counter()
        blocks = [prior(sentences) for prior in priors]
        encoded = time.perf_counter()
        trained = task.splits.count("train")
        names = {name: number for number, name in enumerate(sorted(set(task.labels[:trained])))}
        labels = np.array([names.get(label, -1) for label in task.labels])
        wanted = torch.from_numpy(labels).to(self.device)
        features, shown = features_of(task, blocks), wanted[:trained]
        classifier: protocol.Classifier = (
            MLP(features, shown, len(names), self.hidden, seed)
            if self.hidden
            else Logistic(features, shown, len(names))
        )
        trials = protocol.make_trials(labels, task.splits, self.folds, seed)
        score = protocol.evaluate(classifier, wanted, trials)
        return {
            "accuracy": round(score.accuracy, 4),
            "validation_accuracy": round(score.validation, 4),
            "penalties": [float(f"{penalty:.3g}") for penalty in score.penalties],
            "sentences_per_second": round(len(sentences.words) / (encoded - started), 1),
            "classifier_seconds": round(time.perf_counter() - encoded, 2),
        }


def features_of(task: Task, blocks: list[Tensor]) -> Tensor:
    """A row an example, centred and of total variance 1. `blocks` is emptied on the way.

    Each encoder's block gets an equal share of the variance, by one factor. Only the training rows
    count, and not their labels.
    """
    examples = torch.tensor(task.examples, device=blocks[0].device)
    train = torch.tensor([split == "train" for split in task.splits], device=examples.device)
    shares, parts, scaled = train / train.sum(), len(blocks), []
    while blocks:
        vectors = blocks.pop(0)
        block = vectors[examples[:, 0]]
        if examples.shape[1] == 2:
            other = vectors[examples[:, 1]]
            block = torch.cat([(block - other).abs_(), block * other], dim=1)
        block -= shares @ block
        variance = float(shares @ torch.linalg.vector_norm(block, dim=1).square())
        scaled.append(block.div_((parts * variance) ** 0.5 or 1))
    return scaled[0] if parts == 1 else torch.cat(scaled, dim=1)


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

"""Scores every encoder on every task, at each dim and seed, and shows the scores."""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from dtk._version import __version__
from dtk.apps.priors.prior import Prior, Sentences
from dtk.apps.priors.tree_source import Cache, TreeSource, digest
from dtk.apps.senteval import protocol
from dtk.apps.senteval.encoders import EncoderPart
from dtk.apps.senteval.logistic import Logistic
from dtk.apps.senteval.mlp import MLP
from dtk.apps.senteval.protocol import Features, dense_features, sparse_features
from dtk.apps.senteval.tasks import Task, tree_keys
from dtk.base.errors import InputError, count, import_extra, notice
from dtk.base.files import replacing
from dtk.words.vectors import WordVectors

Cell = dict[str, Any]  # the record of one encoder, task, dim and seed


@dataclass
class Sweep:
    """Computes the cells that the cache lacks. Call `prepare`, and then `records`."""

    tasks: Sequence[Task]
    encoders: Sequence[tuple[str, list[EncoderPart]]]
    seeds: Sequence[int]
    folds: int
    hidden: int  # 0 for logistic regression
    device: str
    trees: TreeSource
    cache: Cache
    # By task: its sentences, and the digests of its content and of its trees.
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
        vectors, needs_trees = _vectors_of(parts), any(part.kind.needs_trees for part in parts)
        for task in self.tasks:
            if vectors:
                _check_coverage(task, vectors)
            forest = self.trees.forest(task.sentences) if needs_trees else None
            trees = digest(*tree_keys(forest)) if forest else ""
            examples = task.examples.tolist(), task.groups is None
            content = digest(task.words, examples, task.labels, task.splits)
            self._inputs[task.name] = Sentences(task.words, forest), content, trees

    def records(self) -> Iterator[Cell]:
        for name, parts in self.encoders:
            poolings, vectors = [x.options.get("pooling") for x in parts], _vectors_of(parts)
            for seed in self.seeds:
                priors: list[Prior] = []  # made when a cell first needs them
                for task in self.tasks:
                    _, content, trees = self._inputs[task.name]
                    trees = trees if any(part.kind.needs_trees for part in parts) else ""
                    settings = [[x.identity() for x in parts], seed, self.folds, self.hidden]
                    key = digest("cell", __version__, protocol.VERSION, content, trees, settings)
                    if (cell := self.cache.get(key)) is None:
                        priors = priors or [part.make(seed).to(self.device) for part in parts]
                        cell = self._cell(task, parts, priors, seed)
                        self.cache.put([(key, cell)])
                    if fits := cell["unfinished_fits"]:
                        notice(
                            f"{name} on {task.name}, seed {seed}: {count(fits, 'fit')} of the "
                            "classifier stopped at the limit of steps before converging, so the "
                            "score may be too low"
                        )
                    yield {
                        "encoder": name,
                        "task": task.name,
                        "dim": sum(part.dim for part in parts),
                        "seed": seed,
                        **cell,
                        "pooling": "+".join(filter(None, poolings)) or None,
                        "classifier": "mlp" if self.hidden else "logistic",
                        "hidden": self.hidden or None,
                        "folds": None if "validation" in task.splits else self.folds,
                        "word_vectors": vectors.source if vectors else None,
                    }

    def _cell(self, task: Task, parts: list[EncoderPart], priors: list[Prior], seed: int) -> Cell:
        sentences = self._inputs[task.name][0]
        started = time.perf_counter()
        dense = [prior(sentences) for prior in priors if not prior.is_sparse]
        sparse = [
            (protocol.without_empty_columns(prior.encode(sentences))[0], part.options["idf"])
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
        self, task: Task, dense: list[Tensor], sparse: list[tuple[csr_array, bool]], seed: int
    ) -> protocol.Score:
        trained, encoders = task.splits.count("train"), len(dense) + len(sparse)
        names = {name: number for number, name in enumerate(sorted(set(task.labels[:trained])))}
        labels = np.array([names.get(label, -1) for label in task.labels])
        wanted = torch.from_numpy(labels).to(self.device)
        trials = protocol.make_trials(labels, task.splits, self.folds, seed, task.groups)

        centred = torch.empty(len(labels), 0, device=self.device)
        if dense:
            centred = dense_features(dense, task.examples, trained, encoders)

        def score(trials: Sequence[protocol.Trial], fitted: protocol.Mask) -> protocol.Score:
            rows = sparse_features(sparse, task.examples, fitted, encoders) if sparse else None
            problem = Features(centred, rows), wanted[:trained], len(names)
            classifier = MLP(*problem, self.hidden, seed) if self.hidden else Logistic(*problem)
            return protocol.evaluate(classifier, wanted, trials)

        if not any(uses_idf for _, uses_idf in sparse):
            return score(trials, np.ones(trained, bool))
        # A trial's IDF must not count its test rows, so each trial has features of its own.
        return protocol.mean_score([score([trial], trial.outer.trained) for trial in trials])


def _vectors_of(parts: Sequence[EncoderPart]) -> WordVectors | None:
    return next((part.word_vectors for part in parts if part.word_vectors), None)


def _check_labels(task: Task, folds: int) -> None:
    train = Counter(x for x, part in zip(task.labels, task.splits, strict=True) if part == "train")
    if len(train) < 2:
        raise InputError(f"{task.name}: every training example has the label {min(train)!r}")
    if 2 * len(train) > train.total():
        raise InputError(f"{task.name}: most labels differ; is --label-column right?")
    distinct = train.total() if task.groups is None else len({*task.groups[: train.total()]})
    if "validation" not in task.splits and distinct < folds:
        raise InputError(
            f"{task.name}: {distinct} distinct examples are too few for --folds {folds}"
        )
    if unseen := [label for label in task.labels if label not in train]:
        notice(
            f"{task.name}: no training example has the label {unseen[0]!r}; "
            f"counted as wrong: {count(len(unseen), 'example')}"
        )


def _check_coverage(task: Task, vectors: WordVectors) -> None:
    vectors.coverage.is_reported = True  # this check, made for each task, replaces the encoders'
    words = Counter(word for sentence in task.words for word in sentence)
    unknown = Counter(
        {x: words[x] for x, row in zip(words, vectors.rows(words), strict=True) if row < 0}
    )
    if 20 * unknown.total() > words.total():
        some = ", ".join(repr(word) for word, _ in unknown.most_common(3))
        share = unknown.total() / words.total()
        notice(f"{task.name}: {share:.0%} of the words have no vector, such as {some}")


# Showing the records


def accuracies(records: Iterable[Cell]) -> dict[tuple[str, int], dict[str, list[float]]]:
    """Groups the accuracies by encoder and dim, and then by task."""
    rows: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        rows[record["encoder"], record["dim"]][record["task"]].append(record["accuracy"])
    return rows


def mean_and_deviation(values: Sequence[float]) -> str:
    deviation = f" ({statistics.stdev(values):.1f})" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{deviation}"


def table(records: Sequence[Cell]) -> str:
    tasks = list(dict.fromkeys(record["task"] for record in records))
    lines = [["encoder", "dim", *tasks]]
    for (encoder, dim), row in accuracies(records).items():
        lines.append([encoder, str(dim), *(mean_and_deviation(row[task]) for task in tasks)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def plot(records: Sequence[Cell], path: Path) -> None:
    """Plots accuracy against dim: a panel a task, a line an encoder, and bars of one deviation."""
    rows, tasks = accuracies(records), list(dict.fromkeys(record["task"] for record in records))
    encoders, columns = list(dict.fromkeys(name for name, _ in rows)), min(4, len(tasks))
    lines = math.ceil(len(tasks) / columns)
    figure = import_extra("matplotlib.figure", "plot").Figure(
        (3.2 * columns + 2, 3 * lines), layout="constrained"
    )
    for number, task in enumerate(tasks, 1):
        axes = figure.add_subplot(lines, columns, number)
        for index, encoder in enumerate(encoders):
            dims = sorted(dim for name, dim in rows if name == encoder and rows[name, dim][task])
            values = [rows[encoder, dim][task] for dim in dims]
            means = list(map(statistics.mean, values))
            spreads = [statistics.stdev(x) if len(x) > 1 else 0 for x in values]
            style = {"color": f"C{index % 10}", "marker": "osD^v<>PX*h"[index % 11], "ms": 4}
            label = encoder if number == 1 else None
            axes.errorbar(dims, means, spreads, label=label, capsize=2, linewidth=1.2, **style)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
        axes.set_title(task, parse_math=False)
        axes.set(xlabel="dim", ylabel="accuracy (%)" if (number - 1) % columns == 0 else "")
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)

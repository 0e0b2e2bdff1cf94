"""One `dtk train` of a dense model, from its task to a saved model with its metrics."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dtk.apps.classify import features, training
from dtk.apps.classify.baselines import Baselines
from dtk.apps.classify.features import Features
from dtk.apps.classify.kermit import Kermit, description_of
from dtk.apps.classify.recipe import Recipe
from dtk.apps.classify.report import Report
from dtk.apps.classify.saving import save_model
from dtk.apps.classify.splits import folds_of, hold_out
from dtk.apps.classify.task import Labelled, Task
from dtk.base.arrays import Rows
from dtk.base.errors import Tally, count, notice
from dtk.encoding.encoder import Encoder


@dataclass(frozen=True)
class _Data:
    """A task's rows as the model reads them, and its split."""

    known: Features
    unseen: Features | None  # of the test rows
    train: Rows
    validation: Rows


@dataclass(frozen=True)
class Experiment:
    encoder: Encoder | None
    model: dict[str, Any]  # more keywords of Kermit
    device: str
    recipe: Recipe
    seeds: Sequence[int]

    def run(self, task: Task, output: Path, overwrite: bool, started: float) -> tuple[str, Report]:
        """Returns a line about the result, and the report."""
        train, validation = self._split(task)
        model = Kermit(self.encoder, task.classes.names, **self.model).to(self.device)
        if self.encoder:
            task.note_empty_trees(self.encoder.kernel)
        known = _features(model, task.train)
        unseen = _features(model, task.test) if task.test else None
        data = _Data(known, unseen, train, validation)
        runs, kept = self._fit(model, task, data)
        report = self._report(model, task, data)
        scores = {name: _spread(runs, name) for name in ("validation_accuracy", "test_accuracy")}
        metrics = {
            "examples": {
                "train": len(train),
                "validation": len(validation),
                "test": len(task.test.targets) if task.test else 0,
            },
            "recipe": asdict(self.recipe),
            **scores,
            "kept_seed": kept.seed,
            "runs": list(map(asdict, runs)),
            **report.as_json(),
            "seconds": round(time.perf_counter() - started, 1),
        }
        description = replace(description_of(model), training_input=task.training_input)
        save_model(model, description, output, overwrite=overwrite, metrics=metrics)
        parts = [
            f"a dense model from {count(len(train), 'example')} of {len(task.classes)} classes"
        ]
        for name, score in scores.items():
            if score:
                deviation = "" if score["deviation"] is None else f" ± {score['deviation']:.1f}"
                parts.append(f"{name.replace('_', ' ')} {score['mean']:.1f}{deviation}")
        return ", ".join([*parts, f"in {metrics['seconds']} s"]), report

    def _split(self, task: Task) -> tuple[Rows, Rows]:
        targets, share = task.train.targets, self.recipe.validation
        train, validation = hold_out(targets, task.groups, share, self.seeds[0])
        absent = np.setdiff1d(targets, targets[validation]).tolist()
        if share and not len(validation):
            units = "groups of --group-by" if task.has_groups else "examples"
            notice(f"there are too few {units} to hold any out, so it trains for all its epochs")
        elif share and task.has_groups and absent:
            notice(
                f"the validation groups lack {len(absent):,} of the classes, such as "
                f"{task.classes.names[absent[0]]!r}; raise --validation"
            )
        return train, validation

    def _fit(
        self, model: Kermit, task: Task, data: _Data
    ) -> tuple[list[training.Run], training.Run]:
        """A run for each seed, and the one that is best on validation, which the model keeps."""
        arrays = task.train.targets, data.train, data.validation
        targets, train, validation = map(torch.from_numpy, arrays)
        first, runs, kept = training.snapshot(model), list[training.Run](), None
        for seed in self.seeds:
            training.restore(model, first)
            run = training.fit(model, data.known, targets, train, validation, self.recipe, seed)
            if task.test and data.unseen:
                logits = data.unseen.all_logits(model, torch.arange(len(task.test.targets)))
                run.test_accuracy = training.accuracy(logits, torch.from_numpy(task.test.targets))
            if kept is None or (run.validation_accuracy or 0) > (kept[0].validation_accuracy or 0):
                kept = run, training.snapshot(model)
            runs.append(run)
        assert kept
        training.restore(model, kept[1])
        return runs, kept[0]

    def _report(self, model: Kermit, task: Task, data: _Data) -> Report:
        def predictions(of: Features, rows: Rows) -> Rows:
            return of.all_logits(model, torch.from_numpy(rows)).argmax(1).numpy()

        train, comparisons = task.train.take(data.train), {}
        folds = folds_of(train.targets, task.groups[data.train], self.seeds[0])
        baselines = Baselines(train, len(task.classes), folds, of_texts=self.encoder is None)
        if len(data.validation):
            held = task.train.take(data.validation)
            comparisons["validation"] = baselines.beside(
                held, predictions(data.known, data.validation)
            )
        if task.test and data.unseen:
            rows = np.arange(len(task.test.targets))
            comparisons["test"] = baselines.beside(task.test, predictions(data.unseen, rows))
        return Report(task, comparisons)


def _features(model: Kermit, labelled: Labelled) -> Features:
    with Tally() as tally:
        return features.compute(model, labelled.examples, tally, learning=True)


def _spread(runs: list[training.Run], name: str) -> dict[str, Any] | None:
    values = [value for run in runs if (value := getattr(run, name)) is not None]
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "deviation": deviation} if values else None

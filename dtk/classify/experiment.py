"""One `dtk train`, from its inputs to a saved model with its metrics."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dtk.base.errors import InputError, count, notice
from dtk.classify import features, training
from dtk.classify.recipe import Recipe
from dtk.encoding.encoder import Encoder
from dtk.encoding.reporting import empty_notice
from dtk.examples.labels import label_column, labels_of
from dtk.examples.reading import Examples, Reading, read_examples
from dtk.examples.training_input import TrainingInput
from dtk.nn._kermit import Kermit, description_of
from dtk.nn._saving import save_model
from dtk.store import model_folder


@dataclass(frozen=True)
class Experiment:
    inputs: Sequence[str]
    tests: Sequence[str]
    reading: Reading
    encoder: Encoder | None
    model: dict[str, Any]  # more keywords of Kermit
    device: str
    recipe: Recipe
    seeds: Sequence[int]

    def run(self, output: Path, overwrite: bool) -> str:
        """Returns a line about the result."""
        started = time.perf_counter()
        model_folder.check_target(output, overwrite)
        examples = read_examples(self.inputs, self.reading)
        column = label_column(examples, self.reading.label_column)
        if column in examples.text_columns:
            raise InputError(f"{column!r} cannot be both the labels and the text")
        classes = _classes(examples, column)
        tests = read_examples(self.tests, self.reading) if self.tests else None
        targets = targets_of(examples, column, classes)
        test_targets = targets_of(tests, column, classes) if tests else targets[:0]
        train, validation = training.split(targets, self.recipe.validation, self.seeds[0])
        if self.recipe.validation and not len(validation):
            notice("there are too few examples to hold any out, so it trains for all its epochs")

        model = Kermit(self.encoder, classes, **self.model).to(self.device)
        for part in filter(None, (examples, tests)):
            report_empty(model, part)
        known = features.compute(model, examples, learning=True)
        unseen = features.compute(model, tests, learning=True) if tests else None
        first, runs, kept = training.snapshot(model), list[training.Run](), None
        for seed in self.seeds:
            training.restore(model, first)
            run = training.fit(model, known, targets, train, validation, self.recipe, seed)
            if unseen:
                logits = unseen.all_logits(model, torch.arange(len(test_targets)))
                run.test_accuracy = training.accuracy(logits, test_targets)
            if kept is None or (run.validation_accuracy or 0) > (kept[0].validation_accuracy or 0):
                kept = run, training.snapshot(model)
            runs.append(run)
        assert kept
        training.restore(model, kept[1])
        scores = {name: _spread(runs, name) for name in ("validation_accuracy", "test_accuracy")}
        metrics = {
            "examples": {
                "train": len(train),
                "validation": len(validation),
                "test": len(test_targets),
            },
            "recipe": asdict(self.recipe),
            **scores,
            "kept_seed": kept[0].seed,
            "runs": list(map(asdict, runs)),
            "seconds": round(time.perf_counter() - started, 1),
        }
        training_input = TrainingInput.of(self.reading, examples, column)
        description = replace(description_of(model), training_input=training_input)
        save_model(model, description, output, overwrite=overwrite, metrics=metrics)
        parts = [f"{count(len(train), 'example')} of {len(classes)} classes"]
        for name, score in scores.items():
            if score:
                deviation = "" if score["deviation"] is None else f" ± {score['deviation']:.1f}"
                parts.append(f"{name.replace('_', ' ')} {score['mean']:.1f}{deviation}")
        return ", ".join([*parts, f"in {metrics['seconds']} s"])


def _classes(examples: Examples, column: str) -> list[str]:
    labels = labels_of(examples, column)
    classes = sorted(set(labels), key=_numbers_first)
    if len(classes) < 2:
        raise InputError(f"every example has the label {classes[0]!r} in {column!r}")
    if len(classes) > max(10, len(labels) // 2):
        raise InputError(
            f"{column!r} has {len(classes):,} different values in {len(labels):,} rows, so it "
            "hardly holds classes; name the labels' column with --label-column"
        )
    return classes


def _numbers_first(label: str) -> tuple[int, int, str]:
    """Whole numbers by their size, and then the other labels by their spelling."""
    return (0, len(label), label) if label.isdecimal() else (1, 0, label)


def targets_of(examples: Examples, column: str, classes: Sequence[str]) -> Tensor:
    """A label that is not a class becomes -1, and so counts as an error."""
    index = {name: number for number, name in enumerate(classes)}
    labels = labels_of(examples, column)
    if strange := [row for row, label in enumerate(labels) if label not in index]:
        first = f"{labels[strange[0]]!r} at {examples.place(strange[0])}"
        notice(f"the model lacks the label of {count(len(strange), 'example')}, such as {first}")
    return torch.tensor([index.get(label, -1) for label in labels])


def report_empty(model: Kermit, examples: Examples) -> None:
    if model.encoder and (empty := examples.forest.rows_without_fragments()):
        notice(empty_notice(len(empty), examples.place(empty[0]), model.encoder.kernel))


def _spread(runs: list[training.Run], name: str) -> dict[str, Any] | None:
    values = [value for run in runs if (value := getattr(run, name)) is not None]
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "deviation": deviation} if values else None

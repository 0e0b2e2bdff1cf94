"""One `dtk train` of a sparse model, from its task to a saved model with its metrics."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dtk.apps.classify import sparse_model, svm
from dtk.apps.classify.baselines import Baselines
from dtk.apps.classify.linear import Inputs
from dtk.apps.classify.report import Report
from dtk.apps.classify.sparse_explaining import top_features
from dtk.apps.classify.sparse_inputs import Vectorizer
from dtk.apps.classify.sparse_model import SparseModel
from dtk.apps.classify.splits import classes_in_one_fold, folds_of
from dtk.apps.classify.task import Task
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, Tally, count, notice
from dtk.encoding.sparse import SparseEncoder

if TYPE_CHECKING:
    from dtk.apps.classify.transformer import SentenceState


@dataclass(frozen=True)
class SparseExperiment:
    encoder: SparseEncoder
    uses_fragments: bool
    uses_ngrams: bool
    transformer: "SentenceState | None"
    seed: int

    def run(self, task: Task, output: Path, overwrite: bool, started: float) -> tuple[str, Report]:
        """Returns a line about the result, and the report."""
        targets, forest, classes = task.train.targets, task.train.examples.forest, task.classes
        folds = self._folds(task)
        task.note_empty_trees(self.encoder.kernel)
        vectorizer = self._vectorizer(forest)
        with Tally() as tally:
            inputs = vectorizer.inputs_of(task.train.examples, tally)
        search = svm.search(inputs, targets, len(classes), folds)
        linear = svm.fit(inputs, targets, len(classes), search.cost)
        model = SparseModel(
            classes=classes.names,
            vectorizer=vectorizer,
            linear=linear,
            sharpness=svm.sharpness(search.decisions, targets),
            top_features=top_features(linear, vectorizer, inputs, forest, targets, classes.names),
            training_input=task.training_input,
        )
        report = _report(task, model, folds, search.decisions.argmax(axis=1))
        metrics = {
            "examples": {"train": len(targets), "test": len(task.test.targets) if task.test else 0},
            "features": dict(zip(Inputs._fields, (x.shape[1] for x in inputs), strict=True)),
            "accuracy_by_cost": search.accuracies,
            "cost": search.cost,
            **report.as_json(),
            "seconds": round(time.perf_counter() - started, 1),
        }
        sparse_model.save(model, output, metrics, overwrite=overwrite)
        parts = [f"a sparse model from {count(len(targets), 'example')} of {len(classes)} classes"]
        for split, comparison in report.comparisons.items():
            accuracy = comparison.confusions()["model"].accuracy
            parts.append(f"{split} accuracy {accuracy:.1f}")
        return ", ".join([*parts, f"in {metrics['seconds']} s"]), report

    def _folds(self, task: Task) -> Rows:
        folds = folds_of(task.train.targets, task.groups, self.seed)
        unit = "group of --group-by" if task.has_groups else "row"
        lone = classes_in_one_fold(task.train.targets, folds)
        if len(lone) == len(task.classes):
            raise InputError(f"each class has only one {unit}, so none can be held out to score")
        if lone:
            first = task.classes.names[lone[0]]
            notice(
                f"cross-validation cannot get a class right that lies in a single {unit}; "
                f"{len(lone):,} of {len(task.classes):,} do, such as {first!r}"
            )
        return folds

    def _vectorizer(self, forest: core.Forest) -> Vectorizer:
        vectorizer = Vectorizer.fitted(
            self.encoder, forest, uses_fragments=self.uses_fragments, uses_ngrams=self.uses_ngrams
        )
        if not (len(vectorizer.hashes) or len(vectorizer.ngrams.keys) or self.transformer):
            cause = (
                "the trees have no words" if self.uses_ngrams else "no two trees share a fragment"
            )
            raise InputError(f"there is nothing to learn from: {cause}")
        return replace(vectorizer, transformer=self.transformer)


def _report(task: Task, model: SparseModel, folds: Rows, held_out: Rows) -> Report:
    baselines = Baselines(task.train, len(task.classes), folds, of_texts=False)
    comparisons = {"cross-validation": baselines.beside_folds(held_out)}
    if task.test:
        with Tally() as tally:
            inputs = model.vectorizer.inputs_of(task.test.examples, tally)
        predictions = model.linear.decide(inputs).argmax(axis=1)
        comparisons["test"] = baselines.beside(task.test, predictions)
    return Report(task, comparisons)

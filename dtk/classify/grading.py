"""Scores the predictions for those rows of an input that have labels."""

import numpy as np

from dtk.base.arrays import Rows
from dtk.base.errors import count
from dtk.base.tally import Tally
from dtk.classify.scores import Confusion
from dtk.classify.task import tally_strange_labels
from dtk.examples.classes import Classes, means_missing
from dtk.examples.file_names import NamedLabels
from dtk.examples.labels import (
    LabelSource,
    describe,
    label_column,
    labels_or_blanks,
    matching_column,
)
from dtk.examples.reading import Examples


class Grader:
    """`given` is where the user says that the labels are, and `trained` where training's were."""

    def __init__(
        self, classes: Classes, given: LabelSource | None, trained: LabelSource | None
    ) -> None:
        self._classes, self._given, self._trained = classes, given, trained
        self._confusion, self._rows = Confusion(len(classes)), 0
        self._last_source: LabelSource | None = None
        self._strange_labels = Tally()

    def add(self, examples: Examples, predictions: Rows) -> None:
        self._rows += len(examples)
        if (source := self._source_in(examples)) is None:
            return
        self._last_source, labels = source, labels_or_blanks(examples, source)
        targets = np.array(list(map(self._classes.index, labels)))
        is_labelled = (targets >= 0) | ~np.array(list(map(means_missing, labels)))
        self._confusion.add(targets[is_labelled], predictions[is_labelled])
        strange = np.flatnonzero(is_labelled & (targets < 0)).tolist()
        tally_strange_labels(examples, labels, strange, self._strange_labels)

    def verdict(self) -> str:
        """The scores, or why there are none."""
        confusion, source = self._confusion, self._last_source
        if source is None:
            named = f" {self._trained!r}" if isinstance(self._trained, str) else " of labels"
            return f"no score, as there is no column{named} (--label-column names another)"
        if not confusion.rows:
            return f"no score, as no row has a label in {describe(source)}"
        if not confusion.counts[:-1].any() and self._given is None:
            return (
                f"no score, as no label in {describe(source)} is a class of the model's, "
                f"such as {self._classes.names[0]!r}"
            )
        self._strange_labels.tell()
        scores = f"accuracy {confusion.accuracy:.1f}, macro-F1 {confusion.macro_f1:.1f}"
        if confusion.rows == self._rows:
            return scores
        return f"{scores} on the {count(confusion.rows, 'row')} with a label"

    def _source_in(self, examples: Examples) -> LabelSource | None:
        if isinstance(self._given, str):
            return label_column(examples, self._given)
        if self._given is not None:
            return self._given
        if not isinstance(self._trained, NamedLabels):
            return matching_column(examples, self._trained)
        if self._classes.index(labels_or_blanks(examples, self._trained)[0]) >= 0:
            return self._trained
        return matching_column(examples, None) or self._trained

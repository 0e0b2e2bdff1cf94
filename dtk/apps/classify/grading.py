"""Scores the predictions for those rows of an input that have labels."""

import numpy as np

from dtk.apps.classify.scores import Confusion
from dtk.apps.classify.task import tally_strange_labels
from dtk.apps.labels import (
    Classes,
    LabelSource,
    NamedLabels,
    describe,
    label_column,
    labels_or_blanks,
    means_missing,
    source_like,
)
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, Tally, count
from dtk.io.examples import Examples


class Grader:
    """`given` is where the user says that the labels are, and `trained` where training's were."""

    def __init__(
        self, classes: Classes, given: LabelSource | None, trained: LabelSource | None
    ) -> None:
        self._classes, self._given, self._trained = classes, given, trained
        self._confusion, self._rows = Confusion(len(classes)), 0
        self._sources: dict[LabelSource, None] = {}
        self._lack_of_column: InputError | None = None
        self._strange_labels = Tally()

    def add(self, examples: Examples, predictions: Rows) -> None:
        """For a batch of one file."""
        self._rows += len(examples)
        if (source := self._source_in(examples)) is None:
            return
        self._sources[source] = None
        labels = labels_or_blanks(examples, source)
        targets = np.array(list(map(self._classes.index, labels)))
        is_labelled = (targets >= 0) | ~np.array(list(map(means_missing, labels)))
        self._confusion.add(targets[is_labelled], predictions[is_labelled])
        strange = np.flatnonzero(is_labelled & (targets < 0)).tolist()
        tally_strange_labels(examples, labels, strange, self._strange_labels)

    def verdict(self) -> str:
        """The scores, or why there are none. It raises if no file had the `given` column."""
        confusion, where = self._confusion, " or ".join(map(describe, self._sources))
        if not self._sources:
            if self._lack_of_column:
                raise self._lack_of_column
            return f"no score, as {self._lack()} (--label-column names a column)"
        if not confusion.rows:
            return f"no score, as no row has a label in {where}"
        if not confusion.counts[:-1].any() and self._given is None:
            first = self._classes.names[0]
            return (
                f"no score, as no label in {where} is one of the model's classes, such as {first!r}"
            )
        self._strange_labels.tell()
        scores = f"accuracy {confusion.accuracy:.1f}, macro-F1 {confusion.macro_f1:.1f}"
        if confusion.rows < self._rows:
            scores += f" on the {count(confusion.rows, 'row')} with a label"
        if self._given is None and list(self._sources) != [self._trained]:
            scores += f", by the labels in {where}"
        return scores

    def _source_in(self, examples: Examples) -> LabelSource | None:
        if self._given is None:
            return source_like(self._trained, examples, self._classes)
        if isinstance(self._given, NamedLabels):
            return self._given
        try:
            return label_column(examples, self._given)
        except InputError as error:  # another batch may have it
            self._lack_of_column = self._lack_of_column or error
            return None

    def _lack(self) -> str:
        if isinstance(self._trained, NamedLabels):
            return (
                f"{describe(self._trained)} are not the model's classes, and there is no "
                "column of labels"
            )
        return f"there is no column {repr(self._trained) if self._trained else 'of labels'}"

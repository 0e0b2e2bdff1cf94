"""The labelled rows that `dtk train` learns from, and which of them stay together in a split."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dtk.apps.classify.classifier import BaseClassifier, describe, source_like, tally_strange_labels
from dtk.apps.classify.groups import distinct_rows, documents_of, equal_rows, joint_groups
from dtk.apps.labels import (
    Classes,
    LabelSource,
    NamedLabels,
    check_numbers,
    label_column,
    labels_documents,
    labels_of,
    most_classes,
)
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, Tally, notice
from dtk.io.options import ROW_OPTIONS, Options
from dtk.io.parsers import Parser
from dtk.trees.forests import tag_counts, take
from dtk.trees.treebank import NEW_DOCUMENT, Treebank, names_in, numbered

_NAMES_ADVICE = "; --label-from takes them from the names of files or folders"
_TAGS_KEPT = 300
MANY_CLASSES = 500
_MOST_WEIGHTS = 2**26  # with more classes than that
# When the label at the top of a tree counts as giving its class away.
_FEWEST_ROWS = 20
_ROWS_FOR_EACH_LABEL = 4  # with fewer, labels such as words would fit any classes
_ALL_BUT_CERTAIN = 0.98
_DEEPEST = 3  # wrappers such as ROOT may stand above the label


class Dataset:
    """Holds the rows to train on, and after them any to test on.

    Attributes:
        targets: each row's class. A test row whose label is no class has -1, and counts as wrong.
        equals: a number for each row, which equal rows share.
        distinct: the training rows that repeat no earlier one.
        groups: a number for each training row, which equal rows and those of a document share.
        parts_documents: whether a split may part a document whose rows all have one class.
        fewest_rows: a model may name only the words and tags of so many distinct rows.
        input: what a model remembers, so that new rows are read and parsed the same way.
        warning: says that the trees give the answers away, if they do.
    """

    def __init__(
        self,
        trees: Treebank,
        options: Options,
        named_labels: NamedLabels | None,
        group_by: str | None,
        *,
        labels_as: str | None,
        uses_tags: bool,
        keeps_rare_words: bool,
    ) -> None:
        self._source = named_labels or label_column(
            trees, options.label_column, _NAMES_ADVICE, group_by
        )
        if self._source in trees._text_columns:
            raise InputError(f"{self._source!r} cannot be both the labels and the text")
        labels = labels_of(trees, self._source)
        self.trees, self.classes = trees, _classes(trees, labels, self._source, labels_as)
        self.targets: Rows = np.array(list(map(self.classes.index, labels)), np.int64)
        self.train: Rows = np.arange(len(trees))
        self.test: Rows = np.arange(0)
        self._has_words = not (options.drop_words or options.hide_words)
        self.equals = equal_rows(trees, has_words=self._has_words)
        self.distinct = distinct_rows(trees, self.equals)
        documents, self.parts_documents = self._documents(group_by)
        self.groups = self.equals
        if documents.max() + 1 < len(trees):
            self.groups = joint_groups(documents, self.equals, self.targets)
        self.has_groups = bool(self.groups.max() + 1 < len(trees))
        self.fewest_rows = 1 if keeps_rare_words or options.drop_words else 2
        self.input = self._input(options)
        self.warning = None
        if uses_tags and (leak := _leak_in(trees._forest, self.targets)):
            self.warning = (
                f"WARNING: {leak}. If the trees were labelled with the answers, the scores mean "
                "nothing; train with --hide-labels"
            )
            notice(self.warning)

    def add_test(self, trees: Treebank) -> None:
        labels = labels_of(trees, source_like(self._source, trees, self.classes) or self._source)
        check_numbers(trees, labels, self.classes.labels_as)
        targets = np.array(list(map(self.classes.index, labels)), np.int64)
        with Tally() as tally:
            tally_strange_labels(trees, labels, targets < 0, tally)
        self.test = len(self.train) + np.arange(len(trees))
        self.trees, self.targets = self.trees + trees, np.concatenate([self.targets, targets])
        self.equals = equal_rows(self.trees, has_words=self._has_words)

    def counted_trees(self) -> core.Forest:
        """Gives the trees in which features are counted. Repeats count only if rare words do."""
        rows = self.distinct if self.fewest_rows > 1 else self.train
        return take(self.trees._forest, rows.tolist())

    def check_size(self, features: int, advice: str) -> None:
        """Raises if a model with a weight for each of its features and classes is too large."""
        classes = len(self.classes)
        if classes > MANY_CLASSES and features * classes > _MOST_WEIGHTS:
            raise InputError(
                f"{describe(self._source)} has {classes:,} classes, which need "
                f"{features * classes:,} weights, and the limit for over {MANY_CLASSES} classes "
                f"is {_MOST_WEIGHTS:,}; {advice}"
            )

    def _documents(self, group_by: str | None) -> tuple[Rows, bool]:
        """Numbers each row's document, and gives `parts_documents`."""
        trees, source = self.trees, self._source
        if group_by is not None and (group_by != "none" or "none" in names_in(trees._cells)):
            return numbered(trees._groups(group_by)), False
        if labels_documents(trees, source):
            documents, are_whole = numbered(trees._groups(NEW_DOCUMENT)), True
        else:
            documents, are_whole = documents_of(trees, source, self.targets)
        if group_by == "none":
            return self.train, not are_whole or bool(documents.max() + 1 < len(trees))
        return documents, not are_whole

    def _input(self, options: Options) -> dict[str, Any]:
        source, labels_as = self._source, self.classes.labels_as
        parser = Parser.of(options) if options.parser else None
        rule = {} if isinstance(source, str) else {"part": source.part, "pattern": source.pattern}
        code = {name: x for name, x in options.rare_keywords().items() if name in ROW_OPTIONS}
        return {
            "reading": options.tree_keywords(),
            **({"code": code} if code else {}),
            "label_column": source if isinstance(source, str) else None,
            **({"label_from": rule} if rule else {}),
            **({"labels_as": labels_as} if labels_as else {}),
            "text_columns": list(self.trees._text_columns),
            "parser": {"name": parser.name, "model": parser.model} if parser else None,
            "tags": _common_tags(self.counted_trees(), self.fewest_rows),
        }


class TrainingResult(NamedTuple):
    """What training either kind of model on a `Dataset` gives."""

    model: BaseClassifier
    metrics: dict[str, Any]  # the part of metrics.json that only this kind has
    train: Rows  # the rows that it learned from
    folds: Rows  # of each of those, so that a baseline can be fitted the same way
    held_out: dict[str, tuple[Rows, Rows]]  # each split's rows, and the predictions for them


def _common_tags(forest: core.Forest, fewest_rows: int) -> list[str] | None:
    """Lists the tags of so many rows, if all are few. In some trees, tags hold words."""
    if len(tag_counts(forest)) > _TAGS_KEPT:
        return None
    (labels, _, starts), names = forest.arrays(), forest.labels()
    rows = np.repeat(np.arange(len(forest)), np.diff(starts))
    pairs = np.unique(np.delete(rows * len(names) + labels, forest.words()[0]))
    return sorted(names[i] for i in np.flatnonzero(np.bincount(pairs % len(names)) >= fewest_rows))


def _classes(
    trees: Treebank, labels: list[str], source: LabelSource, labels_as: str | None
) -> Classes:
    check_numbers(trees, labels, labels_as)
    classes = Classes.of(labels, labels_as)
    if len(classes) < 2:
        raise InputError(f"every example has the label {classes.names[0]!r} in {describe(source)}")
    if len(classes) > most_classes(len(labels)):
        advice = f"name the labels' column with --label-column{_NAMES_ADVICE}"
        if isinstance(source, NamedLabels):
            advice = "pick the label from each name with --label-pattern"
        raise InputError(
            f"{describe(source)} has {len(classes):,} different values in {len(labels):,} rows, "
            f"which is too many to be classes; {advice}"
        )
    return classes


def are_sentiment_grades(tags: Iterable[str]) -> bool:
    """Whether the tags' numbers are the Stanford Sentiment Treebank's, which are its answers."""
    numbers = set(filter(str.isdecimal, tags))
    return bool(numbers) and numbers <= set("01234")


def _leak_in(forest: core.Forest, targets: Rows) -> str | None:
    """Says how the trees give the classes away, if they seem to."""
    if are_sentiment_grades(tag_counts(forest)):
        return "the trees have labels from 0 to 4, which in SST are the answers"
    labels, sizes, starts = forest.arrays()
    rows = np.flatnonzero(np.diff(starts) > _DEEPEST - 1)
    if len(rows) < _FEWEST_ROWS:
        return None
    targets = targets[rows]
    misses_of_majority = len(rows) - np.bincount(targets).max()
    for depth in range(_DEEPEST):
        nodes = starts[rows] + depth
        if (sizes[nodes] == 1).any():
            break
        misses = _misses(labels[nodes].tolist(), targets.tolist())
        # If one class has nearly all rows, any label misses few, so the bar is then lower.
        if misses < (1 - _ALL_BUT_CERTAIN) * min(len(rows), 2 * misses_of_majority):
            return (
                "the label at the top of a tree alone gives the class of "
                f"{1 - misses / len(rows):.0%} of the rows"
            )
        if (labels[nodes] != labels[nodes[0]]).any():  # so it is no wrapper
            break
    return None


def _misses(labels: list[int], targets: list[int]) -> int:
    """Counts the errors of a classifier that gives each label its most common class."""
    if len(set(labels)) * _ROWS_FOR_EACH_LABEL > len(labels):
        return len(labels)
    hits: dict[int, int] = {}
    for (label, _), number in Counter(zip(labels, targets, strict=True)).items():
        hits[label] = max(number, hits.get(label, 0))
    return len(labels) - sum(hits.values())

"""The labelled rows that `dtk train` learns from, and what may make their scores too high."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtk.apps.classify.classifier import BaseClassifier, describe, source_like, tally_strange_labels
from dtk.apps.labels import (
    Classes,
    LabelSource,
    NamedLabels,
    label_column,
    labels_documents,
    labels_of,
    labels_or_blanks,
)
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, Tally, notice
from dtk.io.options import Options
from dtk.io.parsers import Parser
from dtk.trees.forests import tag_counts
from dtk.trees.treebank import NEW_DOCUMENT, Treebank, numbered

_NAMES_ADVICE = "; --label-from takes them from the names of files or folders"
_TAGS_KEPT = 300
_MANY_REPEATS = 0.05
# When the label at the top of a tree counts as giving its class away.
_FEWEST_ROWS = 20
_ROWS_FOR_EACH_LABEL = 4  # with fewer, labels such as words would fit any classes
_ALL_BUT_CERTAIN = 0.98
_DEEPEST = 3  # wrappers such as ROOT may stand above the label


class Dataset:
    """Holds the rows to train on, and after them any to test on.

    Attributes:
        targets: each row's class. A test row whose label is no class has -1, and counts as wrong.
        groups: a number for each training row. By default each is alone in its group, unless
            the labels are those of whole documents.
        input: what a model remembers, so that new rows are read and parsed the same way.
        warning: says that the trees give the answers away, if they do.
        cautions: why held-out rows may be too much like the others.
    """

    def __init__(
        self,
        trees: Treebank,
        options: Options,
        named_labels: NamedLabels | None,
        group_by: str | None,
        *,
        uses_tags: bool,
    ) -> None:
        if named_labels and len({*labels_or_blanks(trees, named_labels)}) == 1:
            named_labels = replace(named_labels, are_listed=True)
        self._source = named_labels or label_column(trees, options.label_column, _NAMES_ADVICE)
        if self._source in trees._text_columns:
            raise InputError(f"{self._source!r} cannot be both the labels and the text")
        labels = labels_of(trees, self._source)
        self.trees, self.classes = trees, _classes(labels, self._source)
        self.targets: Rows = np.array(list(map(self.classes.index, labels)), np.int64)
        self.train: Rows = np.arange(len(trees))
        self.test: Rows = np.arange(0)
        if group_by is None and labels_documents(trees, self._source):
            group_by = NEW_DOCUMENT
        self.groups = self.train if group_by is None else numbered(trees._groups(group_by))
        self.has_groups = bool(self.groups.max() + 1 < len(trees))
        self.input = self._input(options)
        self.cautions = self._cautions(options) if group_by is None else []
        self.warning = None
        if uses_tags and (leak := _leak_in(trees._forest, self.targets)):
            self.warning = (
                f"WARNING: {leak}. If the trees were labelled with the answers, the scores mean "
                "nothing; train with --hide-labels"
            )
            notice(self.warning)

    def add_test(self, trees: Treebank) -> None:
        labels = labels_of(trees, source_like(self._source, trees, self.classes) or self._source)
        targets = np.array(list(map(self.classes.index, labels)), np.int64)
        with Tally() as tally:
            tally_strange_labels(trees, labels, targets < 0, tally)
        self.test = len(self.train) + np.arange(len(trees))
        self.trees, self.targets = self.trees + trees, np.concatenate([self.targets, targets])

    def _input(self, options: Options) -> dict[str, Any]:
        source, tags = self._source, tag_counts(self.trees._forest)
        parser = Parser.of(options) if options.parser else None
        rule = {} if isinstance(source, str) else {"part": source.part, "pattern": source.pattern}
        return {
            "reading": options.tree_keywords(),
            "label_column": source if isinstance(source, str) else None,
            **({"label_from": rule} if rule else {}),
            "text_columns": list(self.trees._text_columns),
            "parser": {"name": parser.name, "model": parser.model} if parser else None,
            "tags": sorted(tags) if len(tags) <= _TAGS_KEPT else None,
        }

    def _cautions(self, options: Options) -> list[str]:
        cautions, trees, rows = [], self.trees, len(self.trees)
        files = self._source.files_of(trees) if isinstance(self._source, NamedLabels) else []
        if len(self.classes) < len(set(files)) < rows:
            cautions.append(
                "A file's rows may lie on both sides of a split, which raises the score. If each "
                "file is a document, give --group-by file, or --format document to read it as one "
                "text."
            )
        if options.drop_words:  # then different sentences often have one tree
            return cautions
        contents = trees._texts or map(trees._forest.print, range(rows))
        if (repeats := rows - len(set(map(hash, contents)))) > _MANY_REPEATS * rows:
            cautions.append(
                f"{repeats / rows:.0%} of the rows repeat an earlier one, which raises the score. "
                "--group-by with the text's column keeps them together."
            )
        return cautions


class TrainingResult(NamedTuple):
    """What training either kind of model on a `Dataset` gives."""

    model: BaseClassifier
    metrics: dict[str, Any]  # the part of metrics.json that only this kind has
    train: Rows  # the rows that it learned from
    folds: Rows  # of each of those, so that a baseline can be fitted the same way
    held_out: dict[str, tuple[Rows, Rows]]  # each split's rows, and the predictions for them


def _classes(labels: list[str], source: LabelSource) -> Classes:
    classes = Classes.of(labels)
    if len(classes) < 2:
        raise InputError(f"every example has the label {classes.names[0]!r} in {describe(source)}")
    if len(classes) > max(10, len(labels) // 2):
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

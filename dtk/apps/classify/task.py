"""What `dtk train` learns from: labelled examples, and any to test on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtk.apps.classify.leaks import leak_in
from dtk.apps.classify.training_input import TrainingInput
from dtk.apps.groups import groups_of
from dtk.apps.labels import (
    Classes,
    LabelSource,
    NamedLabels,
    describe,
    label_column,
    labels_of,
    source_like,
)
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, Tally, count, notice
from dtk.encoding.reporting import empty_notice
from dtk.io.examples import Examples, Reading, read_examples
from dtk.io.paths import STDIN

_MANY_REPEATS = 0.05
_NAMES_ADVICE = "; --label-from takes them from the names of files or folders"


@dataclass(frozen=True)
class Labelled:
    examples: Examples
    targets: Rows  # -1 for a label that is no class, which counts as an error

    def take(self, rows: Rows) -> "Labelled":
        return Labelled(self.examples.take(rows.tolist()), self.targets[rows])


@dataclass(frozen=True)
class Task:
    classes: Classes
    train: Labelled
    test: Labelled | None
    groups: Rows  # of the training rows; by default each is alone in its own
    training_input: TrainingInput
    warning: str | None  # if the trees give the answers away
    cautions: list[str]  # why held-out rows may be too much like the others

    @property
    def has_groups(self) -> bool:
        return bool(self.groups.max() + 1 < len(self.groups))

    def note_empty_trees(self, kernel: str) -> None:
        for part in filter(None, (self.train, self.test)):
            with Tally() as tally:
                tally_empty_trees(part.examples, kernel, tally)


def read_task(
    inputs: Sequence[str],
    tests: Sequence[str],
    reading: Reading,
    named_labels: NamedLabels | None,
    group_by: str | None,
    *,
    uses_tags: bool,
) -> Task:
    if named_labels and STDIN in (*inputs, *tests):
        raise InputError("standard input has no name for --label-from")
    examples = read_examples(inputs, reading)
    source = named_labels or label_column(examples, reading.label_column, _NAMES_ADVICE)
    if source in examples.text_columns:
        raise InputError(f"{source!r} cannot be both the labels and the text")
    labels = labels_of(examples, source)
    classes = _classes(labels, source)
    train = Labelled(examples, np.array(list(map(classes.index, labels)), np.int64))
    groups = np.arange(len(examples)) if group_by is None else groups_of(examples, group_by)
    warning = None
    if uses_tags and (leak := leak_in(examples.forest, train.targets)):
        warning = (
            f"WARNING: {leak}. If the trees were labelled with the answers, the scores mean "
            "nothing; train with --hide-labels"
        )
        notice(warning)
    test = _test_rows(read_examples(tests, reading), source, classes) if tests else None
    return Task(
        classes=classes,
        train=train,
        test=test,
        groups=groups,
        training_input=TrainingInput.of(reading, examples, source),
        warning=warning,
        cautions=_cautions(examples, source, classes, reading) if group_by is None else [],
    )


def _cautions(
    examples: Examples, source: LabelSource, classes: Classes, reading: Reading
) -> list[str]:
    cautions, rows = [], len(examples)
    if isinstance(source, NamedLabels) and len(classes) < len(set(examples.files)) < rows:
        cautions.append(
            "A file's rows may lie on both sides of a split, which raises the score. If each file "
            "is a document, give --group-by file, or --format document to read it as one text."
        )
    if reading.options.drop_words:  # then different sentences often have one tree
        return cautions
    contents = examples.texts or map(examples.forest.print, range(rows))
    if (repeats := rows - len(set(map(hash, contents)))) > _MANY_REPEATS * rows:
        cautions.append(
            f"{repeats / rows:.0%} of the rows repeat an earlier one, which raises the score. "
            "--group-by with the text's column keeps them together."
        )
    return cautions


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


def _test_rows(examples: Examples, source: LabelSource, classes: Classes) -> Labelled:
    labels = labels_of(examples, source_like(source, examples, classes) or source)
    targets = np.array(list(map(classes.index, labels)), np.int64)
    with Tally() as tally:
        tally_strange_labels(examples, labels, np.flatnonzero(targets < 0).tolist(), tally)
    return Labelled(examples, targets)


def tally_strange_labels(
    examples: Examples, labels: Sequence[str], rows: Sequence[int], tally: Tally
) -> None:
    def wording(number: int, first: str) -> str:
        return f"the model lacks the label of {count(number, 'example')}, such as {first}"

    if rows:
        first = f"{labels[rows[0]]!r} at {examples.place(rows[0])}"
        tally.add("strange labels", len(rows), first, wording)


def tally_empty_trees(examples: Examples, kernel: str, tally: Tally) -> None:
    def wording(number: int, first: str) -> str:
        return empty_notice(number, first, kernel)

    if empty := examples.forest.rows_without_fragments():
        tally.add("empty trees", len(empty), examples.place(empty[0]), wording)

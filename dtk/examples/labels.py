"""Where the examples' labels are, and what they are."""

import re
from typing import Any

from dtk.base.errors import InputError, notice
from dtk.examples.classes import Classes
from dtk.examples.file_names import NamedLabels
from dtk.examples.reading import Examples
from dtk.io import texts
from dtk.io.columns import LABEL_NAMES
from dtk.io.objects import is_missing

_CONLL_COMMENT = re.compile(r"sent_id|text(_\w+)?|new(doc|par)( id)?|translit")
_POSITION = re.compile(r"column_\d+")  # the name of a column that has none


# A column's name, or the rule that takes them from the names of files.
LabelSource = str | NamedLabels


def label_column(examples: Examples, wanted: str | None, advice: str = "") -> str:
    """By default the one with a usual name, or else the first. `advice` is for if there is none."""
    place = examples.place(0)
    if wanted is not None:
        return examples.column(place, examples.names, wanted)
    names = [name for name in examples.names if name not in examples.text_columns]
    if usual := texts.named(names, LABEL_NAMES):
        return usual
    if "sent_id" in names:  # CoNLL-U's other comments are no labels either
        names = [name for name in names if not _CONLL_COMMENT.fullmatch(name)]
    if not names:
        raise InputError(f"{place}: there is no column for the labels{advice}")
    if len(names) > 1:
        notice(f"{place}: took the labels from {names[0]!r}; --label-column names another")
    return names[0]


def source_like(
    trained: LabelSource | None, examples: Examples, classes: Classes
) -> LabelSource | None:
    """Where new examples have their labels, if anywhere. Training found its own in `trained`."""
    if isinstance(trained, NamedLabels):
        if any(classes.index(name) >= 0 for name in set(labels_or_blanks(examples, trained))):
            return trained
        trained = None
    names = [name for name in examples.names if name not in examples.text_columns]
    usual = texts.named(names, LABEL_NAMES)
    if trained is None or (usual and _POSITION.fullmatch(trained)):
        return usual
    if trained in names:
        return trained
    return texts.named(names, [trained.strip().casefold()]) or usual


def labels_of(examples: Examples, source: LabelSource) -> list[str]:
    """Every row must have one."""
    labels = labels_or_blanks(examples, source)
    if "" not in labels:
        return labels
    row = labels.index("")
    if isinstance(source, str):
        raise InputError(f"{examples.place(row)}: it has no label in {source!r}")
    name = source.name_of(examples.files[row])
    cause = f"--label-pattern finds nothing in {name!r}" if source.pattern else "it has no name"
    raise InputError(f"{examples.files[row]}: its {source.part} gives no label, as {cause}")


def labels_or_blanks(examples: Examples, source: LabelSource) -> list[str]:
    if isinstance(source, str):
        # Files may write the column's name in different cases.
        others = [name for name in examples.names if name.casefold() == source.casefold()]
        return [
            as_label(next((cells[name] for name in (source, *others) if name in cells), None))
            for cells in examples.cells
        ]
    files = examples.files
    by_file = {file: as_label(source.label_of(file)) for file in set(files)}
    return [by_file[file] for file in files]


def describe(source: LabelSource) -> str:
    return repr(source) if isinstance(source, str) else f"the {source.part} names"


def as_label(value: Any) -> str:
    """pandas turns a column of whole numbers into 1.0 and the like."""
    text = "" if is_missing(value) or value != value else str(value).strip()
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)

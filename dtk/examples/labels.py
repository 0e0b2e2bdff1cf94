"""Which column of the examples holds their labels, and what those are."""

import re
from typing import Any

from dtk.base.errors import InputError, notice
from dtk.examples.reading import Examples
from dtk.io import texts
from dtk.io.columns import LABEL_NAMES

_CONLL_COMMENT = re.compile(r"sent_id|text(_\w+)?|new(doc|par)( id)?|translit")


def label_column(examples: Examples, wanted: str | None) -> str:
    """By default the one with a usual name, or else the first."""
    place = examples.place(0)
    if wanted is not None:
        return examples.column(place, examples.names, wanted)
    names = [name for name in examples.names if name not in examples.text_columns]
    if usual := texts.named(names, LABEL_NAMES):
        return usual
    if "sent_id" in names:  # CoNLL-U's other comments are no labels either
        names = [name for name in names if not _CONLL_COMMENT.fullmatch(name)]
    if not names:
        raise InputError(f"{place}: there is no column for the labels")
    if len(names) > 1:
        notice(f"{place}: took the labels from {names[0]!r}; --label-column names another")
    return names[0]


def labels_of(examples: Examples, column: str) -> list[str]:
    labels = [as_label(cells.get(column)) for cells in examples.cells]
    if "" in labels:
        raise InputError(f"{examples.place(labels.index(''))}: it has no label in {column!r}")
    return labels


def as_label(value: Any) -> str:
    """pandas turns a column of whole numbers into 1.0 and the like."""
    text = "" if value is None or value != value else str(value).strip()
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)

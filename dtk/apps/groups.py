"""Rows that belong together, such as a document's sentences, and that no split may part."""

from collections.abc import Hashable, Iterable

import numpy as np

from dtk.apps.labels import PARTS, as_label, folder_of
from dtk.base.arrays import Rows
from dtk.base.errors import InputError
from dtk.io.examples import Examples

CONLL_STARTS = ("newdoc id", "newpar id")  # which only a group's first sentence has


def groups_of(examples: Examples, wanted: str) -> Rows:
    """A number for each row's group. `wanted` is a column, or else "file" or "folder"."""
    if wanted in PARTS and wanted not in examples.names:
        names = examples.files if wanted == "file" else list(map(folder_of, examples.files))
    else:
        names = _cells_of(examples, examples.column(examples.place(0), examples.names, wanted))
    return numbered(names)


def numbered(keys: Iterable[Hashable]) -> Rows:
    """From 0, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _cells_of(examples: Examples, column: str) -> list[str]:
    names, files = [as_label(cells.get(column)) for cells in examples.cells], examples.files
    for row in range(len(names)):
        if not names[row] and column in CONLL_STARTS and row and files[row] == files[row - 1]:
            names[row] = names[row - 1]
        if not names[row]:
            raise InputError(f"{examples.place(row)}: it has no group in {column!r}")
    return names

"""A table's columns: their names, and which of them holds the trees."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dtk.base.errors import InputError
from dtk.base.settings import number_in
from dtk.io.cells import holds_trees

SAMPLE_ROWS = 1000
TEXT_NAMES = ("text", "sentence", "review", "content", "question", "body", "description")
LABEL_NAMES = ("label", "class", "target", "category", "sentiment", "labels", "gold_label")

Cells = dict[str, Any]


class TableRow(NamedTuple):
    line: int
    cells: Cells
    fault: str | None = None  # then the cells are what could be read


def names_in(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def tree_columns(columns: Sequence[Sequence[object]]) -> list[int]:
    """The columns whose cells mostly look like trees, as prose only now and then does."""
    shares, deep = [], []
    for cells in columns:
        filled = [
            cell for cell in cells if not isinstance(cell, str | None) or (cell or "").strip()
        ]
        trees = list(filter(holds_trees, filled))
        shares.append(len(trees) / max(len(filled), 1))
        deep.append(any(str(cell).count("(") > 1 for cell in trees))
    # Remarks such as "(laughs)" count only if no column has more than that.
    if any(deep):
        shares = [share if is_deep else 0 for share, is_deep in zip(shares, deep, strict=True)]
    found = [index for index, share in enumerate(shares) if share > 0.5]
    # In a short table, a title and a header can outnumber the trees.
    return found or [index for index, share in enumerate(shares) if 0 < share == max(shares)]


def unique_names(names: Sequence[str]) -> list[str]:
    unique: list[str] = []
    for position, name in enumerate(names):
        while not name or name in unique:
            name = f"{name or 'column'}_{position}"
        unique.append(name)
    return unique


def find_name(names: Sequence[str], column: str | int) -> int | None:
    """An exact name first, then one that differs in case or padding, then a position from 0."""
    spellings = (str, _loosely) if isinstance(column, str) else ()
    for key in spellings:
        matches = [index for index, name in enumerate(names) if key(name) == key(column)]
        if len(matches) > 1:
            raise InputError(f"several columns are named {column!r}; give a position from 0")
        if matches:
            return matches[0]
    position = number_in(column)
    return position if position is not None and position < len(names) else None


def _loosely(name: object) -> str:
    return str(name).strip().casefold()


def choose_column(
    place: str, names: Sequence[str], found: Sequence[int], column: str | int | None
) -> int:
    """The position of `column`, or of the only column `found` to hold trees."""
    if column is None and len(found) == 1:
        return found[0]
    if column is not None and (index := find_name(names, column)) is not None:
        return index
    if column is not None:
        cause = f"there is no column {column!r}"
    else:
        cause = "several columns hold trees" if found else "no column holds trees"
    choices = ", ".join(repr(names[i]) if names[i] else str(i) for i in found or range(len(names)))
    raise InputError(f"{place}: {cause}; choose one with --column or column=: {choices}")

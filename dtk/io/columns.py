"""Which column of a table holds the trees."""

from collections.abc import Sequence

import numpy as np

from dtk.base.errors import InputError
from dtk.base.native import core
from dtk.base.settings import number_in
from dtk.io.options import Options
from dtk.trees.tree import add_text

SAMPLE_ROWS = 1000


def is_tree(cell: object, options: Options) -> bool:
    if isinstance(cell, list):
        return any(is_tree(item, options) for item in cell if isinstance(item, str))
    if not isinstance(cell, str) or not cell.lstrip().startswith("("):
        return False
    return not add_text(core.Forest(), cell, "", 0, core.Combine.sum, options.unlabelled)


def opens_a_bracket(cell: object) -> bool:
    first = cell[0] if isinstance(cell, list | np.ndarray) and len(cell) else cell
    return isinstance(first, str) and first.lstrip().startswith("(")


def tree_columns(columns: Sequence[Sequence[object]]) -> list[int]:
    """The columns whose cells mostly open with a bracket, as prose only now and then does."""
    shares = []
    for cells in columns:
        filled = [
            cell for cell in cells if not isinstance(cell, str | None) or (cell or "").strip()
        ]
        shares.append(sum(map(opens_a_bracket, filled)) / max(len(filled), 1))
    # Remarks such as "(laughs)" count only if no column has more than that.
    deep = [any(opens_a_bracket(cell) and "))" in str(cell) for cell in cells) for cells in columns]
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


def cell_record_text(cell: object) -> tuple[str, str | None]:
    """The text and fault of a typed cell: a tree, a list of trees, or null for a failed parse."""
    parts = cell if isinstance(cell, list) else [cell]
    if not all(isinstance(part, str | None) or part != part for part in parts):
        return "", f"the tree's cell holds {str(cell)[:40]}, which is not text"
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) > 1 and any(text.count("(") != text.count(")") for text in texts):
        return "", "the brackets of one tree in the list do not balance"
    return " ".join(texts), None

"""Which columns of a table hold its raw text."""

from collections.abc import Sequence
from typing import Any

from dtk.base.errors import InputError, notice
from dtk.io.cells import holds_trees
from dtk.io.columns import LABEL_NAMES, TEXT_NAMES, Cells, find_name


def text_of(cells: Cells, columns: Sequence[str]) -> str:
    """A line for each column that has any text."""
    texts = (" ".join(_as_text(cells.get(name)).split()) for name in columns)
    return "\n".join(filter(None, texts))


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None or value != value else str(value)


def choose_text(
    place: str, head: Sequence[Cells], names: Sequence[str], label: str | None
) -> list[str]:
    """A title and a text, by their names, or else the longest column. It is never the labels'."""
    label = label or named(names, LABEL_NAMES)
    choices = [name for name in names if name != label]
    choices = [name for name in choices if not _is_parsed(head, name)] or choices
    if not choices:
        raise InputError(f"{place}: there is no column for the text")
    longest = max(choices, key=lambda name: sum(len(_as_text(row.get(name))) for row in head))
    body = named(choices, TEXT_NAMES)
    chosen = list(filter(None, [named(choices, ["title"]), body])) if body else [longest]
    if len(choices) > 1 and (not body or longest not in chosen):
        notice(f"{place}: took the text from {chosen[-1]!r}; --text-column names another")
    return chosen


def _is_parsed(head: Sequence[Cells], name: str) -> bool:
    cells = [row.get(name) for row in head[:50]]
    return 2 * sum(holds_trees(cell) and "))" in str(cell) for cell in cells) > len(cells)


def named(names: Sequence[str], usual: Sequence[str]) -> str | None:
    return next((name for wanted in usual for name in names if name.casefold() == wanted), None)


def find_column(place: str, names: Sequence[str], wanted: str) -> str:
    index = find_name(names, wanted)
    if index is None:
        choices = ", ".join(map(repr, names))
        raise InputError(f"{place}: there is no column {wanted!r}; the choices are {choices}")
    return names[index]

"""What dtk shows on a terminal, where a control character in a text would be a command."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

# All control characters but the tab and the line feed; and those that turn the text around them.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Spells out each control character, as in `\x1b`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def columns_taken(text: str) -> int:
    """Measures a text on a terminal. An accent takes no column, and a Chinese character two."""
    spacing = (x for x in text if unicodedata.category(x) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(x) in "WF" else 1 for x in spacing)


def one_line(text: str, most: int | None = None) -> str:
    """Makes a text printable, with single spaces, and cuts it to `most` characters."""
    line = printable(" ".join(text.split()))
    return line if most is None or len(line) <= most else line[: most - 1] + "…"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lays out a table. The first column is flush left, and the others are flush right."""
    widths = [max(map(columns_taken, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - columns_taken(x)) for x, width in zip(row, widths, strict=True)]
        others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *others]))
    return "\n".join(lines)


_Item = TypeVar("_Item")


def progress_bar(items: Iterable[_Item], unit: str, total: int | None = None) -> Iterable[_Item]:
    """Shows the progress through `items`, on a terminal only."""
    return tqdm(items, total=total, unit=f" {unit}", disable=not sys.stderr.isatty(), leave=False)


def progress_counter(unit: str, total: int | None = None) -> "tqdm[Any]":
    """Makes such a bar for work that calls its `update`."""
    return tqdm(total=total, unit=f" {unit}", disable=not sys.stderr.isatty(), leave=False)

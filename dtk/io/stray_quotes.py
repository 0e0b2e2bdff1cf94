"""Tells a quoted cell of several lines from rows that a stray quotation mark has swallowed.

Both are valid CSV. But swallowed rows have their other cells at the starts and ends of the lines,
and those resemble the cells of their columns, as no prose does.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

_THOUSANDS = re.compile(r"\d{1,3},\d{3}\b(?!,)")


class RowShapes:
    """What the cells of each column look like, in a sample of a table's rows."""

    def __init__(self, rows: Sequence[Sequence[str]], separator: str) -> None:
        columns = list(itertools.zip_longest(*rows, fillvalue=""))
        self._values = [{cell.strip().casefold() for cell in column} for column in columns]
        self._shapes = [Counter(map(_shape, filter(str.strip, column))) for column in columns]
        self._separator = separator
        padded = sum(len(row) > 1 and all(x.startswith(" ") for x in row[1:]) for row in rows)
        self._is_padded = 2 * padded >= len(rows)  # a space follows its separators

    def has_swallowed_rows(self, cells: Sequence[str]) -> bool:
        """Whether half or more of the line breaks in one of the cells lie between two rows."""
        if not 1 < len(cells) <= len(self._values):
            return False
        for column, cell in enumerate(cells):
            if '"' in cell:  # whoever doubled it knew how to quote
                continue
            edges = {cell[:1], cell[-1:]}
            if "\n" in cell and self._separator in edges <= {self._separator, "\n"}:
                return True  # between two ditto marks
            lines = [line for line in cell.split("\n") if line.strip()]
            breaks = [self._parts_rows(*x, column, len(cells)) for x in itertools.pairwise(lines)]
            if any(breaks) and 2 * sum(breaks) >= len(breaks):
                return True
        return False

    def _parts_rows(self, above: str, below: str, column: int, width: int) -> bool:
        """Whether one line ends in the cells after `column`, and the next starts with the rest."""
        _, *ends = above.rsplit(self._separator, width - column - 1)
        *starts, rest = below.split(self._separator, column)
        if len(starts) + len(ends) < width - 1:
            return False
        if (starts and _THOUSANDS.match(below)) or (ends and _THOUSANDS.search(above[-7:])):
            return False
        # In prose, a space follows a comma.
        is_spaced = any(x.startswith(" ") for x in ([*starts[1:], rest] if starts else []) + ends)
        if is_spaced and not self._is_padded:
            return False
        others = [(i, x.strip()) for i, x in (*enumerate(starts), *enumerate(ends, column + 1))]
        fits = (not x or _shape(x) in self._shapes[i] or self._is_code(i, x) for i, x in others)
        return any(x and self._is_code(i, x) for i, x in others) and all(fits)

    def _is_code(self, column: int, cell: str) -> bool:
        """Whether the cell is like a label, a number or a tree of its column, and unlike prose."""
        shapes, shape = self._shapes[column], _shape(cell)
        holds_codes = 2 * shapes["phrase"] < shapes.total()
        is_alike = holds_codes and shape != "phrase" and shape in shapes
        return is_alike or cell.casefold() in self._values[column]


def _shape(cell: str) -> str:
    """Reduces a cell to its runs of digits, capitals and small letters: "Item12" is "Aa9"."""
    cell = cell.strip()
    if " " in cell:
        return "tree" if cell.endswith(")") and cell.startswith("(") else "phrase"
    kinds = (
        "9" if x.isdigit() else "A" if x.isupper() else "a" if x.isalpha() else x for x in cell
    )
    return "".join(kind for kind, _ in itertools.groupby(kinds))

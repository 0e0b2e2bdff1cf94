"""Tells the title, the header and the data apart in a table's first rows.

A data row that passed for a header would shift every later row. So a row that resembles the data in
any way is data, and is an error if it has no tree. With no trees to go by, a doubt is an error.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dtk.base import cached_property, core
from dtk.io.cells import holds_trees
from dtk.io.columns import LABEL_NAMES, TEXT_NAMES

Cells = Sequence[str]

NAMES_TREES = re.compile(r"tree|pars|bracket|synta|constit|ptb", re.IGNORECASE)
# Wider than a parser's marks, since here a miss would make a header of a failed first row.
_FAILURE = re.compile(r"fail|error|skip|timeout|^(un|no)[ _-]?pars|^(none|null|nan?|n/a|-)$", re.I)
_MISSING = re.compile(r"\W+|none|null|nan?|n/a|unknown|missing", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_NAME = re.compile(r"([^\W\d][\w.-]*( [\w:-]+){0,3}|#)?")
_USUAL_NAMES = {*TEXT_NAMES, *LABEL_NAMES}
_LONGEST_NAME = 60
_MOST_TITLE_ROWS = 10


def may_be_tree(cell: str) -> bool:
    """True of what is left of a broken tree too, but not of a title such as "(draft)"."""
    if "))" in cell or cell.count("(") != cell.count(")"):
        return True
    return holds_trees(cell) and bool(re.search(r"\S[\s(]", cell.strip()))


def names_columns(row: Cells) -> bool:
    """Whether all its cells could be names, and one has a usual name in it."""
    names = [cell.strip() for cell in row]
    return any(map(mentions_a_name, names)) and all(map(_NAME.fullmatch, names))


def _kind(cell: str) -> str:
    return "number" if _NUMBER.fullmatch(cell) else "phrase" if " " in cell else cell and "word"


class TreeTop:
    """The rows above the first tree in `column`, each with its cells stripped."""

    def __init__(self, rows: Sequence[Cells], column: int, width: int) -> None:
        padded = [[*map(str.strip, row), *[""] * width][:width] for row in rows]
        first = next((i for i, row in enumerate(padded) if may_be_tree(row[column])), len(rows))
        self._column, self._rows = column, padded[:first]
        self._short = [len(row) < width for row in rows]
        self._values = [{row[i] for row in padded[first:]} for i in range(width)]

    @cached_property
    def _kinds(self) -> list[set[str]]:
        return [set(map(_kind, values)) for values in self._values]

    def _others(self, row: Cells) -> list[tuple[int, str]]:
        return [(i, cell) for i, cell in enumerate(row) if i != self._column]

    def _resembles_data(self, row: Cells) -> bool:
        name, others = row[self._column], [(i, cell) for i, cell in self._others(row) if cell]
        if name == "tree" and row is self._rows[0]:
            return False  # as `dtk parse` writes it
        if name.isdecimal() and all(cell.isdecimal() for _, cell in others):
            return False  # pandas numbers the columns that have no names
        if others and (len(name) > _LONGEST_NAME or holds_trees(name)):
            return True
        # A header that is repeated further down is among the values, its name for the trees too.
        repeated = bool(name) and name in self._values[self._column] and NAMES_TREES.search(name)
        has_failed = bool(_FAILURE.search(name)) or core.is_failure_mark(name)
        return has_failed or any(
            (cell in self._values[i] and not repeated)
            or (_kind(cell) == "number" in self._kinds[i])
            for i, cell in others
        )

    def header(self) -> int | None:
        candidates: list[int] = []
        for index, row in enumerate(self._rows):
            name = row[self._column]
            if (name or candidates) and self._resembles_data(row):
                break
            if name and not holds_trees(name) and not self._short[index]:
                candidates.append(index)

        def merit(index: int) -> tuple[int, bool, bool]:
            row = self._rows[index]  # the first name is often blank, above an index
            name = row[self._column]
            return sum(map(bool, row[1:])), bool(NAMES_TREES.search(name)), " " not in name

        return max(candidates, key=merit, default=None)

    def first_data_row(self) -> int:
        """For a table with no header. Rows with no tree are data unless they cannot be."""
        for index, row in enumerate(self._rows):
            fits = all(
                _kind(cell) in self._kinds[i]
                or (_kind(cell) == "word" and "phrase" in self._kinds[i])
                for i, cell in self._others(row)
            )
            if self._resembles_data(row) or (fits and not self._short[index]):
                return index
        return len(self._rows)


class TextTop(NamedTuple):
    titles: int  # how many rows stand above the table
    has_header: bool
    is_doubtful: bool = False


def text_top(rows: Sequence[Cells], header: bool | None) -> TextTop:
    """The top of a table that has no trees. With `header` None it is detected."""
    rows = [[cell.strip().lstrip("\ufeff") for cell in row] for row in rows]
    named = [i for i, row in enumerate(rows[:3]) if ",".join(row).casefold() in TEXT_NAMES]
    if named and named[0] and header is not False and max(map(len, rows)) == 1:
        return TextTop(named[0], True, header is None)  # a title is like a text in one column
    titles = _titles(rows, header)
    first, below = rows[titles], rows[titles + 1 :]
    columns = [[row[i] for row in below if i < len(row) and row[i]] for i in range(len(first))]
    verdict = _is_header(first, columns, is_repeated=first in below) if header is None else header
    return TextTop(titles, bool(verdict), verdict is None)


def _titles(rows: Sequence[Cells], header: bool | None) -> int:
    """Rows that have fewer cells than the table's, or fill fewer and are not like its rows."""
    later = rows[len(rows) // 2 :]
    width = Counter(map(len, later)).most_common(1)[0][0]
    filled = Counter(sum(map(bool, row)) for row in later).most_common(1)[0][0]
    kinds = [{_kind(row[i]) for row in later if i < len(row)} for i in range(width)]
    top = rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]
    if header is not False:
        for index, row in enumerate(top):
            if names_columns(row) and sum(map(bool, row)) > 1:
                if all(sum(map(bool, above)) < len(row) for above in top[:index]):
                    return index
                break
    for index, row in enumerate(top):
        if len(row) < width:
            is_title = sum(map(bool, row)) == 1 and not mentions_a_name(row[0])
        else:
            is_lone = sum(map(bool, row)) == 1 < filled and bool(row[0])
            is_title = is_lone and " " in row[0] and (filled > 2 or "phrase" not in kinds[0])
        if not is_title:
            return index
    return len(top) if len(rows[len(top)]) >= width else 0


def _is_header(first: Cells, columns: Sequence[Cells], *, is_repeated: bool) -> bool | None:
    """None if it is doubtful. `columns` have the cells below it that are not empty."""
    pairs = list(zip(first, columns, strict=True))
    numeric = [name for name, cells in pairs if cells and all(map(_NUMBER.fullmatch, cells))]
    text = max(pairs, key=lambda pair: sum(map(len, pair[1])))[0]
    is_usual = any(name.casefold() in _USUAL_NAMES for name in first)
    are_names = all(map(_NAME.fullmatch, first))
    numbered = [str(i) for i in range(len(first))]
    if len(first) == 1 and (is_usual or first == numbered):
        return True
    if first in (numbered, ["", *numbered[:-1]]) and text not in numeric:
        return True  # pandas numbers the columns that have no names
    if not is_usual and any(map(_NUMBER.fullmatch, first)):
        return False

    is_sentence = text.count(" ") > 1 and not (text.istitle() or mentions_a_name(text))
    above_numbers = [name for name in numeric if name and not _NUMBER.fullmatch(name)]
    if above_numbers and not is_usual and all(map(_MISSING.fullmatch, above_numbers)):
        return None if _NAME.fullmatch(text) else False  # a first row with no label
    if above_numbers:
        return None if is_sentence and text.count(" ") > 2 and text[-1] not in "?:" else True
    recurs = not is_repeated and any(name in cells for name, cells in pairs)
    if is_usual and are_names and not recurs:
        # A class may be called "question", and a sentence may be as short as a name.
        names_labels = any(name.casefold() in LABEL_NAMES for name in first)
        is_name = " " not in text or text.istitle() or mentions_a_name(text)
        return True if is_name or (names_labels and not is_sentence) else None
    if are_names or (is_usual and not recurs):
        return None
    return None if len(first) > 1 and not recurs and _stands_out(pairs) else False


def mentions_a_name(cell: str) -> bool:
    """As "Review Text" does."""
    words = cell.casefold().split()
    return len(words) <= 3 and not _USUAL_NAMES.isdisjoint(words)


def _stands_out(columns: Sequence[tuple[str, Cells]]) -> bool:
    """As a survey's questions do above their answers."""

    def is_only_question(name: str, cells: Cells) -> bool:
        return name.endswith(("?", ":")) and not any(cell[-1] in "?:" for cell in cells)

    def is_above_classes(name: str, cells: Cells) -> bool:
        are_classes = 3 * len(set(cells)) <= len(cells) and not any(" " in cell for cell in cells)
        return name.count(" ") > 1 and bool(cells) and are_classes

    return all(is_only_question(*x) for x in columns) or any(is_above_classes(*x) for x in columns)

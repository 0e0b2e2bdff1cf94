"""Tells the title, the header and the data apart in a table's first rows.

A data row that passed for a header would shift every later row. So a row that resembles the data in
any way is data, and is an error if it has no tree. With no trees to go by, a doubt is an error.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dtk.base import cached_property, core
from dtk.base.errors import InputError, count, notice
from dtk.base.settings import number_in
from dtk.io.batches import Batcher
from dtk.io.cells import (
    LABEL_NAMES,
    TEXT_NAMES,
    holds_trees,
    holds_whole_trees,
    lacks_its_tree,
    refuse_word_rows,
    tree_columns,
    unique_names,
)
from dtk.io.formulas import is_formula, unguarded

BADLY_QUOTED = "a quoted cell is not closed properly"

_Texts = Sequence[str]

_NAMES_TREES = re.compile(r"tree|pars|bracket|synta|constit|ptb", re.IGNORECASE)
# Wider than a parser's marks, since here a miss would make a header of a failed first row.
_FAILURE = re.compile(r"fail|error|skip|timeout|^(un|no)[ _-]?pars|^(none|null|nan?|n/a|-)$", re.I)
_MISSING = re.compile(r"\W+|none|null|nan?|n/a|unknown|missing", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_NAME = re.compile(r"([^\W\d][\w.-]*( [\w:-]+){0,3}|#)?")
_USUAL_NAMES = {*TEXT_NAMES, *LABEL_NAMES}
_LONGEST_NAME = 60
_MOST_TITLE_ROWS = 10


class Row(NamedTuple):
    """The text cells of one row of CSV, TSV or a spreadsheet."""

    line: int
    cells: list[str]
    is_badly_quoted: bool = False
    lines_spanned: int = 1


class Layout(NamedTuple):
    """What a table's first rows say about the rest."""

    header: list[str]  # empty strings if there is none
    names: list[str]
    first_line: int  # of the data
    tree_column: int | None = None
    is_guarded: bool = False  # dtk wrote it, with an apostrophe before each formula
    sample: Sequence[Row] = ()  # the first rows of data


def may_be_tree(cell: str) -> bool:
    """Whether the cell is a tree or the rest of a broken one, unlike a title such as "(draft)"."""
    if "))" in cell or cell.count("(") != cell.count(")"):
        return True
    return holds_trees(cell) and bool(re.search(r"\S[\s(]", cell.strip()))


def names_columns(row: _Texts) -> bool:
    """Whether all its cells could be names, and one has a usual name in it."""
    names = [cell.strip() for cell in row]
    return any(map(_mentions_a_name, names)) and all(map(_NAME.fullmatch, names))


def _kind(cell: str) -> str:
    return "number" if _NUMBER.fullmatch(cell) else "phrase" if " " in cell else cell and "word"


def _layout(
    name: str, rows: Sequence[Row], titles: int, header: _Texts, has_header: bool
) -> Layout:
    if titles:
        notice(f"{name}: skipped {count(titles, 'title row')} above the table")
    first_line = rows[titles].line + (rows[titles].lines_spanned if has_header else 0)
    header, data = [name.strip() for name in header], rows[titles + has_header :]
    is_guarded = has_header and _is_own_table(header, data)
    names = unique_names(list(map(unguarded, header)) if is_guarded else header)
    return Layout(header, names, first_line, None, is_guarded, data)


def _is_own_table(header: _Texts, rows: Sequence[Row]) -> bool:
    """Whether dtk may have written it: it has trees or predictions, and no formula is bare."""
    is_named = "tree" in header or {"prediction", "probability"} <= {*header}
    has_results = is_named or any("))" in x and holds_trees(x) for row in rows for x in row.cells)
    return has_results and not any(is_formula(cell) for row in rows for cell in row.cells)


# Tables of trees


def tree_layout(rows: Sequence[Row], batcher: Batcher) -> Layout:
    """Finds the header and the column of trees in a table's first rows."""
    column = batcher.options.column
    full = [row for row in rows if not _is_lone_failure(row)]
    full = full if any(len(row.cells) > 1 for row in full) else list(rows)
    widths = Counter(len(row.cells) for row in full)
    if len(widths) > 1:
        with_trees = (row for row in full if any(map(holds_whole_trees, row.cells)))
        widths = Counter(len(row.cells) for row in with_trees) or widths
    width = widths.most_common(1)[0][0]
    padded = [[*row.cells, *[""] * width][:width] for row in full]
    found = tree_columns(list(zip(*padded, strict=True)))
    position = number_in(column)
    guess = (found[0] if found else width) if position is None else position
    rows = [widened(row, guess, width) for row in rows]

    above = _rows_above_trees(rows, width)
    header: Row | None = None
    if isinstance(column, str) and position is None:
        wanted = column.strip().casefold()
        named = [row for row in above if wanted in (cell.strip().casefold() for cell in row.cells)]
        header = max(named, key=lambda row: sum(map(bool, row.cells)), default=None)
    is_certain = header is not None
    top = _TreeTop([row.cells for row in rows], guess, width) if guess < width else None
    if header is None and top and (index := top.header()) is not None:
        header = rows[index]
    names = [name.strip() for name in header.cells] if header else []
    names += [""] * (width - len(names))

    if not found and (swallowing := [row for row in rows if row.is_badly_quoted]):
        raise InputError(f"{batcher.place(swallowing[0].line)}: {BADLY_QUOTED}")
    if not found:
        refuse_word_rows(batcher.place(rows[0].line), rows[0].cells)
    here = batcher.place((header or rows[0]).line)
    chosen = batcher.choose_trees(here, names, found)
    if header and not (is_certain or _NAMES_TREES.search(names[chosen])):
        notice(f"{here}: took this for a header, with the trees under {names[chosen]!r}")
    titles = (
        rows.index(header) if header else min(top.first_data_row() if top else 0, len(rows) - 1)
    )
    return _layout(batcher.name, rows, titles, names, bool(header))._replace(tree_column=chosen)


def _rows_above_trees(rows: Sequence[Row], width: int) -> Sequence[Row]:
    """Gives the rows above the first tree, and widens any that is one name short.

    R writes such a header above its row names, and a last separator in each row leaves one.
    """
    first = next((i for i, row in enumerate(rows) if any(map(may_be_tree, row.cells))), len(rows))
    has_last = any(cell.strip() for row in rows[first:] for cell in row.cells[width - 1 : width])
    for row in rows[:first]:
        if 1 < len(row.cells) == width - 1 and not any(map(str.isdecimal, row.cells)):
            row.cells.insert(0 if has_last else width, "")
    return rows[:first]


def _is_lone_failure(row: Row) -> bool:
    """Whether the row is only a parser's mark of failure, with no score or identifier."""
    if len(row.cells) > 1:
        return False
    cell = row.cells[0]
    return core.is_failure_mark(cell) or (holds_trees(cell) and not cell.strip("() "))


def widened(row: Row, column: int, width: int) -> Row:
    """Moves a lone mark of failure into the column of trees."""
    if column >= width or not _is_lone_failure(row):
        return row
    return row._replace(cells=[row.cells[0] if i == column else "" for i in range(width)])


class _TreeTop:
    """The rows above the first tree in `column`, each with its cells stripped."""

    def __init__(self, rows: Sequence[_Texts], column: int, width: int) -> None:
        padded = [[*map(str.strip, row), *[""] * width][:width] for row in rows]
        first = next((i for i, row in enumerate(padded) if may_be_tree(row[column])), len(rows))
        self._column, self._rows = column, padded[:first]
        self._short = [len(row) < width for row in rows]
        self._values = [{row[i] for row in padded[first:]} for i in range(width)]

    @cached_property
    def _kinds(self) -> list[set[str]]:
        return [set(map(_kind, values)) for values in self._values]

    def _others(self, row: _Texts) -> list[tuple[int, str]]:
        return [(i, cell) for i, cell in enumerate(row) if i != self._column]

    def _resembles_data(self, row: _Texts) -> bool:
        name, others = row[self._column], [(i, cell) for i, cell in self._others(row) if cell]
        if name == "tree" and row is self._rows[0]:
            return False  # as `dtk parse` writes it
        if name.isdecimal() and all(cell.isdecimal() for _, cell in others):
            return False  # pandas numbers the columns that have no names
        if others and (len(name) > _LONGEST_NAME or holds_trees(name)):
            return True
        # A header that is repeated further down is among the values, its name for the trees too.
        repeated = bool(name) and name in self._values[self._column] and _NAMES_TREES.search(name)
        has_failed = _FAILURE.search(name) or core.is_failure_mark(name) or lacks_its_tree(name)
        return bool(has_failed) or any(
            (cell in self._values[i] and not repeated)
            or (_kind(cell) == "number" in self._kinds[i])
            for i, cell in others
        )

    def header(self) -> int | None:
        """Finds the row that best names the columns, above any that resembles the data."""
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
            return sum(map(bool, row[1:])), bool(_NAMES_TREES.search(name)), " " not in name

        return max(candidates, key=merit, default=None)

    def first_data_row(self) -> int:
        """Finds where a table with no header starts. A row is data unless it cannot be."""
        for index, row in enumerate(self._rows):
            fits = all(
                _kind(cell) in self._kinds[i]
                or (_kind(cell) == "word" and "phrase" in self._kinds[i])
                for i, cell in self._others(row)
            )
            if self._resembles_data(row) or (fits and not self._short[index]):
                return index
        return len(self._rows)


# Tables of text


def text_layout(rows: Sequence[Row], batcher: Batcher) -> Layout:
    """Finds the header in the first rows of a table that has no trees, unless the options say."""
    has_header = header = batcher.options.header
    texts = [[cell.strip().lstrip("\ufeff") for cell in row.cells] for row in rows]
    named = [i for i, row in enumerate(texts[:3]) if ",".join(row).casefold() in TEXT_NAMES]
    if named and named[0] and header is not False and max(map(len, texts)) == 1:
        titles = named[0]  # in one column a title is like a text, so only the options can tell
    else:
        titles = _titles(texts, header)
        has_header = _is_header(texts[titles], texts[titles + 1 :]) if header is None else header
    place, first = batcher.place(rows[titles].line), rows[titles].cells
    if has_header is None:
        raise InputError(f"{place}: this may be a header; say --header or --no-header")
    asks = [row[0].endswith("?") for row in texts]
    if header is None and len(texts[0]) == 1 and asks[0] and len(asks) > 2 > sum(asks):
        notice(f"{place}: took this for a text; if it is a header, say --header")
    names = first if has_header else [""] * len(first)
    return _layout(batcher.name, rows, titles, names, has_header)


def _titles(rows: Sequence[_Texts], header: bool | None) -> int:
    """Counts the top rows that have fewer cells than the table, or fill fewer and are unlike it."""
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
            is_title = sum(map(bool, row)) == 1 and not _mentions_a_name(row[0])
        else:
            is_lone = sum(map(bool, row)) == 1 < filled and bool(row[0])
            is_title = is_lone and " " in row[0] and (filled > 2 or "phrase" not in kinds[0])
        if not is_title:
            return index
    return len(top) if len(rows[len(top)]) >= width else 0


def _is_header(first: _Texts, below: Sequence[_Texts]) -> bool | None:
    """Whether the first row names the columns, or None if that is doubtful."""
    columns = [[row[i] for row in below if i < len(row) and row[i]] for i in range(len(first))]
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

    is_sentence = text.count(" ") > 1 and not (text.istitle() or _mentions_a_name(text))
    above_numbers = [name for name in numeric if name and not _NUMBER.fullmatch(name)]
    if above_numbers and not is_usual and all(map(_MISSING.fullmatch, above_numbers)):
        return None if _NAME.fullmatch(text) else False  # a first row with no label
    if above_numbers:
        return None if is_sentence and text.count(" ") > 2 and text[-1] not in "?:" else True
    recurs = first not in below and any(name in cells for name, cells in pairs)
    if is_usual and are_names and not recurs:
        # A class may be called "question", and a sentence may be as short as a name.
        names_labels = any(name.casefold() in LABEL_NAMES for name in first)
        is_name = " " not in text or text.istitle() or _mentions_a_name(text)
        return True if is_name or (names_labels and not is_sentence) else None
    if are_names or (is_usual and not recurs):
        return None
    return None if len(first) > 1 and not recurs and _stands_out(pairs) else False


def _mentions_a_name(cell: str) -> bool:
    """Whether a short cell has a usual name in it, as "Review Text" does."""
    words = cell.casefold().split()
    return len(words) <= 3 and not _USUAL_NAMES.isdisjoint(words)


def _stands_out(columns: Sequence[tuple[str, _Texts]]) -> bool:
    """Whether the first row differs from the rest as a survey's questions do from its answers."""

    def is_only_question(name: str, cells: _Texts) -> bool:
        return name.endswith(("?", ":")) and not any(cell[-1] in "?:" for cell in cells)

    def is_above_classes(name: str, cells: _Texts) -> bool:
        are_classes = 3 * len(set(cells)) <= len(cells) and not any(" " in cell for cell in cells)
        return name.count(" ") > 1 and bool(cells) and are_classes

    return all(is_only_question(*x) for x in columns) or any(is_above_classes(*x) for x in columns)

"""Rows of text cells as a table, whether they came from CSV, TSV or a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.settings import number_in
from dtk.io.cells import holds_trees, holds_whole_trees
from dtk.io.columns import TableRow, choose_column, tree_columns, unique_names
from dtk.io.headers import NAMES_TREES, TreeTop, may_be_tree, text_top
from dtk.io.pieces import Record

BADLY_QUOTED = "a quoted cell is not closed properly"
_RULE = re.compile(r"[\s:]*[-=]{3,}[\s:]*|```\w*")  # as in Markdown


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_badly_quoted: bool = False
    lines_spanned: int = 1


@dataclass(frozen=True)
class Layout:
    place: str  # as in "a.csv, line"
    separator: str
    header: tuple[str, ...]  # empty strings if there is none
    names: tuple[str, ...]
    first_line: int  # of the data
    tree_column: int | None = None

    def passes_over(self, row: Row) -> str | None:
        """Why this is no row of data, if it is not."""
        filled = [cell.strip().lstrip("\ufeff") for cell in row.cells if cell.strip()]
        if not filled or row.lines_spanned > 1:
            return None
        is_wide, column = len(self.names) > 1, self.tree_column
        if (is_wide or column is not None) and filled == list(filter(None, self.header)):
            return "skipped a repeated header"
        if is_wide and all(map(_RULE.fullmatch, filled)) and (len(filled) > 1 or "`" in filled[0]):
            return "skipped a row of rules"
        is_data = len(row.cells) == len(self.names)
        if column is not None:  # with a tree, or with a failed parse beside other cells
            has_failed = is_data and is_wide and not row.cells[column].strip()
            cells = row.cells[column:]
            cells = cells or row.cells
            is_data = has_failed or any(may_be_tree(x) or core.is_failure_mark(x) for x in cells)
        if row.cells[0].startswith("# " if len(row.cells) > 1 else "#") and not is_data:
            return "passed over a comment"
        return None

    def named(self, row: Row) -> TableRow:
        """Raises for a fault that may have swallowed other rows."""
        width, column = len(self.names), self.tree_column
        cells = row.cells if column is None else _widened(row, column, width).cells
        fault = BADLY_QUOTED if row.is_badly_quoted else None
        is_short = len(cells) < (width if column is None else column + 1)
        if not fault and (is_short or any(map(str.strip, cells[width:]))):
            fault = f"the row has {count(len(cells), 'cell')} where the table has {width}"
            if not is_short and self.separator:
                fault += f"; a cell that holds {self.separator!r} needs quotes"
        if fault and row.lines_spanned > 1:
            raise InputError(f"{self.place} {row.line}: {fault}")
        return TableRow(row.line, dict(zip(self.names, cells, strict=False)), fault)

    def records(self, rows: Iterable[Row]) -> Iterator[Record]:
        """Of a table of trees."""
        assert self.tree_column is not None
        for row in rows:
            if cause := self.passes_over(row):
                yield Record(row.line, passed=cause)
                continue
            line, cells, fault = self.named(row)
            if row.lines_spanned > 1:
                line += sum(cell.count("\n") for cell in row.cells[: self.tree_column])
            yield Record(line, cells.pop(self.names[self.tree_column], ""), fault, cells)


def text_layout(place: str, separator: str, rows: Sequence[Row], header: bool | None) -> Layout:
    """`rows` are the first of a table with no trees. With `header` None it is detected."""
    top = text_top([row.cells for row in rows], header)
    if top.is_doubtful:
        line = rows[top.titles].line
        raise InputError(f"{place} {line}: this may be a header; say --header or --no-header")
    asks = [row.cells[0].rstrip().endswith("?") for row in rows]
    if header is None and len(rows[0].cells) == 1 and asks[0] and len(asks) > 2 > sum(asks):
        notice(f"{place} {rows[0].line}: took this for a text; if it is a header, say --header")
    names = rows[top.titles].cells if top.has_header else [""] * len(rows[top.titles].cells)
    return _layout(place, separator, rows, top.titles, names, top.has_header, None)


def tree_layout(
    place: str, separator: str, rows: Sequence[Row], column: str | int | None
) -> Layout:
    """`rows` are the first of a table of trees."""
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
    rows = [_widened(row, guess, width) for row in rows]

    above = _rows_above_trees(rows, width)
    header: Row | None = None
    if isinstance(column, str) and position is None:
        wanted = column.strip().casefold()
        named = [row for row in above if wanted in (cell.strip().casefold() for cell in row.cells)]
        header = max(named, key=lambda row: sum(map(bool, row.cells)), default=None)
    is_certain = header is not None
    top = TreeTop([row.cells for row in rows], guess, width) if guess < width else None
    if header is None and top and (index := top.header()) is not None:
        header = rows[index]
    names = [name.strip() for name in header.cells] if header else []
    names += [""] * (width - len(names))

    if not found and (swallowing := [row for row in rows if row.is_badly_quoted]):
        raise InputError(f"{place} {swallowing[0].line}: {BADLY_QUOTED}")
    here = f"{place} {(header or rows[0]).line}"
    chosen = choose_column(here, names, found, column)
    if header and not (is_certain or NAMES_TREES.search(names[chosen])):
        notice(f"{here}: took this for a header, with the trees under {names[chosen]!r}")
    titles = (
        rows.index(header) if header else min(top.first_data_row() if top else 0, len(rows) - 1)
    )
    return _layout(place, separator, rows, titles, names, header is not None, chosen)


def _layout(
    place: str,
    separator: str,
    rows: Sequence[Row],
    titles: int,
    header: Sequence[str],
    has_header: bool,
    tree_column: int | None,
) -> Layout:
    if titles:
        name = place.rpartition(",")[0]
        notice(f"{name}: skipped {count(titles, 'title row')} above the table")
    first_line = rows[titles].line + (rows[titles].lines_spanned if has_header else 0)
    header = tuple(name.strip() for name in header)
    return Layout(place, separator, header, tuple(unique_names(header)), first_line, tree_column)


def _rows_above_trees(rows: Sequence[Row], width: int) -> Sequence[Row]:
    """It widens those that are one name short, as under R's row names or a last separator."""
    first = next((i for i, row in enumerate(rows) if any(map(may_be_tree, row.cells))), len(rows))
    has_last = any(cell.strip() for row in rows[first:] for cell in row.cells[width - 1 : width])
    for row in rows[:first]:
        if 1 < len(row.cells) == width - 1 and not any(map(str.isdecimal, row.cells)):
            row.cells.insert(0 if has_last else width, "")
    return rows[:first]


def _is_lone_failure(row: Row) -> bool:
    """A parser that fails may write only its mark, and no score or identifier beside it."""
    if len(row.cells) > 1:
        return False
    cell = row.cells[0]
    return core.is_failure_mark(cell) or (holds_trees(cell) and not cell.strip("() "))


def _widened(row: Row, column: int, width: int) -> Row:
    if column >= width or not _is_lone_failure(row):
        return row
    return row._replace(cells=[row.cells[0] if i == column else "" for i in range(width)])

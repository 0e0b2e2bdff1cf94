"""CSV and TSV: finds the separator, and has the native core split the rows."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dtk.base import cached_property, core
from dtk.io.cells import holds_whole_trees
from dtk.io.columns import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES
from dtk.io.grid import Layout, Row
from dtk.io.headers import names_columns
from dtk.io.pieces import Piece, collect
from dtk.io.source import Source
from dtk.io.stretches import Progress, RowGrammar, Unread

_SEPARATORS = "\t,;|"
_LINES_TO_COMPARE = 40  # the separators on


@dataclass(frozen=True)
class Sample:
    """A file's first rows, under one separator."""

    separator: str
    rows: list[Row]

    @cached_property
    def trees(self) -> int:
        """The rows that hold one. A few in what is no table are remarks, cut out of long cells."""
        found = sum(any(map(holds_whole_trees, row.cells)) for row in self.rows)
        return found if 2 * found >= len(self.rows) or self.evenness > 0.5 else 0

    @property
    def has_names(self) -> bool:
        """Whether a header with usual names stands no lower than its first full row."""
        top = [row.cells for row in self.rows[:10]]
        full = max(range(len(top)), key=lambda i: sum(map(bool, top[i])), default=0)
        headers = [cells for cells in top[: full + 1] if len(cells) > 1 and names_columns(cells)]
        names = {cell.strip().casefold() for cells in headers for cell in cells}
        is_exact = not names.isdisjoint((*TEXT_NAMES, *LABEL_NAMES))
        return bool(headers) and (is_exact or not self.is_punctuation)

    @property
    def has_codes(self) -> bool:
        """Whether a column is like labels or numbers, as no part of a sentence is."""
        columns = zip(*(row.cells for row in self.rows if len(row.cells) > 1), strict=False)
        is_code = re.compile(r"[\w.+-]*", re.ASCII).fullmatch
        return self.separator in "\t|" or any(all(map(is_code, cells[1:])) for cells in columns)

    @property
    def evenness(self) -> float:
        """The share of the rows that agree on having some number of cells above one."""
        sound = (row.cells for row in self.rows if not row.is_badly_quoted)
        widths = Counter(len(cells) for cells in sound if sum(map(bool, cells)) > 1)
        return max(widths.values(), default=0) / max(len(self.rows), 1)

    @property
    def is_punctuation(self) -> bool:
        """Prose has a space after its commas and semicolons, and tables seldom do."""
        split = [row.cells[1:] for row in self.rows if len(row.cells) > 1]
        spaced = sum(all(cell.startswith(" ") for cell in cells) for cells in split)
        return self.separator in ",;" and 2 * spaced > len(split)


def sample(source: Source, format: str | None) -> Sample:
    """Under the separator that leaves the most trees whole, or else makes the likeliest table."""
    usual = "," if (format or source.suffix[1:]) == "csv" else "\t"

    def merit(candidate: Sample) -> tuple[int, bool, bool, bool, float, bool]:
        rows, is_usual = candidate.rows, candidate.separator == usual
        if trees := candidate.trees:
            return trees, False, False, False, 0, is_usual
        first = rows[0].cells if rows else []
        is_one_column = is_usual and len(first) == 1 and names_columns(first)
        is_prose = candidate.is_punctuation or (
            len(rows) == 1 and candidate.separator == "," != usual
        )
        is_plain = candidate.evenness > 0.5 and not is_prose
        evenness = candidate.evenness if is_plain or is_usual else 0
        return 0, candidate.has_names, is_one_column, is_plain, evenness, is_usual

    # The first lines settle it as a rule, and comparing is slow.
    best = max((_sample(source, x, _LINES_TO_COMPARE) for x in _SEPARATORS), key=merit)
    if 2 * best.trees > len(best.rows) > _LINES_TO_COMPARE // 2:
        has_plain_top = best.trees == len(best.rows) - ("tree" in best.rows[0].cells)
        return best if has_plain_top else _sample(source, best.separator, SAMPLE_ROWS)
    return max((_sample(source, x, SAMPLE_ROWS) for x in _SEPARATORS), key=merit)


def _sample(source: Source, separator: str, most_lines: int) -> Sample:
    lines = source.head(most_lines)
    is_whole = len(lines) < most_lines
    widths = Counter(line.count(separator) + 1 for line in lines if line.strip())
    width = widths.most_common(1)[0][0] if widths else 0
    text = "\n".join([*lines, ""]).encode()
    dialect = core.Dialect(separator, width, core.Dialect.ANY_COLUMN)
    # A quoted cell that runs past the sample is no fault, unless it leaves next to nothing.
    rows = _filled(core.split_rows(text, 1, is_whole, dialect))
    if len(rows) < 3 and not is_whole:
        rows = _filled(core.split_rows(text, 1, True, dialect))
    return Sample(separator, rows)


def _filled(found: core.TableRows) -> list[Row]:
    """The core knows only ASCII's white space. It keeps a lone "", which is a missing value."""
    rows = map(Row._make, found.rows())
    return [row for row in rows if row.cells == [""] or any(map(str.strip, row.cells))]


def _split(layout: Layout, text: bytes, line: int, *, last: bool) -> tuple[core.TableRows, int]:
    """The whole rows of data at the start of `text`, and where they end."""
    above = max(layout.first_line - line, 0)
    match = re.match(rb"(?:[^\n]*\n){0,%d}" % above, text)
    start = match.end() if match else 0
    rest = text[start:] if text.count(b"\n", 0, start) == above else b""
    found = core.split_rows(rest, line + above, last, _dialect(layout))
    return found, start + found.bytes_read


def _dialect(layout: Layout) -> core.Dialect:
    column = core.Dialect.NO_COLUMN if layout.tree_column is None else layout.tree_column
    return core.Dialect(layout.separator, len(layout.names), column)


def delimited_rows(source: Source, layout: Layout) -> Iterator[Row]:
    unread = Unread(source.name)
    for block in itertools.chain(source.blocks(), [b""]):
        if unread.add(block) or not block:
            found, end = _split(layout, unread.text, unread.line, last=not block)
            unread.drop(end)
            yield from _filled(found)


@dataclass(frozen=True)
class DelimitedTrees(RowGrammar):
    layout: Layout

    def read(self, text: bytes, first_line: int, *, last: bool) -> Progress:
        found, end = _split(self.layout, text, first_line, last=last)
        return Progress(self._pieces(found), end, self)

    @property
    def first_line_to_guess(self) -> int:
        return max(self.layout.first_line, 2)

    def _pieces(self, found: core.TableRows) -> Iterator[Piece]:
        layout, options = self.layout, self.options
        plain = core.read_plain_trees(
            found, _dialect(layout), layout.place, options.combining, options.unlabelled
        )
        forest = core.Forest() if plain is None else plain.take_forest()
        if plain is None or (options.centred and core.centre_rows(forest, 0)):
            records = layout.records(_filled(found))
            yield from collect(records, layout.place, options, spans_lines=True)
        else:
            names = [name for i, name in enumerate(layout.names) if i != layout.tree_column]
            yield Piece(forest, columns=_OtherCells(names, plain.take_cells()))


class _OtherCells:
    def __init__(self, names: list[str], cells: core.Cells) -> None:
        self._names, self._cells = names, cells

    def to_pylist(self) -> list[dict[str, Any]]:
        return [dict(zip(self._names, row, strict=True)) for row in self._cells.rows()]

    def to_pydict(self) -> dict[str, list[Any]]:
        columns = map(list, zip(*self._cells.rows(), strict=True))
        return dict(zip(self._names, columns, strict=False))

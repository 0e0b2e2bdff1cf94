"""Rows of text cells: finds a file's separator, splits it in the core, and names the cells.

A spreadsheet's rows are named here too.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dtk.base import cached_property, core
from dtk.base.errors import InputError, count, notice
from dtk.base.threads import Crew
from dtk.io.batches import Batcher, Record
from dtk.io.cells import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES, holds_whole_trees
from dtk.io.formulas import unguarded
from dtk.io.headers import (
    BADLY_QUOTED,
    Layout,
    Row,
    may_be_tree,
    names_columns,
    tree_layout,
    widened,
)
from dtk.io.source import Source
from dtk.io.stray_quotes import RowShapes
from dtk.io.stretches import Step, WholeRows, lines_of, stretches, whole_rows
from dtk.trees.treebank import Cells, Treebank

_SEPARATORS = "\t,;|"
_LINES_TO_COMPARE = 40  # lines sampled to choose the separator
_RULE = re.compile(r"[\s:]*[-=]{3,}[\s:]*|```\w*")  # as in Markdown


@dataclass(frozen=True)
class Sample:
    """A file's first rows, under one separator."""

    separator: str
    rows: list[Row]

    @cached_property
    def trees(self) -> int:
        """How many rows hold a tree. A few in what is no table are only remarks in long cells."""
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
        """Whether a space mostly follows the separator, as in prose and seldom in a table."""
        split = [row.cells[1:] for row in self.rows if len(row.cells) > 1]
        spaced = sum(all(cell.startswith(" ") for cell in cells) for cells in split)
        return self.separator in ",;" and 2 * spaced > len(split)


def read_delimited(source: Source, batcher: Batcher, crew: Crew) -> Iterator[Step]:
    """Reads a CSV or TSV file of trees."""
    yield (), None  # its header may warn, so the earlier files must be done
    if (top := sample(source, batcher.options.format, batcher.options.multiline)).rows:
        yield from Grid(tree_layout(top.rows, batcher), batcher, top.separator).trees(source, crew)
        return
    for number, line in lines_of(source):
        if line.strip(' \t,;|"'):
            raise source.error(number, f"the table must start in the first {SAMPLE_ROWS:,} lines")


def sample(source: Source, format: str | None, multiline: bool = False) -> Sample:
    """Splits the first rows at the separator that leaves trees whole, or best makes a table."""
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
    split = functools.partial(_sample, source, multiline)
    best = max((split(x, _LINES_TO_COMPARE) for x in _SEPARATORS), key=merit)
    if 2 * best.trees > len(best.rows) > _LINES_TO_COMPARE // 2:
        has_plain_top = best.trees == len(best.rows) - ("tree" in best.rows[0].cells)
        return best if has_plain_top else split(best.separator, SAMPLE_ROWS)
    return max((split(x, SAMPLE_ROWS) for x in _SEPARATORS), key=merit)


def _sample(source: Source, multiline: bool, separator: str, most_lines: int) -> Sample:
    lines = source.head(most_lines)
    is_whole = len(lines) < most_lines
    widths = Counter(line.count(separator) + 1 for line in lines if line.strip())
    # Where most cells have several lines, few lines are whole rows. But a header is.
    top = itertools.takewhile(lambda line: '"' not in line, lines[:3])
    usual = widths.most_common(1)[0][0] if widths else 0
    width = max([usual, *(line.count(separator) + 1 for line in top)])
    text = "\n".join([*lines, ""]).encode()
    dialect = (
        strict_dialect(separator)
        if multiline
        else core.Dialect(separator, width, core.Dialect.ANY_COLUMN)
    )
    # A quoted cell that runs past the sample is no fault, unless it leaves next to nothing.
    rows = _filled(core.split_rows(text, 1, is_whole, dialect))
    if len(rows) < 3 and not is_whole:
        rows = _filled(core.split_rows(text, 1, True, dialect))
    return Sample(separator, rows)


def strict_dialect(separator: str) -> core.Dialect:
    """Gives the dialect in which no line is a whole row, so that all quotes count."""
    return core.Dialect(separator, 0, core.Dialect.NO_COLUMN)


def _filled(found: core.TableRows) -> list[Row]:
    """Drops the rows of Unicode white space, which the core keeps. A lone "" is a missing value."""
    rows = map(Row._make, found.rows())
    return [row for row in rows if row.cells == [""] or any(map(str.strip, row.cells))]


@dataclass(frozen=True)
class Grid:
    """Reads the rows below a table's header, whether they hold trees or text."""

    layout: Layout
    batcher: Batcher
    separator: str = ""  # a spreadsheet has none

    def trees(self, source: Source, crew: Crew) -> Iterator[Step]:
        """Reads a file's trees. The core takes each stretch whose rows are all plain by itself."""
        has_long_cells = any(row.lines_spanned > 1 for row in self.layout.sample)
        rows = WholeRows(source, self._parse)
        for stretch in stretches(source, quoted=has_long_cells):
            yield self._batches(rows.start(stretch, crew)), len(stretch.text)

    def _parse(
        self, text: bytes, line: int, is_last: bool
    ) -> tuple[core.Piece | core.TableRows, int]:
        """Splits the rows, and reads their trees too if all are plain."""
        (rows, used), options = self._split(text, line, is_last), self.batcher.options
        plain = core.read_plain_trees(
            rows, self._dialect(), self.batcher.origin, options.combining, options.unlabelled
        )
        return plain or rows, used

    def _batches(self, parsed: Iterable[core.Piece | core.TableRows]) -> Iterator[Treebank]:
        batcher, layout = self.batcher, self.layout
        names = [name for i, name in enumerate(layout.names) if i != layout.tree_column]
        for found in parsed:
            if isinstance(found, core.TableRows):
                yield from batcher.of_records(self.records(_filled(found)), spans_lines=True)
                continue
            packed = names, found.take_cells(), layout.is_guarded
            for batch in batcher.of_native(found, functools.partial(_unpacked, *packed)):
                batch._by_column = functools.partial(_columns, *packed)
                yield batch

    def rows(self, source: Source) -> Iterator[Row]:
        return (row for found in whole_rows(source, self._split) for row in _filled(found))

    def records(self, rows: Iterable[Row]) -> Iterator[Record]:
        """Names the cells of the rows of data, and warns of the other rows.

        In a single column of text, a blank line between rows is a row with no text.
        """
        batcher, names, of_text = self.batcher, self.layout.names, self.layout.tree_column is None
        next_line, blanks = None, list[int]()
        opened: list[str] = []  # the row above, if it left a quotation mark open
        for row in rows:
            between = range(next_line or row.line, row.line)
            if of_text and len(names) == 1:
                yield from (Record(line, {names[0]: ""}) for line in between)
            elif of_text:
                blanks += between
            if opened and (len(row.cells) < len(names) or not _is_like(row.cells[0], opened[0])):
                raise InputError(
                    f"{batcher.place(row.line)}: this may be more of the quoted text above; if so, "
                    "give --multiline, or if not, put that text in quotes and double its own"
                )
            opened = row.cells if of_text and self._leaves_quote_open(row) else []
            if opened:
                cause = "took an unclosed quotation mark for plain text; --multiline trusts it"
                batcher.warn(batcher.place(row.line), cause)
            if passed := self._why_no_data(row):
                batcher.warn(batcher.place(row.line), passed)
            else:
                yield self._record(row)
            next_line = row.line + row.lines_spanned
        if blanks:
            skipped = count(len(blanks), "blank row")
            notice(f"{batcher.name}: passed over {skipped}, from {batcher.unit} {blanks[0]}")

    def _leaves_quote_open(self, row: Row) -> bool:
        """Whether a line of TSV was taken for a row although its last cell opens a quotation."""
        if self.separator != "\t" or row.lines_spanned > 1 or self.batcher.options.multiline:
            return False
        return row.cells[-1].startswith('"') and row.cells[-1].count('"') % 2 == 1

    def _split(self, text: bytes, line: int, is_last: bool) -> tuple[core.TableRows, int]:
        """Splits the whole rows of data at the start of `text`, and says where they end."""
        above = max(self.layout.first_line - line, 0)
        match = re.match(rb"(?:[^\n]*\n){0,%d}" % above, text)
        start = match.end() if match else 0
        rest = text[start:] if text.count(b"\n", 0, start) == above else b""
        dialect = (
            strict_dialect(self.separator) if self.batcher.options.multiline else self._dialect()
        )
        found = core.split_rows(rest, line + above, is_last, dialect)
        return found, start + found.bytes_read

    def _dialect(self) -> core.Dialect:
        column = self.layout.tree_column
        column = core.Dialect.NO_COLUMN if column is None else column
        return core.Dialect(self.separator, len(self.layout.names), column)

    def _why_no_data(self, row: Row) -> str | None:
        """Describes a row that is a repeated header, a rule or a comment."""
        header, names, column = self.layout.header, self.layout.names, self.layout.tree_column
        filled = [cell.strip().lstrip("\ufeff") for cell in row.cells if cell.strip()]
        if not filled or row.lines_spanned > 1:
            return None
        is_wide = len(names) > 1
        if (is_wide or column is not None) and filled == list(filter(None, header)):
            return "skipped a repeated header"
        if is_wide and all(map(_RULE.fullmatch, filled)) and (len(filled) > 1 or "`" in filled[0]):
            return "skipped a row of rules"
        is_data = len(row.cells) == len(names)
        if column is not None:  # with a tree, or with a failed parse beside other cells
            has_failed = is_data and is_wide and not row.cells[column].strip()
            cells = row.cells[column:] or row.cells
            is_data = has_failed or any(may_be_tree(x) or core.is_failure_mark(x) for x in cells)
        if row.cells[0].startswith("# " if len(row.cells) > 1 else "#") and not is_data:
            return "passed over a comment"
        return None

    def _record(self, row: Row) -> Record:
        """Names a row's cells. It raises for a fault that may have swallowed other rows."""
        names, column = self.layout.names, self.layout.tree_column
        width = len(names)
        cells = row.cells if column is None else widened(row, column, width).cells
        fault = BADLY_QUOTED if row.is_badly_quoted else None
        is_short = len(cells) < (width if column is None else column + 1)
        if not fault and (is_short or any(map(str.strip, cells[width:]))):
            fault = f"the row has {count(len(cells), 'cell')} where the table has {width}"
            if not is_short and self.separator:
                fault += f"; a cell that holds {self.separator!r} needs quotes"
        if fault and row.lines_spanned > 1:
            raise InputError(f"{self.batcher.place(row.line)}: {fault}")
        if row.lines_spanned > 1 and not self.batcher.options.multiline:
            self._refuse_stray_quote(row)
        named = dict(zip(names, _restored(cells, self.layout.is_guarded), strict=False))
        if column is None:
            return Record(row.line, named, fault)
        line = row.line
        if row.lines_spanned > 1:
            line += sum(cell.count("\n") for cell in row.cells[:column])
        return Record(line, named, fault, named.pop(names[column], ""))

    @cached_property
    def _shapes(self) -> RowShapes:
        return RowShapes([row.cells for row in self.layout.sample], self.separator)

    def _refuse_stray_quote(self, row: Row) -> None:
        if self._shapes.has_swallowed_rows(row.cells):
            raise InputError(
                f"{self.batcher.place(row.line)}: a quotation mark opens a cell that runs to line "
                f"{row.line + row.lines_spanned - 1}, over lines that look like rows; if they are, "
                'put that text in quotes and write its own as "", or if not, give --multiline'
            )


def _is_like(cell: str, above: str) -> bool:
    """Whether two cells could be of one column: both are empty or not, and numbers or not."""
    return (bool(cell), cell.isdecimal()) == (bool(above), above.isdecimal())


def _restored(cells: Sequence[str], is_guarded: bool) -> Sequence[str]:
    return [unguarded(x) if x[:1] == "'" else x for x in cells] if is_guarded else cells


def _unpacked(names: list[str], cells: core.Cells, is_guarded: bool) -> list[Cells]:
    return [dict(zip(names, _restored(row, is_guarded), strict=True)) for row in cells.rows()]


def _columns(names: list[str], cells: core.Cells, is_guarded: bool) -> dict[str, Sequence[str]]:
    columns = (_restored(column, is_guarded) for column in zip(*cells.rows(), strict=True))
    return dict(zip(names, columns, strict=False))

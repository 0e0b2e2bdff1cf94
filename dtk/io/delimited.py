"""CSV and TSV: the separator, the header and the column of trees are found from the first rows."""

import contextlib
import importlib.util
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import NamedTuple

from dtk.base.errors import count, notice
from dtk.base.settings import number_in
from dtk.io.columns import (
    SAMPLE_ROWS,
    choose_column,
    is_tree,
    tree_columns,
    unique_names,
)
from dtk.io.headers import NAMES_TREES, Top, is_tree_like
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source

_SEPARATORS = "\t,;|"
_MAX_QUOTED = 1 << 27


def _own_csv_module() -> ModuleType:
    """The limit on a cell's length belongs to the module, and the program's own must not change."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_MAX_QUOTED)
    return module


_csv = _own_csv_module()


class Row(NamedTuple):
    line: int
    cells: list[str]
    fault: str | None = None
    lines_spanned: int = 1


class Layout(NamedTuple):
    separator: str
    names: list[str]  # empty strings if there is no header
    column: int
    first_line: int  # of the data


def split_rows(
    lines: Iterable[tuple[int, str]], separator: str, is_whole: Callable[[list[str]], bool]
) -> Iterator[Row]:
    """The rows that are not blank.

    Many TSV files have no quoting, and a text that starts with a quotation mark would swallow the
    rows after it. So quotes count only where they do not run from one line that `is_whole` into
    another.
    """
    remaining = iter(lines)
    put_back: deque[tuple[int, str]] = deque()

    def take() -> tuple[int, str] | None:
        return put_back.popleft() if put_back else next(remaining, None)

    def feed(taken: list[tuple[int, str]], whole: bool) -> Iterator[str]:
        length = 0
        while (length := length + len(taken[-1][1]) + 1) < _MAX_QUOTED:
            yield taken[-1][1] + "\n"
            if (following := take()) is None:
                return
            taken.append(following)
            if whole and is_whole(following[1].split(separator)):
                return

    while first := take():
        number, line = first
        row = Row(number, line.split(separator))
        if '"' in line and any(cell.lstrip(" ").startswith('"') for cell in row.cells):
            taken, whole = [first], is_whole(row.cells)
            reader = _csv.reader(
                feed(taken, whole), delimiter=separator, skipinitialspace=True, strict=True
            )
            try:
                quoted = Row(number, next(reader), None, len(taken))
            except (_csv.Error, StopIteration):
                quoted = Row(number, row.cells, "a quoted cell is not closed properly", len(taken))
            if quoted.fault and len(taken) == 1 and not whole:  # perhaps a space after the quote
                tight = re.sub(f'" +(?=[{separator}]|$)', '"', line)
                reader = _csv.reader(
                    [tight], delimiter=separator, skipinitialspace=True, strict=True
                )
                with contextlib.suppress(_csv.Error):
                    quoted = Row(number, next(reader))
            if whole and (quoted.fault or not is_whole(quoted.cells)):
                put_back.extendleft(reversed(taken[1:]))
            else:
                row = quoted
        # In a table of one column, pandas writes a missing value as two quotation marks.
        if line == '""' or any(cell.strip() for cell in row.cells):
            yield row


def sample(source: Source, options: Options) -> tuple[str, list[Row]]:
    """The separator that leaves the most trees whole, and the first rows under it."""
    head = list(enumerate(source.head(SAMPLE_ROWS), 1))
    likeliest = "," if (options.format or source.suffix[1:]) == "csv" else "\t"

    def has_tree(cells: list[str]) -> bool:
        return any(map(_is_bracketed, cells))

    def merit(candidate: tuple[str, list[Row]]) -> tuple[int, int, bool]:
        separator, rows = candidate
        trees = sum(any(is_tree(cell, options) for cell in row.cells) for row in rows)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and not row.fault)
        # Where no tree is whole, the shape decides, so that the error names the right cause.
        return trees, 0 if trees else max(widths.values(), default=0), separator == likeliest

    return max(((s, list(split_rows(head, s, has_tree))) for s in _SEPARATORS), key=merit)


def _find_layout(source: Source, options: Options) -> Layout | None:
    separator, rows = sample(source, options)
    if not rows:
        return None
    data = [row for row in rows if any(is_tree(cell, options) for cell in row.cells)] or rows
    width = Counter(len(row.cells) for row in data).most_common(1)[0][0]
    padded = [[*row.cells, *[""] * width][:width] for row in rows]
    found = tree_columns(list(zip(*padded, strict=True)))

    above = list(itertools.takewhile(lambda row: not any(map(is_tree_like, row.cells)), rows))
    for row in above:
        # A header is one name short if R wrote row names, or if the data end in a separator.
        if 1 < len(row.cells) == width - 1 and not any(map(str.isdecimal, row.cells)):
            has_last = any(cells[-1].strip() for cells in padded[len(above) :])
            row.cells.insert(0 if has_last else width, "")

    header: Row | None = None
    position = number_in(options.column)
    if isinstance(options.column, str) and position is None:
        wanted = options.column.strip().casefold()
        named = [row for row in above if wanted in (cell.strip().casefold() for cell in row.cells)]
        header = max(named, key=lambda row: sum(map(bool, row.cells)), default=None)
    certain = header is not None
    likeliest = found[0] if found else width
    guess = likeliest if position is None else position
    top = Top([row.cells for row in rows], guess, width) if guess < width else None
    if header is None and top and (index := top.header()) is not None:
        header = rows[index]
    names = [name.strip() for name in header.cells] if header else []
    names += [""] * (width - len(names))
    place = f"{source.name}, line {(header or rows[0]).line}"
    column = choose_column(place, names, found, options.column)

    if header:
        titles, first_line = rows.index(header), header.line + header.lines_spanned
        if not (certain or NAMES_TREES.search(names[column])):
            notice(f"{place}: took this for a header, with the trees under {names[column]!r}")
    else:
        titles = min(top.first_data_row() if top else 0, len(rows) - 1)
        first_line = rows[titles].line
    if titles:
        notice(f"{source.name}: skipped {count(titles, 'title row')} above the table")
    return Layout(separator, names, column, first_line)


def _is_bracketed(cell: str) -> bool:
    return cell.lstrip().startswith("(") and cell.rstrip().endswith(")")


def read_delimited(source: Source, options: Options) -> Iterator[Piece]:
    layout = _find_layout(source, options)
    records = _records(source, layout) if layout else ()
    return collect(records, f"{source.name}, line", options, spans_lines=True)


def _records(source: Source, layout: Layout) -> Iterator[Record]:
    column, width = layout.column, len(layout.names)
    names = unique_names(layout.names)

    def is_whole(cells: list[str]) -> bool:
        # Quoted text often holds commas, but seldom enough tabs to pass for a row.
        full = layout.separator == "\t" and 1 < width <= len(cells)
        return full or (column < len(cells) and _is_bracketed(cells[column]))

    lines = itertools.islice(source.lines(), layout.first_line - 1, None)
    for line, cells, fault, lines_spanned in split_rows(lines, layout.separator, is_whole):
        if not fault and (len(cells) <= column or any(map(str.strip, cells[width:]))):
            fault = f"the row has {count(len(cells), 'cell')} where the table has {width}"
            if len(cells) > width:
                fault += f"; a cell that holds {layout.separator!r} needs quotes"
        if fault and lines_spanned > 1:  # it may have swallowed other rows
            raise source.error(line, fault)
        others = dict(zip(names, cells, strict=False))
        tree = others.pop(names[column], "")
        if lines_spanned > 1:
            line += sum(cell.count("\n") for cell in cells[:column])
        yield Record(line, tree, fault, others)

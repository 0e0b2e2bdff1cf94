"""The one way into a table, of trees or of raw text, whatever its format."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dtk.base.errors import InputError, count, notice
from dtk.io import delimited
from dtk.io.columns import SAMPLE_ROWS, Cells, TableRow, names_in
from dtk.io.grid import Layout, Row, text_layout, tree_layout
from dtk.io.json_tables import is_json, json_rows, read_json
from dtk.io.options import Options
from dtk.io.parquet import parquet_rows, read_parquet
from dtk.io.pieces import Doubts, Piece, collect
from dtk.io.source import Source
from dtk.io.stretches import Grammar
from dtk.io.workbooks import workbook_rows

TABLE_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx")
TEXT_FORMATS = ("text", *TABLE_FORMATS)

# Zhang et al.'s files have no header, quote every cell, and start each row with its class's number.
_ZHANG_ROW = re.compile(r'"\d{1,2}",".*"')
_ZHANG_NAMES = {2: ("label", "text"), 3: ("label", "title", "text")}


@dataclass
class TextTable:
    names: list[str]
    head: list[Cells]  # the first rows
    rows: Iterator[TableRow]  # all of them


def typed_format(source: Source) -> str | None:
    """The format of a table that is not delimited text, by its content or else its suffix."""
    if source.is_parquet or source.suffix == ".parquet":
        return "parquet"
    if source.is_workbook:
        return "xlsx"
    if source.suffix in (".jsonl", ".ndjson"):
        return "jsonl"
    return "json" if is_json(source) else None


def read_tree_table(source: Source, format: str, options: Options) -> Grammar | Iterator[Piece]:
    if format == "parquet":
        return read_parquet(source, options)
    if format in ("json", "jsonl"):
        return read_json(source, options)
    if format == "xlsx":
        return _workbook_trees(source, options)
    sample = delimited.sample(source, format)
    if not sample.rows:
        return _nothing_below(source)
    layout = tree_layout(f"{source.name}, line", sample.separator, sample.rows, options.column)
    return delimited.DelimitedTrees(source.name, options, layout)


def _workbook_trees(source: Source, options: Options) -> Iterator[Piece]:
    if rows := workbook_rows(source):
        layout = tree_layout(f"{source.name}, row", "", rows[:SAMPLE_ROWS], options.column)
        data = [row for row in rows if row.line >= layout.first_line]
        if len(layout.names) == 1:  # where a failed parse leaves its row blank
            filled = {row.line: row for row in data}
            lines = range(layout.first_line, max(filled, default=0) + 1)
            data = [filled.get(line, Row(line, [""])) for line in lines]
        yield from collect(layout.records(data), layout.place, options)


def _nothing_below(source: Source) -> Iterator[Piece]:
    for number, line in source.lines():
        if line.strip(' \t,;|"'):
            raise source.error(number, f"the table must start in the first {SAMPLE_ROWS:,} lines")
    yield from ()


def read_text_table(source: Source, format: str | None, header: bool | None) -> TextTable:
    """With `header` None it is detected, and a doubtful case is an error."""
    format = format or typed_format(source) or _lines_or_table(source, header)
    rows: Iterator[TableRow]
    if format == "text":
        rows = (TableRow(number, {"text": line}) for number, line in source.lines())
    elif format == "parquet":
        rows = parquet_rows(source)
    elif format in ("json", "jsonl"):
        rows = map(_with_names, json_rows(source))
    elif format == "xlsx":
        rows = _workbook_texts(source, header)
    else:
        rows = _delimited_texts(source, format, header)
    first = list(itertools.islice(rows, SAMPLE_ROWS))
    if not first:
        raise InputError(f"{source.name}: it holds no text; it is empty, or has only a header")
    head = [row.cells for row in first if not row.fault]
    if not head:
        raise source.error(first[0].line, str(first[0].fault))
    return TextTable(names_in(head), head, itertools.chain(first, rows))


def read_document(source: Source) -> TextTable:
    """All of the file as one text."""
    row = TableRow(1, {"text": "\n".join(line for _, line in source.lines()).strip()})
    return TextTable(["text"], [row.cells], iter([row]))


def _with_names(row: TableRow) -> TableRow:
    return row._replace(cells={name or "text": value for name, value in row.cells.items()})


def _lines_or_table(source: Source, header: bool | None) -> str:
    if source.suffix in (".csv", ".tsv"):
        return source.suffix[1:]
    sample = delimited.sample(source, None)
    is_even = sample.evenness > 0.5 and not sample.is_punctuation and sample.has_codes
    if (sample.has_names and sample.evenness > 0.5) or (is_even and header is not None):
        return "tsv"
    if is_even and len(sample.rows) > 1:
        cause = f"{source.name}: its lines have {sample.separator!r} in them"
        if sample.evenness > 0.9:
            notice(f"{cause}, so it was read as a table; --format text reads each line as one text")
            return "tsv"
        notice(f"{cause}, but each was taken for one text; --format tsv reads a table")
    return "text"


def _workbook_texts(source: Source, header: bool | None) -> Iterator[TableRow]:
    if rows := workbook_rows(source):
        layout = text_layout(f"{source.name}, row", "", rows[:SAMPLE_ROWS], header)
        yield from _texts(layout, (row for row in rows if row.line >= layout.first_line))


def _delimited_texts(source: Source, format: str, header: bool | None) -> Iterator[TableRow]:
    sample = delimited.sample(source, format if source.suffix != ".csv" else "csv")
    if not sample.rows:
        return
    is_zhang = not header and _is_zhang(source, sample.rows)
    place, doubts = f"{source.name}, line", Doubts()
    layout = text_layout(place, sample.separator, sample.rows, False if is_zhang else header)
    if is_zhang:
        layout = replace(layout, names=_ZHANG_NAMES[len(layout.names)])

    def mended(row: Row) -> Row:
        last = row.cells[-1]
        if layout.separator == "\t" and last.startswith('"') and last.count('"') % 2:
            doubts.tell(f"{place} {row.line}", "took an unclosed quotation mark for plain text")
        if not is_zhang:  # which writes a line break as \n, or as a backslash alone
            return row
        return row._replace(cells=[re.sub(r"\\n?", " ", x.replace('\\"', '"')) for x in row.cells])

    yield from _texts(layout, map(mended, delimited.delimited_rows(source, layout)))


def _is_zhang(source: Source, rows: Sequence[Row]) -> bool:
    if len(rows[0].cells) not in _ZHANG_NAMES:
        return False
    if not all(_ZHANG_ROW.fullmatch(line) for line in source.head(200) if line):
        return False
    # An identifier, a label and a text have the same shape, but labels are not like titles.
    titles = [row.cells[1] for row in rows if len(row.cells) == 3]
    counts_rows = len(rows) > 1 and all(
        row.cells[0] == str(int(rows[0].cells[0]) + i) for i, row in enumerate(rows)
    )
    are_labels = counts_rows or 1 < len(set(titles)) <= len(titles) / 2
    return not titles or not are_labels or any(" " in title for title in titles[:100])


def _texts(layout: Layout, rows: Iterable[Row]) -> Iterator[TableRow]:
    """In a table of one column, a blank line between rows is a row with no text."""
    next_line, blanks, doubts = None, list[int](), Doubts()
    for row in rows:
        between = range(next_line or row.line, row.line)
        if len(layout.names) == 1:
            yield from (TableRow(line, {layout.names[0]: ""}) for line in between)
        else:
            blanks += between
        if cause := layout.passes_over(row):
            doubts.tell(f"{layout.place} {row.line}", cause)
        else:
            yield layout.named(row)
        next_line = row.line + row.lines_spanned
    if blanks:
        name, _, unit = layout.place.rpartition(", ")
        notice(f"{name}: passed over {count(len(blanks), 'blank row')}, from {unit} {blanks[0]}")

"""Tables of text that has no trees yet: CSV, TSV, JSON Lines, Parquet, or one text a line."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dtk.base.errors import InputError, count, import_extra, notice
from dtk.io.columns import SAMPLE_ROWS, find_name, unique_names
from dtk.io.delimited import Row, split_rows
from dtk.io.source import Source
from dtk.io.typed_tables import json_rows

FORMATS = ("text", "csv", "tsv", "jsonl", "parquet")
TEXT_NAMES = ("text", "sentence", "review", "content", "question", "body", "description")
LABEL_NAMES = ("label", "class", "target", "category", "sentiment", "labels")

Cells = dict[str, Any]
# Zhang et al.'s files have no header, quote every cell, and start each row with its class's number.
_ZHANG_ROW = re.compile(r'"\d{1,2}",".*"')
_ZHANG_NAMES = {2: ["label", "text"], 3: ["label", "title", "text"]}


@dataclass
class TextTable:
    names: list[str]
    head: list[Cells]  # the first rows
    rows: Iterator[tuple[int, Cells]]  # all of them, each with its line


def read_table(source: Source, format: str | None, header: bool | None) -> TextTable:
    """With `header` None it is detected, and a doubtful case is an error."""
    format = format or _detect(source)
    rows: Iterator[tuple[int, Cells]]
    if format == "text":
        rows = ((number, {"text": line}) for number, line in source.lines())
    elif format in ("csv", "tsv"):
        rows = _delimited(source, format, header)
    else:
        rows = _jsonl(source) if format == "jsonl" else _parquet(source)
    head = list(itertools.islice(rows, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{source.name}: it holds no text")
    if format == "text" and all("\t" in cells["text"] for _, cells in head):
        notice(f"{source.name}: took each line for one text; --format tsv reads a table")
    names = list(dict.fromkeys(name for _, cells in head for name in cells))
    return TextTable(names, [cells for _, cells in head], itertools.chain(head, rows))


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
    if not choices:
        raise InputError(f"{place}: there is no column for the text")
    longest = max(choices, key=lambda name: sum(len(_as_text(row.get(name))) for row in head))
    body = named(choices, TEXT_NAMES)
    chosen = list(filter(None, [named(choices, ["title"]), body])) if body else [longest]
    if len(choices) > 1 and (not body or longest not in chosen):
        notice(f"{place}: took the text from {chosen[-1]!r}; --text-column names another")
    return chosen


def named(names: Sequence[str], usual: Sequence[str]) -> str | None:
    return next((name for wanted in usual for name in names if name.casefold() == wanted), None)


def find_column(place: str, names: Sequence[str], wanted: str) -> str:
    index = find_name(names, wanted)
    if index is None:
        choices = ", ".join(map(repr, names))
        raise InputError(f"{place}: there is no column {wanted!r}; the choices are {choices}")
    return names[index]


def _detect(source: Source) -> str:
    if source.is_parquet:
        return "parquet"
    if source.suffix[1:] in FORMATS:
        return source.suffix[1:]
    is_json = source.suffix in (".json", ".ndjson") or re.match(
        r'\s*\{\s*"', "".join(source.head(1))
    )
    return "jsonl" if is_json else "text"


def _delimited(source: Source, format: str, header: bool | None) -> Iterator[tuple[int, Cells]]:
    lines = list(enumerate(source.head(200), 1))
    tabs = next((line.count("\t") for _, line in lines if line.strip()), 0)

    def is_whole(cells: list[str]) -> bool:
        # As in a table of trees, a quotation mark in a TSV file may be plain text.
        return format == "tsv" and 0 < tabs < len(cells)

    def evenness(separator: str) -> int:
        widths = [len(row.cells) for row in split_rows(lines, separator, is_whole)]
        return widths.count(widths[0]) if widths and widths[0] > 1 else 0

    separator = "\t" if format == "tsv" else max(",;\t", key=evenness)
    head = list(split_rows(lines, separator, is_whole))
    if not head:
        return
    width = len(head[0].cells)
    is_zhang = (
        not header and width in _ZHANG_NAMES and all(_ZHANG_ROW.fullmatch(x) for _, x in lines if x)
    )
    has_header = _is_header(source, head) if header is None and not is_zhang else bool(header)
    names = [cell.strip() if has_header else "" for cell in head[0].cells]
    names = _ZHANG_NAMES[width] if is_zhang else unique_names(names)
    rows = _with_blanks(source, split_rows(source.lines(), separator, is_whole), width)
    doubtful = None
    for line, cells, fault, _ in itertools.islice(rows, 1 if has_header else 0, None):
        if not fault and (len(cells) < width or any(map(str.strip, cells[width:]))):
            fault = f"the row has {count(len(cells), 'cell')} where the table has {width}"
            if len(cells) > width:
                fault += f"; a cell that holds {separator!r} needs quotes"
        if fault:
            raise source.error(line, fault)
        if is_zhang:  # which writes a line break as \n, or as a backslash alone
            cells = [re.sub(r"\\n?", " ", cell.replace('\\"', '"')) for cell in cells]
        if format == "tsv" and cells[-1].startswith('"') and cells[-1].count('"') % 2:
            doubtful = doubtful or line
        yield line, dict(zip(names, cells, strict=False))
    if doubtful:
        notice(f"{source.name}, line {doubtful}: took an unclosed quotation mark for plain text")


def _with_blanks(source: Source, rows: Iterator[Row], width: int) -> Iterator[Row]:
    """In a table of one column, a blank line between rows is a row with no text."""
    next_line, passed = None, list[int]()
    for row in rows:
        blanks = range(next_line or row.line, row.line)
        if width == 1:
            yield from (Row(line, [""]) for line in blanks)
        else:
            passed += blanks
        yield row
        next_line = row.line + row.lines_spanned
    if passed:
        notice(
            f"{source.name}: passed over {count(len(passed), 'blank row')}, from line {passed[0]}"
        )


def _is_header(source: Source, head: list[Row]) -> bool:
    first = [cell.strip() for cell in head[0].cells]
    below = [
        [row.cells[i].strip() for row in head[1:] if i < len(row.cells)] for i in range(len(first))
    ]
    is_usual = bool(named(first, [*TEXT_NAMES, *LABEL_NAMES]))
    looks_like_names = all(re.fullmatch(r"([^\W\d][\w.-]*( [\w:-]+){0,3})?", x) for x in first)
    if is_usual and looks_like_names and len(first) == 1:
        return True
    if any(_is_number(x) and not is_usual for x in first):
        return False
    columns = list(zip(first, below, strict=True))
    if any(
        x and cells and not _is_number(x) and all(map(_is_number, cells)) for x, cells in columns
    ):
        return True
    recurs = any(x and x in cells for x, cells in columns)
    if is_usual and looks_like_names and not recurs:
        return True
    if looks_like_names or (is_usual and not recurs):
        raise source.error(head[0].line, "this may be a header; say --header or --no-header")
    return False


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.\d+)?", cell))


def _jsonl(source: Source) -> Iterator[tuple[int, Cells]]:
    for number, row in json_rows(source):
        if isinstance(row, str):
            raise source.error(number, row)
        yield number, {name or "text": value for name, value in row.items()}


def _parquet(source: Source) -> Iterator[tuple[int, Cells]]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    try:
        batches = parquet.ParquetFile(source.stream).iter_batches(SAMPLE_ROWS)
        yield from enumerate(row for batch in batches for row in batch.to_pylist())
    except ValueError as error:
        raise InputError(f"{source.name}: it is not a sound Parquet file: {error}") from None

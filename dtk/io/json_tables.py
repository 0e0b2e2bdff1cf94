"""JSON Lines, and JSON documents that hold a table."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dtk.base.errors import InputError
from dtk.io.cells import holds_trees, text_and_fault
from dtk.io.columns import (
    SAMPLE_ROWS,
    TableRow,
    choose_column,
    names_in,
    tree_columns,
    unique_names,
)
from dtk.io.corenlp import is_corenlp_document, sentence_record
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source
from dtk.io.stretches import Progress, RowGrammar

_SPACE = re.compile(r"[ \t\n]*")
_SEPARATOR = re.compile(r"[ \t\n]*,?[ \t\n]*")
_WRAPPERS = ("data", "rows", "records", "items", "examples", "sentences")
_decode = json.JSONDecoder().raw_decode

_Numbered = Iterator[tuple[int, Any]]


def is_json(source: Source) -> bool:
    first = source.first_line()
    if first == "[" and source.suffix != ".json":
        return "".join(source.head(3)).replace(" ", "").startswith(("[{", '["', "[\t"))
    return bool(re.match(r'(\[\s*)?\{\s*("|$)', first)) or (
        source.suffix == ".json" and first.startswith(("[", '"'))
    )


def json_rows(source: Source) -> Iterator[TableRow]:
    """A bare string or array is one unnamed column."""
    if _is_document(source):
        return (_row(line, value) for line, value in _document_values(source))
    return _line_rows(source.lines())


def read_json(source: Source, options: Options) -> "JsonLines | Iterator[Piece]":
    if not _is_document(source):
        # The last line of the head may be cut short.
        head = list(_line_rows(enumerate(source.head(SAMPLE_ROWS), 1)))
        return JsonLines(source.name, options, _tree_name(source, head, options))
    rows = json_rows(source)
    head = list(itertools.islice(rows, SAMPLE_ROWS))
    name = _tree_name(source, head, options)
    records = _records(itertools.chain(head, rows), name, options)
    return collect(records, f"{source.name}, line", options)


@dataclass(frozen=True)
class JsonLines(RowGrammar):
    tree_name: str | None  # None for CoreNLP's documents

    def read(self, text: bytes, first_line: int, *, last: bool) -> Progress:
        end = len(text) if last else text.rfind(b"\n") + 1
        rows = _line_rows(enumerate(text[:end].decode().split("\n"), first_line))
        records = _records(rows, self.tree_name, self.options)
        return Progress(collect(records, f"{self.name}, line", self.options), end, self)


def _tree_name(source: Source, head: list[TableRow], options: Options) -> str | None:
    objects = [row.cells for row in head if not row.fault]
    if head and head[0].fault and (options.on_error == "raise" or not objects):
        raise source.error(head[0].line, head[0].fault)
    names = names_in(objects)
    found = tree_columns([[row.get(name) for row in objects] for name in names])
    if not objects or (not found and any(map(is_corenlp_document, objects))):
        return None
    return names[choose_column(f"{source.name}, line {head[0].line}", names, found, options.column)]


def _records(rows: Iterable[TableRow], name: str | None, options: Options) -> Iterator[Record]:
    for line, cells, fault in rows:
        if fault:
            yield Record(line, fault=fault)
        elif name is None and is_corenlp_document(cells):
            for sentence in cells["sentences"]:
                yield sentence_record(line, cells, sentence, options.centred)
        elif name is None:
            yield Record(line, fault="the object has no parsed sentences")
        elif name not in cells:
            yield Record(line, fault=f"the object has no {name!r}", columns=cells)
        else:
            yield Record(line, *text_and_fault(cells.pop(name)), cells)


def _row(line: int, value: Any) -> TableRow:
    if isinstance(value, list) and _are_cells(value):
        value = dict(zip(unique_names([""] * len(value)), value, strict=True))
    return TableRow(line, value if isinstance(value, dict) else {"": value})


def _are_cells(items: list[Any]) -> bool:
    """As against the trees, the sentences or the words of one example."""
    strings = [item for item in items if isinstance(item, str)]
    if any(isinstance(item, int | float) and item == item for item in items):
        return True
    if any(map(holds_trees, strings)):
        return any(item and "(" not in item for item in strings)
    return len({" " in item for item in strings if item[-1:] not in ".!?" or " " in item}) == 2


def _line_rows(lines: Iterable[tuple[int, str]]) -> Iterator[TableRow]:
    for number, line in lines:
        if not line.strip():
            continue
        try:
            yield _row(number, json.loads(line))
        except (ValueError, RecursionError) as error:
            cause = f"the line is not one JSON value: {getattr(error, 'msg', error)}"
            yield TableRow(number, {}, cause)


def _is_document(source: Source) -> bool:
    """As against JSON Lines, where one line may also hold an example of several trees."""
    filled = [line.strip() for line in source.head(20) if line.strip()]
    if not filled or re.match(r"\[\s*(\{|$)|\{$", filled[0]):
        return bool(filled)
    if source.suffix in (".jsonl", ".ndjson"):
        return False
    is_whole = not next(_line_rows([(1, filled[0])])).fault
    return len(filled) == 1 or (not is_whole and filled[0][-1] in ",[{")


def _document_values(source: Source) -> _Numbered:
    """Each row's line and value. Several documents may follow each other."""
    text = b"".join(source.blocks()).decode()
    line, counted = 1, 0
    try:
        for at, value in _top_values(text):
            line, counted = line + text.count("\n", counted, at), at
            yield line, value
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"the file is not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        if isinstance(error, InputError):
            raise
        raise source.error(line, f"the JSON from here on cannot be read: {error}") from None


def _top_values(text: str) -> _Numbered:
    """Each row's place in the text, and its value."""
    at = _skip(_SPACE, text, 0)
    while at < len(text):
        value, end = _decode(text, at)
        if isinstance(value, list):
            yield from _elements(text, at)
        elif isinstance(value, dict):
            yield from _rows_in_object(text, at, value)
        else:
            yield at, value
        at = _skip(_SPACE, text, end)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _elements(text: str, at: int) -> _Numbered:
    """Of the sound array that opens `at`."""
    at = _skip(_SPACE, text, at + 1)
    while text[at] != "]":
        value, end = _decode(text, at)
        yield at, value
        at = _skip(_SEPARATOR, text, end)


def _member(text: str, at: int, name: str) -> int:
    """Where the value of `name` starts, in the sound object that opens `at`."""
    at, found = _skip(_SPACE, text, at + 1), at
    while text[at] != "}":
        key, at = _decode(text, at)
        at = _skip(_SPACE, text, text.index(":", at) + 1)
        found = at if key == name else found
        at = _skip(_SEPARATOR, text, _decode(text, at)[1])
    return found


def _rows_in_object(text: str, at: int, value: dict[str, Any]) -> _Numbered:
    """An object is one row, unless it wraps the rows or is one of pandas' other layouts."""
    if is_corenlp_document(value):
        for place, sentence in _elements(text, _member(text, at, "sentences")):
            yield place, {**value, "sentences": [sentence]}
    elif _is_list_of(list, list(value.values())) and _are_columns(value):
        for cells in zip(*value.values(), strict=True):
            yield at, dict(zip(value, cells, strict=True))
    elif value and all(map(str.isdecimal, value)):  # by pandas' index
        yield from ((at, cells) for cells in value.values())
    elif any(name in ("text", "sentence") or holds_trees(x) for name, x in _plain(value)):
        yield at, value
    elif isinstance(value.get("columns"), list) and _is_list_of(list, value.get("data")):
        names = list(map(str, value["columns"]))
        for place, cells in _elements(text, _member(text, at, "data")):
            yield place, dict(zip(names, cells, strict=True))
    elif wrapper := next((name for name in _WRAPPERS if _is_list_of(dict, value.get(name))), None):
        yield from _elements(text, _member(text, at, wrapper))
    elif _is_list_of(dict, list(value.values())):
        yield from ((at, cells) for cells in _transposed(value))
    else:
        yield at, value


def _are_columns(lists: dict[str, list[Any]]) -> bool:
    has_one_length = len(set(map(len, lists.values()))) == 1
    return has_one_length and not any(name in lists for name in _WRAPPERS)


def _plain(value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((name, x) for name, x in value.items() if isinstance(x, str) or _is_list_of(str, x))


def _transposed(columns: dict[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for key in names_in(columns.values()):
        yield {name: column.get(key) for name, column in columns.items()}


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)

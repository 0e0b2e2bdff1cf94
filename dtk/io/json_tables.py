"""JSON Lines, and JSON documents that hold a table."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dtk.base.errors import InputError
from dtk.io.batches import Batcher, Record, record_of_cell
from dtk.io.cells import SAMPLE_ROWS, LateNames, holds_trees, tree_columns, unique_names
from dtk.io.corenlp import is_corenlp_document, sentence_record
from dtk.io.source import Source
from dtk.io.stretches import lines_of
from dtk.io.word_lists import has_word_lists, read_word_lists
from dtk.trees.treebank import Treebank, names_in

_SPACE = re.compile(r"[ \t\n]*")
_SEPARATOR = re.compile(r"[ \t\n]*,?[ \t\n]*")
_WRAPPERS = ("data", "rows", "records", "items", "examples", "sentences")
_decode = json.JSONDecoder().raw_decode

_Numbered = Iterator[tuple[int, Any]]


def json_rows(source: Source, *, only_head: bool = False) -> Iterator[Record]:
    """Gives a row for each value. A bare string, or an array of one example, is an unnamed column.

    The first rows decide whether all arrays are rows of cells. `only_head` uses none of them up.
    """
    if is_document(source):
        values = _document_values(source)
    else:
        values = _line_values(
            enumerate(source.whole_head(SAMPLE_ROWS), 1) if only_head else lines_of(source)
        )
    head = list(itertools.islice(values, SAMPLE_ROWS))
    votes = [_are_cells(value) for _, value in head if isinstance(value, list)]
    arrays_are_rows = any(votes) and 2 * sum(votes) >= len(votes)
    names = LateNames()
    for line, value in head if only_head else itertools.chain(head, values):
        if isinstance(value, InputError):
            yield Record(line, {}, str(value))
        elif isinstance(value, dict) and (cause := names.add(value)):
            raise source.error(line, cause)
        elif isinstance(value, list) and arrays_are_rows:
            yield Record(line, dict(zip(unique_names([""] * len(value)), value, strict=True)))
        else:
            yield Record(line, value if isinstance(value, dict) else {"": value})


def read_json(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    """Reads a table of trees, or CoreNLP's documents."""
    rows, options = json_rows(source), batcher.options
    head = list(itertools.islice(rows, SAMPLE_ROWS))
    objects = [row.cells for row in head if not row.fault]
    if head and head[0].fault and (options.on_error == "raise" or not objects):
        raise source.error(head[0].line, head[0].fault)
    names, name = names_in(objects), None
    found = tree_columns([[row.get(name) for row in objects] for name in names])
    if not found and options.column is None and any(map(has_word_lists, objects)):
        return read_word_lists(itertools.chain(head, rows), batcher)
    if objects and (found or not any(map(is_corenlp_document, objects))):
        name = names[batcher.choose_trees(batcher.place(head[0].line), names, found)]
    return batcher.of_records(_with_trees(itertools.chain(head, rows), name, options.centred))


def _with_trees(rows: Iterable[Record], name: str | None, centred: bool) -> Iterator[Record]:
    """Takes each row's tree from the column `name`, or with None from CoreNLP's sentences."""
    for row in rows:
        line, cells = row.line, row.cells
        if row.fault:
            yield row
        elif name is None and is_corenlp_document(cells):
            for sentence in cells["sentences"]:
                yield sentence_record(line, cells, sentence, centred)
        elif name is None:
            yield Record(line, {}, "the object has no parsed sentences")
        elif name not in cells:
            yield Record(line, cells, f"the object has no {name!r}")
        else:
            yield record_of_cell(line, cells, cells.pop(name))


def _are_cells(items: list[Any]) -> bool:
    """Whether an array is a row's cells, and not the trees, sentences or words of one example."""
    strings = [item for item in items if isinstance(item, str)]
    if any(isinstance(item, int | float) and item == item for item in items):
        return True
    if any(map(holds_trees, strings)):
        return any(item and "(" not in item for item in strings)
    return len({" " in item for item in strings if item[-1:] not in ".!?" or " " in item}) == 2


def _line_values(lines: Iterable[tuple[int, str]]) -> _Numbered:
    """Decodes each line that is not blank. A bad one gives its error as its value."""
    for number, line in lines:
        if not line.strip():
            continue
        try:
            yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = f"the line is not one JSON value: {getattr(error, 'msg', error)}"
            yield number, InputError(cause)


def is_document(source: Source) -> bool:
    """Whether the file is a JSON document, and not JSON Lines."""
    filled = [line.strip() for line in source.whole_head(20) if line.strip()]
    is_named_lines = source.suffix in (".jsonl", ".ndjson")
    if not filled or (len(filled) == 1 and not is_named_lines):
        return bool(filled)
    if re.match(r"\[\s*(\{|$)|\{$", filled[0]):  # unless it is Stanza's words of one sentence
        return not has_word_lists({"": next(_line_values([(1, filled[0])]))[1]})
    # A document's first value goes on below its first line, and has no fault up to there.
    top = "\n".join(filled[:3])
    try:
        return _decode(top)[1] > len(filled[0])
    except json.JSONDecodeError as error:
        return error.pos == len(top) and len(filled) > 2
    except (ValueError, RecursionError):
        return False


def _document_values(source: Source) -> _Numbered:
    """Gives each row's line and value. Several documents may follow each other."""
    text = source.text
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
    """Gives each row's place in the text, and its value."""
    at = _skip(_SPACE, text, 0)
    while at < len(text):
        value, end = _decode(text, at)
        if isinstance(value, list) and not has_word_lists({"": value}):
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
    """Gives the place and the value of each element of the sound array that opens `at`."""
    at = _skip(_SPACE, text, at + 1)
    while text[at] != "]":
        value, end = _decode(text, at)
        yield at, value
        at = _skip(_SEPARATOR, text, end)


def _member(text: str, at: int, name: str) -> int:
    """Finds where the value of `name` starts, in the sound object that opens `at`."""
    at, found = _skip(_SPACE, text, at + 1), at
    while text[at] != "}":
        key, at = _decode(text, at)
        at = _skip(_SPACE, text, text.index(":", at) + 1)
        found = at if key == name else found
        at = _skip(_SEPARATOR, text, _decode(text, at)[1])
    return found


def _rows_in_object(text: str, at: int, value: dict[str, Any]) -> _Numbered:
    """Gives an object as one row, unless it wraps the rows or has one of pandas' layouts."""
    if is_corenlp_document(value):
        for place, sentence in _elements(text, _member(text, at, "sentences")):
            yield place, {**value, "sentences": [sentence]}
    elif has_word_lists(value) and not any(_is_list_of(list, x) for x in value.values()):
        yield at, value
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
    rows: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        for key, cell in column.items():
            rows.setdefault(key, {})[name] = cell
    return iter(rows.values())


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)

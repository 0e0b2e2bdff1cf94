"""Python objects as rows: one tree, a sequence of them, or a data frame."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import starmap
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.io.batches import Batcher, Record
from dtk.io.cells import SAMPLE_ROWS, brackets_in, tree_columns
from dtk.io.options import Options
from dtk.io.word_lists import has_word_lists, read_word_lists
from dtk.trees.foreign import is_single, print_object
from dtk.trees.tree import Printed, Tree, add_printed, add_text, print_row, print_tree, side_by_side
from dtk.trees.treebank import Cells, Treebank, is_missing, rows_of


def columns_in(objects: Any) -> dict[str, Any]:
    """Gives each column of a data frame, by name. Anything else is one column, with no name.

    A frame is whatever names its columns and gives each by its name, as those of pandas, polars,
    Arrow and Hugging Face do. Their cells become Python's objects only in `cells_in`.
    """
    if is_single(objects):
        return {"": [objects]}
    if hasattr(objects, "collect"):
        raise InputError("the frame is lazy; call its collect() first")
    if (names := getattr(objects, "column_names", getattr(objects, "columns", None))) is None:
        if isinstance(objects, bytes | Mapping | Set) or not isinstance(objects, Iterable):
            kind = type(objects).__name__
            raise InputError(f"expected a tree or a sequence of trees, not {kind}")
        return {"": _listed(objects)}
    if len({*map(str, names)}) < len(names):
        raise InputError("the table: several of its columns have the same name")
    # A pandas column may change later, and is sliced by position only through `iloc`.
    columns = {str(name): objects[name] for name in names}
    return {name: x.copy().iloc if hasattr(x, "iloc") else x for name, x in columns.items()}


def cells_in(columns: dict[str, Any], start: int = 0, stop: int | None = None) -> list[Cells]:
    """Converts some rows of a frame's columns."""
    return rows_of({name: _listed(column[start:stop]) for name, column in columns.items()})


def _listed(column: Any) -> list[Any]:
    convert = getattr(column, "to_pylist", getattr(column, "to_list", None))
    return list(convert() if convert else column)


def read_objects(columns: dict[str, Any], batcher: Batcher) -> Iterator[Treebank]:
    """Reads the column of trees, and keeps the others beside it."""
    name, names = "", list(columns)
    if names != [""]:
        found = tree_columns([_listed(column[:SAMPLE_ROWS]) for column in columns.values()])
        if not found and batcher.options.column is None and _has_word_lists(columns):
            yield from read_word_lists(starmap(Record, enumerate(cells_in(columns))), batcher)
            return
        name = names[batcher.choose_trees("the table", names, found)]
    others = {other: column for other, column in columns.items() if other != name}
    items, start = enumerate(_listed(columns[name][:])), 0
    for batch in batcher.of_records(_record(row, item, batcher.options) for row, item in items):
        cells = functools.partial(cells_in, others, start, start + len(batch))
        yield Treebank(batch._forest, batch._errors, cells) if others else batch
        start += len(batch)


def _has_word_lists(columns: dict[str, Any]) -> bool:
    return any(map(has_word_lists, cells_in(columns, 0, SAMPLE_ROWS)))


def _record(index: int, item: Any, options: Options) -> Record:
    """Makes the row of one object."""
    if isinstance(item, str):
        return Record(index, {}, None, item)
    if isinstance(item, Tree):
        return Record(index, {}, None, print_tree(item), core.Combine.sum)
    # An item that is a list is one example of several trees.
    several = not is_single(item) and (
        isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0
    )
    parts = list(item) if several else [item]
    try:
        printed = side_by_side(_printed(part, options) for part in parts)
    except InputError as error:
        return Record(index, {}, str(error))
    if not options.unlabelled and all(isinstance(part, str) for part in parts):
        text = " ".join(map(brackets_in, parts))  # to be checked as any text is
        return Record(index, {}, tree=text)
    return Record(index, {}, tree=printed)


def _printed(item: Any, options: Options) -> Printed:
    """Prints one object as the options say, so that it can stand beside others in a row."""
    if is_missing(item):
        return Printed("()")  # a failed parse
    forest = core.Forest()
    if isinstance(item, str):
        fault = add_text(forest, brackets_in(item), "", 0, core.Combine.sum, options.unlabelled)
    else:
        printed = print_object(item, options.centred)
        if not (options.centred and printed.text and printed.marks is None):
            return printed
        fault = add_printed(forest, printed, "", 0, core.Combine.sum)
    if fault:
        raise InputError(fault[1])
    if options.centred and (misfits := core.centre_rows(forest, 0)):
        raise InputError(misfits[0][1])
    return print_row(forest, 0)

"""Python objects as rows: one tree, a sequence of them, or a data frame."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.io.batches import Batcher, Record
from dtk.io.cells import SAMPLE_ROWS, brackets_in, tree_columns
from dtk.io.options import Options
from dtk.trees.foreign import is_single, print_object
from dtk.trees.printed import Printed, print_row, side_by_side
from dtk.trees.tree import Tree, add_text, print_tree
from dtk.trees.treebank import Treebank, is_missing, unpacking


def columns_in(objects: Any) -> dict[str, list[Any]]:
    """Lists each column of a data frame. Anything else is one column, whose name is empty.

    A frame is whatever names its columns and gives each by its name, as those of pandas, polars,
    Arrow and Hugging Face do.
    """
    if is_single(objects):
        return {"": [objects]}
    if hasattr(objects, "collect"):
        raise InputError("the frame is lazy; call its collect() first")
    if (names := getattr(objects, "column_names", getattr(objects, "columns", None))) is None:
        return {"": _listed(objects)}
    if len({*map(str, names)}) < len(names):
        raise InputError("the table: several of its columns have the same name")
    return {str(name): _listed(objects[name]) for name in names}


def _listed(column: Any) -> list[Any]:
    if isinstance(column, bytes | Mapping | Set) or not isinstance(column, Iterable):
        raise InputError(f"expected a tree or a sequence of trees, not {type(column).__name__}")
    convert = getattr(column, "to_pylist", getattr(column, "to_list", None))
    try:
        return list(convert() if convert else column)
    except OverflowError as error:  # not every Arrow value has a Python form
        raise InputError(f"a cell of the table cannot be read: {error}") from None


def read_objects(columns: dict[str, list[Any]], batcher: Batcher) -> Iterator[Treebank]:
    """Reads the column of trees, and keeps the others beside it."""
    name, names = "", list(columns)
    if names != [""]:
        found = tree_columns([cells[:SAMPLE_ROWS] for cells in columns.values()])
        name = names[batcher.choose_trees("the table", names, found)]
    records = (_record(index, item, batcher.options) for index, item in enumerate(columns[name]))
    start = 0
    for batch in batcher.of_records(records):
        end = start + len(batch)
        others = {other: cells[start:end] for other, cells in columns.items() if other != name}
        yield Treebank(batch._forest, batch._errors, unpacking(others)) if others else batch
        start = end


def _record(index: int, item: Any, options: Options) -> Record:
    if isinstance(item, str):
        return Record(index, {}, tree=item)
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
    if is_missing(item):
        return Printed("()")  # a failed parse
    if isinstance(item, str):
        return _reprinted(brackets_in(item), options)
    printed = print_object(item, options.centred)
    needs_centring = options.centred and printed.text and printed.marks is None
    if not needs_centring:
        return printed
    return _reprinted(printed.text, options)._replace(is_reordered=printed.is_reordered)


def _reprinted(text: str, options: Options) -> Printed:
    forest = core.Forest()
    if fault := add_text(forest, text, "", 0, core.Combine.sum, options.unlabelled):
        raise InputError(fault[1])
    if options.centred and (misfits := core.centre_rows(forest, 0)):
        raise InputError(misfits[0][1])
    return print_row(forest, 0)

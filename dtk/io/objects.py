"""Python objects as a forest: one tree, a sequence of them, or a column of a table."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError, notice
from dtk.io.cells import brackets_in
from dtk.io.columns import SAMPLE_ROWS, choose_column, tree_columns, unique_names
from dtk.io.options import COMBINE, Options
from dtk.io.pieces import Doubts, Piece, Record, collect, printed_record, record_of_tree
from dtk.trees.carried import Chunk, Lists
from dtk.trees.foreign import is_single, print_object
from dtk.trees.printed import Printed, print_row, side_by_side
from dtk.trees.tree import Tree, add_text
from dtk.trees.treebank import Treebank

_COMBINING = {name: Options(combine=name) for name in COMBINE}


def as_forest(trees: object, combine: str = Options.combine) -> tuple[core.Forest, bool]:
    """The trees that `Encoder.encode` takes, and whether they were a single one."""
    if isinstance(trees, Treebank):
        return trees._forest, False
    if isinstance(trees, os.PathLike):
        raise InputError(f"{trees} is a path, not a tree; read it with dtk.read first")
    forest = core.Forest()
    if isinstance(trees, str):
        trees = brackets_in(trees)
        if fault := add_text(forest, trees, "", 0, core.Combine.refuse):
            hint = "" if "(" in trees else "; dtk.read takes files"
            if fault[1].startswith("a second tree"):
                hint = "; put a row of several trees in a list, or read a file with dtk.read"
            raise InputError(f"line {fault[0]}: {fault[1]}{hint}")
        if doubt := core.foreign_notation(forest, trees, False):
            notice(f"line {doubt[0]}: {doubt[1]}")
        return forest, True
    doubts = Doubts()
    for piece in read_objects(trees, _COMBINING[combine]):
        doubts.tell_of(piece)
        if len(forest):
            forest.extend(piece.forest)
        else:
            forest = piece.forest
    return forest, is_single(trees)


def read_objects(trees: Any, options: Options) -> Iterator[Piece]:
    items = [trees] if is_single(trees) else _items(trees, options)
    return collect((_record(i, item, options) for i, item in enumerate(items)), "", options)


def other_columns(table: Any, options: Options) -> Callable[[int, int], Chunk | None]:
    """Gives those beside the trees, from a first row and a number of rows, if it is a table."""
    if is_single(table) or len(columns := _columns(table) or []) < 2:
        return lambda start, rows: None
    trees, names = _tree_column(columns, options), unique_names([name for name, _ in columns])
    if hasattr(table, "remove_column"):  # Arrow's stay packed
        chunks: Callable[[int, int], Chunk] = table.rename_columns(names).remove_column(trees).slice
        return chunks
    others = {names[i]: list(_values(cells)) for i, (_, cells) in enumerate(columns) if i != trees}
    return lambda start, rows: Lists({name: x[start : start + rows] for name, x in others.items()})


def _items(trees: Any, options: Options) -> Iterable[object]:
    if (columns := _columns(trees)) is not None:
        trees = columns[_tree_column(columns, options)][1]
    if isinstance(trees, bytes | Mapping | Set) or not isinstance(trees, Iterable):
        raise InputError(f"expected a tree or a sequence of trees, not {type(trees).__name__}")
    return _values(trees)


def _columns(table: Any) -> list[tuple[str, Any]] | None:
    if hasattr(table, "column_names"):  # an Arrow table or a Hugging Face data set
        return [(name, table[name]) for name in table.column_names]
    if hasattr(table, "columns"):  # a pandas frame
        return [(str(name), column) for name, column in table.items()]
    return None


def _values(column: Any) -> Iterable[object]:
    values: Iterable[object] = column.to_pylist() if hasattr(column, "to_pylist") else column
    return values


def _tree_column(columns: list[tuple[str, Any]], options: Options) -> int:
    heads = [list(_values(getattr(x, "iloc", x)[:SAMPLE_ROWS])) for _, x in columns]
    names = [name for name, _ in columns]
    return choose_column("the table", names, tree_columns(heads), options.column)


def _record(index: int, item: Any, options: Options) -> Record:
    if isinstance(item, str):
        return Record(index, item)
    if isinstance(item, Tree):
        return record_of_tree(index, item)
    # An item that is a list is one example of several trees.
    several = not is_single(item) and (
        isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0
    )
    parts = list(item) if several else [item]
    try:
        printed = side_by_side(_printed(part, options) for part in parts)
    except InputError as error:
        return Record(index, fault=str(error))
    if not options.unlabelled and all(isinstance(part, str) for part in parts):
        return Record(index, " ".join(map(brackets_in, parts)))  # to be checked as any text is
    return printed_record(index, printed, options.combining)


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


def is_missing(item: object) -> bool:
    is_nan = isinstance(item, float) and math.isnan(item)
    return item is None or is_nan or type(item).__name__ == "NAType"

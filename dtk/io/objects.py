"""Python objects as a forest: one tree, a sequence of them, or a column of a table."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from dtk.base.errors import InputError
from dtk.base.native import core
from dtk.io.columns import SAMPLE_ROWS, choose_column, tree_columns
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.trees.foreign import brackets_of, is_single
from dtk.trees.tree import Tree, add_text
from dtk.trees.treebank import Treebank, forest_of

_DEFAULTS = Options()


def as_forest(trees: object) -> tuple[core.Forest, bool]:
    """The trees that `Encoder.encode` takes, and whether they were a single one."""
    if isinstance(trees, Treebank):
        return forest_of(trees), False
    if isinstance(trees, os.PathLike):
        raise InputError(f"{trees} is a path, not a tree; read it with dtk.read first")
    forest = core.Forest()
    if isinstance(trees, str):
        if fault := add_text(forest, trees, "", 0, core.Combine.refuse):
            hint = "" if "(" in trees and "second" not in fault[1] else "; dtk.read takes files"
            raise InputError(f"line {fault[0]}: {fault[1]}{hint}")
        return forest, True
    for piece in read_objects(trees, _DEFAULTS):
        if len(forest):
            forest.extend(piece.forest)
        else:
            forest = piece.forest
    return forest, is_single(trees)


def read_objects(trees: Any, options: Options) -> Iterator[Piece]:
    items = [trees] if is_single(trees) else _items(trees, options)
    return collect((_record(i, item, options) for i, item in enumerate(items)), "", options)


def _items(trees: Any, options: Options) -> Iterable[object]:
    if hasattr(trees, "column_names"):  # an Arrow table or a Hugging Face data set
        names, columns = trees.column_names, [trees[name] for name in trees.column_names]
        trees = _tree_column(names, columns, options)
    elif hasattr(trees, "columns"):  # a pandas frame
        trees = _tree_column(trees.columns, [column for _, column in trees.items()], options)
    if isinstance(trees, bytes | Mapping | Set) or not isinstance(trees, Iterable):
        raise InputError(f"expected a tree or a sequence of trees, not {type(trees).__name__}")
    return _values(trees)


def _values(column: Any) -> Iterable[object]:
    values: Iterable[object] = column.to_pylist() if hasattr(column, "to_pylist") else column
    return values


def _tree_column(names: Iterable[object], columns: list[Any], options: Options) -> Any:
    heads = [getattr(column, "iloc", column)[:SAMPLE_ROWS] for column in columns]
    found = tree_columns([["(" if is_single(x) else x for x in _values(head)] for head in heads])
    return columns[choose_column("the table", list(map(str, names)), found, options.column)]


def _record(index: int, item: Any, options: Options) -> Record:
    if isinstance(item, str):
        return Record(index, item)
    if isinstance(item, Tree):
        return Record(index, str(item), combine=core.Combine.sum)
    # An item that is a list is one example of several trees.
    several = not is_single(item) and (
        isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0
    )
    try:
        text = " ".join(_brackets(part, options) for part in (item if several else [item]))
    except InputError as error:
        return Record(index, fault=str(error))
    return Record(index, text, combine=getattr(core.Combine, options.combine))


def _brackets(item: Any, options: Options) -> str:
    if isinstance(item, str):
        forest = core.Forest()
        if fault := add_text(forest, item, "", 0, core.Combine.sum, options.unlabelled):
            raise InputError(fault[1])
        return forest.print(0)
    if _is_missing(item):
        return "()"  # a failed parse
    return brackets_of(item)


def _is_missing(item: object) -> bool:
    is_nan = isinstance(item, float) and math.isnan(item)
    return item is None or is_nan or type(item).__name__ == "NAType"

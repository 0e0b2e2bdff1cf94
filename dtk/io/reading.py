"""`dtk.read`, and the stream of pieces behind it and behind the commands."""

import io
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any

from dtk.base.errors import InputError, count, notice
from dtk.base.native import core
from dtk.io import paths
from dtk.io.formats import read_source
from dtk.io.objects import read_objects
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.source import Source
from dtk.trees.foreign import is_single
from dtk.trees.treebank import Treebank, name_row, zeros_notice


def read(
    source: object,
    format: str | None = None,
    column: str | int | None = None,
    encoding: str | None = None,
    on_error: str = "raise",
    *,
    combine: str = "join",
    unlabelled: bool = False,
    strip_function_tags: bool = False,
    drop_traces: bool = False,
    drop_labels: Collection[str] = (),
    lowercase: bool = False,
    drop_words: bool = False,
    hide_labels: bool = False,
) -> Treebank:
    """Read trees into a `Treebank`, in order: row i is the input's example i.

    >>> trees = read(["(S (NP-SBJ (PRP We)) (VP (VBD ate)))"], strip_function_tags=True)
    >>> print(trees[0])
    (S (NP (PRP We)) (VP (VBD ate)))

    Args:
        source: a file, folder or glob, a list of those, "-", an open file, text in brackets, or
            any trees that `Encoder.encode` takes.
        format: "brackets", "conllu", "csv", "tsv", "jsonl", "parquet" or "svmlight". By default it
            is detected for each file.
        column: the name, or the position from 0, of a table's column of trees.
        encoding: for text that is neither UTF-8 nor UTF-16.
        on_error: for a tree that cannot be read, "raise", "zero" (keep its row, empty) or "skip".
            The last two warn, and list the rows in the treebank's `errors`.
        combine: for an example of several trees, "join" them under a root S or "sum" their vectors.
        unlabelled: the brackets have no labels, as in SNLI's binary parses. Each node becomes X.
        strip_function_tags: NP-SBJ-1 and NP=2 become NP.
        drop_traces: remove -NONE- nodes, and the nodes that this leaves empty.
        drop_labels: remove the subtrees with these labels likewise.
        lowercase: lower the case of words.
        drop_words: remove the words, so that their tags are the leaves.
        hide_labels: every inner node becomes X, as SST's sentiment labels must.

    Raises:
        InputError: naming the file, the line and the cause.
    """
    options = Options(
        format=format,
        column=column,
        encoding=encoding,
        on_error=on_error,
        combine=combine,
        unlabelled=unlabelled,
        strip_function_tags=strip_function_tags,
        drop_traces=drop_traces,
        drop_labels=drop_labels,
        lowercase=lowercase,
        drop_words=drop_words,
        hide_labels=hide_labels,
    )
    forest = core.Forest()
    errors: dict[int, str] = {}
    examples = 0
    for piece in _pieces(source, options):
        rows = range(len(piece.forest))
        kept = [row for row in rows if row not in piece.errors] if on_error == "skip" else rows
        forest.extend(piece.forest, kept)
        errors.update((examples + row, message) for row, message in piece.errors.items())
        examples += len(rows)
    if errors:
        notice(errors_notice(on_error, len(errors), next(iter(errors.values()))))
    reported = errors if on_error == "zero" else {}
    if empty := [row for row in forest.rows_without_fragments() if row not in reported]:
        notice(zeros_notice(len(empty), name_row(forest, empty[0])))
    return Treebank(forest, errors)


def errors_notice(on_error: str, number: int, first: str) -> str:
    action = "skipped" if on_error == "skip" else "zeros for"
    return f"{action} {count(number, 'bad tree')}; the first is {first}"


def read_file(path: str, options: Options) -> Iterator[tuple[Piece, int]]:
    """Each piece of one file, with the number of its bytes read so far."""
    if path != paths.STDIN:
        with open(path, "rb", buffering=0) as stream:
            yield from _read_stream(path, stream, options)
    elif sys.stdin is None:
        raise InputError("standard input is closed")
    else:
        yield from _read_stream("standard input", sys.stdin.buffer, options)


def _read_stream(name: str, stream: IO[Any], options: Options) -> Iterator[tuple[Piece, int]]:
    # A file's name need not be valid Unicode, but a message must be.
    source = Source(name.encode(errors="backslashreplace").decode(), stream, options.encoding)
    empty = True
    for piece in read_source(source, options):
        piece.forest, empty = options.transform(piece.forest), False
        yield piece, source.bytes_read
    if empty:
        notice(f"{source.name}: it holds no trees")


def _pieces(source: Any, options: Options) -> Iterable[Piece]:
    if isinstance(source, str) and not _is_path(source):
        source = io.StringIO(source, newline="")
    if hasattr(source, "read"):
        name = str(getattr(source, "name", "the text"))
        return (piece for piece, _ in _read_stream(name, source, options))
    if isinstance(source, Iterator):
        source = list(source)
    names = source if isinstance(source, list | tuple) and not is_single(source) else [source]
    if names and _is_path(names[0]) and all(map(_is_path, names)):
        files = paths.expand(map(os.fspath, names))
        return (piece for file in files for piece, _ in read_file(file, options))
    pieces = read_objects(source, options)
    return (Piece(options.transform(piece.forest), piece.errors) for piece in pieces)


def _is_path(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    looks_like_trees = item.lstrip().startswith("(") or "\n" in item or not item.strip()
    return not looks_like_trees or os.path.exists(item)

"""`dtk.read`, and the stream of pieces behind it and behind the commands."""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from typing import IO, Any

import numpy as np

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.pickling import public
from dtk.base.settings import thread_count
from dtk.io import paths
from dtk.io.ahead import Step, in_order
from dtk.io.cells import holds_trees
from dtk.io.formats import read_source
from dtk.io.objects import other_columns, read_objects
from dtk.io.options import Options
from dtk.io.pieces import Doubts, Piece
from dtk.io.source import Source
from dtk.trees.carried import UNNAMED, Carried
from dtk.trees.foreign import is_single
from dtk.trees.treebank import (
    Treebank,
    changed,
    concatenated,
    name_row,
    with_bad_rows,
    with_provenance,
    zeros_notice,
)

Pieces = Generator[Piece, None, None]
_File = str | IO[Any]


@public("dtk")
def read(
    source: object,
    format: str | None = None,
    column: str | int | None = None,
    encoding: str | None = None,
    on_error: str = "raise",
    *,
    combine: str = "sum",
    unlabelled: bool = False,
    strip_function_tags: bool = False,
    drop_traces: bool = False,
    drop_labels: Collection[str] = (),
    lowercase: bool = False,
    drop_words: bool = False,
    hide_labels: bool = False,
    dependencies: str = "relations",
    threads: int | None = None,
) -> Treebank:
    """Read trees into a `Treebank`, in order: row i is the input's example i.

    >>> trees = read(["(S (NP-SBJ (PRP We)) (VP (VBD ate)))"], strip_function_tags=True)
    >>> print(trees[0])
    (S (NP (PRP We)) (VP (VBD ate)))

    Args:
        source: a file, folder or glob, a list of those, "-", an open file, text in brackets, or
            any trees that `Encoder.encode` takes. A list of treebanks is concatenated.
        format: "brackets", "conllu", "csv", "tsv", "jsonl", "json", "parquet", "xlsx", "svmlight"
            or "corenlp". By default it is detected for each file.
        column: the name, or the position from 0, of a table's column of trees.
        encoding: for text that is neither UTF-8 nor UTF-16.
        on_error: for a tree that cannot be read, "raise", "zero" (keep its row, empty) or "skip".
            The last two warn, and list the rows in the treebank's `errors`.
        combine: for an example of several trees, "sum" their vectors, or "join" them under a root S
            as kerMIT does.
        unlabelled: the brackets have no labels, as in SNLI's binary parses. Each node becomes X.
        strip_function_tags: NP-SBJ-1 and NP=2 become NP.
        drop_traces: remove -NONE- nodes, and the nodes that this leaves empty.
        drop_labels: remove the subtrees with these labels likewise.
        lowercase: lower the case of words.
        drop_words: remove the words, so that their tags are the leaves.
        hide_labels: every inner node becomes X, which SST needs, as its tags are the answers.
        dependencies: "relations" gives `(relation ... (tag word) ...)` for each word of a
            dependency parse. "words" gives `(word dependents... tag relation)`, and refuses trees
            that are not dependency parses.
        threads: how many to use for files of brackets; by default, one for each core.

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
        dependencies=dependencies,
    )
    threads = thread_count(threads)
    if isinstance(source, Iterator) and not hasattr(source, "read"):
        source = list(source)
    banks: Any = source if isinstance(source, list | tuple) else [source]
    if banks and all(isinstance(bank, Treebank) for bank in banks):
        return _read_again(concatenated(banks), options)
    with contextlib.closing(_pieces(source, options, threads)) as pieces:
        forest, errors, carried = gather(pieces, options)
    if errors:
        notice(errors_notice(on_error, len(errors), next(iter(errors.values()))))
    reported = errors if on_error == "zero" else {}
    if empty := [row for row in forest.rows_without_fragments() if row not in reported]:
        notice(zeros_notice(len(empty), name_row(forest, empty[0])))
    examples = len(forest) + len(errors) - len(reported)
    return with_provenance(Treebank(forest, errors), carried, examples)


def read_trees(trees: object, options: Options) -> tuple[Treebank, bool]:
    """What `Encoder.encode` takes, with its columns; and whether it was a single tree.

    No text is taken for a path, and `options.transform` is left to the caller.
    """
    options = options.before_transform()
    single = isinstance(trees, str) or is_single(trees)
    if isinstance(trees, Treebank):
        is_ready = not options.centred or len(trees._forest.centred_rows()) == len(trees)
        return (trees if is_ready else _read_again(concatenated([trees]), options)), False
    if isinstance(trees, os.PathLike) or (isinstance(trees, str) and _is_path(trees)):
        raise InputError(f"{str(trees)[:80]!r} is not a tree in brackets; dtk.read takes files")
    forest, _, carried = gather(_object_pieces([trees] if single else trees, options), options)
    return with_provenance(Treebank(forest), carried, len(forest)), single


def _read_again(trees: Treebank, options: Options) -> Treebank:
    """`trees` is a copy, which nothing else holds."""
    forest = trees._forest
    if options.centred and (misfits := core.centre_rows(forest, 0)):
        messages = {row: f"{name_row(forest, row)}: {cause}" for row, cause in misfits}
        first = next(iter(messages.values()))
        if options.on_error == "raise":
            raise InputError(first)
        notice(errors_notice(options.on_error, len(messages), first))
        trees = with_bad_rows(trees, messages, skip=options.on_error == "skip")
    return changed(trees, options.transform)


def gather(
    pieces: Iterable[Piece], options: Options
) -> tuple[core.Forest, dict[int, str], Carried]:
    """The rows that `on_error` keeps, the errors by example, and the rows' other columns."""
    forest, errors, chunks, examples = core.Forest(), dict[int, str](), [], 0
    skips = options.on_error == "skip"
    for piece in pieces:
        forest.make_ample_room(piece.nodes)
        if skips and piece.errors:
            forest.extend(piece.forest, [i for i in range(piece.rows) if i not in piece.errors])
        else:
            forest.extend(piece.forest)
        errors.update((examples + row, message) for row, message in piece.errors.items())
        chunks.append((piece.rows, piece.columns))
        examples += piece.rows
    carried = Carried.of(chunks)
    if skips and errors:
        carried = carried.take(np.delete(np.arange(examples), list(errors)))
    return forest, errors, carried


def errors_notice(on_error: str, number: int, first: str) -> str:
    action = "skipped" if on_error == "skip" else "zeros for"
    return f"{action} {count(number, 'bad tree')}; the first is {first}"


def read_files(files: Iterable[_File], options: Options, threads: int) -> Pieces:
    """The pieces of paths or open files, in order. Close it, so that its threads end."""
    with contextlib.closing(core.ParseAhead(threads)) as parser:
        yield from in_order(_steps(files, options, parser), threads)


def _steps(files: Iterable[_File], options: Options, parser: core.ParseAhead) -> Iterator[Step]:
    for number, file in enumerate(files):
        with opened(file) as (name, stream):
            source = Source(shown_name(name), stream, options.encoding)
            yield from _steps_of(source, number, options, parser)


def shown_name(name: str) -> str:
    """A file's name need not be valid Unicode, but a message must be."""
    return name.encode(errors="backslashreplace").decode()


@contextlib.contextmanager
def opened(file: _File) -> Iterator[tuple[str, IO[Any]]]:
    if not isinstance(file, str):
        yield str(getattr(file, "name", UNNAMED)), file
    elif file != paths.STDIN:
        with open(file, "rb", buffering=0) as stream:
            yield file, stream
    elif sys.stdin is None:
        raise InputError("standard input is closed")
    else:
        yield "standard input", sys.stdin.buffer


class FileEnd:
    """What is done with each piece of one file, and after the last."""

    def __init__(self, name: str, number: int, options: Options) -> None:
        self._name, self._number, self._options = name, number, options
        self._doubts, self.has_rows = Doubts(), False

    def finish(self, pieces: Iterator[Piece], bytes_read: Callable[[], int]) -> Iterator[Piece]:
        for piece in pieces:
            self._doubts.tell_of(piece)
            if piece.rows:
                piece.forest, self.has_rows = self._options.transform(piece.forest), True
                piece.file, piece.bytes_read = self._number, bytes_read()
                yield piece

    def close(self) -> Iterator[Piece]:
        if not self.has_rows:
            notice(f"{self._name}: it holds no trees")
        yield from ()


def _steps_of(
    source: Source, number: int, options: Options, parser: core.ParseAhead
) -> Iterator[Step]:
    end = FileEnd(source.name, number, options)
    for pieces, bytes_held in read_source(source, options, parser):
        # A step that holds its text may be finished after the file is closed.
        bytes_read = functools.partial(
            _bytes_read, source, None if bytes_held is None else source.bytes_read
        )
        yield Step(end.finish(pieces, bytes_read), bytes_held)
    yield Step(end.close(), 0)


def _bytes_read(source: Source, known: int | None) -> int:
    return known or source.bytes_read


def _pieces(source: Any, options: Options, threads: int) -> Pieces:
    if isinstance(source, str) and not _is_path(source):
        source = io.StringIO(source, newline="")
    if hasattr(source, "read"):
        return read_files([source], options, threads)
    names = source if isinstance(source, list | tuple) and not is_single(source) else [source]
    if names and _is_path(names[0]) and all(map(_is_path, names)):
        return read_files(paths.expand(map(os.fspath, names)), options, threads)
    return _object_pieces(source, options)


def _object_pieces(source: Any, options: Options) -> Pieces:
    doubts, columns, start = Doubts(), other_columns(source, options), 0
    for piece in read_objects(source, options):
        doubts.tell_of(piece)
        yield Piece(options.transform(piece.forest), piece.errors, columns(start, piece.rows))
        start += piece.rows


def _is_path(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_text = item.lstrip().startswith("(") or "\n" in item or not item.strip() or holds_trees(item)
    return not is_text or os.path.exists(item)

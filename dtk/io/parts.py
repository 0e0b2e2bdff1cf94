"""Rows that stay in their file until a machine that sees it reads them.

The functions here run on a cluster's workers. survey.py is the client's side.
"""

import contextlib
import io
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dtk.base.errors import InputError, held_notices
from dtk.io.containers import Bytes
from dtk.io.decoding import count_lines, utf8_blocks
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.reading import read_files, shown_name
from dtk.io.stretches import Grammar

_LONGEST_WAY_TO_A_CUT = 1 << 18


class NotSeenError(Exception):
    """This machine has no such file, or has another at that path."""


class SharedFile(NamedTuple):
    name: str  # as the user gave it
    path: str
    size: int
    modified: int

    @classmethod
    def of(cls, name: str) -> "SharedFile":
        status = os.stat(name)
        return cls(name, os.path.join(os.getcwd(), name), status.st_size, status.st_mtime_ns)

    def is_seen(self) -> bool:
        try:
            status = os.stat(self.path)
        except OSError:
            return False
        is_same = (status.st_size, status.st_mtime_ns) == (self.size, self.modified)
        return is_same and os.access(self.path, os.R_OK)

    def pieces(self, options: Options) -> Iterator[Piece]:
        with open(self.path, "rb", buffering=0) as stream:
            stream.name = self.name
            with contextlib.closing(read_files([stream], options, threads=1)) as pieces:
                yield from pieces

    def blocks(self, start: int, stop: int, first_line: int) -> Iterator[bytes]:
        """Of plain UTF-8, from the start of a line."""
        with open(self.path, "rb", buffering=0) as stream:
            stream.seek(start)
            span = io.BufferedReader(Bytes(stream, stop - start))
            yield from utf8_blocks(shown_name(self.name), span, "utf-8", first_line)


class Span(NamedTuple):
    grammar: Grammar
    start: int
    stop: int
    first_line: int


@dataclass(frozen=True, eq=False)
class Part:
    """Stands for a piece: a whole file, or a span of one."""

    shared: SharedFile
    options: Options
    span: Span | None
    rows: int
    nodes: int
    file: int  # its number among those that are read

    @property
    def bytes_read(self) -> int:
        return self.span.stop if self.span else self.shared.size

    def pieces(self) -> Iterator[Piece]:
        if not self.shared.is_seen():
            raise NotSeenError(self.shared.name)
        if self.span is None:
            yield from self.shared.pieces(self.options)
            return
        grammar, start, stop, first_line = self.span
        guess = grammar.guess(b"".join(self.shared.blocks(start, stop, first_line)), first_line)
        if guess is None:
            raise NotSeenError(self.shared.name)
        for piece in guess.pieces:
            yield Piece(self.options.transform(piece.forest))


class FileCount(NamedTuple):
    rows: int
    nodes: int
    notices: list[str]


def count_files(files: Sequence[SharedFile], options: Options) -> list[FileCount | None]:
    """None for a file that the client must read, if only to meet its error in turn."""

    def count(file: SharedFile) -> FileCount | None:
        with contextlib.suppress(ImportError, InputError, OSError), held_notices() as notices:
            sizes = [(piece.rows, piece.nodes) for piece in file.pieces(options)]
            return FileCount(sum(x for x, _ in sizes), sum(x for _, x in sizes), notices)
        return None

    return [count(file) if file.is_seen() else None for file in files]


class SpanCount(NamedTuple):
    start: int
    stop: int
    lines: int
    rows: int
    nodes: int
    terms: object


def count_spans(file: SharedFile, grammar: Grammar, marks: range) -> list[SpanCount]:
    """Those for which the guess holds. Each runs from the first cut after a mark to the next."""
    if not file.is_seen():
        return []
    with open(file.path, "rb") as stream:
        nearby = (os.pread(stream.fileno(), _LONGEST_WAY_TO_A_CUT, mark) for mark in marks)
        found = zip(marks, map(grammar.cut.search, nearby), strict=True)
        cuts = sorted({mark + cut.end() for mark, cut in found if cut})
    counts = []
    line = grammar.first_line_to_guess
    for start, stop in itertools.pairwise(cuts):
        with contextlib.suppress(InputError):
            text = b"".join(file.blocks(start, stop, line))
            if guess := grammar.guess(text, line):
                rows = sum(piece.rows for piece in guess.pieces)
                nodes = sum(piece.nodes for piece in guess.pieces)
                counts.append(SpanCount(start, stop, count_lines(text), rows, nodes, guess.terms))
    return counts

"""Formats that can be read a stretch of text at a time, and so on several machines.

A stretch is read by itself on the guess that it is whole, sound rows. The file's one reader takes
the stretches in order. It accepts a guess that holds where it stands, and reads the other stretches
itself. So every error and warning comes from that reader, and is the same however the file was cut.
"""

import abc
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from dtk.base.errors import InputError
from dtk.base.native import core
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.source import Source, count_lines

_MAX_ROW_BYTES = 1 << 28


class Guess(NamedTuple):
    pieces: list[Piece]
    terms: object  # what the reader needs to accept it


@dataclass(frozen=True)
class Grammar(abc.ABC):
    """All that the top of a file says about how to read the rest."""

    cut: ClassVar[re.Pattern[bytes]] = re.compile(rb"\n")  # a stretch may end after this
    name: str
    options: Options

    @property
    def first_line_to_guess(self) -> int:
        """The file's top, and any title and header, are no part of a guess."""
        return 2

    @abc.abstractmethod
    def reader(self) -> "Reader": ...

    @abc.abstractmethod
    def guess(self, text: bytes, first_line: int) -> Guess | None:
        """`text` runs from one cut to another."""


class Reader(abc.ABC):
    @abc.abstractmethod
    def feed(self, text: bytes, ending: core.Ending) -> Iterator[Piece]:
        """The rows that `text` completes."""

    @abc.abstractmethod
    def accept(self, terms: object, lines: int) -> bool:
        """If the guess holds here, goes on as if its stretch had been fed."""


def read_all(source: Source, grammar: Grammar) -> Iterator[Piece]:
    reader = grammar.reader()
    for block in source.blocks():
        yield from reader.feed(block, core.Ending.anywhere)
    yield from reader.feed(b"", core.Ending.of_file)


class Progress(NamedTuple):
    pieces: Iterator[Piece]
    bytes_read: int
    grammar: "RowGrammar"  # for the text after them


@dataclass(frozen=True)
class RowGrammar(Grammar):
    """Of a format whose rows are whole lines, and do not depend on the rows before."""

    @abc.abstractmethod
    def read(self, text: bytes, first_line: int, *, last: bool) -> Progress:
        """The whole rows at the start of `text`, or all of it if it is the `last`."""

    def reader(self) -> Reader:
        return _RowReader(self)

    def guess(self, text: bytes, first_line: int) -> Guess | None:
        strict = replace(self, options=replace(self.options, on_error="raise"))
        try:
            pieces, bytes_read, after = strict.read(text, first_line, last=False)
            found = list(pieces)
        except InputError:
            return None
        holds = bytes_read == len(text) and after == strict and not any(x.doubts for x in found)
        return Guess(found, self) if holds else None


class _RowReader(Reader):
    def __init__(self, grammar: RowGrammar) -> None:
        self._grammar, self._line, self._pending = grammar, 1, b""
        self._retry_at = 0  # doubles, so that a huge row is scanned a few times only

    def feed(self, text: bytes, ending: core.Ending) -> Iterator[Piece]:
        text, last = self._pending + text, ending == core.Ending.of_file
        bytes_read = 0
        if last or len(text) >= self._retry_at:
            pieces, bytes_read, self._grammar = self._grammar.read(text, self._line, last=last)
            yield from pieces
            self._retry_at = 2 * (len(text) - bytes_read)
        self._pending = text[bytes_read:]
        self._line += count_lines(text) - count_lines(self._pending)
        if len(self._pending) > _MAX_ROW_BYTES:
            cause = f"the row is longer than {_MAX_ROW_BYTES:,} bytes, or a quote is not closed"
            raise InputError(f"{self._grammar.name}, line {self._line}: {cause}")

    def accept(self, terms: object, lines: int) -> bool:
        if (
            self._pending
            or terms != self._grammar
            or self._line < self._grammar.first_line_to_guess
        ):
            return False
        self._line += lines
        return True

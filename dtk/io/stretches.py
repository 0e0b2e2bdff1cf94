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

from dtk.base import core
from dtk.base.errors import InputError
from dtk.io.decoding import count_lines
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.source import Source

_MAX_ROW_BYTES = 1 << 27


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


class Unread:
    """Text that does not make a whole row yet."""

    def __init__(self, name: str) -> None:
        self.text, self.line = b"", 1
        self._name, self._retry_at = name, 0

    def add(self, more: bytes) -> bool:
        """Whether to try reading it. A huge row is scanned a few times only."""
        self.text += more
        return len(self.text) >= self._retry_at

    def drop(self, bytes_read: int) -> None:
        rest = self.text[bytes_read:]
        self.line += count_lines(self.text) - count_lines(rest)
        self.text, self._retry_at = rest, 2 * len(rest)
        if len(rest) > _MAX_ROW_BYTES:
            cause = f"the row is longer than {_MAX_ROW_BYTES:,} bytes, or a quote is not closed"
            raise InputError(f"{self._name}, line {self.line}: {cause}")


class _RowReader(Reader):
    def __init__(self, grammar: RowGrammar) -> None:
        self._grammar, self._unread = grammar, Unread(grammar.name)

    def feed(self, text: bytes, ending: core.Ending) -> Iterator[Piece]:
        unread, last = self._unread, ending == core.Ending.of_file
        if unread.add(text) or last:
            pieces, end, self._grammar = self._grammar.read(unread.text, unread.line, last=last)
            yield from pieces
            unread.drop(end)

    def accept(self, terms: object, lines: int) -> bool:
        unread, grammar = self._unread, self._grammar
        if unread.text or terms != grammar or unread.line < grammar.first_line_to_guess:
            return False
        unread.line += lines
        return True

"""Files of bracketed trees, through the native reader."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.io.ahead import Step
from dtk.io.cells import ESCAPED_BREAKS_IN_BYTES
from dtk.io.pieces import Piece, from_native
from dtk.io.source import Source
from dtk.io.stretches import Grammar, Guess, Reader
from dtk.trees.carried import UNNAMED

_STRETCH_BYTES = 256 << 10
_HAS_ESCAPE = re.compile(rb"\\n").search  # far faster than the full pattern


@dataclass(frozen=True)
class Brackets(Grammar):
    cut = re.compile(rb"\n(?=\()")

    def reader(self) -> "_BracketReader":
        return _BracketReader(self)

    def guess(self, text: bytes, first_line: int) -> Guess | None:
        guess = self.native().guess(_unescaped(text), core.Ending.at_cut, first_line)
        if guess is None or guess[0].doubts:
            return None
        try:
            pieces = list(from_native(guess[0], self.name, replace(self.options, on_error="raise")))
        except InputError:  # a tree cannot be centred on its words
            return None
        return Guess(pieces, guess[1])

    def native(self) -> core.BracketFile:
        recover = self.options.on_error != "raise"
        return core.BracketFile(f"{self.name}, line", self.options.unlabelled, recover)


class _BracketReader(Reader):
    def __init__(self, grammar: Brackets) -> None:
        self._name, self.file, self._has_rows = grammar.name, grammar.native(), False
        self._options = grammar.options

    def feed(self, text: bytes, ending: core.Ending) -> Iterator[Piece]:
        return self.finish(self.file.feed(_unescaped(text), ending), ending)

    def accept(self, terms: Any, lines: int) -> bool:
        holds = self.file.accept(terms)
        self._has_rows |= holds
        return holds

    def finish(self, found: core.Piece, ending: core.Ending) -> Iterator[Piece]:
        for piece in from_native(found, self._name, self._options):
            self._has_rows |= piece.rows > 0
            yield piece
        if ending == core.Ending.of_file:
            self._report(self.file.layout)

    def _report(self, layout: core.Layout) -> None:
        if (layout.title_lines or layout.asides) and not self._has_rows:
            raise InputError(
                f"{self._name}, line 1: found no trees: no line starts with '(', "
                "and the file is in no other known format"
            )
        if layout.title_lines:
            lines = count(layout.title_lines, "title line")
            notice(f"{self._name}: skipped {lines} above the trees")
        # Text in a program often starts with a line break.
        has_gap = layout.first_gap > (self._name == UNNAMED)
        if has_gap and layout.one_a_line and layout.adjacent:
            notice(
                f"{self._name}, line {layout.first_gap}: skipped a blank line between "
                "trees; if it stands for a failed parse, write () there"
            )


def read_brackets(source: Source, grammar: Brackets, parser: core.ParseAhead) -> Iterator[Step]:
    reader = grammar.reader()

    def finish(ending: core.Ending) -> Iterator[Piece]:
        yield from reader.finish(parser.pop(reader.file), ending)

    for text, ending in _stretches(map(_unescaped, source.blocks())):
        parser.push(reader.file, text, ending)
        yield Step(finish(ending), len(text))


def _unescaped(text: bytes) -> bytes:
    return ESCAPED_BREAKS_IN_BYTES.sub(b" ", text) if b"\\" in text and _HAS_ESCAPE(text) else text


def _stretches(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, core.Ending]]:
    """The text, cut where a line starts with a bracket. That is a tree's start, as a rule."""
    rest = b""
    for block in blocks:
        if len(rest) > 2 * _STRETCH_BYTES:
            yield rest, core.Ending.anywhere
            rest = b""
        text, start = rest + block, 0
        while cut := text.find(b"\n(", start + _STRETCH_BYTES) + 1:
            yield text[start:cut], core.Ending.at_cut
            start = cut
        rest = text[start:]
    yield rest, core.Ending.of_file

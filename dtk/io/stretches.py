"""How several threads read one file.

The text is cut into stretches where a row most likely starts. Each is parsed by itself, on the
guess that it does. The stretches are then taken in order, and one whose guess was wrong is parsed
again, after what the last one left. So the rows never depend on the cuts or on the threads.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.threads import Crew
from dtk.io.source import MOST_ROW_BYTES, Source
from dtk.io.streams import block_size
from dtk.trees.treebank import Treebank

_BYTES_WORTH_A_THREAD = 32 << 10
_BYTES_A_STEP = 4096  # what a step holds besides its text

# Rows that are still to be made, and the bytes of text that are held for them. That is None if no
# later step can start before they are made.
Step = tuple[Iterable[Treebank], int | None]
_Rows = TypeVar("_Rows")
# Takes a text, its first line and whether it is the last. Gives the whole rows at the text's start,
# and how many bytes those took.
Split = Callable[[bytes, int, bool], tuple[_Rows, int]]


class Stretch(NamedTuple):
    text: bytes
    line: int
    ending: core.Ending

    @property
    def is_last(self) -> bool:
        return self.ending == core.Ending.of_file

    def start(self, crew: Crew, task: Callable[[], _Rows]) -> Callable[[], _Rows]:
        """Starts a task on the stretch, unless that is too short to pay for waking a thread."""
        return crew.start(task) if len(self.text) >= _BYTES_WORTH_A_THREAD else task


def in_order(steps: Iterable[Step], crew: Crew) -> Iterator[Treebank]:
    """Starts enough steps to keep the crew busy, and makes the rows of each in its turn.

    An error in starting one waits its turn too, as an earlier step may hold an earlier error.
    """
    waiting: deque[tuple[Iterable[Treebank], int]] = deque()
    steps, held, done = iter(steps), 0, 0
    while True:
        try:
            batches, size = next(steps)
        except Exception as error:
            while waiting:
                yield from waiting.popleft()[0]
            if isinstance(error, StopIteration):
                return
            raise
        waiting.append((batches, _BYTES_A_STEP + (size or 0)))
        held += waiting[-1][1]
        room = 0 if size is None else crew.ahead * block_size(done)
        while held > room:
            held, done = held - waiting[0][1], done + waiting[0][1]
            yield from waiting.popleft()[0]


def stretches(
    source: Source, row_break: bytes = b"\n", *, quoted: bool = False
) -> Iterator[Stretch]:
    """Cuts a file about once a block, after the line feeds with which a `row_break` starts.

    If it is `quoted`, a cut also has an even number of quotation marks before it.
    """
    held, line, next_line = b"", 1, 1
    try:
        for block, lines in source.blocks(row_break):
            if held:
                cut = _first_cut(held, block, row_break, quoted)
                ending = core.Ending.anywhere if cut is None else core.Ending.at_cut
                yield Stretch(held + (start := block[: cut or 0]), line, ending)
                block, line = block[len(start) :], next_line + start.count(b"\n")
            held, next_line = block, next_line + lines
    except InputError:
        yield Stretch(held, line, core.Ending.anywhere)  # it may hold an earlier error
        raise
    yield Stretch(held, line, core.Ending.of_file)


def _first_cut(held: bytes, block: bytes, row_break: bytes, quoted: bool) -> int | None:
    feeds, quotes, cut = row_break.count(b"\n"), held.count(b'"') if quoted else 0, 0
    is_break = held.endswith(row_break[:feeds]) and block.startswith(row_break[feeds:])
    while not is_break or quotes % 2:
        if (found := block.find(row_break, cut)) < 0:
            return None
        quotes += block.count(b'"', cut, found) if quoted else 0
        is_break, cut = True, found + feeds
    return cut


class WholeRows(Generic[_Rows]):
    """Splits a file's stretches in order, and keeps a row that one ends in for the next."""

    def __init__(self, source: Source, split: Split[_Rows]) -> None:
        self._source, self._split = source, split
        self._held, self._line, self._retry_at = list[bytes](), 1, 0

    def start(self, stretch: Stretch, crew: Crew) -> Iterator[_Rows]:
        """Has the crew split the stretch by itself. Run what this returns in the file's order."""
        task = functools.partial(self._split, stretch.text, stretch.line, stretch.is_last)
        return self.take(stretch, stretch.start(crew, task))

    def take(
        self, stretch: Stretch, guess: Callable[[], tuple[_Rows, int]] | None = None
    ) -> Iterator[_Rows]:
        """Gives the rows that the stretch completes. `guess` gives those that it has by itself."""
        if self._held:
            guess = None
        else:
            self._line = stretch.line
        self._held.append(stretch.text)
        if sum(map(len, self._held)) < self._retry_at and not stretch.is_last:
            return  # so that a huge row is scanned a few times only
        text, self._held = b"".join(self._held), []
        rows, used = guess() if guess else self._split(text, self._line, stretch.is_last)
        yield rows
        if left := len(text) - used:
            self._line += core.scan(text)[0] - text.count(b"\n", used)
            self._held = [text[used:]]
        self._retry_at = min(2 * left, MOST_ROW_BYTES + 1)
        if left > MOST_ROW_BYTES:
            cause = f"the row is longer than {MOST_ROW_BYTES:,} bytes, or a quote is not closed"
            raise self._source.error(self._line, cause)


def whole_rows(source: Source, split: Split[_Rows]) -> Iterator[_Rows]:
    """Splits all of a file on this thread."""
    rows = WholeRows(source, split)
    return (x for stretch in stretches(source) for x in rows.take(stretch))


def lines_of(source: Source) -> Iterator[tuple[int, str]]:
    """Gives each line with its number. Only a line feed ends one."""

    def split(text: bytes, line: int, is_last: bool) -> tuple[Iterator[tuple[int, str]], int]:
        end = len(text) if is_last else text.rfind(b"\n") + 1
        lines = text[:end].decode().removesuffix("\n").split("\n") if end else []
        return enumerate(lines, line), end

    return (line for lines in whole_rows(source, split) for line in lines)

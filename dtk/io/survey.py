"""Reads files through workers, who count the rows of what they can see. The client reads the rest.

The result is that of `read_files`, with a `Part` in place of the pieces that workers counted. It
has the same rows, warnings and errors, in the same order.
"""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from dtk.base import core
from dtk.base.errors import InputError, held_notices, notice
from dtk.io.decoding import count_lines
from dtk.io.formats import open_format
from dtk.io.options import Options
from dtk.io.parts import FileCount, Part, SharedFile, Span, SpanCount, count_files, count_spans
from dtk.io.paths import is_regular
from dtk.io.pieces import Piece
from dtk.io.reading import FileEnd, read_files, shown_name
from dtk.io.source import Source
from dtk.io.stretches import Grammar

_SPAN_BYTES = 256 << 10
_TOP_BYTES = 4096  # the client reads a file's top itself
_TASK_BYTES = 32 << 20
_FILES_A_TASK = 1024
# One worker reads the whole of a smaller file. The second is for those that cannot be cut.
_WHOLE_BYTES, _UNCUT_BYTES = 8 << 20, 256 << 20

Rows = Iterator[Piece | Part]


class Workers(Protocol):
    def threads(self) -> int: ...
    def start(self, task: Callable[[], Any]) -> Callable[[], Any]:
        """What it returns waits for the result."""


class _Job(NamedTuple):
    task: Callable[[], Any] | None  # for a worker
    finish: Callable[[Any], Rows]  # takes its result


def survey(
    files: Sequence[str], options: Options, workers: Workers
) -> Generator[Piece | Part, None, None]:
    threads = workers.threads()
    waiting: deque[tuple[Callable[[], Any], Callable[[Any], Rows]]] = deque()
    for task, finish in _Jobs(files, options, threads):
        waiting.append((workers.start(task) if task else lambda: None, finish))
        if len(waiting) > threads:
            result, finish = waiting.popleft()
            yield from finish(result())
    for result, finish in waiting:
        yield from finish(result())


class _Jobs:
    def __init__(self, files: Sequence[str], options: Options, threads: int) -> None:
        self._names, self._options = files, options
        self._shared = [SharedFile.of(name) if is_regular(name) else None for name in files]
        # No worker should be left with much more than its share.
        total = sum(file.size for file in self._shared if file)
        self._share = max(total // (2 * threads), _SPAN_BYTES)
        self._task_bytes = min(self._share, _TASK_BYTES)

    def __iter__(self) -> Iterator[_Job]:
        group: dict[int, SharedFile] = {}
        size = 0
        for number, file in enumerate(self._shared):
            is_small = file is not None and file.size <= min(self._share, _WHOLE_BYTES)
            if group and (not is_small or size > self._task_bytes or len(group) == _FILES_A_TASK):
                yield self._whole(group)
                group, size = {}, 0
            if file is None:
                yield self._on_client(number)
            elif is_small:
                group[number], size = file, size + file.size
            else:
                yield from self._large(number, file)
        if group:
            yield self._whole(group)

    def _on_client(self, number: int) -> _Job:
        def finish(_: None) -> Rows:
            with contextlib.closing(read_files([self._names[number]], self._options, 1)) as pieces:
                for piece in pieces:
                    piece.file = number
                    yield piece

        return _Job(None, finish)

    def _whole(self, files: dict[int, SharedFile]) -> _Job:
        def finish(counts: list[FileCount | None]) -> Rows:
            for (number, file), count in zip(files.items(), counts, strict=True):
                if count is None:
                    yield from self._on_client(number).finish(None)
                    continue
                for message in count.notices:
                    notice(message)
                yield Part(file, self._options, None, count.rows, count.nodes, number)

        return _Job(functools.partial(count_files, list(files.values()), self._options), finish)

    def _large(self, number: int, file: SharedFile) -> Iterator[_Job]:
        grammar = None
        with contextlib.suppress(InputError, OSError), held_notices() as notices:
            grammar = _grammar_of(file, self._options)
        if grammar is None:
            is_fair = file.size <= min(self._share, _UNCUT_BYTES)
            yield self._whole({number: file}) if is_fair else self._on_client(number)
            return
        reader = _SpanReader(file, number, grammar)
        yield _Job(None, lambda _: reader.start(notices))
        marks = range(_TOP_BYTES, file.size + _SPAN_BYTES, _SPAN_BYTES)
        spans = max(self._task_bytes // _SPAN_BYTES, 1)
        for first in range(0, len(marks) - 1, spans):
            some = marks[first : first + spans + 1]
            yield _Job(functools.partial(count_spans, file, grammar, some), reader.take)
        yield _Job(None, lambda _: reader.finish())


def _grammar_of(file: SharedFile, options: Options) -> Grammar | None:
    """None unless the file can be cut."""
    with open(file.path, "rb") as stream:
        source = Source(shown_name(file.name), stream, options.encoding)
        grammar = open_format(source, options)
        if not isinstance(grammar, Grammar):
            return None
        source.head(1)
        return grammar if source.is_plain_utf8 else None


class _SpanReader:
    """The one reader of a file that is cut. It reads whatever no guess covers."""

    def __init__(self, file: SharedFile, number: int, grammar: Grammar) -> None:
        self._file, self._number, self._grammar = file, number, grammar
        self._reader, self._end = grammar.reader(), FileEnd(grammar.name, number, grammar.options)
        self._position, self._line = 0, 1

    def start(self, notices: list[str]) -> Rows:
        for message in notices:
            notice(message)
        yield from ()

    def take(self, counts: list[SpanCount]) -> Rows:
        for count in counts:
            if self._position < count.start:
                yield from self._read(count.start, core.Ending.at_cut)
            if not self._reader.accept(count.terms, count.lines):
                continue
            span = Span(self._grammar, count.start, count.stop, self._line)
            self._position, self._line = count.stop, self._line + count.lines
            self._end.has_rows |= count.rows > 0
            yield Part(
                self._file, span.grammar.options, span, count.rows, count.nodes, self._number
            )

    def finish(self) -> Rows:
        yield from self._read(self._file.size, core.Ending.of_file)
        yield from self._end.close()

    def _read(self, stop: int, ending: core.Ending) -> Rows:
        blocks = self._file.blocks(self._position, stop, self._line)
        for block, following in itertools.pairwise(itertools.chain(blocks, [b""])):
            self._line += count_lines(block)
            pieces = self._reader.feed(block, core.Ending.anywhere if following else ending)
            yield from self._end.finish(pieces, lambda: stop)
        if self._position == stop:
            yield from self._end.finish(self._reader.feed(b"", ending), lambda: stop)
        self._position = stop

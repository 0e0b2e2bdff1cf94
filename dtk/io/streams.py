"""An input's bytes, in blocks of whole lines. Other threads can fetch those of a file."""

import functools
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.threads import ALONE, Crew, in_turn

_BLOCK_BYTES = 2 << 20
_LOOKED_AHEAD = 16 << 10  # for the end of a block

Scanned = tuple[bytes, int, bytes]  # a block, with what `core.scan` finds in it


def block_size(bytes_before: int = sys.maxsize) -> int:
    """Says how much to read next. The first blocks are small, to share a short input out too."""
    return min(max(bytes_before // 4, _BLOCK_BYTES // 8, 1), _BLOCK_BYTES)


class Stream(io.BufferedIOBase):
    """The bytes of a binary or text stream. It fills each read, even from a pipe.

    Unlike a BufferedReader, it passes large reads on without a copy. It never closes.
    With `small_blocks`, all blocks have the size of the first.
    """

    def __init__(
        self,
        stream: IO[Any],
        crew: Crew = ALONE,
        on_read: Callable[[bytes], None] | None = None,
        *,
        small_blocks: bool = False,
    ) -> None:
        self._stream, self._crew, self._on_read = stream, crew, on_read
        self.small_blocks = small_blocks
        self._unread, self._ended = io.BytesIO(), False
        self.position, self.was_text = 0, False
        self.row_break = b"\n"  # a file's blocks end after its line feeds, where one is near

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def peek(self, size: int) -> bytes:
        self.put_back(start := self.read(size))
        return start

    def put_back(self, data: bytes) -> None:
        self._unread = io.BytesIO(data + self._unread.read())

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(block_size()), b""))
        data = self._unread.read(size)
        if len(data) < size:
            self._unread = io.BytesIO(self._fetch(size - len(data)))
            data += self._unread.read(size - len(data))
        return data

    read1 = read

    def blocks(self) -> Iterator[Scanned]:
        """Gives the bytes that are left. A block ends in a line feed if it has one, or is last."""
        while True:
            if isinstance(self._stream, io.FileIO) and self._stream.seekable() and not self._ended:
                yield from self._blocks_of_file()
            data = self._unread.read() + self._fetch(self._block_size(self.position))
            end = len(data) if self._ended else data.rfind(b"\n") + 1 or len(data)
            self._unread = io.BytesIO(data[end:])
            if not (block := data[:end]):
                return
            yield block, *core.scan(block)

    def _block_size(self, start: int) -> int:
        return block_size(0 if self.small_blocks else start)

    def _blocks_of_file(self) -> Iterator[Scanned]:
        """Has the crew fetch blocks, for as long as a look ahead finds where each one ends."""
        stream, crew = self._stream, self._crew
        self.put_back(unread := self._unread.read())

        def started(end: int) -> Iterator[Callable[[], Scanned | None]]:
            start = end - len(unread)
            while True:
                end += self._block_size(start)
                found = os.pread(stream.fileno(), _LOOKED_AHEAD, end).find(self.row_break)
                if found < 0:
                    return
                end += found + self.row_break.count(b"\n")
                yield crew.start(functools.partial(_fetched, stream.fileno(), start, end))
                start = end

        for scanned in in_turn(started(stream.tell()), lambda: crew.ahead):
            if not scanned:  # the file has shrunk
                return
            self._note(new := scanned[0][len(self._unread.read()) :])
            stream.seek(len(new), os.SEEK_CUR)
            yield scanned

    def _fetch(self, size: int) -> bytes:
        """Takes at least so many bytes from the stream, unless it ends first."""
        parts = []
        while size > 0 and not self._ended:
            try:
                more = self._stream.read(size)
            except UnicodeError as error:
                name = getattr(self._stream, "name", "the text")
                advice = "open it in binary, or with its encoding"
                raise InputError(f"{name}: {error}; {advice}") from None
            self.was_text, self._ended = isinstance(more, str), not more
            parts.append(more := more.encode(errors="surrogatepass") if self.was_text else more)
            size -= len(more)
            self._note(more)
        return b"".join(parts)

    def _note(self, taken: bytes) -> None:
        self.position += len(taken)
        if self._on_read:
            self._on_read(taken)


def _fetched(descriptor: int, start: int, end: int) -> Scanned | None:
    block = os.pread(descriptor, end - start, start)
    return (block, *core.scan(block)) if len(block) == end - start else None

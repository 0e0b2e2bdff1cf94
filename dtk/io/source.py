"""One input as UTF-8: decompressed, checked, and with every line ending in a line feed."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from dtk.base.errors import InputError

_BLOCK_BYTES = 1 << 20
_MAX_LINE = 1 << 28
_ADVICE = "name the file's encoding with --encoding (encoding= in Python), such as cp1252"
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
    b"\x93NUMPY": "a NumPy array, not trees",
}
_BYTE_ORDER_MARKS = {  # UTF-32's first: one of them begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Files that were concatenated keep their byte-order marks.
_MARK_OF_A_LATER_FILE = re.compile(rb'(?<=\n)\xef\xbb\xbf(?=[(#{"]|1\t)')


class Source:
    """Reads a binary or text stream once, in blocks. It need not be seekable."""

    def __init__(
        self, name: str, stream: IO[Any], encoding: str | None, advice: str = _ADVICE
    ) -> None:
        self.name, self.stream, self._advice = name, stream, advice
        self.suffix = os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name.lower()))[1]
        try:
            self._counted = _Rewound(stream)
        except UnicodeError as error:
            raise InputError(f"{name}: {error}; open it in binary, or with its encoding") from None
        self.is_parquet = self._counted.head[:4] == b"PAR1"
        self._blocks = self._normalised(self._as_utf8(encoding))
        self._ahead: list[bytes] = []
        self._before_fault = b""

    @property
    def bytes_read(self) -> int:
        # Arrow reads a Parquet file itself.
        return self.stream.tell() if self.is_parquet else self._counted.position

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def head(self, lines: int) -> list[str]:
        """The first lines, without using them up. One longer than a few blocks is cut short."""
        while len(self._ahead) < 8 and sum(map(_count_lines, self._ahead)) < lines:
            if (block := next(self._blocks, None)) is None:
                break
            self._ahead.append(block)
        first = b"".join(self._ahead).split(b"\n", lines)[:lines]
        return [line.decode(errors="ignore") for line in first]  # the cut may split a character

    def blocks(self) -> Iterator[bytes]:
        """A block may end in the middle of a character."""
        while self._ahead:
            yield self._ahead.pop(0)
        yield from self._blocks

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number. Unlike `str.splitlines`, only a line feed ends one."""
        number = 1
        unfinished: list[str] = []
        for block in codecs.iterdecode(self.blocks(), "utf-8"):
            *lines, rest = block.split("\n")
            if lines:
                lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            unfinished.append(rest)
            yield from enumerate(lines, number)
            number += len(lines)
            if sum(map(len, unfinished)) > _MAX_LINE:
                raise self.error(number, f"it is longer than the limit of {_MAX_LINE:,} characters")
        if any(unfinished):
            yield number, "".join(unfinished)

    def _bytes(self) -> Iterator[Any]:
        stream: Any = self._counted
        for magic, opener in _COMPRESSIONS.items():
            if isinstance(stream.head, bytes) and re.match(magic, stream.head):
                stream = opener(io.BufferedReader(stream))
                break
        while block := stream.read(_BLOCK_BYTES):
            yield block

    def _as_utf8(self, encoding: str | None) -> Iterator[bytes]:
        raw = self._bytes()
        first: Any = next(raw, b"")
        blocks = itertools.chain([first], raw)
        if isinstance(first, str):
            yield from (block.encode() for block in blocks)
            return
        for magic, what in _UNREADABLE.items():
            if first.startswith(magic):
                raise InputError(f"{self.name}: it is {what}")
        if first[257:262] == b"ustar":
            raise InputError(f"{self.name}: it is a tar archive; unpack it and give the folder")
        encoding = _choose_encoding(first, encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        for block in itertools.chain(blocks, [b""]):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                # What came before the bad byte still counts towards its line number.
                codec = error.encoding if encoding.startswith("utf") else encoding
                self._before_fault = error.object[: error.start].decode(codec, "replace").encode()
                raise
            yield block if encoding == "utf-8" else text.encode()

    def _normalised(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        # Lines are counted a block late, and so not at all in a small file that is sound.
        line, uncounted, at_start, after_return = 1, b"", True, False
        advice = self._advice

        def with_line_feeds(block: bytes) -> bytes:
            block = block.removeprefix(b"\n") if after_return else block
            return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block

        try:
            for block in filter(None, blocks):
                text, after_return = with_line_feeds(block), block.endswith(b"\r")
                if b"\xef" in text:
                    text = re.sub(rb"\A(\xef\xbb\xbf)+", b"", text) if at_start else text
                    text = _MARK_OF_A_LATER_FILE.sub(b"", text)
                if (nul := text.find(0)) >= 0:
                    line += _count_lines(uncounted + text[:nul])
                    raise self.error(line, f"it holds a NUL character; if it is text, {advice}")
                line += _count_lines(uncounted) if uncounted else 0
                uncounted, at_start = text, False
                yield text
        except UnicodeError as error:
            line += _count_lines(uncounted + with_line_feeds(self._before_fault))
            cause = f"the text is not valid {getattr(error, 'encoding', 'in this encoding')}"
            raise self.error(line, f"{cause}; {advice}") from None
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise OSError(f"{self.name}: {error}") from None
            line += _count_lines(uncounted)
            raise self.error(line, f"the file is damaged or cut short: {error}") from None


def _count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))  # bytes.count is far slower


class _Rewound(io.RawIOBase):
    """A stream whose first bytes can be looked at, and that fills each read unless it has ended."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream, self.position, self._ended = stream, 0, False
        self._unread = self._fill(stream.read(_BLOCK_BYTES), _BLOCK_BYTES)
        self.head = self._unread[:16]

    def _fill(self, data: Any, size: int) -> Any:
        while len(data) < size and not self._ended:
            more = self._stream.read(size - len(data))
            data, self._ended = data + more, not more
        return data

    def readable(self) -> bool:
        return True

    def read(self, size: int = _BLOCK_BYTES) -> Any:
        data, self._unread = self._fill(self._unread[:size], size), self._unread[size:]
        self.position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _choose_encoding(start: bytes, given: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if given not in (None, "utf-16"):
        return str(given)
    if given is None and 0 not in start[:4096]:
        return "utf-8"
    # UTF-16 with no mark: brackets, digits and white space put a zero in every other byte.
    even, odd = start[0:4096:2].count(0), start[1:4096:2].count(0)
    if given or max(even, odd) > 4 * min(even, odd) + len(start[:4096]) // 16:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"

"""One input as UTF-8: decompressed, checked, and with every line ending in a line feed."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from dtk.base.errors import InputError

_BLOCK_BYTES = 1 << 18
_MAX_LINE = 1 << 28
_ADVICE = "name the file's encoding with --encoding (encoding= in Python), such as cp1252"
_COMPRESSIONS: dict[re.Pattern[bytes], Callable[[Any], Any]] = {
    re.compile(rb"\x1f\x8b"): gzip.open,
    re.compile(rb"BZh\d(1AY&SY|\x17rE8P)"): bz2.open,
    re.compile(rb"\xfd7zXZ"): lzma.open,
}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive; unpack it, or if it is a spreadsheet, save it as .xlsx",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file; save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
    b"\x93NUMPY": "a NumPy array, not trees",
}
_BYTE_ORDER_MARKS = {  # UTF-32's first: one of them begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Files that were concatenated keep their byte-order marks.
_MARK_OF_A_LATER_FILE = re.compile(rb'^\xef\xbb\xbf(?=[(#{"]|1\t)', re.MULTILINE)

# A bad byte becomes this. No text holds a NUL, so one search finds the line of either.
_BAD_BYTE = b"\0\1bad"
codecs.register_error("dtk.mark", lambda error: (_BAD_BYTE.decode(), error.end))


def decompressed(stream: Any) -> Any:
    """Both streams are binary, and have `peek`."""
    for magic, opener in _COMPRESSIONS.items():
        if magic.match(stream.peek(16)):
            return opener(stream)
    return stream


def text_layer(stream: Any, encoding: str | None, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, _byte_order(stream.peek(4096)[:4096], encoding), errors)


def _byte_order(start: bytes, given: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if given not in (None, "utf-16") or (given is None and 0 not in start):
        return given or "utf-8"
    # UTF-16 with no mark: brackets, digits and white space put a zero in every other byte.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if given or max(even, odd) > 4 * min(even, odd) + len(start) // 16:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


class Source:
    """Reads a binary or text stream once, in blocks. It need not be seekable."""

    def __init__(
        self,
        name: str,
        stream: IO[Any],
        encoding: str | None,
        first_line: int = 1,
        size: int = sys.maxsize,
    ) -> None:
        """`first_line` and `size`, in bytes, are for a part of a file."""
        self.name, self.stream = name, stream
        self.suffix = os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name.lower()))[1]
        self._counted = _Counted(name, stream, size)
        self.binary = io.BufferedReader(self._counted)
        start = self.binary.peek()
        self.is_parquet = start.startswith(b"PAR1")
        self.is_workbook = start.startswith(b"PK\x03\x04") and (
            self.suffix in (".xlsx", ".xlsm") or b"xl/" in start[:8192]
        )
        self.is_plain_utf8 = False  # known once some text is read
        self._blocks = self._read("utf-8" if self._counted.was_text else encoding, first_line)
        self._ahead: list[bytes] = []

    @property
    def bytes_read(self) -> int:
        # Arrow reads a Parquet file itself.
        return self.stream.tell() if self.is_parquet else self._counted.position

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def head(self, lines: int) -> list[str]:
        """The first lines, without using them up. One of many megabytes is cut short."""
        found = sum(map(count_lines, self._ahead))
        while sum(map(len, self._ahead)) < 8 << 20 and found < lines:
            if (block := next(self._blocks, None)) is None:
                break
            self._ahead.append(block)
            found += count_lines(block)
        return [line.decode() for line in b"".join(self._ahead).split(b"\n", lines)[:lines]]

    def blocks(self) -> Iterator[bytes]:
        """Each ends with a line, unless that line is longer than a block."""
        while self._ahead:
            yield self._ahead.pop(0)
        yield from self._blocks

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number. Unlike `str.splitlines`, only a line feed ends one."""
        number = 1
        unfinished: list[str] = []
        for block in self.blocks():
            *lines, rest = block.decode().split("\n")
            if lines:
                lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            unfinished.append(rest)
            yield from enumerate(lines, number)
            number += len(lines)
            if sum(map(len, unfinished)) > _MAX_LINE:
                raise self.error(number, f"it is longer than the limit of {_MAX_LINE:,} characters")
        if any(unfinished):
            yield number, "".join(unfinished)

    def _open(self, encoding: str | None) -> tuple[Any, str]:
        stream = decompressed(self.binary)
        start = stream.peek(4096)
        for magic, what in _UNREADABLE.items():
            if start.startswith(magic):
                raise InputError(f"{self.name}: it is {what}")
        if start[257:262] == b"ustar":
            raise InputError(f"{self.name}: it is a tar archive; unpack it and give the folder")
        encoding = _byte_order(start[:4096], encoding).removesuffix("-sig")
        self.is_plain_utf8 = stream is self.binary and encoding == "utf-8"
        return stream, encoding

    def _read(self, encoding: str | None, line: int) -> Iterator[bytes]:
        block = b""  # its lines are counted late, and so not at all in a small file that is sound
        try:
            stream, encoding = self._open(encoding)
            for following in _as_utf8(stream, encoding):
                line += count_lines(block) if block else 0
                block = _without_marks(following, starts_file=line == 1 and not block)
                if (fault := block.find(0)) >= 0:
                    is_nul = not block.startswith(_BAD_BYTE, fault)
                    cause = "it holds a NUL" if is_nul else f"the text is not valid {encoding}"
                    raise self.error(line + count_lines(block[:fault]), f"{cause}; {_ADVICE}")
                yield block
        except UnicodeError as error:  # of a codec that has no place for its error
            raise self.error(line + count_lines(block), f"{error}; {_ADVICE}") from None
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise OSError(f"{self.name}: {error}") from None
            line += count_lines(block)
            raise self.error(line, f"the file is damaged or cut short: {error}") from None


def _as_utf8(stream: Any, encoding: str) -> Iterator[bytes]:
    block = b""
    if encoding == "utf-8":  # the round trip through the text layer costs a third of a reading
        while _needs_no_change(block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES)):
            if not block:
                return
            yield block
    rest = io.BufferedReader(_Counted("", stream, sys.maxsize, block))
    text = io.TextIOWrapper(rest, encoding, "dtk.mark")
    while characters := text.read(_BLOCK_BYTES // 8) + text.readline(_BLOCK_BYTES):
        yield characters.encode()


def _needs_no_change(block: bytes) -> bool:
    try:
        block.decode()
    except UnicodeDecodeError:
        return False
    return b"\r" not in block


def _without_marks(block: bytes, *, starts_file: bool) -> bytes:
    if b"\xef" not in block or codecs.BOM_UTF8 not in block:  # one byte is far faster to find
        return block
    block = block.decode().lstrip("\ufeff").encode() if starts_file else block
    return _MARK_OF_A_LATER_FILE.sub(b"", block)


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))  # bytes.count is far slower


class _Counted(io.RawIOBase):
    """Any stream as bytes. It fills each read, and closing it leaves the stream open."""

    def __init__(self, name: str, stream: IO[Any], size: int, unread: bytes = b"") -> None:
        self._name, self._stream, self._size, self._unread = name, stream, size, unread
        self.position, self.was_text, self._ended = 0, False, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self.position)
        while len(self._unread) < wanted and not self._ended:
            try:
                more = self._stream.read(wanted - len(self._unread))
            except UnicodeError as error:
                advice = "open it in binary, or with its encoding"
                raise InputError(f"{self._name}: {error}; {advice}") from None
            self.was_text, self._ended = isinstance(more, str), not more
            self._unread += more.encode(errors="surrogatepass") if self.was_text else more
        data, self._unread = self._unread[:wanted], self._unread[wanted:]
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

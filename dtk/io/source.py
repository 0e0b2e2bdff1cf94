"""One input as blocks of checked UTF-8, whatever its compression and its encoding."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

import numpy as np

from dtk.base import cached_property
from dtk.base.errors import InputError

_BLOCK_BYTES = 1 << 19
_MOST_HEAD_BYTES = 8 << 20
_MOST_ROW_BYTES = 1 << 27
_MOST_BLANK_BYTES = 1 << 25  # in one run
_MOST_GROWTH = 100  # by unpacking, of a file that is held whole and is longer than a row may be

_DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)  # what a compressed stream may raise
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

_ADVICE = (
    "name the file's encoding with --encoding (encoding= in Python), such as cp1252 or utf-16-le"
)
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

_Rows = TypeVar("_Rows")


class Source:
    """Reads a binary or text stream once. Its first lines can be looked at beforehand."""

    def __init__(self, name: str, stream: IO[Any], encoding: str | None) -> None:
        self.name, self.stream = name, stream
        self.suffix = os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name.lower()))[1]
        self._counted = _Bytes(stream)
        self._binary = io.BufferedReader(self._counted, 4096)
        start = self._binary.peek()
        self.is_parquet = start.startswith(b"PAR1")
        self.is_workbook = start.startswith(b"PK\x03\x04") and (
            self.suffix in (".xlsx", ".xlsm") or b"xl/" in start
        )
        encoding = "utf-8" if self._counted.was_text else encoding
        self._blocks = self._without_floods(self._checked_blocks(encoding))
        self._top: list[bytes] = []  # the blocks that `head` has read
        self._head: list[str] = []

    @property
    def bytes_read(self) -> int:
        # Arrow reads a Parquet file itself.
        return self.stream.tell() if self.is_parquet else self._counted.position

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def head(self, lines: int) -> list[str]:
        """Gives the first lines, without using them up. One of many megabytes is cut short."""
        if len(self._head) < lines:
            found = sum(map(_count_lines, self._top))
            while sum(map(len, self._top)) < _MOST_HEAD_BYTES and found < lines:
                if not self._extend_top():
                    break
                found += _count_lines(self._top[-1])
            self._head = [x.decode() for x in b"".join(self._top).split(b"\n", lines)[:lines]]
        return self._head[:lines]

    def whole_head(self, lines: int) -> list[str]:
        """Does what `head` does, but cuts short only a line that is too long for a row."""
        self.head(lines)
        while self._top and not self._top[-1].endswith(b"\n"):
            if sum(map(len, self._top)) > _MOST_ROW_BYTES or not self._extend_top():
                break
            self._head = []
        return self.head(lines)

    def _extend_top(self) -> bool:
        if block := next(self._blocks, None):
            self._top.append(block)
        return bool(block)

    def first_line(self) -> str:
        """Gives the first line that is neither blank nor a comment, stripped."""
        return next((line for line in map(str.strip, self.head(200)) if line[:1] not in "#"), "")

    @cached_property
    def content(self) -> bytes:
        """All the bytes of a binary file."""
        return self._binary.read()

    @cached_property
    def text(self) -> str:
        """All the text, for a format that cannot stream."""
        text = bytearray()
        for block in self.blocks():
            text += block
            self.check_unpacked(len(text))
        return text.decode()

    def check_unpacked(self, size: int) -> None:
        """Raises if the bytes read so far unpack to far more than any real data does."""
        if size > max(_MOST_ROW_BYTES, _MOST_GROWTH * self.bytes_read):
            raise InputError(
                f"{self.name}: it unpacks to over {_MOST_ROW_BYTES:,} bytes and over "
                f"{_MOST_GROWTH} times its size, which is the limit for a file that is read whole"
            )

    def blocks(self) -> Iterator[bytes]:
        """Gives all the text. Each block ends in a line feed, unless a line is longer than it."""
        rest, self._blocks = self._blocks, iter(())
        return itertools.chain(self._top, rest)

    def whole_rows(self, split: Callable[[bytes, int, bool], tuple[_Rows, int]]) -> Iterator[_Rows]:
        """Feeds the text to `split`, and gives it again any row that a block's end cut through.

        `split` takes a text, its first line and whether it is the last. It returns the whole rows
        at the text's start, and how many bytes those took.
        """
        held, size, line, retry_at = list[bytes](), 0, 1, 0
        for block in itertools.chain(self.blocks(), [b""]):
            held.append(block)
            size += len(block)
            if block and size < retry_at:  # so that a huge row is scanned a few times only
                continue
            text, held = b"".join(held), []
            rows, used = split(text, line, not block)
            yield rows
            line += _count_lines(memoryview(text)[:used])
            text = text[used:]
            held, size = [text] if text else [], len(text)
            retry_at = min(2 * size, _MOST_ROW_BYTES + 1)
            if len(text) > _MOST_ROW_BYTES:
                cause = (
                    f"the row is longer than {_MOST_ROW_BYTES:,} bytes, or a quote is not closed"
                )
                raise self.error(line, cause)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Gives each line with its number. Only a line feed ends one."""

        def split(text: bytes, line: int, is_last: bool) -> tuple[Iterator[tuple[int, str]], int]:
            end = len(text) if is_last else text.rfind(b"\n") + 1
            lines = text[:end].decode().removesuffix("\n").split("\n") if end else []
            return enumerate(lines, line), end

        return itertools.chain.from_iterable(self.whole_rows(split))

    def _without_floods(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Holds back blocks of white space until text follows, to refuse a flood at once."""
        blank: list[bytes] = []
        for block in blocks:
            blank.append(block)
            if not block.isspace():
                yield from blank
                blank = []
            elif sum(map(len, blank)) > _MOST_BLANK_BYTES:
                cause = (
                    f"it has a run of white space above the limit of {_MOST_BLANK_BYTES:,} bytes"
                )
                raise InputError(f"{self.name}: {cause}")
        yield from blank

    def _checked_blocks(self, given_encoding: str | None) -> Iterator[bytes]:
        line = 1
        block = b""  # its lines are counted late, and so not at all in a small file that is sound
        try:
            stream = decompressed(self._binary)
            self._refuse_containers(stream.peek(4096))
            encoding = _encoding_of(stream, given_encoding).removesuffix("-sig")
            for following in _as_utf8(stream, encoding):
                line += _count_lines(block) if block else 0
                block = _without_marks(following, starts_file=line == 1 and not block)
                if (fault := block.find(0)) >= 0:
                    is_bad = block.startswith(_BAD_BYTE, fault)
                    cause = f"the text is not valid {encoding}" if is_bad else "it holds a NUL"
                    raise self.error(line + _count_lines(block[:fault]), f"{cause}; {_ADVICE}")
                if block:
                    yield block
        except UnicodeError as error:  # of a codec that has no place for its error
            raise self.error(line, f"{error}; {_ADVICE}") from None
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise OSError(f"{self.name}: {error}") from None
            line += _count_lines(block)
            raise self.error(line, f"the file is damaged or cut short: {error}") from None

    def _refuse_containers(self, start: bytes) -> None:
        for magic, what in _UNREADABLE.items():
            if start.startswith(magic):
                raise InputError(f"{self.name}: it is {what}")
        if start[257:265] in (b"ustar\x0000", b"ustar  \0"):
            raise InputError(f"{self.name}: it is a tar archive; unpack it and give the folder")


def decompressed(stream: Any) -> Any:
    """Unwraps gzip, bzip2 or xz. Both streams are binary, and have `peek`."""
    start = stream.peek(16)
    opener = next((x for magic, x in _COMPRESSIONS.items() if magic.match(start)), None)
    return opener(stream) if opener else stream


def starts_as_utf8(file: str) -> bool:
    """Whether a file starts with sound UTF-8 beyond ASCII, as other encodings hardly do."""
    with open(file, "rb") as stream, contextlib.suppress(InputError):
        source = Source(file, stream, None)
        is_marked = _encoding_of(source._binary, "unmarked") != "unmarked"
        return not (is_marked or "".join(source.head(10_000)).isascii())
    return False


def text_layer(stream: Any, encoding: str | None, errors: str) -> io.TextIOWrapper:
    """Decodes a stream as its byte-order mark says, or else as `encoding`, or else as UTF-8."""
    return io.TextIOWrapper(stream, _encoding_of(stream, encoding), errors)


def _encoding_of(stream: Any, given: str | None) -> str:
    start = stream.peek(4)
    marked = (encoding for mark, encoding in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    return next(marked, given or "utf-8")


def _as_utf8(stream: Any, encoding: str) -> Iterator[bytes]:
    """Recodes a stream, and ends its lines in line feeds. Clean UTF-8 is passed on as it is."""
    block = b""
    while encoding == "utf-8":  # the round trip through the text layer costs a third of a reading
        block = stream.read(_BLOCK_BYTES)
        is_last = len(block) < _BLOCK_BYTES
        block += b"" if is_last else stream.readline(_BLOCK_BYTES)
        if not _needs_no_change(block):
            break
        yield block
        if is_last:
            return
    text = io.TextIOWrapper(io.BufferedReader(_Bytes(stream, unread=block)), encoding, "dtk.mark")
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


def _count_lines(block: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))  # bytes.count is far slower


class _Bytes(io.RawIOBase):
    """The bytes of a binary or text stream, after those that are `unread`.

    It fills each read, so that `peek` on a buffer sees enough of a pipe. The stream stays open.
    """

    def __init__(self, stream: IO[Any], unread: bytes = b"") -> None:
        self._stream, self._unread = stream, unread
        self.position, self.was_text, self._ended = 0, False, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._ended and not self._unread:
            return 0
        wanted = len(buffer)
        while len(self._unread) < wanted and not self._ended:
            try:
                more = self._stream.read(wanted - len(self._unread))
            except UnicodeError as error:
                name = getattr(self._stream, "name", "the text")
                advice = "open it in binary, or with its encoding"
                raise InputError(f"{name}: {error}; {advice}") from None
            self.was_text, self._ended = isinstance(more, str), not more
            self._unread += more.encode(errors="surrogatepass") if self.was_text else more
        data, self._unread = self._unread[:wanted], self._unread[wanted:]
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

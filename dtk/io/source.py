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
from typing import IO, Any, NamedTuple

from dtk.base import cached_property, core
from dtk.base.errors import InputError
from dtk.base.threads import ALONE, Crew
from dtk.io.streams import Scanned, Stream, block_size

MOST_ROW_BYTES = 1 << 27

_MOST_HEAD_BYTES = 8 << 20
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


class Block(NamedTuple):
    """Some text that ends in a line feed, unless it is the last or a line is longer than it."""

    text: bytes
    lines: int  # its line feeds


class Source:
    """Reads a binary or text stream once. Its first lines can be looked at beforehand.

    A `crew` may read ahead. `on_read` is given the bytes as they are read, and then none.
    """

    def __init__(
        self,
        name: str,
        stream: IO[Any],
        encoding: str | None,
        crew: Crew = ALONE,
        on_read: Callable[[bytes], None] | None = None,
        *,
        small_blocks: bool = False,
    ) -> None:
        self.name, self.stream = name, stream
        self.suffix = os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name.lower()))[1]
        self._binary = Stream(stream, crew, on_read, small_blocks=small_blocks)
        start = self._binary.peek(4096)
        self.is_parquet = start.startswith(b"PAR1")
        self.is_workbook = start.startswith(b"PK\x03\x04") and (
            self.suffix in (".xlsx", ".xlsm") or b"xl/" in start
        )
        encoding = "utf-8" if self._binary.was_text else encoding
        self._blocks = self._without_floods(self._checked_blocks(encoding))
        self._top: list[Block] = []  # the blocks that `head` has read
        self._head: list[str] = []
        self.has_escapes = False  # whether the text so far has a backslash before an n

    @property
    def bytes_read(self) -> int:
        # Arrow reads a Parquet file itself.
        return self.stream.tell() if self.is_parquet else self._binary.position

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def head(self, lines: int) -> list[str]:
        """Gives the first lines, without using them up. One of many megabytes is cut short."""
        if len(self._head) < lines:
            while self._top_bytes < _MOST_HEAD_BYTES and sum(x.lines for x in self._top) < lines:
                if not self._extend_top():
                    break
            top = b"".join(block.text for block in self._top)
            self._head = [x.decode() for x in top.split(b"\n", lines)[:lines]]
        return self._head[:lines]

    def whole_head(self, lines: int) -> list[str]:
        """Does what `head` does, but cuts short only a line that is too long for a row."""
        self.head(lines)
        while self._top and not self._top[-1].text.endswith(b"\n"):
            if self._top_bytes > MOST_ROW_BYTES or not self._extend_top():
                break
            self._head = []
        return self.head(lines)

    @property
    def _top_bytes(self) -> int:
        return sum(len(block.text) for block in self._top)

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
            text += block.text
            self.check_unpacked(len(text))
        return text.decode()

    def check_unpacked(self, size: int) -> None:
        """Raises if the bytes read so far unpack to far more than any real data does."""
        if size > max(MOST_ROW_BYTES, _MOST_GROWTH * self.bytes_read):
            raise InputError(
                f"{self.name}: it unpacks to over {MOST_ROW_BYTES:,} bytes and over "
                f"{_MOST_GROWTH} times its size, which is the limit for a file that is read whole"
            )

    def read_to_end(self) -> None:
        """Passes over the bytes that are left, so that `on_read` has had them all."""
        while self._binary.read(block_size()):
            pass

    def blocks(self, row_break: bytes = b"\n") -> Iterator[Block]:
        """Gives all the text. A file's blocks end within a `row_break` if there is one near."""
        self._binary.row_break = row_break
        rest, self._blocks = self._blocks, iter(())
        return itertools.chain(self._top, rest)

    def _without_floods(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Holds back blocks of white space until text follows, to refuse a flood at once."""
        blank: list[Block] = []
        for block in blocks:
            blank.append(block)
            if not block.text.isspace():
                yield from blank
                blank = []
            elif sum(len(x.text) for x in blank) > _MOST_BLANK_BYTES:
                cause = (
                    f"it has a run of white space above the limit of {_MOST_BLANK_BYTES:,} bytes"
                )
                raise InputError(f"{self.name}: {cause}")
        yield from blank

    def _checked_blocks(self, given_encoding: str | None) -> Iterator[Block]:
        line, starts_file = 1, True
        try:
            stream = decompressed(self._binary)
            self._refuse_containers(stream.peek(4096))
            encoding = _encoding_of(stream, given_encoding).removesuffix("-sig")
            if stream is not self._binary:
                stream = Stream(stream, small_blocks=self._binary.small_blocks)
            for text, lines, unusual in _as_utf8(stream, encoding):
                if codecs.BOM_UTF8 in unusual:
                    text = _without_marks(text, starts_file=starts_file)
                if 0 in unusual:
                    is_bad = text.startswith(_BAD_BYTE, fault := text.index(0))
                    cause = f"the text is not valid {encoding}" if is_bad else "it holds a NUL"
                    raise self.error(line + text.count(b"\n", 0, fault), f"{cause}; {_ADVICE}")
                self.has_escapes |= b"\\n" in unusual
                if text:
                    line, starts_file = line + lines, False
                    yield Block(text, lines)
        except UnicodeError as error:  # of a codec that has no place for its error
            raise self.error(line, f"{error}; {_ADVICE}") from None
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise OSError(f"{self.name}: {error}") from None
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


def is_plain(unusual: bytes) -> bool:
    """Whether a text needs no change and has no fault, by what `core.scan` found unusual in it."""
    return _needs_no_recoding(unusual) and 0 not in unusual and codecs.BOM_UTF8 not in unusual


def _as_utf8(stream: Stream, encoding: str) -> Iterator[Scanned]:
    """Recodes a stream, and ends its lines in line feeds. Clean UTF-8 is passed on as it is."""
    for block, lines, unusual in stream.blocks() if encoding == "utf-8" else ():
        if not _needs_no_recoding(unusual):
            stream.put_back(block)
            break
        yield block, lines, unusual
    text = io.TextIOWrapper(stream, encoding, "dtk.mark")  # type: ignore[type-var]
    while block := (text.read(block_size(0)) + text.readline(block_size())).encode():
        yield block, *core.scan(block)


def _needs_no_recoding(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return b"\r" not in text


def _without_marks(block: bytes, *, starts_file: bool) -> bytes:
    block = block.decode().lstrip("\ufeff").encode() if starts_file else block
    return _MARK_OF_A_LATER_FILE.sub(b"", block)

"""Bytes as checked UTF-8, through the standard library's text layer."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from dtk.base.errors import InputError
from dtk.io.containers import DAMAGE, Bytes

_BLOCK_BYTES = 1 << 19
_ADVICE = "name the file's encoding with --encoding (encoding= in Python), such as cp1252"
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


def text_layer(stream: Any, encoding: str | None, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, by_byte_order(stream.peek(4096), encoding), errors)


def by_byte_order(start: bytes, given: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if given not in (None, "utf-16") or (given is None and 0 not in start[:4096]):
        return given or "utf-8"
    # UTF-16 with no mark: brackets, digits and white space put a zero in every other byte.
    even, odd = start[0:4096:2].count(0), start[1:4096:2].count(0)
    if given or max(even, odd) > 4 * min(even, odd) + len(start[:4096]) // 16:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def utf8_blocks(name: str, stream: Any, encoding: str, line: int = 1) -> Iterator[bytes]:
    """Lines end in a line feed. So does each block, unless a line is longer than a block."""
    block = b""  # its lines are counted late, and so not at all in a small file that is sound
    try:
        for following in _decoded(stream, encoding):
            line += count_lines(block) if block else 0
            block = _without_marks(following, starts_file=line == 1 and not block)
            if (fault := block.find(0)) >= 0:
                is_bad = block.startswith(_BAD_BYTE, fault)
                cause = f"the text is not valid {encoding}" if is_bad else "it holds a NUL"
                line += count_lines(block[:fault])
                raise InputError(f"{name}, line {line}: {cause}; {_ADVICE}")
            yield block
    except UnicodeError as error:  # of a codec that has no place for its error
        raise InputError(f"{name}, line {line}: {error}; {_ADVICE}") from None
    except DAMAGE as error:
        raise damaged(name, line + count_lines(block), error) from None


def damaged(name: str, line: int, error: Exception) -> Exception:
    if getattr(error, "errno", None):  # the disk's fault, not the file's
        return OSError(f"{name}: {error}")
    return InputError(f"{name}, line {line}: the file is damaged or cut short: {error}")


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))  # bytes.count is far slower


def _decoded(stream: Any, encoding: str) -> Iterator[bytes]:
    block = b""
    while encoding == "utf-8":  # the round trip through the text layer costs a third of a reading
        block = stream.read(_BLOCK_BYTES)
        is_last = len(block) < _BLOCK_BYTES
        block += b"" if is_last else stream.readline(_BLOCK_BYTES)
        if not _needs_no_change(block):
            break
        if block:
            yield block
        if is_last:
            return
    text = io.TextIOWrapper(io.BufferedReader(Bytes(stream, unread=block)), encoding, "dtk.mark")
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

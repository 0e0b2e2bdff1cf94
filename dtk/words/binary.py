"""word2vec's binary format.

A line of text has the number of words and the width. Then come each word, a space, and its vector
as little-endian float32. The original program writes a line feed after a vector, and gensim none.
"""

import io
import re

import numpy as np

from dtk.base.errors import InputError
from dtk.words.table import GrowingTable, Matrix, Table

_BLOCK_BYTES = 1 << 16
_LONGEST_WORD = 1 << 12
_HEADER = re.compile(rb" *(\d{1,18}) +([1-9]\d{0,17}) *\r?\n")
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f]")
_MORE_OF_A_WORD = re.compile(rb"[^\0- ]{0,100} ")


def begins(head: bytes) -> bool:
    """Whether a file with these first bytes is binary. The text format has the same header."""
    if not (header := _HEADER.match(head)):
        return False
    body = head[header.end() :]
    first_line = b"".join(body.lstrip(b"\r\n").splitlines()[:1])
    numbers = min(int(header[2]), 2)
    if re.search(rb"([ \t][-+.,\deE]+){%d}[ \t]*\Z" % numbers, first_line):
        return False
    # The head may end inside a character.
    has_bad_bytes = "\ufffd" in body.decode(errors="replace")[:-1]
    return has_bad_bytes or _CONTROL_BYTE.search(body) is not None


def read(name: str, stream: io.BufferedReader) -> Table:
    promised, width = map(int, stream.readline().split())
    table = GrowingTable(name, "word", width)
    unread = bytearray()
    garbled_words = 0
    while len(table) < promised:
        _fill(unread, stream, _LONGEST_WORD + 4 * width)
        if unread.startswith(b"\n"):
            del unread[0]
        start = _start_of_vector(unread, width)
        if start is None:
            break
        word = unread[: start - 1]
        garbled_words += _CONTROL_BYTE.search(word) is not None
        table.add_word(len(table) + 1, word.decode(errors="surrogateescape"))
        table.add_vectors(_vector(unread, start, width))
        del unread[: start + 4 * width]

    # Where the vectors are of another size, parts of them are taken for words.
    is_cut = len(table) < promised
    _fill(unread, stream, _LONGEST_WORD)
    found_no_word = is_cut and len(unread) >= _LONGEST_WORD + 4 * width - 1
    if found_no_word or garbled_words > max(1, len(table) // 4):
        raise InputError(f"{name}: it is not words with {width} float32 each, as its header says")
    if not is_cut and unread.strip():
        raise InputError(f"{name}: it goes on after the {promised} words that its header promises")
    return table.finish(promised, cut_at=len(table) + 1 if is_cut else None)


def _fill(unread: bytearray, stream: io.BufferedReader, size: int) -> None:
    """Reads until `unread` has that size, or the stream ends."""
    try:
        while len(unread) < size and (block := stream.read1(_BLOCK_BYTES)):
            unread += block
    except EOFError:  # a compressed file that was cut; the count of words will show it
        return


def _start_of_vector(unread: bytearray, width: int) -> int | None:
    """Where the first word's vector starts, or None if that vector is not all there.

    A vector may hold the byte of a space, and so may a word. So the word ends at the first space
    that sane numbers follow: text, or numbers read at the wrong offset, are huge or tiny.
    """
    first = unread.find(b" ", 0, _LONGEST_WORD) + 1
    if not first:
        return None
    starts = [first]
    while more := _MORE_OF_A_WORD.match(unread, starts[-1], _LONGEST_WORD):
        starts.append(more.end())
    start = first
    if len(starts) > 1:
        start = next((x for x in starts if _is_sane(_vector(unread, x, width))), first)
    return start if start + 4 * width <= len(unread) else None


def _vector(unread: bytearray, start: int, width: int) -> Matrix:
    """It is shorter than `width` if the file ends in it."""
    data = unread[start : start + 4 * width]
    return np.frombuffer(data, "<f4", len(data) // 4)


def _is_sane(vector: Matrix) -> bool:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        sizes = np.abs(vector[vector != 0])
        return vector.size > 0 and bool(((sizes > 1e-15) & (sizes < 1e6)).all())

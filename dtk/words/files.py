"""Reads word vectors from GloVe's, word2vec's and NumPy's files, from spaCy, and from objects."""

import importlib.util
import io
import itertools
import lzma
import os
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import InputError, count, import_extra, notice
from dtk.base.settings import parse_integer
from dtk.io.source import decompressed, text_layer

Matrix = NDArray[np.float32]
Lexicon = tuple[dict[str, int], Matrix]  # each word's row, and the rows

_UNREADABLE = {
    b"\xba\x16\x4f\x2f": "a fastText model; give its .vec file",
    b"PK\x03\x04": "a zip archive; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"\x93NUMPY": "a NumPy array; it must be uncompressed, and its name must end in .npy",
}
_LONGEST_WORD, _LONGEST_LINE = 1 << 12, 1 << 24
_SAMPLE_LINES = 25  # lines sampled to choose the width
_HEADER = re.compile(rb" *(\d+) +([1-9]\d*) *(\r?\n|\Z)")
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MORE_OF_A_WORD = re.compile(rb"[^\0- ]{0,100} ")
_CONTROL = re.compile("[\0-\x08\x0e-\x1f]")
_BAD_BYTE = re.compile("[\0\udc80-\udcff]")  # as the error handler "surrogateescape" leaves it
_ODDITIES = {
    _BAD_BYTE: "bytes that are not UTF-8 text, which no tree's word matches",
    re.compile(" "): "a space, taken as part of the word",
}


class _Header(NamedTuple):
    """The first line of word2vec's and fastText's files."""

    words: int
    width: int
    size: int  # its own, in bytes


def read_lexicon(source: str) -> Lexicon:
    """Reads a file, a spaCy model's folder, or the installed spaCy model of that name."""
    path = Path(source)
    if path.is_dir() or (not path.exists() and source.isidentifier()):
        return _read_spacy(source)
    if not path.exists():
        raise InputError(f"{source}: there is no such file of word vectors")
    try:
        if path.suffix.lower() == ".npy":
            return _read_npy(source)
        with path.open("rb") as file:
            stream = decompressed(file)
            head = stream.peek(_LONGEST_WORD)
            for magic, what in _UNREADABLE.items():
                if head.startswith(magic):
                    raise InputError(f"{source}: it is {what}")
            return (_read_binary if _is_binary(source, head) else _read_text)(source, stream)
    except (EOFError, OSError, UnicodeDecodeError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(f"{source}: the file is damaged or cut short: {error}") from None


def as_lexicon(value: Any) -> Lexicon:
    """Copies the vectors of a spaCy or gensim model, a mapping, or a pair (words, matrix)."""
    if hasattr(value, "vocab") and hasattr(value.vocab, "vectors"):
        return _from_spacy("the spaCy model", value.vocab)
    if hasattr(value, "index_to_key"):  # gensim
        value = value.index_to_key, value.vectors
    if isinstance(value, Mapping):
        value = list(value), list(value.values())
    if not isinstance(value, tuple) or len(value) != 2:
        raise InputError(
            "word_vectors must be a path, a spaCy model, a mapping, or a pair (words, matrix), "
            f"not {type(value).__name__}"
        )
    words = list(value[0])
    for row, word in enumerate(words):
        if not isinstance(word, str):
            raise InputError(f"word_vectors: word {row} is {word!r}, not a string")
    # `str` makes plain strings of NumPy's, for pickles.
    return _checked("word_vectors", list(map(str, words)), _copied("word_vectors", value[1]))


def _copied(name: str, rows: Any) -> Matrix:
    try:
        with np.errstate(over="ignore"):
            return np.array(rows, np.float32, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name}: the vectors are not numbers in rows of one length") from None


def _checked(name: str, words: list[str], matrix: Matrix) -> Lexicon:
    """Checks that each word has a finite vector, and gives a repeated word its first."""
    if matrix.ndim != 2 or not matrix.size or len(matrix) != len(words):
        raise InputError(f"{name}: {count(len(words), 'word')}, but vectors of {matrix.shape}")
    rows: dict[str, int] = {}
    if repeats := [word for row, word in enumerate(words) if rows.setdefault(word, row) != row]:
        number = count(len(repeats), "repeated word")
        notice(f"{name}: kept only the first vector of {number}, such as {repeats[0]!r}")
    if not np.isfinite([matrix.min(), matrix.max()]).all():  # with no array of the matrix's size
        word = words[int(np.isfinite(matrix).all(axis=1).argmin())]
        raise InputError(f"{name}: the vector of {word!r} is not finite in float32")
    return rows, matrix


def _warn_of_odd_words(
    unit: str, places: Sequence[int], words: list[str], patterns: Iterable[Any] = _ODDITIES
) -> None:
    """Warns once of each oddity. A word is at `unit` and its place, as in "v.txt, line" 3."""
    for pattern in patterns:
        if odd := [row for row, word in enumerate(words) if pattern.search(word)]:
            word, total = words[odd[0]][:40], count(len(odd), "such word")
            shown = word.encode(errors="surrogateescape") if _BAD_BYTE.search(word) else word
            oddity = _ODDITIES[pattern]
            notice(f"{unit} {places[odd[0]]}: {shown!r} has {oddity} ({total} in the file)")


def _read_spacy(source: str) -> Lexicon:
    if not os.path.isdir(source) and (source == "__main__" or not importlib.util.find_spec(source)):
        raise InputError(f"{source}: it is neither a file nor an installed spaCy model")
    spacy = import_extra("spacy", "spacy")
    try:
        folder = Path(source) if os.path.isdir(source) else spacy.util.get_package_path(source)
        meta = spacy.util.get_model_meta(folder)
        model = spacy.load(source, exclude=meta.get("components", meta.get("pipeline", [])))
    except (ImportError, OSError):
        raise InputError(f"{source}: it is neither a file nor a spaCy model") from None
    except ValueError as error:
        raise InputError(f"{source}: the spaCy model does not load: {error}") from None
    return _from_spacy(source, model.vocab)


def _from_spacy(name: str, vocabulary: Any) -> Lexicon:
    vectors = vocabulary.vectors
    if not vectors.key2row:
        raise InputError(f"{name}: it has no table of word vectors; the md and lg models have one")
    matrix = _copied(name, vectors.data.get() if hasattr(vectors.data, "get") else vectors.data)
    return {vocabulary.strings[key]: row for key, row in vectors.key2row.items()}, matrix


def vocabulary_paths(source: str) -> list[str]:
    """Lists the files that may hold the words of a .npy file, in the order of preference."""
    stem, folder = os.path.splitext(source)[0], os.path.dirname(source)
    return [stem + ".vocab", stem + ".txt", os.path.join(folder, "vocab.txt")]


def _read_npy(name: str) -> Lexicon:
    paths = vocabulary_paths(name)
    if not (vocabulary := next(filter(os.path.isfile, paths), None)):
        raise InputError(f"{name}: put its words, one on each line, in {paths[0]}")
    try:
        mapped = np.lib.format.open_memmap(name, "r")
    except ValueError as error:
        raise InputError(f"{name}: it is cut short, or not an array of numbers: {error}") from None
    with open(vocabulary, "rb") as file:
        words = [line.removesuffix("\n") for _, line in _lines(vocabulary, decompressed(file))]
    # "word count" lines would load, and then match no word in any tree.
    if words and all(" " in word or "\t" in word for word in words):
        raise InputError(f"{vocabulary}, line 1: expected one word on each line, and nothing else")
    _warn_of_odd_words(f"{vocabulary}, line", range(1, len(words) + 1), words, [_BAD_BYTE])
    # Copying from the map would keep the file's pages in memory too, so it is only for converting.
    is_ready = mapped.dtype == np.float32 and mapped.flags.c_contiguous
    matrix = np.load(name) if is_ready else _copied(name, mapped)
    return _checked(f"{name} with {os.path.basename(vocabulary)}", words, matrix)


def _lines(name: str, stream: io.BufferedReader) -> Iterator[tuple[int, str]]:
    """Yields each line after its number. A byte that is not UTF-8 becomes a surrogate."""
    with text_layer(stream, None, "surrogateescape") as text:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{name}, line {number}: it is too long for a word vector")
            yield number, line


def _header_in(name: str, start: bytes) -> _Header | None:
    if not (found := _HEADER.match(start)):
        return None
    what = f"{name}: each number in its header"
    words, width = (parse_integer(what, x.decode(), 0, 10**30) for x in found.groups()[:2])
    return _Header(words, width, found.end())


def _read_text(name: str, stream: io.BufferedReader) -> Lexicon:
    """Reads a word and its numbers from each line. word2vec and fastText put a header first."""
    lines = ((n, line.replace("\t", " ")) for n, line in _lines(name, stream) if not line.isspace())
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    header = _header_in(name, sample[0][1].encode(errors="replace")) if sample else None
    if not (rows := sample[1:] if header else sample):
        raise InputError(f"{name}: it holds no word vectors")
    # One line cannot tell the width, because its word may be such as "Route 66".
    width = Counter(len(_final_numbers(line)) for _, line in rows).most_common(1)[0][0]
    if "\0" in sample[0][1] or (not width and any(_CONTROL.search(line) for _, line in rows)):
        raise InputError(
            f"{name}: it is neither text nor word2vec's binary format; "
            "unpack it if it is an archive, or export its vectors if it is a model"
        )
    if header and width > header.width:
        promise = f"{count(header.width, 'number')} for each word"
        raise InputError(f"{name}, line {sample[0][0]}: it promises {promise}, not {width}")
    width = header.width if header else width
    words, places, last = [], array("q"), ""

    def numbers() -> Iterator[str]:
        nonlocal last
        for place, last in itertools.chain(rows, lines):
            places.append(place)
            word, text = _split(last.rstrip(" \n"), width)
            words.append(word)
            yield text

    try:
        matrix = np.loadtxt(numbers(), np.float32, comments=None, delimiter=" ", ndmin=2)
    except (InputError, UnicodeDecodeError):
        raise
    except ValueError as error:  # loadtxt takes a line at a time, so the fault is in the last
        cause = "a value is not a number" if len(words) == len(places) else error
        hint = "" if last.endswith("\n") else "; the file may be cut short"
        raise InputError(f"{name}, line {places[-1]}: {cause}{hint}") from None
    if header:
        _check_count(f"{name}, line {sample[0][0]}", header.words, len(words))
    lengths = [len(number.lstrip("+-")) for number in _final_numbers(last)]
    if not last.endswith("\n") and len(lengths) >= 10 and lengths[0] < min(lengths[1:]):
        notice(f"{name}, line {places[-1]}: the file may be cut short inside its last number")
    _warn_of_odd_words(f"{name}, line", places, words)
    return _checked(name, words, matrix)


def _final_numbers(text: str) -> list[str]:
    """Lists the numbers that end the text, from the last. The first cell is always a word."""
    cells = (cell.strip() for cell in reversed(text.rstrip(" \n").split(" ")[1:]))
    return list(itertools.takewhile(_NUMBER.fullmatch, cells))


def _split(line: str, width: int) -> tuple[str, str]:
    """Splits a line into its word and its numbers. A few of GloVe's words have spaces in them."""
    spaces_in_word = line.count(" ") - width
    *parts, numbers = line.split(" ", max(spaces_in_word, 0) + 1)
    word = " ".join(parts)
    # "Web 2.0" is a word, but one that ends in two fractions is the start of a longer vector.
    is_too_long = spaces_in_word > 1 and sum("." in x for x in _final_numbers(word)) > 1
    if spaces_in_word < 0 or not width or is_too_long:
        expected = count(width, "number") if width else "its numbers"
        raise ValueError(f"expected a word and {expected}, one space apart")
    return word, numbers


def _check_count(place: str, promised: int, found: int) -> None:
    if found != promised:
        cause = "; the file is cut short, or its header needs correcting" * (found < promised)
        raise InputError(f"{place}: it promises {promised} words, not {found}{cause}")


def _is_binary(name: str, head: bytes) -> bool:
    """Whether a file with these first bytes is in word2vec's binary format, and not its text."""
    if not (header := _header_in(name, head)):
        return False
    body = head[header.size :]
    first_line = b"".join(body.lstrip(b"\r\n").splitlines()[:1])
    if re.search(rb"([ \t][-+.,\deE]+){%d}[ \t]*\Z" % min(header.width, 2), first_line):
        return False
    text = body.decode(errors="replace")
    return "\ufffd" in text[:-1] or bool(_CONTROL.search(text))  # it may end inside a character


def _read_binary(name: str, stream: io.BufferedReader) -> Lexicon:
    """Reads a header, and then each word, a space, and its vector as little-endian float32."""
    promised, width = map(int, stream.readline().split())
    words: list[str] = []
    numbers, unread, record = bytearray(), bytearray(), _LONGEST_WORD + 4 * width
    while True:
        while len(unread) <= record and (block := stream.read(1 << 16)):
            unread += block
        if unread.startswith(b"\n"):  # word2vec writes one after each vector, and gensim none
            del unread[0]
        start = _start_of_vector(unread, width)
        if len(words) == promised or not start or start + 4 * width > len(unread):
            break
        words.append(unread[: start - 1].decode(errors="surrogateescape"))
        numbers += unread[start : start + 4 * width]
        del unread[: start + 4 * width]
    # If the vectors are of another size, parts of them have been taken for words.
    garbled = sum(1 for word in words if _CONTROL.search(word))
    if (len(words) < promised and len(unread) >= record) or garbled > max(1, len(words) // 4):
        raise InputError(f"{name}: it is not words with {width} float32 each, as its header says")
    _check_count(name, promised, len(words))
    if unread.strip():
        raise InputError(f"{name}: it goes on after the {promised} words that its header promises")
    _warn_of_odd_words(f"{name}, word", range(1, promised + 1), words)
    matrix = np.frombuffer(numbers, "<f4").astype(np.float32, copy=False)
    return _checked(name, words, matrix.reshape(-1, width))


def _start_of_vector(unread: bytearray, width: int) -> int:
    """Finds where the first word's vector starts, or gives 0 if no space ends a word.

    A vector may hold the byte of a space, and so may a word. So the word ends at the first space
    that sane numbers follow: text, or numbers read at the wrong offset, are huge or tiny.
    """
    starts = [unread.find(b" ", 0, _LONGEST_WORD) + 1]
    while more := _MORE_OF_A_WORD.match(unread, starts[-1], _LONGEST_WORD):
        starts.append(more.end())
    for start in starts if len(starts) > 1 else ():
        data = unread[start : start + 4 * width]
        with np.errstate(invalid="ignore"):  # a signalling NaN
            sizes = np.abs(np.frombuffer(data, "<f4", len(data) // 4))
            if sizes.size and ((sizes == 0) | ((sizes > 1e-15) & (sizes < 1e6))).all():
                return start
    return starts[0]

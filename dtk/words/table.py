"""Words with their vectors, and the checks that every source goes through."""

import re
from array import array

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import InputError, count, notice
from dtk.words.index import WordIndex, WordList

Matrix = NDArray[np.float32]
# Each word's row, and the rows. spaCy's words share rows, so they come in a dict, as a pickle's do.
Table = tuple[WordIndex | dict[str, int], Matrix]

_BAD_BYTE = re.compile("[\0\udc80-\udcff]")  # as the error handler "surrogateescape" leaves it
_LONGEST_SHOWN = 40


def checked(place: str, words: WordList, matrix: Matrix) -> Table:
    check_shape(place, len(words), matrix.shape)
    index = WordIndex(words)
    if index.repeated_rows:
        repeats = count(len(index.repeated_rows), "repeated word")
        first = words[min(index.repeated_rows)]
        notice(f"{place}: kept only the first vector of {repeats}, such as {first!r}")
    if not np.isfinite([matrix.min(), matrix.max()]).all():  # with no array of the matrix's size
        word = words[int(np.isfinite(matrix).all(axis=1).argmin())]
        raise InputError(f"{place}: the vector of {word!r} is not finite in float32")
    return index, matrix


def check_shape(place: str, words: int, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or min(shape) < 1 or shape[0] != words:
        raise InputError(f"{place}: {count(words, 'word')}, but vectors of {shape}")


class OddWords:
    """Gives one warning for each kind of odd word in a file, with the place of the first."""

    def __init__(self, name: str, unit: str) -> None:
        self._name, self._unit = name, unit
        self._found: dict[str, tuple[int, int, str]] = {}  # how many; the first's place and text

    def check_bytes(self, position: int, word: str) -> None:
        if _BAD_BYTE.search(word):
            self._add("bytes that are not UTF-8 text, which no tree's word matches", position, word)

    def check_spaces(self, position: int, word: str) -> None:
        if " " in word:
            self._add("a space, taken as part of the word", position, word)

    def warn(self) -> None:
        for oddity, (number, position, word) in self._found.items():
            shown = word[:_LONGEST_SHOWN]
            example = shown.encode(errors="surrogateescape") if _BAD_BYTE.search(shown) else shown
            notice(
                f"{self._name}, {self._unit} {position}: {example!r} has {oddity} "
                f"({count(number, 'such word')} in the file)"
            )

    def _add(self, oddity: str, position: int, word: str) -> None:
        number, position, word = self._found.get(oddity, (0, position, word))
        self._found[oddity] = number + 1, position, word


class GrowingTable:
    """A file's words and vectors so far. A place in the file is a `unit`, such as "line 3"."""

    def __init__(self, name: str, unit: str, width: int) -> None:
        self._name, self._unit, self._width = name, unit, width
        self._words, self._odd_words = WordList(), OddWords(name, unit)
        self._numbers = array("f")  # it grows in place, where joining blocks would hold them twice

    def __len__(self) -> int:
        return len(self._words)

    def add_word(self, position: int, word: str) -> None:
        self._odd_words.check_bytes(position, word)
        self._odd_words.check_spaces(position, word)
        self._words.append(word)

    def add_vectors(self, vectors: Matrix) -> None:
        self._numbers.frombytes(vectors.astype(np.float32, copy=False).tobytes())

    def finish(self, promised: int | None, cut_at: int | None) -> Table:
        """`promised` is the header's count of words, and `cut_at` where the file ends too soon."""
        if not self._words:
            cause = "" if cut_at is None else "; it is cut short before the first one ends"
            raise InputError(f"{self._name}: it holds no word vectors{cause}")
        self._odd_words.warn()
        if cut_at is not None:
            warn_of_cut(f"{self._name}, {self._unit} {cut_at}", len(self), promised)
        matrix = np.frombuffer(self._numbers, np.float32).reshape(-1, self._width)
        return checked(self._name, self._words, matrix)


def warn_of_cut(place: str, kept: int, promised: int | None) -> None:
    of_all = "" if promised is None else f", of the {promised:,} that its header promises"
    notice(f"{place}: the file is cut short; kept {count(kept, 'word')}{of_all}")

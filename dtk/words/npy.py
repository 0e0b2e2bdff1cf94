"""A NumPy array of vectors, with its words in a text file beside it."""

import os
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from dtk.base.errors import InputError
from dtk.words.index import WordList
from dtk.words.streams import numbered_lines, opened
from dtk.words.table import Matrix, OddWords, Table, check_shape, checked, warn_of_cut

_NUMBERS_AT_ONCE = 1 << 16


def vocabulary_paths(source: str) -> list[Path]:
    """Where the words of a .npy file may be."""
    stem, folder = os.path.splitext(source)[0], os.path.dirname(source)
    return [Path(stem + ".vocab"), Path(stem + ".txt"), Path(folder, "vocab.txt")]


def read(path: Path) -> Table:
    names = vocabulary_paths(str(path))
    vocabulary = next(filter(Path.is_file, names), None)
    if vocabulary is None:
        raise InputError(f"{path}: put its words, one on each line, in {names[0]}")
    place = f"{path} with {vocabulary.name}"
    with path.open("rb") as stream:
        shape, is_by_column, dtype = _header(path, stream)
        words = _words(vocabulary)
        check_shape(place, len(words), shape)
        promised, width = shape
        rows = min(promised, (path.stat().st_size - stream.tell()) // (width * dtype.itemsize))
        if rows < promised:
            if is_by_column or not rows:
                raise InputError(f"{path}: it is cut short, and none of its vectors is whole")
            warn_of_cut(f"{path}, word {rows + 1}", rows, promised)
            words.truncate(rows)
        matrix = np.empty((rows, width), np.float32)
        try:
            _read_into(matrix.T if is_by_column else matrix, stream, dtype)
        except (TypeError, ValueError):
            raise InputError(f"{path}: it is an array of {dtype}, not of numbers") from None
    return checked(place, words, matrix)


def _header(path: Path, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        if npy_format.read_magic(stream) == (1, 0):
            shape, is_by_column, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, is_by_column, dtype = npy_format.read_array_header_2_0(stream)
    except ValueError as error:
        raise InputError(f"{path}: it is not a NumPy array of numbers: {error}") from None
    if dtype.hasobject or not dtype.itemsize:
        raise InputError(f"{path}: it is an array of {dtype}, not of numbers")
    return shape, is_by_column, dtype


def _read_into(matrix: Matrix, stream: IO[bytes], dtype: np.dtype[Any]) -> None:
    """In blocks: an array that is loaded or mapped whole would be in memory beside its copy."""
    step = 1 + _NUMBERS_AT_ONCE // matrix.shape[1]
    for first in range(0, len(matrix), step):
        block = matrix[first : first + step]
        numbers = np.frombuffer(stream.read(block.size * dtype.itemsize), dtype)
        with np.errstate(over="ignore"):
            block[:] = numbers.reshape(block.shape)


def _words(path: Path) -> WordList:
    words, odd_words = WordList(), OddWords(str(path), "line")
    with opened(path) as stream:
        for line in numbered_lines(str(path), stream):
            odd_words.check_bytes(line.number, line.text)
            words.append(line.text)
    # "word count" lines would load, and then match no word in any tree.
    if words and all(" " in word or "\t" in word for word in words):
        raise InputError(f"{path}, line 1: expected one word on each line, with nothing after it")
    odd_words.warn()
    return words

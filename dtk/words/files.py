"""Reads word vectors in the forms that they come in."""

import importlib.util
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import InputError, count, import_extra, notice
from dtk.base.settings import number_in
from dtk.io.source import Source

Matrix = NDArray[np.float32]
Table = tuple[dict[str, int], Matrix]  # each word's row, and the rows

_LINES_AT_ONCE = 4096
_ADVICE = "word vectors must be text in UTF-8"


def read(source: str) -> Table:
    """A file, a spaCy model's folder, or the name of an installed spaCy model."""
    path = Path(source)
    if path.is_dir() or (not path.exists() and source.isidentifier()):
        return _spacy_model(source)
    if not path.exists():
        raise InputError(f"{source}: there is no such file of word vectors")
    if path.suffix.lower() == ".npy":
        return _npy(path)
    if ".bin" in path.suffixes[-2:]:
        raise InputError(f"{source}: dtk reads word2vec's text format, not its binary one")
    return _text(path)


def from_object(value: Any) -> Table:
    if hasattr(value, "vocab") and hasattr(value.vocab, "vectors"):
        return _spacy_vocabulary("the spaCy model", value.vocab)
    if hasattr(value, "index_to_key"):  # gensim
        value = value.index_to_key, value.vectors
    if isinstance(value, Mapping):
        value = list(value), list(value.values())
    if not isinstance(value, tuple) or len(value) != 2:
        raise InputError(
            "word_vectors must be a path, a spaCy model, a mapping, or a pair (words, matrix), "
            f"not {type(value).__name__}"
        )
    return _checked("word_vectors", list(value[0]), value[1])


def _checked(place: str, words: Sequence[str], rows: Any) -> Table:
    try:
        with np.errstate(over="ignore"):
            matrix = np.array(rows, np.float32, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{place}: the vectors are not numbers in rows of one length") from None
    if matrix.ndim != 2 or not matrix.size or len(matrix) != len(words):
        raise InputError(f"{place}: {count(len(words), 'word')}, but vectors of {matrix.shape}")
    index: dict[str, int] = {}
    for row, word in enumerate(words):
        if not isinstance(word, str):
            raise InputError(f"{place}: word {row} is {word!r}, not a string")
        index.setdefault(word, row)
    if len(index) < len(words):
        first = next(word for row, word in enumerate(words) if index[word] != row)
        repeats = count(len(words) - len(index), "repeated word")
        notice(f"{place}: kept only the first vector of {repeats}, such as {first!r}")
    is_finite = np.isfinite(matrix).all(axis=1)
    if not is_finite.all():
        word = words[int(is_finite.argmin())]
        raise InputError(f"{place}: the vector of {word!r} is not finite in float32")
    return index, matrix


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open("rb") as stream:
        yield from Source(str(path), stream, None, _ADVICE).lines()


def vocabulary_paths(source: str) -> list[Path]:
    """Where the words of a .npy file may be."""
    stem, folder = os.path.splitext(source)[0], os.path.dirname(source)
    return [Path(stem + ".vocab"), Path(stem + ".txt"), Path(folder, "vocab.txt")]


def _npy(path: Path) -> Table:
    names = vocabulary_paths(str(path))
    vocabulary = next(filter(Path.is_file, names), None)
    if vocabulary is None:
        raise InputError(f"{path}: put its words, one a line, in {names[0]}")
    try:
        matrix = np.load(path, mmap_mode="r")
    except (EOFError, ValueError) as error:
        raise InputError(f"{path}: it is not a NumPy array of numbers: {error}") from None
    words = [line for _, line in _lines(vocabulary)]
    # "word count" lines would load, and then match no word in any tree.
    if words and all(" " in word or "\t" in word for word in words):
        raise InputError(f"{vocabulary}, line 1: expected one word a line, with nothing after it")
    return _checked(f"{path} with {vocabulary.name}", words, matrix)


def _text(path: Path) -> Table:
    """A word and its numbers on each line. word2vec has a first line of the two counts."""
    lines = ((n, line.replace("\t", " ").rstrip(" ")) for n, line in _lines(path) if line.strip())
    first = next(lines, None)
    if first is None:
        raise InputError(f"{path}: it holds no word vectors")
    cells = first[1].split(" ")
    has_header = len(cells) == 2 and all(number_in(cell) is not None for cell in cells)
    width = int(cells[1]) if has_header else len(cells) - 1
    rows = lines if has_header else itertools.chain([first], lines)
    words: list[str] = []
    blocks: list[Matrix] = []
    while block := list(itertools.islice(rows, _LINES_AT_ONCE)):
        parts = [(number, *_split(path, number, line, width)) for number, line in block]
        words += [word for _, word, _ in parts]
        try:
            blocks.append(_numbers(text for _, _, text in parts))
        except ValueError:
            number = next(number for number, _, text in parts if not _is_numbers(text, width))
            raise InputError(f"{path}, line {number}: a value is not a number") from None
    if has_header and int(cells[0]) != len(words):
        raise InputError(f"{path}, line {first[0]}: it promises {cells[0]} words, not {len(words)}")
    if not words:
        raise InputError(f"{path}: it holds no word vectors")
    return _checked(str(path), words, np.concatenate(blocks))


def _split(path: Path, number: int, line: str, width: int) -> tuple[str, str]:
    """A few of GloVe's words have spaces in them."""
    extra = line.count(" ") - width
    *word, numbers = line.split(" ", max(extra, 0) + 1)
    if extra < 0 or not width or (extra and _is_numbers(word[-1] or "0", 1)):
        expected = count(width, "number") if width else "its numbers"
        raise InputError(f"{path}, line {number}: expected a word and {expected}, one space apart")
    return " ".join(word), numbers


def _numbers(lines: Iterable[str]) -> Matrix:
    return np.loadtxt(lines, np.float32, comments=None, delimiter=" ", ndmin=2)


def _is_numbers(text: str, width: int) -> bool:
    try:
        return _numbers([text]).size == width
    except ValueError:
        return False


def _spacy_model(source: str) -> Table:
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
    return _spacy_vocabulary(source, model.vocab)


def _spacy_vocabulary(place: str, vocabulary: Any) -> Table:
    vectors = vocabulary.vectors
    if not vectors.key2row:
        raise InputError(f"{place}: it has no table of word vectors; the md and lg models have one")
    data = vectors.data
    matrix = np.array(data.get() if hasattr(data, "get") else data, np.float32)
    return {vocabulary.strings[key]: row for key, row in vectors.key2row.items()}, matrix

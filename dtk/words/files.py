"""Reads word vectors in the forms that they come in."""

import importlib.util
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dtk.base.errors import InputError, import_extra
from dtk.words import binary, npy, text
from dtk.words.index import WordList
from dtk.words.streams import opened
from dtk.words.table import Table, checked

_HEAD_BYTES = 4096
_UNREADABLE = {
    b"\xba\x16\x4f\x2f": "a fastText model; give its .vec file",
    b"PK\x03\x04": "a zip archive; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"\x93NUMPY": "a NumPy array; it must be uncompressed, and its name must end in .npy",
}


def read(source: str) -> Table:
    """A file, a spaCy model's folder, or the name of an installed spaCy model."""
    path = Path(source)
    if path.is_dir() or (not path.exists() and source.isidentifier()):
        return _spacy_model(source)
    if not path.exists():
        raise InputError(f"{source}: there is no such file of word vectors")
    if path.suffix.lower() == ".npy":
        return npy.read(path)
    with opened(path) as stream:
        head = stream.peek(_HEAD_BYTES)
        for magic, what in _UNREADABLE.items():
            if head.startswith(magic):
                raise InputError(f"{source}: it is {what}")
        return binary.read(source, stream) if binary.begins(head) else text.read(source, stream)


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
    return _from_pair(*value)


def _from_pair(words: Iterable[Any], rows: Any) -> Table:
    try:
        with np.errstate(over="ignore"):
            matrix = np.array(rows, np.float32, order="C")
    except (TypeError, ValueError):
        raise InputError(
            "word_vectors: the vectors are not numbers in rows of one length"
        ) from None
    listed = WordList()
    for row, word in enumerate(words):
        if not isinstance(word, str):
            raise InputError(f"word_vectors: word {row} is {word!r}, not a string")
        listed.append(word)
    return checked("word_vectors", listed, matrix)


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

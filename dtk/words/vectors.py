"""What `Encoder.word_vectors` holds."""

import functools
import hashlib
import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import InputError
from dtk.base.pickling import public
from dtk.trees.tree import unescape
from dtk.words import files, npy
from dtk.words.coverage import Coverage
from dtk.words.table import Matrix, Table

_WORDS_HASHED_AT_ONCE = 4096


@public("dtk.results")
class WordVectors:
    """What an encoder's `word_vectors` holds. Another encoder can take it as it is.

    It is known by the digest of its words and numbers. One that was read from a file or a model is
    pickled and stored as that name, and read again when it is needed.
    """

    def __init__(self, source: str | None, sha256: str, table: Table | None = None) -> None:
        self.source, self.sha256, self._table = source, sha256, table
        # Shared by every encoder that was derived from one, and not pickled.
        self.coverage = Coverage(source or "word_vectors")

    @classmethod
    def of(cls, value: Any) -> "WordVectors":
        if isinstance(value, WordVectors):
            return value
        if not isinstance(value, str | os.PathLike):
            table = files.from_object(value)
            return cls(None, _digest(table), table)
        source = os.path.expanduser(value)
        source = os.path.abspath(source) if os.path.exists(source) else source
        return cls(source, *_read(source))

    @property
    def matrix(self) -> Matrix:
        return self._loaded()[1]

    def rows(self, words: Iterable[str]) -> NDArray[np.int64]:
        """Each word's row, or -1. It is looked up as it is, then unescaped, then in lower case."""
        index = self._loaded()[0]

        def find(word: str) -> int:
            if (row := index.get(word)) is None:
                plain = unescape(word)
                if (row := index.get(plain)) is None:
                    row = index.get(plain.lower())
            return -1 if row is None else row

        return np.fromiter(map(find, words), np.int64)

    def _loaded(self) -> Table:
        if self._table is None:
            sha256, table = _read(str(self.source))
            if sha256 != self.sha256:
                raise InputError(
                    f"{self.source}: the word vectors have changed since they were used"
                )
            self._table = table
        return self._table

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WordVectors) and self.sha256 == other.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return repr(self.source) if self.source else f"<word vectors {self.sha256[:12]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source:
            return WordVectors, (self.source, self.sha256, None)
        index, matrix = self._loaded()
        return WordVectors, (None, self.sha256, (dict(index.items()), matrix))

    def __deepcopy__(self, memo: object) -> "WordVectors":
        return self


def word_vector_files(source: str | None) -> list[str]:
    """The files that these word vectors are read from. An installed spaCy model has none."""
    if source is None:
        return []
    paths = [path := os.path.expanduser(source)]
    if os.path.isdir(path):
        paths = list(map(str, [Path(path, "meta.json"), *sorted(Path(path).glob("vocab/*"))]))
    elif path.lower().endswith(".npy"):
        paths += map(str, npy.vocabulary_paths(path))
    return list(filter(os.path.isfile, paths))


def _read(source: str) -> tuple[str, Table]:
    stamp = tuple((s.st_mtime_ns, s.st_size) for s in map(os.stat, word_vector_files(source)))
    return _read_once(source, stamp)


@functools.lru_cache(maxsize=1)  # a grid search makes many encoders from one file
def _read_once(source: str, stamp: object) -> tuple[str, Table]:
    table = files.read(source)
    return _digest(table), table


def _digest(table: Table) -> str:
    """Of `json.dumps([shape, {word: row}])`, made piece by piece, and then of the numbers."""
    index, matrix = table
    digest = hashlib.sha256(f"[{json.dumps(matrix.shape)}, {{".encode())
    items, separator = iter(index.items()), ""
    while piece := dict(itertools.islice(items, _WORDS_HASHED_AT_ONCE)):
        digest.update((separator + json.dumps(piece)[1:-1]).encode())
        separator = ", "
    digest.update(b"}]")
    digest.update(matrix.data)
    return digest.hexdigest()

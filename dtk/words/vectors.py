"""Pretrained word vectors: what identifies them, and which of them a forest's words get."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base import cached_property, core
from dtk.base.arrays import Rows, Table
from dtk.base.errors import InputError, notice
from dtk.base.pickling import public
from dtk.trees.tree import composed, unescape
from dtk.words.files import Lexicon, Matrix, as_lexicon, read_lexicon, vocabulary_paths

_ENOUGH_MISSING = 50  # with fewer distinct words missing, a text is too small to judge
# As in LEX##be::v, where the letter is that of the tag. The option `lowercase` changes the prefix.
_KELP_WORD = re.compile(r"(?:LEX|lex)##((.+?)(?:::[^:]*)?)")


@public("dtk.results")
class WordVectors:
    """The pretrained vectors in an encoder's `word_vectors`, which another can take as they are.

    They are known by the digest of their words and numbers. Those from a file or a model are
    pickled and stored as that name, and read again when they are needed.
    """

    def __init__(self, source: str | None, sha256: str, lexicon: Lexicon | None = None) -> None:
        self.source, self.sha256, self._lexicon = source, sha256, lexicon
        # Shared by every encoder that was derived from one, and not pickled.
        self.coverage = Coverage(source or "word_vectors")

    @classmethod
    def of(cls, value: Any) -> "WordVectors":
        if isinstance(value, WordVectors):
            return value
        if not isinstance(value, str | os.PathLike):
            return cls(None, *_with_digest(as_lexicon(value)))
        source = os.path.expanduser(value)
        source = os.path.abspath(source) if os.path.exists(source) else source
        return cls(source, *_read(source))

    @property
    def matrix(self) -> Matrix:
        return self._loaded()[1]

    def rows(self, words: Iterable[str]) -> Rows:
        """Finds each word's row, or -1: as the word is, then unescaped, then in lower case."""
        index = self._loaded()[0]

        def find(word: str) -> int:
            for form in (word, plain := unescape(word), plain.lower()):
                if form in index:
                    return index[form]
                if not form.isascii() and form in self._decomposed:
                    return self._decomposed[form]
            return -1

        return np.array(
            [x if (x := index.get(word)) is not None else find(word) for word in words], np.int64
        )

    @cached_property
    def _decomposed(self) -> dict[str, int]:
        """The rows of the words whose accents are not composed, as a tree's always are."""
        rows = reversed(self._loaded()[0].items())
        return {whole: row for word, row in rows if (whole := composed(word)) != word}

    def _loaded(self) -> Lexicon:
        if self._lexicon is None:
            sha256, lexicon = _read(source := str(self.source))
            if sha256 != self.sha256:
                raise InputError(f"{source}: the word vectors have changed since they were used")
            self._lexicon = lexicon
        return self._lexicon

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WordVectors) and self.sha256 == other.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return repr(self.source) if self.source else f"<word vectors {self.sha256[:12]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return WordVectors, (self.source, self.sha256, None if self.source else self._lexicon)

    def __deepcopy__(self, memo: object) -> "WordVectors":
        return self


def word_vector_files(source: str | None) -> list[str]:
    """Lists the files that these word vectors are read from. An installed spaCy model has none."""
    if source is None:
        return []
    paths = [path := os.path.expanduser(source)]
    if os.path.isdir(path):
        paths = list(map(str, [Path(path, "meta.json"), *sorted(Path(path).glob("vocab/*"))]))
    elif path.lower().endswith(".npy"):
        paths += vocabulary_paths(path)
    return list(filter(os.path.isfile, paths))


def _read(source: str) -> tuple[str, Lexicon]:
    stamp = tuple((s.st_mtime_ns, s.st_size) for s in map(os.stat, word_vector_files(source)))
    return _read_once(source, stamp)


@functools.lru_cache(maxsize=1)  # a grid search makes many encoders from one file
def _read_once(source: str, stamp: object) -> tuple[str, Lexicon]:
    return _with_digest(read_lexicon(source))


def _with_digest(lexicon: Lexicon) -> tuple[str, Lexicon]:
    """Hashes `json.dumps([shape, {word: row}])`, piece by piece, and then the numbers."""
    (index, matrix), digest = lexicon, hashlib.sha256()
    for piece in json.JSONEncoder().iterencode([matrix.shape, index]):
        digest.update(piece.encode())
    digest.update(matrix.data)
    return digest.hexdigest(), lexicon


class Coverage:
    """Counts words over all batches, and warns once if fewer than a third have had a vector."""

    def __init__(self, name: str) -> None:
        self._name, self.is_reported = name, False
        self._seen = self._found = 0
        self._missing: dict[str, None] = {}  # an ordered set, of no more than are needed

    def add(self, words: Sequence[str], uses: NDArray[Any], is_found: NDArray[np.bool_]) -> None:
        """Adds a batch's distinct words, how often each is used, and whether it has a vector."""
        if self.is_reported:
            return
        self._seen += int(uses.sum())
        self._found += int(uses[is_found].sum())
        if len(self._missing) < _ENOUGH_MISSING and not is_found.all():
            commonest = np.argsort(-uses, kind="stable")
            missing = commonest[~is_found[commonest]][:_ENOUGH_MISSING]
            self._missing.update(dict.fromkeys(words[i] for i in missing.tolist()))
        if len(self._missing) >= _ENOUGH_MISSING and 3 * self._found < self._seen:
            self.is_reported = True
            examples = ", ".join(map(repr, list(self._missing)[:3]))
            notice(
                f"{self._name}: only {self._found:,} of the first {self._seen:,} words "
                f"({self._found / self._seen:.0%}) have a vector; there is none for {examples}"
            )


def look_up(vectors: WordVectors, forest: core.Forest) -> Table:
    """Finds the vector of each distinct word that has one, and each node's row of those, or -1."""
    rows, places = find_words(vectors, forest)
    return vectors.matrix[rows], places


def find_words(vectors: WordVectors, forest: core.Forest) -> tuple[Rows, Rows]:
    """Finds the matrix's row for each distinct word that has one, and each node's place among them.

    A node with no vector gets -1.
    """
    labels, sizes, _ = forest.arrays()
    names, nodes = forest.labels(), forest.words()[0]
    # Only a centred tree has words at inner nodes. Those get keys of their own, after all labels.
    keys = labels[nodes] + len(names) * (sizes[nodes] > 1)
    uses = np.bincount(keys)
    distinct = np.flatnonzero(uses)
    words = [names[label] for label in (distinct % len(names)).tolist()]
    rows = vectors.rows(words)
    for i in np.flatnonzero((rows < 0) & (distinct >= len(names))).tolist():
        if kelp := _KELP_WORD.fullmatch(words[i]):  # LEX##be::v is tried as be::v, and then as be
            with_tag, bare = vectors.rows(kelp.groups())
            rows[i] = with_tag if with_tag >= 0 else bare
    is_found = rows >= 0
    vectors.coverage.add(words, uses[distinct], is_found)
    by_key = np.full(len(uses), -1, np.int64)
    by_key[distinct[is_found]] = np.arange(is_found.sum())
    places = np.full(len(labels), -1, np.int64)
    places[nodes] = by_key[keys]
    return rows[is_found], places


def without_rows(node_rows: Rows, is_kept: NDArray[np.bool_]) -> Rows:
    """Puts -1 in place of each node's row that is not kept."""
    return np.where(np.append(is_kept, False)[node_rows], node_rows, -1)

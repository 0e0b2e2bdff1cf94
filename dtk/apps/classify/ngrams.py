"""Single words and pairs of neighbours, in lower case, as columns of a matrix."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.trees.tree import unescape

_TOKEN = re.compile(r"\w+|[^\w\s]")


class Words(NamedTuple):
    """The words of some rows, one row after another."""

    spellings: list[str]  # in lower case, so one may be there twice
    ids: Rows  # into `spellings`
    starts: Rows  # of each row, and the end of the last

    @classmethod
    def of_trees(cls, forest: core.Forest) -> "Words":
        labels, (nodes, starts) = forest.labels(), forest.words()
        used, ids = np.unique(forest.arrays()[0][nodes], return_inverse=True)
        return cls([unescape(labels[i]).lower() for i in used.tolist()], ids, starts)

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> "Words":
        numbers, ids, starts = dict[str, int](), list[int](), [0]
        for text in texts:
            ids += [numbers.setdefault(x, len(numbers)) for x in _TOKEN.findall(text.lower())]
            starts.append(len(ids))
        return cls(list(numbers), np.array(ids, np.int64), np.array(starts))


class Places(NamedTuple):
    """Each place where an n-gram occurs."""

    keys: Rows
    firsts: Rows  # the position of its first word, among those of all rows
    lengths: Rows


class Ngrams:
    """A vocabulary. With words numbered from 1, a word's key is its number, and a pair's key is
    (len(words) + 1) × the first + the second. The columns are in the order of their keys.
    """

    def __init__(self, words: Sequence[str], keys: Rows) -> None:
        self.words, self.keys = list(words), keys
        self._numbers = {word: number for number, word in enumerate(words, 1)}

    @classmethod
    def none(cls) -> "Ngrams":
        return cls([], np.zeros(0, np.int64))

    @classmethod
    def of(cls, words: Words) -> "Ngrams":
        ngrams = cls(sorted(set(words.spellings)), np.zeros(0, np.int64))
        ngrams.keys = np.unique(ngrams._candidates(words).keys)
        return ngrams

    def find(self, words: Words) -> tuple[Places, Rows]:
        """The places of those that are in the vocabulary, and the column of each."""
        places = self._candidates(words)
        columns = np.searchsorted(self.keys, places.keys)
        known = np.append(self.keys, 0)[columns] == places.keys
        return Places(*(field[known] for field in places)), columns[known]

    def matrix(self, words: Words) -> csr_array:
        """1 where a row has an n-gram, however often."""
        places, columns = self.find(words)
        rows = np.searchsorted(words.starts, places.firsts, side="right") - 1
        cells = rows.astype(np.int32), columns.astype(np.int32)
        shape = len(words.starts) - 1, len(self.keys)
        return csr_array((np.ones(len(rows), bool), cells), shape).astype(np.float32)

    def text_of(self, column: int) -> str:
        numbers = divmod(int(self.keys[column]), len(self.words) + 1)
        return " ".join(self.words[number - 1] for number in numbers if number)

    def _candidates(self, words: Words) -> Places:
        """All the n-grams whose words are known."""
        numbers = np.array([self._numbers.get(x, 0) for x in words.spellings], np.int64)[words.ids]
        singles = np.flatnonzero(numbers)
        follows = np.append(numbers > 0, False)  # whether it may be the second of a pair
        follows[words.starts] = False
        pairs = singles[follows[singles + 1]]
        pair_keys = (len(self.words) + 1) * numbers[pairs] + numbers[pairs + 1]
        return Places(
            keys=np.concatenate([numbers[singles], pair_keys]),
            firsts=np.concatenate([singles, pairs]),
            lengths=np.repeat([1, 2], [len(singles), len(pairs)]),
        )

"""Finds the words that two rows share: those covered by a fragment that both have.

Each word is paired with at most one word of the other row, by the largest fragment first. So a
statement that one row has once more than the other is a difference, however common its parts are.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dtk.apps.quoting import without_traces
from dtk.base import core
from dtk.encoding.sparse import HeldNodes, SparseEncoder, occurrences_in
from dtk.io.options import Options
from dtk.trees.forests import siblings, word_lists
from dtk.trees.spelling import as_written

_MOST_CHOICES = 2500  # of pairs of one fragment's occurrences; more are paired in their order
_PUNCTUATION = re.compile(r"[][(){},.:;?!]")

_Hashes = NDArray[np.uint64]
_Words = list[int]  # of one occurrence, each by its turn among the row's words


class Fragments:
    """One row's fragments under the run's options, and the quoted words that they hold."""

    def __init__(self, given: core.Forest, encoder: SparseEncoder, options: Options) -> None:
        compared = options.transform(given)
        self._found = occurrences_in(encoder, compared)
        self._held = HeldNodes(self._found, compared)
        self._subtree_sizes, nodes = compared.arrays()[1], np.sort(compared.words()[0])
        self._turns = np.full(compared.node_count(), -1)
        self._turns[nodes] = range(len(nodes))
        quoted = _quoted_words(given, compared, options)
        # For each word that is compared, the quoted words that it stands for.
        self.quoted = [quoted.get(node, []) for node in nodes.tolist()]
        (words,) = word_lists(without_traces(given))
        self.spelt = ["".join(as_written(words[x]) for x in own) for own in self.quoted]
        self.hashes = np.unique(self._found.hashes)

    def sizes(self, hashes: _Hashes) -> list[int]:
        """Lists the sizes of these fragments."""
        return list(np.unique(self._held.counts[np.isin(self._found.hashes, hashes)]).tolist())

    def occurrences(
        self, hashes: _Hashes, size: int, free: NDArray[np.bool_]
    ) -> dict[int, list[_Words]]:
        """Lists by hash the occurrences of these fragments with this size and a `free` word."""
        found, is_free = self._found, np.append(free, False)[self._turns]
        chosen = np.flatnonzero(self._held.counts == size)
        before, roots = np.append(0, np.cumsum(is_free)), self._held.roots[chosen]
        chosen = chosen[before[roots + self._subtree_sizes[roots]] > before[roots]]
        chosen = chosen[np.isin(found.hashes[chosen], hashes)]
        by_hash = defaultdict(list)
        for occurrence in chosen[np.argsort(self._held.roots[chosen], kind="stable")].tolist():
            if is_free[nodes := self._held[occurrence]].any():
                turns = self._turns[nodes]
                by_hash[int(found.hashes[occurrence])].append(turns[turns >= 0].tolist())
        return by_hash


def shared_words(a: Fragments, b: Fragments) -> tuple[dict[int, bool], dict[int, bool]]:
    """Says of each row's quoted words whether the other shares it. Some count as neither."""
    hashes = np.intersect1d(a.hashes, b.hashes, assume_unique=True)
    in_b, in_a = [-1] * len(a.quoted), [-1] * len(b.quoted)  # each word's partner

    def pair(own: _Words, other: _Words) -> None:
        pairs = list(zip(own, other, strict=False))
        if all(in_b[i] == j or in_b[i] == in_a[j] == -1 for i, j in pairs):
            for i, j in pairs:
                in_b[i], in_a[j] = j, i

    def misfit(choice: tuple[_Words, _Words]) -> tuple[int, int, float]:
        """Prefers like hidden words, then neighbours that are partners, then like places."""
        own, other = choice
        left = in_b[own[0] - 1] == other[0] - 1 if own[0] and other[0] else own[0] == other[0]
        right = in_b[own[-1] + 1 : own[-1] + 2] == [other[-1] + 1]
        renamed = sum(a.spelt[i] != b.spelt[j] for i, j in zip(own, other, strict=False))
        return renamed, -left - right, abs(own[0] / len(in_b) - other[0] / len(in_a))

    for size in reversed(a.sizes(hashes)):
        if -1 not in in_b or -1 not in in_a:
            break
        ours = a.occurrences(hashes, size, np.array(in_b) < 0)
        theirs = b.occurrences(np.array([*ours], np.uint64), size, np.array(in_a) < 0)
        for hash in sorted(theirs, key=lambda hash: len(ours[hash]) * len(theirs[hash])):
            choices: Iterator[tuple[_Words, _Words]] = zip(ours[hash], theirs[hash], strict=False)
            if len(ours[hash]) * len(theirs[hash]) <= _MOST_CHOICES:
                choices = iter(sorted(itertools.product(ours[hash], theirs[hash]), key=misfit))
            for choice in choices:
                pair(*choice)
    marks = _by_quoted_word(a, in_b), _by_quoted_word(b, in_a)
    for i, j in _like_punctuation(a, b, in_b, in_a):
        for own, words in zip(marks, (a.quoted[i], b.quoted[j]), strict=True):
            for word in words:
                del own[word]
    return marks


def _by_quoted_word(row: Fragments, partners: list[int]) -> dict[int, bool]:
    return {x: i >= 0 for words, i in zip(row.quoted, partners, strict=True) for x in words}


def _like_punctuation(
    a: Fragments, b: Fragments, in_b: list[int], in_a: list[int]
) -> Iterator[tuple[int, int]]:
    """Pairs the punctuation that is left, where both rows have the same beside partners.

    One more item in a list leaves all its commas uncovered, and they would bury that item.
    """
    for step in (1, -1):
        j = range(len(in_a))[::step].start
        for i in range(len(in_b))[::step]:
            is_free = in_b[i] < 0 <= j < len(in_a) and in_a[j] < 0
            if is_free and a.spelt[i] == b.spelt[j] and _PUNCTUATION.fullmatch(a.spelt[i]):
                in_b[i], in_a[j] = j, i
                yield i, j
            j = in_b[i] + step if in_b[i] >= 0 else -1


def _quoted_words(given: core.Forest, compared: core.Forest, options: Options) -> dict[int, _Words]:
    """Traces each word of `compared`, which `options` made of `given`, to its quoted words."""
    keeping_words = options.keeping_words()
    kept, numbered = keeping_words.transform(given), core.numbered_words(given)
    places = {x: i for i, x in enumerate(word_lists(without_traces(numbered))[0])}
    (numbers,) = word_lists(keeping_words.transform(numbered))
    words = zip(kept.words()[0].tolist(), numbers, strict=True)
    quoted = {node: [places[number]] if number in places else [] for node, number in words}
    if compared.centred_rows():  # a tag takes the place of a hidden word
        pairs = zip(np.sort(compared.words()[0]).tolist(), sorted(quoted), strict=False)
        return {node: quoted[source] for node, source in pairs}
    (labels, sizes), (kept_labels, kept_sizes) = _nodes(compared), _nodes(kept)
    traced, waiting = {}, [(range(len(sizes)), range(len(kept_sizes)))]
    while waiting:  # hiding only removes nodes, so the children that are left are found in order
        own, whole = waiting.pop()
        sources = siblings(kept_sizes, whole)
        for node in siblings(sizes, own):
            source = next((x for x in sources if kept_labels[x] == labels[node]), len(kept_sizes))
            if source == len(kept_sizes):
                break
            below = range(source, source + kept_sizes[source])
            if sizes[node] == 1:
                traced[node] = [word for x in below for word in quoted.get(x, ())]
            else:
                waiting.append((range(node + 1, node + sizes[node]), below[1:]))
    return traced


def _nodes(row: core.Forest) -> tuple[list[str], list[int]]:
    names, (labels, sizes) = row.labels(), row.nodes(0)
    return [names[label] for label in labels], sizes

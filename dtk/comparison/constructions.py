"""The fragments that mark each corpus, with near-copies of one construction listed once."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from dtk.base.arrays import Rows, csr_from, stacked
from dtk.base.native import core
from dtk.comparison.corpus import Corpus
from dtk.comparison.findings import Construction
from dtk.comparison.illustrating import examples_of
from dtk.comparison.keyness import THRESHOLD, Totals, keyness
from dtk.encoding.sparse import SparseEncoder, rules_of
from dtk.trees.treebank import batches_of

_FEWEST_ROWS = 5  # that hold a candidate, in all corpora together
_ROWS_FOR_CANDIDATES = 100_000  # more are sampled, since a rarer fragment could hardly rank high
_CANDIDATES_FOR_EACH = 200  # of the constructions that are asked for
_COPIES_KEPT = 10
_PER_WORDS = 1000


def marking_constructions(
    corpora: Sequence[Corpus], encoder: SparseEncoder, top: int, random: np.random.Generator
) -> dict[str, list[Construction]]:
    """Each corpus is held against all the others together."""
    if len(corpora) < 2 or not top:
        return {corpus.name: [] for corpus in corpora}
    rules = rules_of(encoder)
    hashes = _candidates(corpora, rules, random)
    if not len(hashes):
        return {corpus.name: [] for corpus in corpora}
    by_corpus = [_counts(corpus.forest, rules, hashes) for corpus in corpora]
    totals = [Totals.of(*pair) for pair in zip(corpora, by_corpus, strict=True)]
    whole, counts = Totals.together(totals), stacked(by_corpus).tocsc()
    del by_corpus
    owners = np.repeat(np.arange(len(corpora)), list(map(len, corpora)))
    lengths = np.concatenate([corpus.lengths for corpus in corpora])
    found: dict[str, list[Construction]] = {}
    for number, (corpus, own) in enumerate(zip(corpora, totals, strict=True)):
        statistics, p_values = keyness(own, whole, len(hashes) * len(corpora))
        ranked = np.lexsort((-statistics, p_values > THRESHOLD))
        columns = ranked[statistics[ranked] > 0][: _CANDIDATES_FOR_EACH * top]
        pool = _Pool(counts[:, columns], owners == number, lengths)
        brackets = _brackets(corpus.forest, rules, hashes[columns], pool.first_rows())
        # Of fragments with the same counts, the largest says most.
        sizes = np.array([text.count(" ") for text in brackets])
        order = np.lexsort((-sizes, -statistics[columns], p_values[columns] > THRESHOLD))
        others = whole.without(own)
        found[corpus.name] = []
        for place, copies in pool.distinct(order, brackets, top):
            column, rows = columns[place], pool.own_rows(place)
            construction = Construction(
                brackets=brackets[place],
                keyness=float(statistics[column]),
                p_value=float(p_values[column]),
                significant=bool(p_values[column] <= THRESHOLD),
                occurrences=round(own.counts[column]),
                rate=float(_PER_WORDS * own.rates[column]),
                other_occurrences=round(others.counts[column]),
                other_rate=float(_PER_WORDS * others.rates[column]),
                sentences=len(rows),
                documents=corpus.document_count and len(np.unique(corpus.units[rows])),
                examples=examples_of(corpus, rows, int(hashes[column]), encoder),
                near_copies=[brackets[copy] for copy in copies[:_COPIES_KEPT]],
            )
            found[corpus.name].append(construction)
    return found


def _candidates(
    corpora: Sequence[Corpus], rules: core.Rules, random: np.random.Generator
) -> NDArray[np.uint64]:
    sample, most = core.Forest(), _ROWS_FOR_CANDIDATES // len(corpora)
    fits = sum(map(len, corpora)) <= _ROWS_FOR_CANDIDATES
    for corpus in corpora:
        rows = random.permutation(len(corpus))[: None if fits else most]
        sample.extend(corpus.forest, np.sort(rows).tolist())
    hashes, _, row_counts = core.census(sample, rules)
    return np.sort(hashes[row_counts >= _FEWEST_ROWS])


def _counts(forest: core.Forest, rules: core.Rules, hashes: NDArray[np.uint64]) -> csr_array:
    columns, parts = core.FittedColumns(hashes, np.ones(len(hashes))), []
    for _, batch in batches_of(forest):
        counts, indices, starts = core.fragment_counts(batch, rules, columns)
        starts = starts.astype(indices.dtype)  # or SciPy would widen the indices to match
        parts.append(csr_from(counts.astype(np.float32), indices, starts, dim=len(hashes)))
    return stacked(parts)


def _brackets(
    forest: core.Forest, rules: core.Rules, hashes: NDArray[np.uint64], rows: Rows
) -> list[str]:
    """`rows` has one row that holds each fragment."""
    order = np.argsort(rows)
    texts = core.fragment_brackets(forest, rules, rows[order], hashes[order])
    return [texts[place] for place in np.argsort(order)]


def _are_alike(labels: set[str], others: set[str]) -> bool:
    return 2 * len(labels & others) >= min(len(labels), len(others))


class _Pool:
    """The counts of one corpus's best candidates, in the rows of all corpora."""

    def __init__(self, counts: csc_array, is_own: NDArray[np.bool_], lengths: Rows) -> None:
        self._counts, self._is_own, self._lengths = counts, is_own, lengths
        self._first_own = int(is_own.argmax())

    def own_rows(self, place: int) -> Rows:
        """Those that hold the candidate, as the corpus numbers them."""
        rows = self._rows(place)
        return rows[self._is_own[rows]] - self._first_own

    def first_rows(self) -> Rows:
        return np.array([self.own_rows(x)[0] for x in range(self._counts.shape[1])], np.int64)

    def distinct(self, order: Rows, brackets: list[str], top: int) -> list[tuple[int, list[int]]]:
        """The first `top` in `order` that are no near-copies of an earlier one, with their copies.

        A near-copy has labels like the earlier one's, and owes it most of its lead over the other
        corpora: in the rows that lack the earlier one, less than half of that lead is left.
        """
        labels = [set(re.findall("[^ ()]+", text)) for text in brackets]
        leads, waiting = self._leads(np.ones_like(self._is_own)), order.tolist()
        chosen: list[tuple[int, list[int]]] = []
        while waiting and len(chosen) < top:
            best, lacks_it = waiting.pop(0), np.ones_like(self._is_own)
            lacks_it[self._rows(best)] = False
            is_explained = self._leads(lacks_it) < leads / 2
            copies = [x for x in waiting if is_explained[x] and _are_alike(labels[x], labels[best])]
            waiting = np.setdiff1d(waiting, copies, assume_unique=True).tolist()
            chosen.append((best, copies))
        return chosen

    def _rows(self, place: int) -> Rows:
        start, end = self._counts.indptr[place : place + 2]
        return np.asarray(self._counts.indices[start:end], np.int64)

    def _leads(self, among: NDArray[np.bool_]) -> NDArray[Any]:
        """Each candidate's rate in the corpus less that in the others, among some rows."""
        own, others = (
            side / max(int(self._lengths @ side), 1)
            for side in (among & self._is_own, among & ~self._is_own)
        )
        leads: NDArray[Any] = (own - others) @ self._counts
        return leads

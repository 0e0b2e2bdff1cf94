"""The fragments that mark each corpus, with near-copies of one construction listed once."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.findings import Construction
from dtk.apps.comparison.illustrating import examples_of
from dtk.apps.comparison.keyness import THRESHOLD, Totals, keyness
from dtk.apps.comparison.near_copies import Candidates
from dtk.base import core
from dtk.base.arrays import Rows, csr_from, stacked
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
    hashes = _frequent_fragments(corpora, rules, random)
    if not len(hashes):
        return {corpus.name: [] for corpus in corpora}
    by_corpus = [_counts(corpus.forest, rules, hashes) for corpus in corpora]
    totals = [Totals.of(*pair) for pair in zip(corpora, by_corpus, strict=True)]
    whole, counts = Totals.together(totals), stacked(by_corpus).tocsc()
    del by_corpus
    owners = np.repeat(np.arange(len(corpora)), list(map(len, corpora)))
    lengths = np.concatenate([corpus.lengths for corpus in corpora])

    def marking(number: int) -> Iterator[Construction]:
        corpus, own = corpora[number], totals[number]
        statistics, p_values = keyness(own, whole, tests=len(hashes) * len(corpora))
        passes, others = p_values <= THRESHOLD, whole.without(own)
        ranked = np.lexsort((-statistics, ~passes))
        columns = ranked[statistics[ranked] > 0][: _CANDIDATES_FOR_EACH * top]
        best = Candidates(counts[:, columns], owners == number, lengths)
        first_rows = np.array([best.own_rows(x)[0] for x in range(len(columns))], np.int64)
        brackets = _brackets(corpus.forest, rules, hashes[columns], first_rows)
        for chosen, copies in best.groups(brackets, statistics[columns], passes[columns]):
            column, rows = columns[chosen], best.own_rows(chosen)
            yield Construction(
                brackets=brackets[chosen],
                keyness=float(statistics[column]),
                p_value=float(p_values[column]),
                significant=bool(passes[column]),
                occurrences=round(own.counts[column]),
                rate=float(_PER_WORDS * own.rates[column]),
                other_occurrences=round(others.counts[column]),
                other_rate=float(_PER_WORDS * others.rates[column]),
                sentences=len(rows),
                documents=corpus.document_count and len(np.unique(corpus.units[rows])),
                examples=examples_of(corpus, rows, int(hashes[column]), encoder),
                near_copies=[brackets[copy] for copy in copies[:_COPIES_KEPT]],
            )

    return {
        corpus.name: sorted(
            itertools.islice(marking(number), top), key=lambda x: (not x.significant, -x.keyness)
        )
        for number, corpus in enumerate(corpora)
    }


def _frequent_fragments(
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

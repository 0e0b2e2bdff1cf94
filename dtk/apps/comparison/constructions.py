"""Finds the fragments that mark each corpus, with one for all near-copies, and their examples."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array
from scipy.special import chdtrc, xlogy

from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.means import Doubles
from dtk.apps.quoting import quotes_of
from dtk.base import core
from dtk.base.arrays import Rows, csr_from, stacked, summing
from dtk.base.pickling import public
from dtk.encoding.sparse import HeldNodes, SparseEncoder, occurrences_in, rules_of
from dtk.trees.forests import batches_of, take
from dtk.trees.spelling import Span

THRESHOLD = 0.01  # the chance that any construction passes if the corpora do not differ
_FEWEST_ROWS = 5  # that hold a candidate, in all corpora together
_ROWS_FOR_CANDIDATES = 100_000  # more are sampled, since a rarer fragment could hardly rank high
_CANDIDATES_FOR_EACH = 200  # of the constructions that are asked for
_COPIES_KEPT = 10
_PER_WORDS = 1000
_NEARLY_AS_KEY = 0.9
_EXAMPLES, _LOOKED_AT = 3, 12
_BEST_LENGTH = 12  # of an example, in words: enough to show a context, and quick to read


@public("dtk.results")
class Example(NamedTuple):
    """A sentence that holds a construction."""

    sentence: str
    span: tuple[int, int] | None  # the characters of the words below the construction's root
    row: int
    file: str | None
    line: int | None
    id: Any


@public("dtk.results")
class Construction(NamedTuple):
    """A fragment that is more frequent in one corpus than in the others."""

    brackets: str
    keyness: float  # the log-likelihood G²
    p_value: float  # allowing for bursts, and for the number of fragments tried
    significant: bool
    occurrences: int
    rate: float  # in 1,000 words
    other_occurrences: int  # in the other corpora together
    other_rate: float
    sentences: int  # of this corpus, that hold it
    documents: int | None
    examples: list[Example]
    near_copies: list[str]


def marking_constructions(
    corpora: Sequence[Corpus], encoder: SparseEncoder, top: int, random: np.random.Generator
) -> dict[str, list[Construction]]:
    """Lists the `top` constructions of each corpus, against all the others together."""
    rules = rules_of(encoder)
    if len(corpora) < 2 or not top or not len(hashes := _frequent(corpora, rules, random)):
        return {corpus.name: [] for corpus in corpora}
    by_corpus = [_counts(corpus.forest, rules, hashes) for corpus in corpora]
    totals = [Totals.of(*pair) for pair in zip(corpora, by_corpus, strict=True)]
    whole, counts = Totals._make(map(sum, zip(*totals, strict=True))), stacked(by_corpus).tocsc()
    del by_corpus
    owners = np.repeat(np.arange(len(corpora)), list(map(len, corpora)))
    lengths = np.concatenate([corpus.lengths for corpus in corpora])

    def marking(number: int) -> Iterator[Construction]:
        corpus, own = corpora[number], totals[number]
        statistics, p_values = _keyness(own, whole, tests=len(hashes) * len(corpora))
        passes, others = p_values <= THRESHOLD, whole.without(own)
        ranked = np.lexsort((-statistics, ~passes))
        columns = ranked[statistics[ranked] > 0][: _CANDIDATES_FOR_EACH * top]
        best, is_own = counts[:, columns], owners == number
        holders = best[np.flatnonzero(is_own)]  # in the corpus's own rows, by candidate
        brackets = _brackets(corpus.forest, rules, hashes[columns], holders)
        figures = statistics[columns], passes[columns]
        for chosen, copies in _near_copies(best, is_own, lengths, brackets, *figures):
            column, rows = columns[chosen], _rows_with(holders, chosen)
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
                examples=_examples(corpus, rows, int(hashes[column]), encoder),
                near_copies=[brackets[copy] for copy in copies[:_COPIES_KEPT]],
            )

    return {
        corpus.name: sorted(
            itertools.islice(marking(number), top), key=lambda x: (not x.significant, -x.keyness)
        )
        for number, corpus in enumerate(corpora)
    }


def _frequent(
    corpora: Sequence[Corpus], rules: core.Rules, random: np.random.Generator
) -> NDArray[np.uint64]:
    """Lists the sorted hashes of the fragments that enough rows hold."""
    sample, most = core.Forest(), _ROWS_FOR_CANDIDATES // len(corpora)
    fits = sum(map(len, corpora)) <= _ROWS_FOR_CANDIDATES
    for corpus in corpora:
        rows = random.permutation(len(corpus))[: None if fits else most]
        sample.extend(corpus.forest, np.sort(rows).tolist())
    hashes, _, row_counts = core.census(sample, rules)
    return np.sort(hashes[row_counts >= _FEWEST_ROWS])


def _counts(forest: core.Forest, rules: core.Rules, hashes: NDArray[np.uint64]) -> csr_array:
    """Counts those fragments in each row."""
    columns, parts = core.FittedColumns(hashes, np.ones(len(hashes))), []
    for _, batch in batches_of(forest):
        counts, indices, starts = core.fragment_counts(batch, rules, columns)
        starts = starts.astype(indices.dtype)  # or SciPy would widen the indices to match
        parts.append(csr_from(counts.astype(np.float32), indices, starts, dim=len(hashes)))
    return stacked(parts)


def _rows_with(counts: csc_array, column: int) -> Rows:
    return np.asarray(counts.indices[counts.indptr[column] : counts.indptr[column + 1]], np.int64)


def _brackets(
    forest: core.Forest, rules: core.Rules, hashes: NDArray[np.uint64], counts: csc_array
) -> list[str]:
    """Prints each fragment from the first row that holds it."""
    rows = counts.indices[counts.indptr[:-1]].astype(np.int64)
    order = np.argsort(rows)
    texts = core.fragment_brackets(forest, rules, rows[order], hashes[order])
    return [texts[place] for place in np.argsort(order)]


class Totals(NamedTuple):
    """Sums over some units: documents, or else rows. The arrays have an entry for each fragment."""

    counts: Doubles
    squared_counts: Doubles
    counts_by_words: Doubles
    words: float
    squared_words: float

    @classmethod
    def of(cls, corpus: Corpus, counts: csr_array) -> "Totals":
        by_unit = summing(corpus.units, int(corpus.units.max()) + 1)
        counts, words = by_unit @ counts, by_unit @ corpus.lengths
        squares = counts.power(2).sum(axis=0)
        return cls(counts.sum(axis=0), squares, words @ counts, words.sum(), words @ words)

    def without(self, part: "Totals") -> "Totals":
        return Totals._make(map(operator.sub, self, part))

    @property
    def rates(self) -> Doubles:
        return self.counts / self.words

    def dispersions(self) -> Doubles:
        """Measures how many times as much the units' counts vary as independent ones would."""
        rates = self.rates
        scatter = (
            self.squared_counts - 2 * rates * self.counts_by_words + rates**2 * self.squared_words
        )
        expected = self.counts * (1 - self.squared_words / self.words**2)
        return scatter / np.where(expected > 0, expected, np.inf)


def _keyness(own: Totals, whole: Totals, tests: int) -> tuple[Doubles, Doubles]:
    """Gives Dunning's log-likelihood G², or 0 unless `own` has the higher rate, and p-values.

    G² takes each occurrence for independent, but a construction may come in bursts, or from one
    author. So for its p-value it is divided by the dispersion, as in Rao and Scott's correction.
    The p-values are one-sided, and multiplied by the number of `tests`, as in Bonferroni's.
    """
    others, share = whole.without(own), own.words / whole.words
    ours, theirs = (xlogy(part.counts, part.rates / whole.rates) for part in (own, others))
    statistics = np.where(own.rates > others.rates, np.maximum(2 * (ours + theirs), 0), 0)
    # The smaller side makes most of the variance, and its units may be the larger ones.
    by_side = (1 - share) * own.dispersions() + share * others.dispersions()
    dispersions = np.maximum(np.maximum(whole.dispersions(), by_side), 1)
    return statistics, np.minimum(chdtrc(1, statistics / dispersions) / 2 * tests, 1)


def _near_copies(
    counts: csc_array,
    is_own: NDArray[np.bool_],
    lengths: Rows,
    brackets: Sequence[str],
    keyness: Doubles,
    passes: NDArray[np.bool_],
) -> Iterator[tuple[int, list[int]]]:
    """Groups a corpus's candidates, from the best, and yields one of each group with the others.

    One construction shows in many fragments: its parts, its variants, and what stands around it.
    The largest of those that are nearly as key as the best says most, and so stands for them all.
    `counts` has a column for each candidate, and the rows of all corpora.
    """

    def leads_among(rows: NDArray[np.bool_]) -> Any:
        """Gives each candidate's rate in the corpus, less that in the others."""
        own, others = (x / max(int(lengths @ x), 1) for x in (rows & is_own, rows & ~is_own))
        return (own - others) @ counts

    def copies_of(original: int) -> list[int]:
        """Lists it and the candidates that may overlap it, and lose half their lead without it."""
        lacks_it = np.ones_like(is_own)
        lacks_it[_rows_with(counts, original)] = False
        is_explained, own = leads_among(lacks_it) < leads / 2, labels[original]
        explained = [x for x in waiting if is_explained[x] or x == original]
        # If two fragments share a node, the root of one lies in the other.
        return [x for x in explained if labels[x][0] in own or own[0] in labels[x]]

    labels = [re.findall("[^ ()]+", text) for text in brackets]
    leads, waiting = leads_among(np.ones_like(is_own)), list(range(len(brackets)))
    while waiting:
        best = waiting[0]
        copies, least = copies_of(best), _NEARLY_AS_KEY * keyness[best]
        rivals = (x for x in copies if keyness[x] >= least and passes[x] == passes[best])
        chosen = max(rivals, key=lambda x: len(labels[x]))
        group = {*copies, *copies_of(chosen)}
        yield chosen, sorted(group - {chosen})
        waiting = [x for x in waiting if x not in group]


def _examples(corpus: Corpus, rows: Rows, fragment: int, encoder: SparseEncoder) -> list[Example]:
    """Picks different sentences of `rows`, from different documents if there are enough."""
    rows = rows[np.argsort(abs(corpus.lengths[rows] - _BEST_LENGTH), kind="stable")]
    firsts = np.sort(np.unique(corpus.units[rows], return_index=True)[1])
    rows = np.concatenate([rows[firsts], np.delete(rows, firsts)])[:_LOOKED_AT]
    examples: dict[str, Example] = {}
    for row, quote in zip(rows.tolist(), quotes_of(corpus.given[corpus.rows[rows]]), strict=True):
        if quote.sentence not in examples:
            span = _span(take(corpus.forest, [row]), fragment, encoder, quote.spans)
            number = int(corpus.rows[row])
            examples[quote.sentence] = Example(quote.sentence, span, number, *quote.place)
        if len(examples) == _EXAMPLES:
            break
    return list(examples.values())


def _span(
    tree: core.Forest, fragment: int, encoder: SparseEncoder, spans: list[Span]
) -> Span | None:
    """Spans the words below a fragment's root, or is None if the options removed some words."""
    words, sizes = tree.words()[0], tree.arrays()[1]
    if len(words) != len(spans):
        return None
    found = occurrences_in(encoder, tree)
    root = HeldNodes(found, tree).roots[np.argmax(found.hashes == np.uint64(fragment))]
    below = [spans[i] for i in np.flatnonzero((root <= words) & (words < root + sizes[root]))]
    return (min(below)[0], max(below)[1]) if below else None

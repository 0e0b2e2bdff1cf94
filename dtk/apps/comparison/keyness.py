"""How much more often one corpus has each fragment than the others do, and whether by chance."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, xlogy

from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.means import Doubles
from dtk.base.arrays import summing

THRESHOLD = 0.01  # the chance that any construction passes if the corpora do not differ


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

    @classmethod
    def together(cls, several: Sequence["Totals"]) -> "Totals":
        return cls._make(map(sum, zip(*several, strict=True)))

    def without(self, part: "Totals") -> "Totals":
        return Totals._make(map(operator.sub, self, part))

    @property
    def rates(self) -> Doubles:
        return self.counts / self.words

    def dispersions(self) -> Doubles:
        """How many times as much the units' counts vary as independent occurrences would."""
        rates = self.rates
        scatter = (
            self.squared_counts - 2 * rates * self.counts_by_words + rates**2 * self.squared_words
        )
        expected = self.counts * (1 - self.squared_words / self.words**2)
        return scatter / np.where(expected > 0, expected, np.inf)


def keyness(own: Totals, whole: Totals, tests: int) -> tuple[Doubles, Doubles]:
    """Dunning's log-likelihood G², which is 0 here unless `own` has the higher rate; and p-values.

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

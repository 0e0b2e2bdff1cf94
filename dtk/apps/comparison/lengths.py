"""Sentence length moves every figure. This tells when it differs, and holds it equal."""

import itertools
from collections.abc import Sequence

import numpy as np

from dtk.apps.comparison.corpus import Corpus
from dtk.base.errors import InputError, count

# Lengths within this ratio count as equal. Each length up to 10 then has a band of its own.
_SAME_LENGTH = 1.1
_QUANTILES = np.arange(0.5, 100) / 100


def with_equal_lengths(corpora: Sequence[Corpus], random: np.random.Generator) -> list[Corpus]:
    """From each band of lengths, each corpus keeps as many rows as the one that has the fewest."""
    bands = [(np.log(corpus.lengths) / np.log(_SAME_LENGTH)).astype(int) for corpus in corpora]
    width = 1 + max(own.max() for own in bands)
    quotas = np.min([np.bincount(own, minlength=width) for own in bands], axis=0)
    if not quotas.any():
        raise InputError(
            "no sentence length occurs in all of the corpora, so lengths cannot be held equal; "
            "compare fewer or larger corpora"
        )
    matched = []
    for corpus, own in zip(corpora, bands, strict=True):
        drawn = [
            random.choice(np.flatnonzero(own == band), quotas[band], replace=False)
            for band in np.flatnonzero(quotas)
        ]
        matched.append(corpus.keeping(np.sort(np.concatenate(drawn))))
    return matched


def length_note(corpora: Sequence[Corpus]) -> str | None:
    """For the pair whose lengths differ most, rank by rank. Equal means can hide a difference."""
    logs = [np.quantile(np.log(corpus.lengths), _QUANTILES) for corpus in corpora]
    pairs = itertools.combinations(range(len(corpora)), 2)
    gap, a, b = max(((abs(logs[a] - logs[b]).mean(), a, b) for a, b in pairs), default=(0, 0, 0))
    if gap <= np.log(_SAME_LENGTH):
        return None
    return (
        f"Sentence lengths differ enough to move these figures: by {np.expm1(gap):.0%} between "
        f"{_with_length(corpora[a])} and {_with_length(corpora[b])}. "
        "--equal-length (equal_length=True) holds them equal."
    )


def _with_length(corpus: Corpus) -> str:
    low, high = np.percentile(corpus.lengths, [25, 75], method="nearest")
    words = count(high, "word")
    return f"{corpus.name!r} (mostly {words if low == high else f'{low} to {words}'})"

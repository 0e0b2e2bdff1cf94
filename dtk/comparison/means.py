"""Means of the normalised kernel within and between corpora, with bootstrap intervals.

The sum of the kernel over all pairs from two groups of trees is the dot product of the groups'
summed unit vectors. So each corpus is summed into a few blocks, and only blocks are paired.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dtk.base.arrays import Rows, stacked, summing
from dtk.comparison.corpus import Corpus
from dtk.encoding.sparse import SparseEncoder, encode_forest
from dtk.trees.treebank import batches_of

Doubles = NDArray[np.float64]

CONFIDENCE = 95
_REPLICATES = 1000
# More documents than this are dealt at random into as many blocks, which are resampled in their
# place. Blocks are independent too, so they show the same variance.
_MOST_BLOCKS = 256


class Means(NamedTuple):
    """Over pairs of distinct rows, so a corpus of one row has NaN with itself."""

    values: Doubles  # (corpora, corpora)
    intervals: Doubles  # (corpora, corpora, 2); NaN for a corpus of one row


class _Blocks(NamedTuple):
    sums: csr_array  # of unit vectors
    sizes: Doubles  # in rows
    draws: Doubles  # how often each replicate has each block; the first row is the corpus itself


def kernel_means(
    corpora: Sequence[Corpus], encoder: SparseEncoder, random: np.random.Generator
) -> Means:
    blocks = [_blocks_of(corpus, encoder, random) for corpus in corpora]
    by_column = stacked([own.sums for own in blocks]).T.tocsr()
    ends = np.cumsum([len(own.sizes) for own in blocks])[:-1]
    values, intervals = np.empty((len(blocks),) * 2), np.empty((len(blocks), len(blocks), 2))
    for a, own in enumerate(blocks):
        products = np.hsplit((own.sums @ by_column).toarray(), ends)
        for b in range(a, len(blocks)):
            means = _within(products[a], own) if a == b else _between(products[b], own, blocks[b])
            values[a, b] = values[b, a] = means[0]
            is_known = min(len(own.sizes), len(blocks[b].sizes)) > 1
            intervals[a, b] = intervals[b, a] = _interval(means[1:]) if is_known else np.nan
    return Means(values, intervals)


def _blocks_of(corpus: Corpus, encoder: SparseEncoder, random: np.random.Generator) -> _Blocks:
    units = corpus.units
    count = min(int(units.max()) + 1, _MOST_BLOCKS)
    block_of: Rows = (random.permutation(int(units.max()) + 1) % count)[units]
    parts = [
        summing(block_of[rows], count) @ encode_forest(encoder, batch)[0]
        for rows, batch in batches_of(corpus.forest)
    ]
    sums = summing(np.tile(np.arange(count), len(parts)), count) @ stacked(parts)
    # Drawing one block fewer than there are makes the variance right for few blocks too.
    draws = random.multinomial(max(count - 1, 2), np.full(count, 1 / count), _REPLICATES)
    return _Blocks(sums, np.bincount(block_of).astype(float), np.vstack([np.ones(count), draws]))


def _between(products: Doubles, a: _Blocks, b: _Blocks) -> Doubles:
    sums: Doubles = ((a.draws @ products) * b.draws).sum(axis=1)
    return sums / ((a.draws @ a.sizes) * (b.draws @ b.sizes))


def _within(products: Doubles, own: _Blocks) -> Doubles:
    """No row is paired with itself, and no block with a copy of itself that was drawn too."""

    def over_pairs(between_blocks: Doubles) -> Doubles:
        diagonal = between_blocks.diagonal()
        across: Doubles = ((own.draws @ (between_blocks - np.diag(diagonal))) * own.draws).sum(1)
        return across + own.draws @ (diagonal - own.sizes)

    pairs = over_pairs(np.outer(own.sizes, own.sizes))
    return over_pairs(products) / np.where(pairs > 0, pairs, np.nan)


def _interval(replicates: Doubles) -> Doubles:
    tail = (100 - CONFIDENCE) / 2
    return np.nanpercentile(replicates, [tail, 100 - tail])

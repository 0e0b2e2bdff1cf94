"""Means of the normalised kernel within and between corpora, with bootstrap intervals.

The sum of the kernel over all pairs from two groups of trees is the dot product of the groups'
summed unit vectors. So each corpus is summed into a few blocks, and only blocks are paired.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtr, stdtrit

from dtk.apps.comparison.corpus import Corpus, runs_of
from dtk.base import core
from dtk.base.arrays import Rows, stacked, summing
from dtk.encoding.sparse import SparseEncoder, exact_cosines
from dtk.trees.forests import batches_of, take

Doubles = NDArray[np.float64]

CONFIDENCE = 95
FEWEST_FOR_AN_INTERVAL = 5  # units; fewer would give one that is far too narrow
_REPLICATES = 1000
# More units than this are dealt at random into as many blocks, which are resampled in their
# place. Blocks are independent too, so they show the same variance.
_MOST_BLOCKS = 256
_LONG_RUNS = 8  # a run may be part of a longer text, so runs are also resampled in so many groups
_DENSE_FROM = 0.06  # the share of all blocks that have a column
_DENSE_NUMBERS = 2**21  # at once
_TREES_IN_A_ROUND, _FEWEST_OF_A_CORPUS, _MOST_OF_A_CORPUS = 384, 4, 96
_NODES_OF_A_SENTENCE = 128  # that a round allows on average; GUM's have 60
_LARGEST_SENTENCE = 1000  # in nodes
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 400
_STANDARD_ERROR = 0.0003  # rounds go on until each mean's is below this
_DIGITS = 10


class _Blocks(NamedTuple):
    """A corpus, summed into the blocks that the bootstrap resamples."""

    sums: csr_array  # of unit vectors
    sizes: Doubles  # in sentences
    # How often each replicate has each block, for one or two ways to draw them: alone, and in long
    # runs. The first replicate is the corpus itself.
    draws: Doubles
    drawn: Rows  # how many there were to draw from, in each way


def kernel_means(
    corpora: Sequence[Corpus],
    pools: list[Rows],
    encoder: SparseEncoder,
    random: np.random.Generator,
) -> tuple[Doubles, Doubles, float]:
    """Estimates the mean over the pairs of distinct rows, for each pair of corpora.

    An interval is the widest that any way of drawing blocks gives.

    It returns the (n, n) means, their (n, n, 2) intervals and their largest standard error. A
    corpus of one row has NaN with itself, and so has an interval with too little to resample.
    """
    blocks = [_blocks_of(corpus, encoder, random) for corpus in corpora]
    figures = np.empty((len(blocks), len(blocks), 3))  # each mean, and then its interval
    for a, (own, products) in enumerate(zip(blocks, _products(blocks), strict=True)):
        for b in range(a, len(blocks)):
            means = _within(products[a], own) if a == b else _between(products[b], own, blocks[b])
            ends = np.array([*map(_interval, means[:, 1:], np.minimum(own.drawn, blocks[b].drawn))])
            figures[a, b] = figures[b, a] = means[0, 0], ends[:, 0].min(), ends[:, 1].max()
    missing, error = _corrections(corpora, pools, encoder, random)
    # Rounding the sums' last digits away gives equal trees exactly 1.
    figures = np.clip(figures + missing[..., None], 0, 1).round(_DIGITS)
    return figures[..., 0].copy(), figures[..., 1:].copy(), error


def _blocks_of(corpus: Corpus, encoder: SparseEncoder, random: np.random.Generator) -> _Blocks:
    units = corpus.units
    count = min(int(units.max()) + 1, _MOST_BLOCKS)
    dealt = random.permutation(int(units.max()) + 1) % count
    block_of: Rows = dealt[units]
    parts = [
        summing(block_of[rows], count) @ encoder._sparse_rows(batch)[0]
        for rows, batch in batches_of(corpus.forest)
    ]
    sums = summing(np.tile(np.arange(count), len(parts)), count) @ stacked(parts)
    sizes, alone = np.bincount(block_of).astype(float), _draws(count, random)
    if corpus.named_documents is None and count > _LONG_RUNS:
        runs = runs_of(np.bincount(units), _LONG_RUNS)[np.argsort(dealt)]
        if (longer := int(runs.max()) + 1) >= FEWEST_FOR_AN_INTERVAL:
            together = _draws(longer, random)[:, runs]
            return _Blocks(sums, sizes, np.stack([alone, together]), np.array([count, longer]))
    return _Blocks(sums, sizes, alone[None], np.array([count]))


def _draws(count: int, random: np.random.Generator) -> Doubles:
    """Says how often each replicate has each of `count` units, after a row of ones."""
    # Drawing one fewer than there are makes the variance right for few units too.
    draws = random.multinomial(max(count - 1, 1), np.full(count, 1 / count), _REPLICATES)
    return np.vstack([np.ones(count), draws])


def _products(blocks: Sequence[_Blocks]) -> Iterator[list[Doubles]]:
    """Yields, for each corpus, its blocks' dot products with those of each corpus.

    Nearly all the work is in the columns that many blocks have, so those are multiplied as dense.
    """
    by_column = stacked([own.sums for own in blocks]).T.tocsr()
    width = by_column.shape[1]
    is_common = np.diff(by_column.indptr) > _DENSE_FROM * width
    common = by_column[np.flatnonzero(is_common)]
    rare = diags_array(~is_common, dtype=float) @ by_column
    ends, step = np.cumsum([len(own.sizes) for own in blocks]), 1 + _DENSE_NUMBERS // width
    for own, end in zip(blocks, ends, strict=True):
        products = (own.sums @ rare).toarray()
        for first in range(0, common.shape[0], step):
            dense = common[first : first + step].toarray()
            products += dense[:, end - len(own.sizes) : end].T @ dense
        yield np.hsplit(products, ends[:-1])


def _between(products: Doubles, a: _Blocks, b: _Blocks) -> Doubles:
    """Gives each replicate's mean between two corpora."""
    sums: Doubles = ((a.draws @ products) * b.draws).sum(axis=-1)
    return sums / ((a.draws @ a.sizes) * (b.draws @ b.sizes))


def _within(products: Doubles, own: _Blocks) -> Doubles:
    """Gives each replicate's mean in one corpus, pairing no row or drawn block with its copy."""

    def over_pairs(between_blocks: Doubles) -> Doubles:
        diagonal = between_blocks.diagonal()
        across: Doubles = ((own.draws @ (between_blocks - np.diag(diagonal))) * own.draws).sum(-1)
        return across + own.draws @ (diagonal - own.sizes)

    pairs = over_pairs(np.outer(own.sizes, own.sizes))
    return over_pairs(products) / np.where(pairs > 0, pairs, np.nan)


def _interval(replicates: Doubles, blocks: int) -> Doubles:
    """Takes percentiles, widened as Student's t is wider than the normal distribution."""
    if blocks < FEWEST_FOR_AN_INTERVAL:
        return np.full(2, np.nan)
    tail = ndtr(stdtrit(blocks - 1, (100 - CONFIDENCE) / 200))
    ends: Doubles = np.quantile(replicates[~np.isnan(replicates)], [tail, 1 - tail])
    return ends


def _rows_in_a_round(corpora: Sequence[Corpus]) -> int:
    """Gives how many sentences a round takes from each corpus."""
    return min(max(_TREES_IN_A_ROUND // len(corpora), _FEWEST_OF_A_CORPUS), _MOST_OF_A_CORPUS)


def largest_corrected(corpora: Sequence[Corpus]) -> int:
    """Gives the most nodes of a tree that the exact kernel gets, as its time is quadratic."""
    return max(_rows_in_a_round(corpora) * _NODES_OF_A_SENTENCE // 2, _LARGEST_SENTENCE)


def exact_pools(corpora: Sequence[Corpus], encoder: SparseEncoder) -> list[Rows]:
    """Lists each corpus's rows that the exact kernel may get.

    A large row is among them if its vector is far too short, as its cosines then mean nothing.
    """
    largest, pools = largest_corrected(corpora), []
    for corpus in corpora:
        large = np.flatnonzero(corpus.nodes > largest)
        flawed = [x.row for x in encoder._short_rows(take(corpus.forest, large.tolist()))]
        pools.append(np.delete(np.arange(len(corpus)), np.delete(large, flawed)))
    return pools


def _corrections(
    corpora: Sequence[Corpus],
    pools: list[Rows],
    encoder: SparseEncoder,
    random: np.random.Generator,
) -> tuple[Doubles, float]:
    """Measures what each mean lacks, in rounds of random rows, and the largest standard error.

    Sparse vectors miss some of the large fragments. That hardly shows at a low decay on varied
    text, but sentences that follow one pattern share many of those.

    The work is bounded: larger rows than sentences make for fewer rows in a round, and then for
    fewer rounds. Pairs with a row that is not in its corpus's pool are taken to lack nothing.
    """
    size = _rows_in_a_round(corpora)
    counts, budget = np.array(list(map(len, pools))), size * _NODES_OF_A_SENTENCE
    if not counts.any():
        return np.zeros((len(corpora), len(corpora))), 0.0
    nodes = np.array([x.nodes[pool].sum() for x, pool in zip(corpora, pools, strict=True)])
    means = np.maximum(nodes, 1) / np.maximum(counts, 1)
    sizes = np.minimum(np.clip(budget // means, 2, size).astype(np.int64), counts)
    most_rounds = _MOST_ROUNDS * min(budget * len(corpora) / (sizes @ means), 1) ** 2
    shares = _pairs(counts) / np.maximum(_pairs(np.array(list(map(len, corpora)))), 1)

    def one_round() -> Doubles:
        forest = core.Forest()
        for corpus, pool, own in zip(corpora, pools, sizes, strict=True):
            forest.extend(corpus.forest, random.choice(pool, own, replace=False).tolist())
        return shares * _mean_gaps(forest, sizes, encoder)

    rounds = [one_round()]
    if (sizes == counts).all():  # it had every pair
        return rounds[0], 0.0
    while True:
        rounds += [one_round() for _ in range(_FEWEST_ROUNDS)]
        error = float(np.std(rounds, axis=0, ddof=1).max() / np.sqrt(len(rounds)))
        if error <= _STANDARD_ERROR or len(rounds) >= most_rounds:
            return np.mean(rounds, axis=0), error


def _mean_gaps(forest: core.Forest, sizes: Rows, encoder: SparseEncoder) -> Doubles:
    """Gives the mean gap between the exact kernel and the vectors, for groups of `sizes` rows."""
    vectors, _ = encoder._sparse_rows(forest)
    missing = exact_cosines(encoder, forest) - (vectors @ vectors.T).toarray()
    by_corpus = summing(np.repeat(np.arange(len(sizes)), sizes), len(sizes))
    sums: Doubles = by_corpus @ missing @ by_corpus.T
    return sums / np.maximum(_pairs(sizes), 1)


def _pairs(sizes: Rows) -> Rows:
    """Counts the pairs of distinct rows, for each pair of groups."""
    return np.outer(sizes, sizes) - np.diag(sizes)

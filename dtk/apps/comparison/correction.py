"""What the sparse vectors' means lack, measured with the exact kernel on random pairs.

The vectors miss some of the large fragments. That hardly shows at a low decay on varied text, but
sentences that follow one pattern share many of those.
"""

from collections.abc import Sequence

import numpy as np

from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.means import Doubles
from dtk.base import core
from dtk.base.arrays import summing
from dtk.encoding.sparse import SparseEncoder, encode_forest, exact_cosines

_TREES_IN_A_ROUND, _FEWEST_OF_A_CORPUS, _MOST_OF_A_CORPUS = 384, 4, 96
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 400
_STANDARD_ERROR = 0.0003  # rounds go on until each mean's is below this


def corrections(
    corpora: Sequence[Corpus], encoder: SparseEncoder, random: np.random.Generator
) -> tuple[Doubles, float]:
    """What to add to each of `Means.values`, and the largest standard error of those."""
    size = min(max(_TREES_IN_A_ROUND // len(corpora), _FEWEST_OF_A_CORPUS), _MOST_OF_A_CORPUS)
    rounds = [_round(corpora, size, encoder, random)]
    if max(map(len, corpora)) <= size:  # it had every pair
        return rounds[0], 0.0
    while True:
        rounds += [_round(corpora, size, encoder, random) for _ in range(_FEWEST_ROUNDS)]
        error = float(np.std(rounds, axis=0, ddof=1).max() / np.sqrt(len(rounds)))
        if error <= _STANDARD_ERROR or len(rounds) >= _MOST_ROUNDS:
            return np.mean(rounds, axis=0), error


def _round(
    corpora: Sequence[Corpus], size: int, encoder: SparseEncoder, random: np.random.Generator
) -> Doubles:
    forest, sizes = core.Forest(), np.array([min(size, len(corpus)) for corpus in corpora])
    for corpus, own in zip(corpora, sizes, strict=True):
        forest.extend(corpus.forest, random.choice(len(corpus), own, replace=False).tolist())
    vectors, _ = encode_forest(encoder, forest)
    missing = exact_cosines(encoder, forest) - (vectors @ vectors.T).toarray()
    by_corpus = summing(np.repeat(np.arange(len(sizes)), sizes), len(sizes))
    pairs: Doubles = np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1)
    sums: Doubles = by_corpus @ missing @ by_corpus.T
    return sums / pairs

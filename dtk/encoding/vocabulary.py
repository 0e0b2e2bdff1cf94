"""The fragments of a corpus that get columns of their own, chosen by how many trees have each."""

import numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.errors import InputError, count
from dtk.base.settings import check_integer

_MOST_TREES = 10**12


class Vocabulary(NamedTuple):
    """In the order of their brackets."""

    brackets: list[str]
    hashes: NDArray[np.uint64]
    tree_counts: NDArray[np.int64]


def choose_vocabulary(
    forest: core.Forest,
    rules: core.Rules,
    *,
    min_df: float,
    max_df: float,
    max_features: int | None,
) -> Vocabulary:
    """`min_df` and `max_df` are numbers of trees, or as floats shares of them."""
    trees = len(forest)
    fewest, most = _trees_meant("min_df", min_df, trees), _trees_meant("max_df", max_df, trees)
    if max_features is not None:
        check_integer("max_features", max_features, 1, core.MAX_SPARSE_DIM)
    hashes, first_rows, counts = core.census(forest, rules)
    if not len(hashes):
        raise InputError(f"there are no fragments in the {count(trees, 'tree')} to fit on")
    kept = np.flatnonzero((counts >= fewest) & (counts <= most))
    if not len(kept):
        raise InputError(
            f"no fragment is in at least {fewest:g} and at most {most:g} of the "
            f"{count(trees, 'tree')}; lower min_df or raise max_df"
        )
    if max_features is not None:
        # Hashes break ties, so that the order of the trees does not matter.
        kept = np.sort(kept[np.lexsort((hashes[kept], -counts[kept]))[:max_features]])
    brackets = core.fragment_brackets(forest, rules, first_rows[kept], hashes[kept])
    order = sorted(range(len(kept)), key=brackets.__getitem__)
    return Vocabulary([brackets[i] for i in order], hashes[kept[order]], counts[kept[order]])


def _trees_meant(name: str, value: object, trees: int) -> float:
    if isinstance(value, numbers.Integral):
        return check_integer(name, value, 0, _MOST_TREES)
    if isinstance(value, numbers.Real) and 0 <= float(value) <= 1:
        return float(value) * trees
    raise InputError(f"{name} must be a number of trees, or a share from 0.0 to 1.0, not {value!r}")


def smoothed_idf(trees: int, tree_counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """As scikit-learn's, for features that each are in `tree_counts` of the `trees`."""
    return 1 + np.log((1 + trees) / (1 + tree_counts))

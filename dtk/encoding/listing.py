"""The core's listing of fragments, for `SparseEncoder` and all that names fragments."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base.arrays import csr_from
from dtk.base.native import core
from dtk.base.settings import check_integer, decay_powers, kernel_weights, thread_count
from dtk.encoding.passes import Failures

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DEFAULT_DETAIL = 6


class Occurrences(NamedTuple):
    """Each place where a listed fragment occurs in one tree. Nodes are numbered in preorder."""

    hashes: NDArray[np.uint64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]  # what it adds to its column, with its sign
    roots: NDArray[np.uint32]
    is_rest: NDArray[np.bool_]  # a complete subtree that stands for its root's larger fragments
    # Occurrence expanders[i] expands the node expanded[i]. Rests and lone labels have no pairs.
    expanders: NDArray[np.uint32]
    expanded: NDArray[np.uint32]


def check_detail(detail: object) -> int:
    return check_integer("detail", detail, 1, core.MAX_FRAGMENT_SIZE)


def listing_rules(*, kernel: str, decay: float, detail: int, seed: int) -> core.Rules:
    weights, powers = kernel_weights(kernel, decay), decay_powers(kernel)
    largest = check_detail(detail)
    if kernel == "subset-tree":  # stops add nothing to the size, so each size has more fragments
        largest = max(1, detail - 2)
    elif kernel == "subtree":  # a node's rest is its one fragment
        largest = 0
    return core.Rules(
        weights=weights,
        seed=seed,
        stop_size=int(powers.stop > 0),
        word_size=int(powers.word > 0),
        largest_size=largest,
        cap=detail**3,
    )


def sparse_rows(
    forest: core.Forest,
    rules: core.Rules,
    columns: core.HashedColumns | core.FittedColumns,
    *,
    normalize: bool,
    dtype: str,
    threads: int | None,
) -> "tuple[csr_array, Failures]":
    """It neither raises for the failures nor warns. Their rows are empty."""
    arrays, failures = core.encode_sparse(
        forest,
        rules,
        columns,
        normalize=normalize,
        float64=dtype == "float64",
        threads=thread_count(threads),
    )
    return csr_from(*arrays, dim=columns.dim), failures


def brackets_in_tree(
    forest: core.Forest, rules: core.Rules, hashes: NDArray[np.uint64]
) -> list[str]:
    """The brackets of fragments that occur in the forest's first row."""
    return core.fragment_brackets(forest, rules, np.zeros(len(hashes), np.int64), hashes)

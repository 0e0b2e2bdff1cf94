"""Trees to sparse vectors, with a column for each small fragment."""

from dataclasses import KW_ONLY, InitVar, dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtk.base import core
from dtk.base.arrays import csr_from
from dtk.base.errors import InputError
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import (
    DEFAULT_GAP,
    PARTIAL_TREE,
    check_integer,
    check_shared_settings,
    show_settings,
    thread_count,
)
from dtk.encoding.combining import read_for
from dtk.encoding.encoder import Encoder
from dtk.encoding.exact_kernel import tree_kernel
from dtk.encoding.listing import DEFAULT_DETAIL, Occurrences, brackets_in_tree, listing_rules
from dtk.encoding.passes import Failures, Findings, Unreliable
from dtk.encoding.reporting import report, report_findings
from dtk.io.options import Options
from dtk.trees.treebank import Treebank

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@public("dtk.results")
class ListedFragment(NamedTuple):
    """It adds `sign * weight` to `column`. `brackets` shows a node where it stops as `(NP)`."""

    brackets: str
    weight: float
    column: int
    sign: int


@public("dtk")
@dataclass(frozen=True)
class SparseEncoder:
    """Encodes parse trees as sparse vectors whose dot products are a tree kernel, almost exactly.

    >>> encoder = SparseEncoder(normalize=True)
    >>> vectors = encoder.encode(["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"])
    >>> vectors.shape, round(float(vectors[0] @ vectors[1]), 3)
    ((2, 1048576), 0.5)

    Each small fragment of a tree is hashed to a column. The larger ones at a node share one more
    column, that of the node's complete subtree.

    Its vectors depend only on its settings. It can be pickled, shared between threads and
    used after `fork`, and a tree's vector is always the same bit for bit.

    Args:
        dim: the number of columns. Fragments that share one add an error of about 1/√dim.
        decay: above 0 and at most 1. The lower it is, the less large fragments count.
        kernel: "kermit", "kermit-2020", "paper", "subset-tree", "subtree" or "partial-tree".
        seed: each seed gives other columns and signs.
        normalize: scale each vector to unit length, which also rules out overflow.
        dtype: "float32" or "float64".
        threads: how many to use; by default, one for each core.
        detail: from 1 to 32. A higher one lists larger fragments, so vectors are more exact and
            take more room. Under the default kernel, it is the most nodes that a listed fragment
            has besides its words.
        gap: for "partial-tree", above 0 and at most 1. The lower it is, the less a fragment counts
            for each child that it skips, and for each of its leaves.
    """

    dim: int = 2**20
    decay: float = 0.4
    kernel: str = "kermit"
    seed: int = 0
    normalize: bool = False
    dtype: DTypeLike = "float32"
    threads: int | None = None
    _: KW_ONLY
    detail: int = DEFAULT_DETAIL
    gap: float = DEFAULT_GAP
    _combine: InitVar[str] = Options.combine  # so that `dataclasses.replace` keeps a stored one

    def __post_init__(self, _combine: str) -> None:
        vars(self).update(
            dim=check_integer("dim", self.dim, 2, core.MAX_SPARSE_DIM),
            **check_shared_settings(self),
            _combine=_combine,
            detail=check_integer("detail", self.detail, 1, core.MAX_FRAGMENT_SIZE),
        )

    def __repr__(self) -> str:
        return show_settings(self)

    def __getstate__(self) -> State:
        return stamped(vars(self))

    def __setstate__(self, state: State) -> None:
        vars(self).update(opened(self, state))

    def encode(self, trees: object) -> "csr_array":
        """Encodes trees as a SciPy CSR array of shape (n, dim), or (dim,) for a single tree.

        The array is in canonical form. Trees are given as to `Encoder.encode`. A tree with no
        fragments, such as a failed parse, gives an empty row and a warning. Under "partial-tree",
        a tree with many like siblings gets too short a vector, and a warning too.

        Raises:
            RangeError: if `dtype` cannot hold a vector.
        """
        forest, single = read_for(self, trees)
        vectors, failures = encode_forest(self, forest)
        findings = Findings(failures, unreliable_rows(self, forest))
        report_findings(forest, findings, str(self.dtype), self.kernel)
        if single:
            return csr_from(vectors.data, vectors.indices, vectors.indptr, dim=self.dim, flat=True)
        return vectors

    def fragments(self, tree: object) -> list[ListedFragment]:
        """Lists the fragments in one tree's vector, heaviest first. Equal ones are summed.

        >>> for fragment in SparseEncoder(decay=0.25).fragments("(NP (NN soup))"):
        ...     print(fragment.brackets, fragment.weight)
        (NN soup) 0.5
        (NP (NN soup)) 0.25
        (NP (NN)) 0.25

        Each has its `brackets`, `weight`, `column` and `sign`. A complete subtree that is too large
        to be listed carries the weight of all such fragments at its root.
        """
        forest, single = read_for(self, tree)
        if not single:
            raise InputError("fragments takes one tree, not a sequence")
        found = occurrences_in(self, forest)
        report(forest, [], "float64", self.kernel)
        hashes, first, group = np.unique(found.hashes, return_index=True, return_inverse=True)
        fields = (
            brackets_in_tree(forest, rules_of(self), hashes),
            np.bincount(group, np.abs(found.values)).tolist(),
            found.columns[first].tolist(),
            np.where(np.signbit(found.values[first]), -1, 1).tolist(),
        )
        return sorted(map(ListedFragment, *fields), key=lambda x: (-x.weight, x.brackets))


AnyEncoder = Encoder | SparseEncoder


def rules_of(encoder: SparseEncoder) -> core.Rules:
    return listing_rules(
        kernel=encoder.kernel,
        decay=encoder.decay,
        gap=encoder.gap,
        detail=encoder.detail,
        seed=encoder.seed,
    )


def encode_forest(
    encoder: SparseEncoder, forest: core.Forest, fitted: core.FittedColumns | None = None
) -> "tuple[csr_array, Failures]":
    """It neither raises for the failures nor warns. Their rows are empty.

    `fitted` columns take the place of the encoder's hashed ones.
    """
    columns = core.HashedColumns(encoder.dim) if fitted is None else fitted
    arrays, failures = core.encode_sparse(
        forest,
        rules_of(encoder),
        columns,
        normalize=encoder.normalize,
        float64=encoder.dtype == "float64",
        threads=thread_count(encoder.threads),
    )
    return csr_from(*arrays, dim=columns.dim), failures


def unreliable_rows(encoder: SparseEncoder, forest: core.Forest) -> list[Unreliable]:
    """The rows whose vectors are far too short, which only the partial tree kernel has."""
    if encoder.kernel != PARTIAL_TREE:
        return []
    found = core.short_rows(forest, rules_of(encoder), thread_count(encoder.threads))
    return list(map(Unreliable._make, found))


def exact_cosines(
    encoder: SparseEncoder, a: core.Forest, b: core.Forest | None = None
) -> NDArray[np.float64]:
    """The normalised kernel that the encoder's unit vectors estimate."""
    trees = Treebank(a), None if b is None else Treebank(b)
    settings = encoder.decay, encoder.kernel
    return tree_kernel(*trees, *settings, normalize=True, gap=encoder.gap, threads=encoder.threads)


def occurrences_in(encoder: SparseEncoder, forest: core.Forest) -> Occurrences:
    """For a forest of one row. The values are in float64, whatever the encoder's dtype."""
    arrays, log10_norm = core.occurrences(
        forest, rules_of(encoder), dim=encoder.dim, normalize=encoder.normalize
    )
    if log10_norm is not None:
        report(forest, [(0, log10_norm)], "float64", encoder.kernel)
    return Occurrences(**arrays)

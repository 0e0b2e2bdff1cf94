"""dtk for scikit-learn. The two vectorizers are the public interface."""

import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from dtk.base import core
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, count, import_extra
from dtk.base.pickling import State, opened, stamped
from dtk.base.settings import DEFAULT_GAP, check_flag, check_integer
from dtk.encoding.encoder import Encoder, read_for
from dtk.encoding.reporting import report
from dtk.encoding.sparse import DEFAULT_DETAIL, SparseEncoder, rules_of, smoothed_idf
from dtk.trees.foreign import is_single
from dtk.trees.treebank import Treebank

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from sklearn import base
    from sklearn.utils import validation
else:
    base = import_extra("sklearn.base", "sklearn")
    validation = import_extra("sklearn.utils.validation", "sklearn")

__all__ = ["FragmentVectorizer", "TreeVectorizer"]

_LARGEST_IDF = 1e30  # so that no square overflows
_MOST_TREES = 10**12


class TreeVectorizer(base.TransformerMixin, base.BaseEstimator):  # type: ignore[misc]
    """Transforms trees into dense vectors, with the settings of `dtk.Encoder`.

    >>> TreeVectorizer(dim=256).fit_transform(["(NP (DT the) (NN chef))"]).shape
    (1, 256)

    `X` is whatever `Encoder.encode` takes as many trees. There is nothing to learn, so `fit` only
    checks the settings. The fitted `encoder_` shows which method was picked.
    """

    def __init__(
        self,
        dim: int = 4000,
        decay: float = 0.4,
        kernel: str = "kermit",
        method: str | None = None,
        seed: int = 0,
        normalize: bool = False,
        dtype: DTypeLike = "float32",
        device: str = "cpu",
        threads: int | None = None,
        word_vectors: Any = None,
        *,
        gap: float = DEFAULT_GAP,
    ) -> None:
        self.dim, self.decay, self.kernel, self.method = dim, decay, kernel, method
        self.seed, self.normalize, self.dtype, self.device = seed, normalize, dtype, device
        self.threads, self.word_vectors, self.gap = threads, word_vectors, gap

    def fit(self, X: object = None, y: object = None) -> "TreeVectorizer":
        """Checks the settings. The data are not used."""
        self.encoder_ = Encoder(**self.get_params(deep=False))
        return self

    def transform(self, X: object) -> Floats:
        """Encodes the trees as an array of shape (n, dim)."""
        return self._encoder().encode(Treebank(_read(self, X)))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        return np.array([f"treevectorizer{i}" for i in range(self._encoder().dim)], object)

    def set_params(self, **params: Any) -> Any:
        if hasattr(self, "encoder_"):
            del self.encoder_
        return super().set_params(**params)

    def _encoder(self) -> Encoder:
        return vars(self).get("encoder_") or Encoder(**self.get_params(deep=False))

    def __getstate__(self) -> State:
        return stamped(super().__getstate__())

    def __setstate__(self, state: State) -> None:
        super().__setstate__(opened(self, state))

    def __sklearn_tags__(self) -> Any:
        tags = _for_trees(super().__sklearn_tags__())
        tags.requires_fit = False
        return tags


class FragmentVectorizer(base.TransformerMixin, base.BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Gives each fragment of the fitted trees a column, as `TfidfVectorizer` does for words.

    >>> vectorizer = FragmentVectorizer(min_df=2)
    >>> vectors = vectorizer.fit_transform(["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"])
    >>> vectorizer.get_feature_names_out().tolist()
    ['(DT the)', '(NP (DT the) (NN))', '(NP (DT) (NN))']

    The fragments and their weights are those of `dtk.SparseEncoder`. No two share a column, none
    is negative, and those that `fit` did not keep are left out. Like scikit-learn's vectorizers of
    text, it gives a sparse array whatever `transform_output` is set to.

    Args:
        decay, kernel, gap, detail, dtype, threads: as for `dtk.SparseEncoder`.
        min_df, max_df: keep the fragments that are in at least and at most so many trees. A float
            is a share of the trees.
        max_features: keep only so many, those that are in the most trees.
        binary: count each fragment once, however often a tree repeats it.
        sublinear_tf: count a fragment that a tree has n times as 1 + ln n.
        use_idf: multiply each column by its `idf_`, 1 + ln((1 + trees) / (1 + trees with it)).
        norm: "l2" scales each row to unit length, and None leaves it as it is.

    Attributes:
        vocabulary_: each fragment's column, by its brackets.
        idf_: one for each column, if `use_idf` is set.
    """

    def __init__(
        self,
        *,
        decay: float = 0.4,
        kernel: str = "kermit",
        gap: float = DEFAULT_GAP,
        detail: int = DEFAULT_DETAIL,
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        binary: bool = False,
        sublinear_tf: bool = False,
        use_idf: bool = True,
        norm: str | None = "l2",
        dtype: DTypeLike = "float32",
        threads: int | None = None,
    ) -> None:
        self.decay, self.kernel, self.gap, self.detail = decay, kernel, gap, detail
        self.min_df, self.max_df, self.max_features = min_df, max_df, max_features
        self.binary, self.sublinear_tf = binary, sublinear_tf
        self.use_idf, self.norm, self.dtype, self.threads = use_idf, norm, dtype, threads

    def fit(self, X: object, y: object = None) -> "FragmentVectorizer":
        """Learns which fragments get a column, and their IDF."""
        if self.norm not in ("l2", None):
            raise InputError(f"norm must be 'l2' or None, not {self.norm!r}")
        use_idf = check_flag("use_idf", self.use_idf)
        sublinear = check_flag("sublinear_tf", self.sublinear_tf)
        encoder = SparseEncoder(
            decay=self.decay,
            kernel=self.kernel,
            gap=self.gap,
            detail=self.detail,
            binary=self.binary,
            normalize=self.norm is not None,
            dtype=self.dtype,
            threads=self.threads,
        )
        forest, rules = _read(self, X), rules_of(encoder)
        hashes, first_rows, counts = core.census(forest, rules)
        kept = self._kept(hashes, counts, len(forest))
        brackets = core.fragment_brackets(forest, rules, first_rows[kept], hashes[kept])
        order = sorted(range(len(kept)), key=brackets.__getitem__)
        self.vocabulary_ = {brackets[i]: column for column, i in enumerate(order)}
        self._encoder, self._sublinear, self._hashes = encoder, sublinear, hashes[kept[order]]
        self._set_idf(smoothed_idf(len(forest), counts[kept[order]]) if use_idf else None)
        return self

    def _kept(self, hashes: NDArray[np.uint64], counts: Rows, trees: int) -> Rows:
        """Chooses the fragments that get columns, by how many of the trees have each."""
        fewest = _trees_meant("min_df", self.min_df, trees)
        most = _trees_meant("max_df", self.max_df, trees)
        if self.max_features is not None:
            check_integer("max_features", self.max_features, 1, core.MAX_SPARSE_DIM)
        if not len(hashes):
            raise InputError(f"there are no fragments in the {count(trees, 'tree')} to fit on")
        kept = np.flatnonzero((counts >= fewest) & (counts <= most))
        if not len(kept):
            raise InputError(
                f"no fragment is in at least {fewest:g} and at most {most:g} of the "
                f"{count(trees, 'tree')}; lower min_df or raise max_df"
            )
        if self.max_features is None:
            return kept
        # Hashes break ties, so that the order of the trees does not matter.
        return np.sort(kept[np.lexsort((hashes[kept], -counts[kept]))[: self.max_features]])

    @property
    def idf_(self) -> NDArray[np.float64]:
        """Each column's factor. Assign to it to use your own."""
        validation.check_is_fitted(self)
        if self._idf is None:
            raise AttributeError("there is no idf_, because it was fitted with use_idf=False")
        return self._idf

    @idf_.setter
    def idf_(self, values: ArrayLike) -> None:
        validation.check_is_fitted(self)
        idf = np.array(values, np.float64)
        if idf.shape != self._hashes.shape or not (np.abs(idf) < _LARGEST_IDF).all():
            raise InputError(f"idf_ must be {len(self._hashes):,} numbers below {_LARGEST_IDF:g}")
        self._set_idf(idf)

    def _set_idf(self, idf: NDArray[np.float64] | None) -> None:
        if idf is not None:
            idf.flags.writeable = False  # the core has a copy, which a change would not reach
        self._idf = idf
        factors = np.ones(len(self._hashes)) if idf is None else idf
        self._columns = core.FittedColumns(self._hashes, factors)

    def transform(self, X: object) -> "csr_array":
        """Encodes the trees as a CSR array, with a column for each fitted fragment."""
        validation.check_is_fitted(self)
        forest = _read(self, X)
        encoder = replace(self._encoder, threads=self.threads)  # which may change after `fit`
        vectors, failures = encoder._sparse_rows(forest, self._columns, sublinear=self._sublinear)
        report(forest, failures, str(encoder.dtype), encoder.kernel, normalizing="norm='l2'")
        return vectors

    def fit_transform(self, X: object, y: object = None) -> "csr_array":
        trees = Treebank(_read(self, X))  # X may be an iterator; it is parsed once
        return self.fit(trees).transform(trees)

    def set_output(self, *, transform: str | None = None) -> "FragmentVectorizer":
        """Does nothing, as no frame is sparse. It lets a pipeline set the output of other steps."""
        return self

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Lists each column's fragment. A node where it stops is shown as `(NP)`."""
        validation.check_is_fitted(self)
        return np.array(list(self.vocabulary_), object)

    def inverse_transform(self, X: Any) -> list[NDArray[np.object_]]:
        """Lists the fragments that each row holds."""
        names = self.get_feature_names_out()
        rows = validation.check_array(X, accept_sparse="csr", ensure_min_samples=0)
        if rows.shape[1] != len(names):
            raise InputError(f"X must have {len(names):,} columns, not {rows.shape[1]:,}")
        return [names[row.nonzero()[-1]] for row in rows]

    def __getstate__(self) -> State:
        return stamped(
            {name: x for name, x in super().__getstate__().items() if name != "_columns"}
        )

    def __setstate__(self, state: State) -> None:
        super().__setstate__(opened(self, state))
        if "_idf" in state:
            self._set_idf(self._idf)

    def __sklearn_tags__(self) -> Any:
        return _for_trees(super().__sklearn_tags__())


def _read(vectorizer: object, trees: object) -> core.Forest:
    if isinstance(trees, str) or is_single(trees):
        raise InputError("X must be a sequence of trees, not a single tree")
    return read_for(vectorizer, trees)[0]


def _trees_meant(name: str, value: object, trees: int) -> float:
    """Turns a number of trees, or as a float a share of them, into a number."""
    if isinstance(value, numbers.Integral):
        return check_integer(name, value, 0, _MOST_TREES)
    if isinstance(value, numbers.Real) and 0 <= float(value) <= 1:
        return float(value) * trees
    raise InputError(f"{name} must be a number of trees, or a share from 0.0 to 1.0, not {value!r}")


def _for_trees(tags: Any) -> Any:
    """Tells scikit-learn that the input is a sequence of strings, and not a matrix."""
    tags.input_tags.string, tags.input_tags.two_d_array = True, False
    tags.transformer_tags.preserves_dtype = []
    return tags

"""Each node's part in the dot product of a tree's vector with a direction."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from dtk.base.arrays import Floats, Table, is_sparse
from dtk.base.caching import cached_property
from dtk.base.errors import InputError, RangeError
from dtk.base.native import core
from dtk.base.settings import (
    PARTIAL_TREE,
    Weights,
    check_choice,
    check_integer,
    kernel_weights,
    thread_count,
)
from dtk.base.terminal import printable
from dtk.encoding.encoder import Encoder, backend_of
from dtk.encoding.passes import Gradients, Supplied
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.explain import pages, pictures
from dtk.explain.candidates import Shape
from dtk.explain.figure import Figure, make_figure
from dtk.explain.fragments import Fragment, Listed, children, parents_of
from dtk.explain.noise import log_norms
from dtk.explain.search import Search
from dtk.explain.shares import Shares
from dtk.io.objects import as_forest
from dtk.trees.tree import Tree, tree_at

RULES = ("default", "paper")
_CANDIDATES = 2000
_OVERFLOW = "the scores overflow float64; use the default rule and normalize=True"


class Learned(NamedTuple):
    """A `dtk.nn.TreeEncoder` as it is now, for one tree."""

    encoder: Encoder  # with the learned decay
    labels: tuple[Floats, dict[str, int]] | None  # the vectors, and each label's row
    words: Table | None  # those that were given


@runtime_checkable
class Layer(Protocol):
    """`dtk.nn.TreeEncoder`, which cannot be named here without importing torch."""

    def _learned(self, forest: core.Forest, words: Any) -> Learned: ...


def heat(
    encoder: AnyEncoder | Layer,
    tree: object,
    direction: Any,
    *,
    rule: str = "default",
    words: Any = None,
) -> "Heat":
    """Splits `direction @ encoder.encode(tree)` among the tree's fragments and nodes.

    >>> encoder = Encoder(dim=1024)
    >>> found = heat(encoder, "(NP (DT the) (NN chef))", encoder.encode("(NN chef)"))
    >>> [label for label, score in zip(found.labels, found.scores) if score > 0.2]
    ['NN', 'chef']

    A fragment's score is its share of `direction @ encoder.encode(tree)`, and a node's is the sum
    over the fragments that it is in. With `rule="paper"`, fragments have no weights and the vector
    is not normalised, as in the KERMIT paper's section 3.3.

    Under a `SparseEncoder` the scores are sums over its listed fragments, so they have no noise,
    and `direction` may be sparse too.

    A `dtk.nn.TreeEncoder` is explained with the labels and the decay that it has learned, and with
    the `words` that it would be called with.
    """
    if not isinstance(encoder, AnyEncoder | Layer):
        raise InputError(
            "encoder must be a dtk.Encoder or a dtk.SparseEncoder, or a dtk.nn.TreeEncoder, "
            f"not {type(encoder).__name__}"
        )
    if words is not None and not isinstance(encoder, Layer):
        raise InputError("words is for a dtk.nn.TreeEncoder")
    forest, single = as_forest(tree)
    if not single:
        raise InputError("heat takes one tree, not a sequence")
    learned = None
    if isinstance(encoder, Layer):
        learned = encoder._learned(forest, words)
        encoder = learned.encoder
    if is_sparse(direction):
        direction = direction.toarray()
    along = np.asarray(
        direction.detach().cpu().double() if hasattr(direction, "detach") else direction
    )
    if along.shape == (1, encoder.dim):  # such as a binary classifier's coef_
        along = along[0]
    if along.shape != (encoder.dim,) or along.dtype.kind not in "fiub":
        raise InputError(
            f"direction must be {encoder.dim} real numbers, not {along.dtype} of {along.shape}"
        )
    if not np.isfinite(along).all():
        raise InputError("direction holds inf or NaN")
    check_choice("rule", rule, RULES)
    if isinstance(encoder, SparseEncoder):
        return _sparse_heat(encoder, forest, along, rule)
    return Heat(encoder, forest, along, rule, learned)


class Heat:
    """A heat tree, from `dtk.heat` or a model's `explain`. A notebook shows it as a picture.

    Attributes:
        scores: one for each labelled node, in preorder, with its sign. The unlabelled root of a
            summed example is in no fragment, and has none.
        prediction: from a model, its `label`, `probability` and `logit`, and the logit's
            parts `syntax`, `transformer` and `bias`. A sparse model has the part `ngrams` too.
            Otherwise None.
    """

    _text: str | None = None  # see attach_text
    _learned_labels: tuple[Floats, dict[str, int]] | None = None

    def __init__(
        self,
        encoder: Encoder,
        forest: core.Forest,
        direction: Any,
        rule: str,
        learned: Learned | None = None,
    ) -> None:
        self.rule, self._forest = rule, forest
        self.prediction: dict[str, Any] | None = None
        self._weights = kernel_weights(encoder.kernel, encoder.decay, encoder.gap)
        if rule == "paper":
            self._weights = Weights(*(float(weight > 0) for weight in self._weights))
        self._encoder = encoder
        normalize = encoder.normalize and rule != "paper"
        if encoder.device != "cpu" or normalize != encoder.normalize:
            self._encoder = _cpu_twin(encoder, normalize=normalize)
        # Scores are linear in the direction, so its size need not fit the encoder's dtype.
        self._size = float(np.abs(direction).max()) or 1.0
        self._direction = (direction / self._size).astype(encoder.dtype)
        _, self._learned_labels, given_words = learned or (None, None, None)
        self._words = given_words or backend_of(self._encoder).word_table(forest)
        self._terms = self._measure(self._encoder, forest, self._weights, self._words)
        self.scores: NDArray[np.float64] = self._terms.sum(axis=1)

    def _supplied(self, forest: core.Forest, weights: Weights, words: Table | None) -> Supplied:
        if self._learned_labels is None:
            return Supplied(weights, words=words)
        vectors, rows = self._learned_labels
        return Supplied(weights, (vectors, forest.label_rows(rows)), words)

    def _measure(self, encoder: Encoder, forest: core.Forest, weights: Weights, words: Any) -> Any:
        terms = np.zeros((forest.node_count(), 4))
        directions = np.tile(self._direction, (len(forest), 1))
        backend_of(encoder).passes.backward(
            forest,
            self._supplied(forest, weights, words),
            directions,
            Gradients(terms=terms, holds_norm=True),
            threads=thread_count(encoder.threads),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            terms *= self._size
        if not np.isfinite(terms).all():
            raise RangeError(_OVERFLOW)
        return terms

    @property
    def tree(self) -> Tree:
        """The tree that is explained."""
        return tree_at(self._forest, 0)

    @cached_property
    def labels(self) -> list[str]:
        """The label of each node that has a score, in preorder."""
        names = self._forest.labels()
        return [names[i] for i in self._forest.nodes(0)[0]]

    @cached_property
    def _parents(self) -> list[int]:
        """-1 for a root."""
        return parents_of(children(self._forest.nodes(0)[1]))

    @property
    def total(self) -> float:
        """The sum of all fragments' scores. `scores` counts a fragment once for each node."""
        if self._weights.gap:
            return self._dot_product()
        # A fragment that holds a node also expands its parent, unless the node is its root.
        expanding = np.append(self._terms[:, 0], 0)
        return float((self.scores - expanding[self._parents]).sum())

    def _dot_product(self) -> float:
        encoder = _cpu_twin(self._encoder, normalize=self._encoder.normalize, dtype="float64")
        supplied, vector = (
            self._supplied(self._forest, self._weights, self._words),
            np.empty((1, encoder.dim)),
        )
        labels, words = (
            x and (x[0].astype(np.float64), x[1]) for x in (supplied.labels, supplied.words)
        )
        failures = backend_of(encoder).passes.forward(
            self._forest, Supplied(self._weights, labels, words), vector, threads=1
        )
        if any(log10_norm > 0 for _, log10_norm in failures):
            raise RangeError(_OVERFLOW)
        return 0.0 if failures else float(vector[0] @ self._direction) * self._size

    def fragments(self, top: int = 10, *, candidates: int = _CANDIDATES) -> list[Fragment]:
        """The `top` fragments that count most, for or against. Repeats of one are summed.

        The scores are exact. Under a `SparseEncoder` so is the list, and `candidates` is not used.

        Under a dense encoder, a sentence has too many fragments to try. They are tried from the
        heaviest, up to `candidates` of them, until the rest are too light to be likely to get on
        the list. Except under "partial-tree", complete subtrees are tried too, from the smallest,
        while they have at most 20 times `candidates` nodes together.
        """
        top = check_integer("top", top, 0, 10**9)
        limit = check_integer("candidates", candidates, 1, 10**7)
        return [listed.fragment for listed in self._largest(top, limit)]

    def _largest(self, top: int, limit: int) -> list[Listed]:
        if top == 0:
            return []
        plain = _cpu_twin(self._encoder, normalize=False)

        def measure(forest: core.Forest, nodes: NDArray[np.int64], weights: Weights) -> Any:
            words = None if self._words is None else (self._words[0], self._words[1][nodes])
            return self._measure(plain, forest, weights, words)[:, 0]

        ids, sizes = self._forest.nodes(0)
        # A word may have a vector that a tag, or the same word elsewhere, lacks.
        identities = (
            ids if self._words is None else list(zip(ids, self._words[1].tolist(), strict=True))
        )
        search = Search(
            forest=self._forest,
            labels=self.labels,
            shape=Shape(identities, sizes),
            weights=self._weights,
            measure=measure,
            log_factor=self._log_factor,
            deviation=self._deviation(),
        )
        return search.largest(top, limit)

    @cached_property
    def _log_factor(self) -> float:
        """Of what normalising multiplies by."""
        encoder = self._encoder
        if not encoder.normalize:
            return 0
        vector, measures = np.empty((1, encoder.dim), encoder.dtype), np.empty((1, 2))
        supplied = self._supplied(self._forest, self._weights, self._words)
        passes = backend_of(encoder).passes
        passes.forward(self._forest, supplied, vector, threads=1, measures=measures)
        log10_norm = measures[0, 0]
        return float(-log10_norm * np.log(10)) if np.isfinite(log10_norm) else 0

    def _deviation(self) -> float:
        """That of the direction's dot product with a random unit vector."""
        return float(np.linalg.norm(self._direction) / np.sqrt(self._encoder.dim)) * self._size

    def _noise(self) -> NDArray[np.float64] | None:
        """The standard deviation that the encoding adds to each node's score."""
        logs = log_norms(children(self._forest.nodes(0)[1]), self._weights) + self._log_factor
        with np.errstate(over="ignore", divide="ignore"):
            noise: NDArray[np.float64] = np.exp(logs + np.log(self._deviation()))
        return noise

    def to_svg(self) -> str:
        """The picture, as SVG. Sentences stand below each other, and a wide tree is wrapped."""
        return pictures.whole(figure_of(self, 0))

    def to_html(self, top: int = 10) -> str:
        """One page that needs no other file: the highlighted text, trees and `top` fragments."""
        return "".join(pages.page([figure_of(self, top)]))

    def to_dict(self, top: int = 10) -> dict[str, Any]:
        """The scores and the `top` fragments, as a dict that `json` can write."""
        nodes = zip(self.labels, self._parents, self.scores.tolist(), strict=True)
        return {
            "tree": str(self.tree),
            "rule": self.rule,
            "prediction": self.prediction,
            "total": self.total,
            "nodes": [dict(zip(("label", "parent", "score"), node, strict=True)) for node in nodes],
            "fragments": [fragment._asdict() for fragment in self.fragments(top)],
        }

    def _repr_html_(self) -> str:
        return pages.section(figure_of(self, 5))

    def __repr__(self) -> str:
        return f"<Heat of {len(self.scores):,} nodes: {printable(caption_of(self))}>"


class _SparseHeat(Heat):
    def __init__(self, shares: Shares, rule: str) -> None:
        self.rule, self._forest, self.prediction = rule, shares.forest, None
        self._shares = shares
        self.scores = shares.by_node(self._parents)
        if not np.isfinite([*self.scores, self.total]).all():
            raise RangeError(_OVERFLOW)

    @property
    def total(self) -> float:
        return self._shares.total()

    def _largest(self, top: int, limit: int) -> list[Listed]:
        return self._shares.largest(top)

    def _noise(self) -> None:
        return None


def _sparse_heat(encoder: SparseEncoder, forest: core.Forest, direction: Any, rule: str) -> Heat:
    with np.errstate(over="ignore", invalid="ignore"):
        if rule == "default":
            return _SparseHeat(Shares.along(encoder, forest, direction), rule)
        try:
            return _SparseHeat(Shares.along(_unweighted(encoder), forest, direction), rule)
        except RangeError:  # its advice on decay and normalize would not help
            raise RangeError(_OVERFLOW) from None


def heat_of_shares(
    encoder: SparseEncoder,
    forest: core.Forest,
    fragment_shares: Mapping[int, float],
    ngram_shares: Sequence[Fragment],
) -> Heat:
    """The heat tree of a forest's one row, under a model that has worked out its features' shares.

    Args:
        encoder: lists the row's fragments.
        forest: the row.
        fragment_shares: by a fragment's hash, its share over all of its places. Other fragments
            have none, and are not listed.
        ngram_shares: one for each place of a word n-gram, with its words in double quotes.
    """
    return _SparseHeat(Shares.spread(encoder, forest, fragment_shares, ngram_shares), "default")


def caption_of(heat: Heat) -> str:
    rule = "" if heat.rule == "default" else " (the paper's rule)"
    about = heat.prediction
    if not about:
        return f"all fragments {heat.total:+.3g}{rule}"
    parts = [name for name in ("syntax", "ngrams", "transformer", "bias") if name in about]
    if not about["transformer"]:
        parts.remove("transformer")
    terms = ", ".join(f"{name} {about[name]:+.2f}" for name in parts)
    total = f"{'decision value' if 'ngrams' in about else 'logit'} {about['logit']:+.2f}"
    return f"{about['label']} ({about['probability']:.0%}), {total}: {terms}{rule}"


def attach_text(heat: Heat, text: str | None) -> None:
    """Pictures and pages will spell and space the words as `text` does, if it has the same ones."""
    heat._text = text


def noise_of(heat: Heat) -> NDArray[np.float64] | None:
    """The standard deviation of each node's score. None under a sparse encoder."""
    return heat._noise()


def figure_of(heat: Heat, top: int) -> Figure:
    return make_figure(
        heat._forest,
        labels=heat.labels,
        scores=heat.scores,
        noise=noise_of(heat),
        text=heat._text,
        caption=caption_of(heat),
        fragments=heat._largest(check_integer("top", top, 0, 10**9), _CANDIDATES),
    )


def _unweighted(encoder: SparseEncoder) -> SparseEncoder:
    gap = 1 if encoder.kernel == PARTIAL_TREE else encoder.gap
    return replace(encoder, decay=1, gap=gap, normalize=False)


@functools.lru_cache(maxsize=4)
def _cpu_twin(encoder: Encoder, *, normalize: bool, dtype: str | None = None) -> Encoder:
    return replace(encoder, device="cpu", normalize=normalize, dtype=dtype or encoder.dtype)

"""Each node's part in the dot product of a tree's vector with a direction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from dtk.apps.explain import pages, pictures
from dtk.apps.explain.dense_shares import OVERFLOW, DenseShares
from dtk.apps.explain.figure import Figure, make_figure
from dtk.apps.explain.fragments import Fragment, children, parents_of
from dtk.apps.explain.shares import Shares
from dtk.base import cached_property, core
from dtk.base.arrays import Floats, Table, is_sparse
from dtk.base.errors import InputError, RangeError
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import (
    PARTIAL_TREE,
    check_choice,
    check_integer,
)
from dtk.base.terminal import printable
from dtk.encoding.combining import read_for
from dtk.encoding.encoder import Encoder
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.trees.tree import Tree, tree_at

RULES = ("default", "paper")
_CANDIDATES = 2000


class Learned(NamedTuple):
    """A `dtk.nn.TreeEncoder` as it is now, for one tree."""

    encoder: Encoder  # with the learned decay
    labels: tuple[Floats, dict[str, int]] | None  # the vectors, and each label's row
    words: Table | None  # those that were given


@runtime_checkable
class Layer(Protocol):
    """`dtk.nn.TreeEncoder`, which cannot be named here without importing torch."""

    encoder: Encoder

    def _learned(self, forest: core.Forest, words: Any) -> Learned: ...


@public("dtk")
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
    forest, single = read_for(encoder.encoder if isinstance(encoder, Layer) else encoder, tree)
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
    return dense_heat(encoder, forest, along, rule, learned)


@public("dtk")
class Heat:
    """A heat tree, from `dtk.heat` or a model's `explain`. A notebook shows it as a picture.

    Attributes:
        scores: one for each labelled node, in preorder, with its sign. The unlabelled root of a
            summed example is in no fragment, and has none.
        prediction: from a model, its `label`, `probability` and `logit`, and the logit's
            parts `syntax`, `transformer` and `bias`. A sparse model has the part `ngrams` too.
            Otherwise None.
    """

    def __init__(self, shares: DenseShares | Shares, rule: str) -> None:
        self.rule, self._shares, self._forest = rule, shares, shares.forest
        self.prediction: dict[str, Any] | None = None
        self._text: str | None = None  # see attach_text
        with np.errstate(over="ignore", invalid="ignore"):
            self.scores: NDArray[np.float64] = shares.by_node(self._parents)
        if not np.isfinite(self.scores).all():
            raise RangeError(OVERFLOW)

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
        return self._shares.total()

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
        return [listed.fragment for listed in self._shares.largest(top, limit)]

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

    def __getstate__(self) -> State:
        state = {name: vars(self)[name] for name in ("rule", "scores", "prediction")}
        return stamped(state | {"shares": self._shares.as_plain(), "text": self._text})

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        is_sparse = isinstance(state["shares"]["encoder"], SparseEncoder)
        self._shares = (Shares if is_sparse else DenseShares).from_plain(state.pop("shares"))
        self._forest, self._text = self._shares.forest, state.pop("text")
        vars(self).update(state)


def dense_heat(
    encoder: Encoder, forest: core.Forest, direction: Any, rule: str, learned: Learned | None = None
) -> Heat:
    _, labels, words = learned or (None, None, None)
    shares = DenseShares.along(encoder, forest, direction, labels, words, weighted=rule != "paper")
    return Heat(shares, rule)


def _sparse_heat(encoder: SparseEncoder, forest: core.Forest, direction: Any, rule: str) -> Heat:
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            listing = encoder if rule == "default" else _unweighted(encoder)
            shares = Shares.along(listing, forest, direction)
        except RangeError:
            if rule == "default":
                raise
            raise RangeError(OVERFLOW) from None  # advice on decay and normalize would not help
        if not np.isfinite(shares.total()):
            raise RangeError(OVERFLOW)
    return Heat(shares, rule)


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
    return Heat(Shares.spread(encoder, forest, fragment_shares, ngram_shares), "default")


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
    return heat._shares.noise()


def figure_of(heat: Heat, top: int) -> Figure:
    return make_figure(
        heat._forest,
        labels=heat.labels,
        scores=heat.scores,
        noise=noise_of(heat),
        text=heat._text,
        caption=caption_of(heat),
        fragments=heat._shares.largest(check_integer("top", top, 0, 10**9), _CANDIDATES),
    )


def _unweighted(encoder: SparseEncoder) -> SparseEncoder:
    gap = 1 if encoder.kernel == PARTIAL_TREE else encoder.gap
    return replace(encoder, decay=1, gap=gap, normalize=False)

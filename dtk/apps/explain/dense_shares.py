"""A dense vector's dot product with a direction, split among the tree's nodes and fragments."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.apps.explain.candidates import Shape
from dtk.apps.explain.fragments import Listed, children, parents_of
from dtk.apps.explain.noise import log_norms
from dtk.apps.explain.search import Search
from dtk.base import cached_property, core
from dtk.base.arrays import Floats, Table
from dtk.base.errors import RangeError
from dtk.base.pickling import State
from dtk.base.settings import Weights, kernel_weights, thread_count
from dtk.encoding.encoder import Encoder, backend_of
from dtk.encoding.passes import Gradients, Supplied
from dtk.trees.treebank import restored_forest

OVERFLOW = "the scores overflow float64; use the default rule and normalize=True"


@dataclass
class DenseShares:
    """Splits a dense dot product by the backward pass. `Shares` does the same for sparse ones."""

    encoder: Encoder  # on the CPU
    forest: core.Forest
    weights: Weights
    # Scores are linear in the direction, so its size is kept apart and need not fit the dtype.
    direction: Floats
    size: float
    learned_labels: tuple[Floats, dict[str, int]] | None  # the vectors, and each label's row
    words: Table | None
    # For each node, the derivatives by the logarithms of its four weights.
    terms: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 4)))

    @classmethod
    def along(
        cls,
        encoder: Encoder,
        forest: core.Forest,
        direction: Any,
        learned_labels: tuple[Floats, dict[str, int]] | None,
        words: Table | None,
        *,
        weighted: bool,
    ) -> "DenseShares":
        """Measures the shares. Unless `weighted`, fragments count alike and are not normalised."""
        weights = kernel_weights(encoder.kernel, encoder.decay, encoder.gap)
        if not weighted:
            weights = Weights(*(float(weight > 0) for weight in weights))
        normalize = encoder.normalize and weighted
        if encoder.device != "cpu" or normalize != encoder.normalize:
            encoder = _cpu_twin(encoder, normalize=normalize)
        size = float(np.abs(direction).max()) or 1.0
        direction = (direction / size).astype(encoder.dtype)
        words = words or backend_of(encoder).word_table(forest)
        shares = cls(encoder, forest, weights, direction, size, learned_labels, words)
        shares.terms = shares._measure(encoder, forest, weights, words)
        return shares

    def as_plain(self) -> State:
        state = {x.name: getattr(self, x.name) for x in fields(self)}
        return state | {"forest": self.forest.__getstate__(), "weights": tuple(self.weights)}

    @classmethod
    def from_plain(cls, state: State) -> "DenseShares":
        forest, weights = restored_forest(state["forest"]), Weights(*state["weights"])
        state = state | {"forest": forest, "weights": weights}
        return cls(**state)

    def by_node(self, parents: Sequence[int]) -> NDArray[np.float64]:
        """For each node, the sum over the fragments that hold it."""
        scores: NDArray[np.float64] = self.terms.sum(axis=1)
        return scores

    def total(self) -> float:
        if self.weights.gap:
            return self._dot_product()
        # A fragment that holds a node also expands its parent, unless the node is its root.
        expanding, parents = np.append(self.terms[:, 0], 0), parents_of(self._children())
        return float((self.terms.sum(axis=1) - expanding[parents]).sum())

    def largest(self, top: int, candidates: int) -> list[Listed]:
        if top == 0:
            return []
        plain = _cpu_twin(self.encoder, normalize=False)

        def measure(forest: core.Forest, nodes: NDArray[np.int64], weights: Weights) -> Any:
            words = None if self.words is None else (self.words[0], self.words[1][nodes])
            return self._measure(plain, forest, weights, words)[:, 0]

        (ids, sizes), names = self.forest.nodes(0), self.forest.labels()
        # A word may have a vector that a tag, or the same word elsewhere, lacks.
        identities = (
            ids if self.words is None else list(zip(ids, self.words[1].tolist(), strict=True))
        )
        search = Search(
            forest=self.forest,
            labels=[names[i] for i in ids],
            shape=Shape(identities, sizes),
            weights=self.weights,
            measure=measure,
            log_factor=self._log_factor,
            deviation=self._deviation(),
        )
        return search.largest(top, candidates)

    def noise(self) -> NDArray[np.float64]:
        """The standard deviation that the encoding adds to each node's score."""
        logs = log_norms(self._children(), self.weights) + self._log_factor
        with np.errstate(over="ignore", divide="ignore"):
            noise: NDArray[np.float64] = np.exp(logs + np.log(self._deviation()))
        return noise

    def _children(self) -> list[list[int]]:
        return children(self.forest.nodes(0)[1])

    def _supplied(self, forest: core.Forest, weights: Weights, words: Table | None) -> Supplied:
        if self.learned_labels is None:
            return Supplied(weights, words=words)
        vectors, rows = self.learned_labels
        return Supplied(weights, (vectors, forest.label_rows(rows)), words)

    def _measure(self, encoder: Encoder, forest: core.Forest, weights: Weights, words: Any) -> Any:
        terms = np.zeros((forest.node_count(), 4))
        directions = np.tile(self.direction, (len(forest), 1))
        backend_of(encoder).passes.backward(
            forest,
            self._supplied(forest, weights, words),
            directions,
            Gradients(terms=terms, holds_norm=True),
            threads=thread_count(encoder.threads),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            terms *= self.size
        if not np.isfinite(terms).all():
            raise RangeError(OVERFLOW)
        return terms

    def _dot_product(self) -> float:
        encoder = _cpu_twin(self.encoder, normalize=self.encoder.normalize, dtype="float64")
        supplied = self._supplied(self.forest, self.weights, self.words)
        labels, words = (
            x and (x[0].astype(np.float64), x[1]) for x in (supplied.labels, supplied.words)
        )
        vector = np.empty((1, encoder.dim))
        failures = backend_of(encoder).passes.forward(
            self.forest, Supplied(self.weights, labels, words), vector, threads=1
        )
        if any(log10_norm > 0 for _, log10_norm in failures):
            raise RangeError(OVERFLOW)
        return 0.0 if failures else float(vector[0] @ self.direction) * self.size

    @cached_property
    def _log_factor(self) -> float:
        """The logarithm of what normalising multiplies by."""
        encoder = self.encoder
        if not encoder.normalize:
            return 0
        vector, measures = np.empty((1, encoder.dim), encoder.dtype), np.empty((1, 2))
        supplied = self._supplied(self.forest, self.weights, self.words)
        passes = backend_of(encoder).passes
        passes.forward(self.forest, supplied, vector, threads=1, measures=measures)
        log10_norm = measures[0, 0]
        return float(-log10_norm * np.log(10)) if np.isfinite(log10_norm) else 0

    def _deviation(self) -> float:
        """The standard deviation of the direction's dot product with a random unit vector."""
        return float(np.linalg.norm(self.direction) / np.sqrt(self.encoder.dim)) * self.size


@functools.lru_cache(maxsize=4)
def _cpu_twin(encoder: Encoder, *, normalize: bool, dtype: str | None = None) -> Encoder:
    return replace(encoder, device="cpu", normalize=normalize, dtype=dtype or encoder.dtype)

"""Random self-attention."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dtk.apps.priors._pooled import PackedSentences, Pooled, runs
from dtk.base.arrays import Rows
from dtk.base.pickling import public
from dtk.base.settings import check_flag, check_integer


@public("dtk.priors")
class SelfAttention(Pooled):
    """BOREP's projections, then layers of `layer_norm(x + attention(x))`, pooled.

    With `positions`, sinusoids are added to the projections. Without, word order is ignored.
    With `scale_words`, the projections are first multiplied by √dim, as in fairseq's Transformer.
    """

    _batch_numbers = 1 << 23
    projection: Tensor
    attention_weights: Tensor  # (layer; query, key, value or output; from; to)

    def __init__(
        self,
        word_vectors: Any,
        dim: int = 4096,
        *,
        layers: int = 2,
        heads: int = 8,
        positions: bool = True,
        scale_words: bool = False,
        pooling: str = "max",
        seed: int = 0,
    ) -> None:
        super().__init__(word_vectors, dim, pooling, seed)
        self.layers = check_integer("layers", layers, 1, 64)
        self.heads = check_integer("heads", heads, 1, 1024)
        self.positions = check_flag("positions", positions)
        self.scale_words = check_flag("scale_words", scale_words)
        self._check_parts(self.heads, "that many heads")
        self._draw("projection", (self._width, self.dim), self._width**-0.5)
        xavier = (3 / self.dim) ** 0.5
        self._draw("attention_weights", (self.layers, 4, self.dim, self.dim), xavier)

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        # The first layer's input is a sum over these tables, which have fewer rows than it.
        words = batch.vectors * self.dim**0.5 if self.scale_words else batch.vectors
        tables = [(words @ self.projection, batch.ids)]
        if self.positions:
            places = np.arange(len(batch.ids)) - np.repeat(batch.starts, batch.lengths)
            tables.append((self._sinusoids(batch.lengths[0]), batch.index(places)))
        states = _add_up(tables)
        for layer, (*inward, outward) in enumerate(self.attention_weights):
            roles = (
                states @ weights if layer else _add_up([(x @ weights, ids) for x, ids in tables])
                for weights in inward
            )
            mixed = map(self._attend, *(runs(role, batch.lengths) for role in roles))
            states = functional.layer_norm(states.addmm(torch.cat([*mixed]), outward), [self.dim])
        return states, batch.lengths

    def _attend(self, *roles: Tensor) -> Tensor:
        query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in roles)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return mixed.transpose(1, 2).reshape(-1, self.dim)

    def _sinusoids(self, length: int) -> Tensor:
        columns = np.arange(self.dim)
        angles = np.arange(length)[:, None] / 10_000 ** ((columns - columns % 2) / self.dim)
        table = np.where(columns % 2, np.cos(angles), np.sin(angles))
        return torch.from_numpy(table).to(self._like)


def _add_up(tables: list[tuple[Tensor, Tensor]]) -> Tensor:
    first, *others = (table.index_select(0, ids) for table, ids in tables)
    return sum(others, first)

"""The recursion in plain torch, with all the products of one level of a batch in one call.

It has the default kernel and learned tags. Hashed words are kept on the device as operands, and a
tag's head is computed once a batch. Each level's results are cut into one piece for each later
level that needs them, so that autograd never copies or clears more rows than a level has.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft, rfft

import dtk
from dtk.encoding.reference import Convolution, Spectral

Place = tuple[int, int]  # a level and a row in it; level 0 has the heads, or the words


class Product(NamedTuple):
    operands: tuple[Place, Place]
    tag: int  # or -1 unless it ends a fold
    tree: int


def products_by_level(
    trees: Sequence[dtk.Tree], tags: dict[str, int], words: dict[str, int]
) -> list[list[Product]]:
    """It adds the words that it meets to `words`."""
    levels: dict[int, list[Product]] = defaultdict(list)
    for number, tree in enumerate(trees):
        nodes = [tree]
        for node in nodes:
            nodes += node.children
        up: dict[int, Place] = {}
        for node in reversed(nodes):
            if not node.children:
                up[id(node)] = 0, words.setdefault(node.label, len(words))
                continue
            left = 0, tags[node.label]
            for position, child in enumerate(node.children, 1):
                level = 1 + max(left[0], up[id(child)][0])
                tag = tags[node.label] if position == len(node.children) else -1
                levels[level].append(Product((left, up[id(child)]), tag, number))
                left = level, len(levels[level]) - 1
            up[id(node)] = left
    return [levels[level] for level in range(len(levels) + 1)]


class Levels:
    """The convolution method. An operand is a shuffled vector's spectrum, so binding multiplies."""

    binding_type: type[Convolution | Spectral] = Convolution

    def __init__(self, dim: int, decay: float, tags: Sequence[str], device: str = "cpu") -> None:
        self.dim, self.q, self.device = dim, math.sqrt(decay), device
        self.binding = self.binding_type(dim)
        self.shuffles = [self._index(shuffle) for shuffle in self.binding.shuffles]
        self.rows = {tag: row for row, tag in enumerate(tags)}
        self.tags = self._labels(tags).requires_grad_()
        self.words = {"separator": 0}
        self.word_operands = self._operands(1, self._enter(self._labels(["separator"])))

    def _enter(self, vectors: Tensor) -> Tensor:
        """From dtk's layout to the one that the levels work in."""
        return vectors

    def _leave(self, vectors: Tensor) -> Tensor:
        return self.q * vectors

    def _operands(self, side: int, vectors: Tensor) -> Tensor:
        return rfft(vectors.gather(1, self.shuffles[side].expand_as(vectors)))

    def _bind(self, left: Tensor, right: Tensor) -> Tensor:
        return irfft(left * right, self.dim)

    def _index(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def _labels(self, labels: Sequence[str]) -> Tensor:
        vectors = np.array([self.binding.label(label) for label in labels], np.float32)
        return torch.from_numpy(vectors).to(self.device)

    def prepare(self, trees: Sequence[dtk.Tree]) -> Callable[[], Tensor]:
        """Plans a batch, as a data loader could, and returns its forward pass."""
        levels = products_by_level(trees, self.rows, self.words)
        if new_words := list(self.words)[len(self.word_operands) :]:
            operands = self._operands(1, self._enter(self._labels(new_words)))
            self.word_operands = torch.cat([self.word_operands, operands])
        # cuts[side][source][target] has the rows of level `source` that level `target` takes.
        cuts: list[list[dict[int, list[int]]]] = [[{} for _ in levels] for _ in range(2)]
        orders, closings = [], []
        for target, products in enumerate(levels):
            order = []
            for side in range(2):
                sources = [product.operands[side][0] for product in products]
                order.append(self._index(np.argsort(np.argsort(sources, kind="stable"))))
                for source, row in (product.operands[side] for product in products):
                    cuts[side][source].setdefault(target, []).append(row)
            orders.append(order)
            closing = [(row, p.tag, p.tree) for row, p in enumerate(products) if p.tag >= 0]
            closings.append(self._index(closing).reshape(-1, 3).T.contiguous())
        taken = [
            [self._index([r for rows in cut.values() for r in rows]) for cut in c] for c in cuts
        ]
        tags = [
            self._index([products[row].tag for row in rows.tolist()])
            for products, rows in zip(levels[1:], taken[1][1:], strict=True)
        ]

        def forward() -> Tensor:
            pieces: list[list[list[Tensor]]] = [[[] for _ in levels] for _ in range(2)]

            def hand_out(side: int, source: int, operands: Tensor) -> None:
                cut = cuts[side][source]
                for target, piece in zip(
                    cut, operands.split([*map(len, cut.values())]), strict=True
                ):
                    pieces[side][target].append(piece)

            x = self._enter(self.tags)
            heads = self._bind(self._operands(0, x), self.word_operands[:1])
            hand_out(0, 0, self._operands(0, heads).index_select(0, taken[0][0]))
            hand_out(1, 0, self.word_operands.index_select(0, taken[1][0]))
            total = x.new_zeros(len(trees), x.shape[1])
            for level in range(1, len(levels)):
                left, right = (
                    torch.cat(pieces[side][level]).index_select(0, orders[level][side])
                    for side in range(2)
                )
                products = self._bind(left, right)
                rows, _, owners = closings[level]
                total.index_add_(0, owners, products.index_select(0, rows))
                if len(rows := taken[0][level]):
                    hand_out(0, level, self._operands(0, products.index_select(0, rows)))
                if len(rows := taken[1][level]):
                    up = products.index_select(0, rows) + x.index_select(0, tags[level - 1])
                    hand_out(1, level, self._operands(1, self.q * up))
            return self._leave(total)

        return forward


class SpectralLevels(Levels):
    """The spectral method. Vectors are complex, and so scaled that binding needs no factor."""

    binding_type = Spectral

    def _enter(self, vectors: Tensor) -> Tensor:
        real, imaginary = (vectors * math.sqrt(self.dim / 2)).unflatten(1, (-1, 2, 8)).unbind(2)
        return torch.complex(real, imaginary).flatten(1)

    def _leave(self, vectors: Tensor) -> Tensor:
        blocks = torch.view_as_real(vectors).unflatten(1, (-1, 8)).transpose(2, 3)
        return blocks.flatten(1) * (self.q / math.sqrt(self.dim / 2))

    def _operands(self, side: int, vectors: Tensor) -> Tensor:
        return vectors.gather(1, self.shuffles[side].expand_as(vectors))

    def _bind(self, left: Tensor, right: Tensor) -> Tensor:
        return left * right

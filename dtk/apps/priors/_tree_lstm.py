"""The random binary TreeLSTM of Tai et al. (2015), over a random bidirectional LSTM."""

import functools
import re
import unicodedata
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from dtk.apps.priors._lstm import RandLSTM
from dtk.apps.priors._pooled import PackedSentences
from dtk.apps.priors._sentences import Sentences
from dtk.base.arrays import Rows
from dtk.base.errors import InputError
from dtk.base.pickling import public
from dtk.base.settings import check_choice, check_flag
from dtk.trees.treebank import name_row, word_lists


@public("dtk.priors")
class TreeLSTM(RandLSTM):
    """The states of all nodes of the binarised tree, pooled. Labels other than words are ignored.

    Args:
        binarize: "right" makes (a (b c)) of (a b c), and "left" makes ((a b) c). A node with one
            child is that child.
        clean: take punctuation out of the words, and digits out of those that have letters. A word
            with nothing left becomes "*".
    """

    needs_trees = True
    leaf_weights: Tensor
    left_weights: Tensor
    right_weights: Tensor
    tree_bias: Tensor

    def __init__(
        self,
        word_vectors: Any,
        dim: int = 4096,
        *,
        binarize: str = "right",
        clean: bool = True,
        pooling: str = "max",
        seed: int = 0,
    ) -> None:
        self.binarize = check_choice("binarize", binarize, ("right", "left"))
        self.clean = check_flag("clean", clean)
        super().__init__(word_vectors, dim, pooling=pooling, seed=seed)
        # The gates are input, update, output, and for inner nodes each child's forget gate.
        dim, bound = self.dim, self.dim**-0.5
        self._draw("leaf_weights", (dim, 3 * dim), bound)
        self._draw("left_weights", (dim, 5 * dim), bound)
        self._draw("right_weights", (dim, 5 * dim), bound)
        self._draw("tree_bias", (5 * dim,), bound)

    def _encode(self, sentences: Sentences) -> Tensor:
        assert sentences.forest is not None
        if centred := sentences.forest.centred_rows():
            raise InputError(
                f"{name_row(sentences.forest, centred[0])} is centred on words, but the TreeLSTM "
                "needs them at the leaves; read it without dependencies='words'"
            )
        words = word_lists(sentences.forest)
        if self.clean:
            words = [list(map(_cleaned, sentence)) for sentence in words]
        return super()._encode(Sentences(words, sentences.forest))

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        # A sentence's nodes lie in order: words in the even slots, and between two words the
        # lowest node that is above both.
        counts = 2 * batch.lengths - 1
        states, memory = self._like.new_empty(2, counts.sum(), self.dim)

        def fill(slots: Tensor, sums: Tensor, children: list[Tensor]) -> None:
            admit, update, emit, *forgets = sums.split(self.dim, dim=1)
            kept = admit.sigmoid_() * update.tanh_()
            for forget, child in zip(forgets, children, strict=True):
                kept.addcmul_(forget.sigmoid_(), memory[child])
            memory[slots] = kept
            states[slots] = kept.tanh_().mul_(emit.sigmoid_())

        sentence = np.repeat(np.arange(len(counts)), batch.lengths)
        words = batch.index(2 * np.arange(len(sentence)) - sentence)
        in_context = super()._states(batch)[0]
        fill(words, self.tree_bias[: 3 * self.dim].addmm(in_context, self.leaf_weights), [])
        for level in self._levels(batch, np.cumsum(counts) - counts):
            slots, left, right = batch.index(level).T
            sums = self.tree_bias.addmm(states[left], self.left_weights)
            fill(slots, sums.addmm_(states[right], self.right_weights), [left, right])
        return states, counts

    def _levels(self, batch: PackedSentences, firsts: Rows) -> list[list[tuple[int, int, int]]]:
        """For each height from 1 up, the slots of each node and of its two children."""
        assert batch.forest is not None
        levels = defaultdict(list)

        def join(left: _Span, right: _Span) -> _Span:
            node = _Span(right.first - 1, left.first, 1 + max(left.height, right.height))
            levels[node.height].append((node.slot, left.slot, right.slot))
            return node

        def join_all(spans: list[_Span]) -> _Span:
            if self.binarize == "left":
                return functools.reduce(join, spans)
            return functools.reduce(lambda right, left: join(left, right), reversed(spans))

        for row, first, length in zip(batch.rows, firsts, batch.lengths, strict=True):
            sizes, slot = batch.forest.nodes(row)[1], int(first + 2 * length)
            # Going backwards, the finished subtrees lie on the stack with the leftmost on top.
            stack: list[tuple[int, _Span]] = []
            for node in reversed(range(len(sizes))):
                children = []
                while stack and stack[-1][0] < node + sizes[node]:
                    children.append(stack.pop()[1])
                slot -= 0 if children else 2
                stack.append((node, join_all(children) if children else _Span(slot, slot, 0)))
            join_all([span for _, span in reversed(stack)])  # a summed example has several roots
        return [levels[height] for height in sorted(levels)]


class _Span(NamedTuple):
    slot: int
    first: int  # the slot of its first word
    height: int


def _cleaned(word: str) -> str:
    spelled = re.sub(r"-[LR][RCS]B-", "", word)
    plain = "".join(x for x in spelled if x.isalnum() or unicodedata.category(x)[0] == "M")
    return (plain if plain.isdecimal() else re.sub(r"\d", "", plain)) or "*"

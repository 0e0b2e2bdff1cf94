"""Encoders that turn word vectors into a sequence of states, and pool it.

A batch is never padded. Its sentences lie end to end, the longest first.
"""

import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtk.apps.priors._prior import Prior
from dtk.apps.priors._sentences import Sentences
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError
from dtk.base.settings import POOLINGS, check_choice, check_integer, check_seed
from dtk.words.vectors import WordVectors

_POOLS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "max": torch.amax,
    "mean": torch.mean,
    "min": torch.amin,
    "sum": torch.sum,
}


@dataclass
class PackedSentences:
    vectors: Tensor  # of the distinct words; zeros for an unknown one
    ids: Tensor  # each token's row in `vectors`
    lengths: Rows  # none is 0
    rows: list[int]  # which of the caller's sentences these are
    forest: core.Forest | None

    @property
    def starts(self) -> Rows:
        starts: Rows = np.cumsum(self.lengths) - self.lengths
        return starts

    def index(self, positions: Any) -> Tensor:
        return torch.as_tensor(positions, device=self.ids.device)


class Pooled(Prior):
    # Tokens times dim in a batch. Large weights need many rows to pay for reading them.
    _batch_numbers = 1 << 22
    _like: Tensor

    def __init__(self, word_vectors: Any, dim: int, pooling: str, seed: int) -> None:
        super().__init__()
        if word_vectors is None:
            raise InputError(f"{type(self).__name__} needs word vectors")
        self.pooling, self.seed = check_choice("pooling", pooling, POOLINGS), check_seed(seed)
        self.word_vectors = WordVectors.of(word_vectors)
        self._width: int = self.word_vectors.matrix.shape[1]
        self.dim = check_integer("dim", dim, 1, core.MAX_DIM)
        # It follows .to(). The word vectors stay on the CPU, and a batch takes only its own.
        self.register_buffer("_like", torch.empty(0, dtype=torch.float32), persistent=False)

    def _states(self, batch: PackedSentences) -> tuple[Tensor, Rows]:
        """All the states, sentence after sentence, and how many each sentence has."""
        raise NotImplementedError

    def _encode(self, sentences: Sentences) -> Tensor:
        out, pool = self._like.new_zeros(len(sentences.words), self.dim), _POOLS[self.pooling]
        for batch in self._batches(sentences):
            states, lengths = self._states(batch)
            out[batch.index(batch.rows)] = torch.cat([pool(x, 1) for x in runs(states, lengths)])
        return out

    def _batches(self, sentences: Sentences) -> Iterator[PackedSentences]:
        lengths = np.fromiter(map(len, sentences.words), np.int64)
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        ends = np.cumsum(lengths[order])
        numbers = ends // max(1, self._batch_numbers // max(self.dim, self._width))
        for rows in np.split(order, np.flatnonzero(np.diff(numbers)) + 1) if len(order) else []:
            ids: dict[str, int] = {}
            tokens = [ids.setdefault(x, len(ids)) for row in rows for x in sentences.words[row]]
            found = self.word_vectors.rows(ids)
            self.word_vectors.coverage.add(list(ids), np.bincount(tokens), found >= 0)
            vectors = np.where(found[:, None] < 0, 0, self.word_vectors.matrix[found])
            yield PackedSentences(
                torch.from_numpy(vectors).to(self._like),
                torch.tensor(tokens, device=self._like.device),
                lengths[rows],
                rows.tolist(),
                sentences.forest,
            )

    def _draw(self, name: str, shape: Sequence[int], bound: float) -> None:
        self.register_buffer(name, uniform(self.seed, name, shape, bound).to(self._like.device))

    def _check_parts(self, parts: int, cause: str) -> int:
        if self.dim % parts:
            raise InputError(f"dim must be a multiple of {parts} for {cause}, not {self.dim}")
        return self.dim // parts

    def extra_repr(self) -> str:
        return f"dim={self.dim}, pooling={self.pooling!r}, seed={self.seed}"


def runs(states: Tensor, lengths: Rows) -> Iterator[Tensor]:
    """Views (sentences, length, width), one for each run of sentences that are equally long."""
    start = 0
    for length, run in itertools.groupby(lengths.tolist()):
        end = start + length * len(list(run))
        yield states[start:end].unflatten(0, (-1, length))
        start = end


def uniform(seed: int, name: str, shape: Sequence[int], bound: float) -> Tensor:
    """From PCG64's raw bits, which NumPy keeps the same in every version, unlike its samplers."""
    size = int(np.prod(shape))
    bits = np.random.PCG64([zlib.crc32(name.encode()), seed]).random_raw((size + 1) // 2)
    numbers = bits.astype("<u8", copy=False).view("<i4")[:size].astype(np.float32)
    numbers *= np.float32(bound / 2**31)
    return torch.from_numpy(numbers).view(*shape)

"""From each encoder's vectors of a task's sentences to one matrix, with a row for each example."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, hstack
from torch import Tensor

from dtk.apps.priors._idf import IDF
from dtk.apps.senteval.protocol import Mask
from dtk.apps.senteval.tasks import Task


class SparseBlock(NamedTuple):
    vectors: csr_array  # a row for each of the task's sentences
    uses_idf: bool


def dense_features(task: Task, blocks: list[Tensor], encoders: int) -> Tensor:
    """A row an example, centred. `blocks` is emptied on the way.

    Each encoder's block gets a variance of 1 / `encoders`, by one factor. Only the training rows
    count, and not their labels.
    """
    examples = torch.tensor(task.examples, device=blocks[0].device)
    train = torch.tensor([split == "train" for split in task.splits], device=examples.device)
    shares, scaled = train / train.sum(), []
    while blocks:
        vectors = blocks.pop(0)
        block = vectors[examples[:, 0]]
        if examples.shape[1] == 2:
            other = vectors[examples[:, 1]]
            block = torch.cat([(block - other).abs_(), block * other], dim=1)
        block -= shares @ block
        variance = float(shares @ torch.linalg.vector_norm(block, dim=1).square())
        scaled.append(block.div_((encoders * variance) ** 0.5 or 1))
    return scaled[0] if len(scaled) == 1 else torch.cat(scaled, dim=1)


def sparse_features(
    task: Task, blocks: Sequence[SparseBlock], encoders: int, trained: Mask
) -> csr_array:
    """As `dense_features`, but not centred.

    The IDF and the factor come from the `trained` ones among the training rows alone.
    """
    examples, fitted = np.array(task.examples), np.flatnonzero(trained)
    scaled = []
    for vectors, uses_idf in blocks:
        if uses_idf:
            vectors = IDF.fit(vectors[np.unique(examples[fitted])]).unit_rows(vectors)
        block = vectors[examples[:, 0]]
        if examples.shape[1] == 2:
            other = vectors[examples[:, 1]]
            block = hstack([abs(block - other), block * other], format="csr")
        block.data /= (encoders * _total_variance(block[fitted])) ** 0.5 or 1
        scaled.append(block)
    return hstack(scaled, format="csr")


def _total_variance(rows: csr_array) -> float:
    values, count = rows.data.astype(np.float64), rows.shape[0]
    means = np.bincount(rows.indices, values) / count
    mean_square = values @ values / count
    variance = float(mean_square - means @ means)
    return variance if variance > 1e-9 * mean_square else 0  # equal rows leave only rounding

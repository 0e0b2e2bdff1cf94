"""Finds the pretrained vector of each word in a forest."""

import numpy as np
from numpy.typing import NDArray

from dtk.base.arrays import Rows, Table
from dtk.base.native import core
from dtk.words.vectors import WordVectors


def look_up(vectors: WordVectors, forest: core.Forest) -> Table:
    """The vector of each distinct word that has one, and the row of it for each node, or -1."""
    labels, sizes, _ = forest.arrays()
    names = forest.labels()
    ids, uses = np.unique(labels[sizes == 1], return_counts=True)
    words = [names[i] for i in ids.tolist()]
    rows = vectors.rows(words)
    vectors.coverage.add(words, uses, rows >= 0)
    ids, rows = ids[rows >= 0], rows[rows >= 0]
    by_label = np.full(len(names), -1, np.int64)
    by_label[ids] = np.arange(len(ids))
    return vectors.matrix[rows], np.where(sizes == 1, by_label[labels], -1)


def without_rows(node_rows: Rows, is_kept: NDArray[np.bool_]) -> Rows:
    """The nodes' rows, with -1 for each that is not kept."""
    return np.where(np.append(is_kept, False)[node_rows], node_rows, -1)

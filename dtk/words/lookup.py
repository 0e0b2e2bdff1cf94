"""Finds the pretrained vector of each word in a forest."""

import re

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Rows, Table
from dtk.words.vectors import WordVectors

# As in LEX##be::v, where the letter is that of the tag. The option `lowercase` changes the prefix.
_KELP_WORD = re.compile(r"(?:LEX|lex)##((.+?)(?:::[^:]*)?)")


def look_up(vectors: WordVectors, forest: core.Forest) -> Table:
    """The vector of each distinct word that has one, and the row of it for each node, or -1."""
    labels, sizes, _ = forest.arrays()
    names, nodes = forest.labels(), forest.words()[0]
    # Only a centred tree has words at inner nodes. Those get keys of their own, after all labels.
    keys = labels[nodes] + len(names) * (sizes[nodes] > 1)
    uses = np.bincount(keys)
    distinct = np.flatnonzero(uses)
    words = [names[key % len(names)] for key in distinct.tolist()]
    rows = vectors.rows(words)
    for i in np.flatnonzero((rows < 0) & (distinct >= len(names))).tolist():
        rows[i] = _kelp_row(vectors, words[i])
    is_found = rows >= 0
    vectors.coverage.add(words, uses[distinct], is_found)
    by_key = np.full(len(uses), -1, np.int64)
    by_key[distinct[is_found]] = np.arange(is_found.sum())
    node_rows = np.full(len(labels), -1, np.int64)
    node_rows[nodes] = by_key[keys]
    return vectors.matrix[rows[is_found]], node_rows


def _kelp_row(vectors: WordVectors, label: str) -> int:
    """LEX##be::v is looked up as be::v, and then as be."""
    if not (match := _KELP_WORD.fullmatch(label)):
        return -1
    with_tag, bare = vectors.rows(match.groups()).tolist()
    return int(with_tag if with_tag >= 0 else bare)


def without_rows(node_rows: Rows, is_kept: NDArray[np.bool_]) -> Rows:
    """The nodes' rows, with -1 for each that is not kept."""
    return np.where(np.append(is_kept, False)[node_rows], node_rows, -1)

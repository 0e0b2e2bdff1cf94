"""Finds the rows that a split must keep together: equal ones, and those of one document."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dtk.apps.labels import LabelSource, NamedLabels
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.io.cells import named
from dtk.trees.tree import unescape
from dtk.trees.treebank import DOCUMENT_NAMES, Treebank, names_in, numbered

_PUNCTUATION = re.compile(r"""[\s.,;:!?…'"`‘’“”«»()\[\]–—-]""")
_MOST_TREES_OF_A_SENTENCE = 4  # on average; with more, the leaves are placeholders and no words


def equal_rows(trees: Treebank, *, has_words: bool) -> Rows:
    """Gives equal rows one number: those with the same tree, the same words or the same text.

    Words and texts may differ in case and punctuation. A row with nothing in it, such as a failed
    parse, equals no other.
    """
    forest = trees._forest
    keys = [_numbers(_tree_bytes(forest))]
    if has_words and (words := _word_numbers(forest)).max() >= (
        keys[0].max() // _MOST_TREES_OF_A_SENTENCE
    ):
        keys.append(words)
    if trees._texts:
        keys.append(_numbers(_PUNCTUATION.sub("", text.lower()) or text for text in trees._texts))
    return merged(keys)


def distinct_rows(trees: Treebank, equals: Rows) -> Rows:
    """Lists the rows that repeat no earlier one. Another parse of the same words is no repeat."""
    numbers = numbered(zip(equals.tolist(), _tree_bytes(trees._forest), strict=True))
    return np.unique(numbers, return_index=True)[1]


def _tree_bytes(forest: core.Forest) -> Iterator[bytes]:
    labels, sizes, starts = forest.arrays()
    return _slices(np.column_stack([labels, sizes]), starts, fewest=2)


def _word_numbers(forest: core.Forest) -> Rows:
    nodes, starts = forest.words()
    bare = [_PUNCTUATION.sub("", unescape(label).lower()) for label in forest.labels()]
    words = numbered(["", *bare])[1:].astype(np.uint32)[forest.arrays()[0][nodes]]
    starts = np.append(0, np.cumsum(words > 0))[starts]
    return _numbers(_slices(words[words > 0], starts, fewest=1))


def _slices(values: np.ndarray, starts: Rows, fewest: int) -> Iterator[bytes]:
    """Gives each row's values as bytes, or no bytes if it has too few."""
    for start, end in itertools.pairwise(starts.tolist()):
        yield values[start:end].tobytes() if end - start >= fewest else b""


def _numbers(contents: Iterator[Hashable]) -> Rows:
    return numbered(content or row for row, content in enumerate(contents))


def merged(groupings: Sequence[Rows]) -> Rows:
    """Numbers the smallest groups that part no group of any of these groupings."""
    rows = len(groupings[0])
    firsts = [np.unique(x, return_index=True, return_inverse=True)[1:] for x in groupings]
    ends = np.concatenate([first[group] for first, group in firsts])
    links = np.ones(len(ends), bool), (np.tile(np.arange(rows), len(groupings)), ends)
    return numbered(connected_components(coo_array(links, (rows, rows)), False)[1].tolist())


def documents_of(trees: Treebank, source: LabelSource, targets: Rows) -> tuple[Rows, bool]:
    """Numbers each row's document, if the classes are those of whole documents.

    Where the names of files gave the classes, a document is a file. Otherwise, and for a class of
    one file, it is a file that the table lists, or a value in a column of documents. The flag is
    False if any class has one document only, and had to be divided into rows.
    """
    names = names_in(trees._cells)
    levels: list[Sequence[Hashable]] = []
    if isinstance(source, NamedLabels):
        levels.append(source.files_of(trees))
    if levels or not {"file", "dtk_file"}.isdisjoint(names):
        levels.append(trees._listed_files())
    if (column := named(names, DOCUMENT_NAMES)) and column != source:
        cells = trees._groups(column, allows_blanks=True)
        levels.append([cell or row for row, cell in enumerate(cells)])
    if isinstance(source, str):  # then a document with several classes gives none away
        levels = [x for x in levels if len({*x}) == len({*zip(x, targets.tolist(), strict=True)})]
    if not levels:
        return np.arange(len(trees)), True
    documents, is_settled = np.arange(len(trees)), np.bincount(targets) < 2
    for depth, level in enumerate(levels, 1):
        numbers = numbered(zip(targets.tolist(), level, strict=True))
        divides = np.bincount(targets[np.unique(numbers, return_index=True)[1]]) > 1
        rows = (divides & ~is_settled)[targets]
        documents[rows] = depth * len(trees) + numbers[rows]
        is_settled |= divides
    return numbered(documents.tolist()), bool(is_settled.all())


def joint_groups(documents: Rows, equals: Rows, targets: Rows) -> Rows:
    """Merges the documents that have equal rows.

    A stock phrase may chain most of a class together, and leave nothing to hold out. Then the
    documents stay apart, and rows that several of them share are a group of their own.
    """
    groups = merged([documents, equals])
    allowed = np.maximum(_largest_parts(documents, targets), np.bincount(targets) / 2)
    if (_largest_parts(groups, targets) <= allowed).all():
        return groups
    owners = defaultdict(set)
    for equal, document in zip(equals.tolist(), documents.tolist(), strict=True):
        owners[equal].add(document)
    return numbered(frozenset(owners[equal]) for equal in range(len(owners)))[equals]


def _largest_parts(groups: Rows, targets: Rows) -> Rows:
    """Counts for each class the most rows that it has in one group."""
    (classes, _), sizes = np.unique([targets, groups], axis=1, return_counts=True)
    largest = np.zeros(targets.max() + 1, np.int64)
    np.maximum.at(largest, classes, sizes)
    return largest

"""Finds the rows that a split must keep together: equal ones, and those of one document."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dtk.apps.labels import NamedLabels
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.trees.treebank import NEW_DOCUMENT, Treebank, names_in, numbered

_MOST_TREES_OF_A_SENTENCE = 4  # on average; with more, the leaves are placeholders and no words


def equal_rows(trees: Treebank, *, has_words: bool) -> Rows:
    """Gives equal rows one number. They have the same tree, or the same words or text in any case.

    A row with nothing in it, such as a failed parse, equals no other.
    """
    forest = trees._forest
    labels, sizes, starts = forest.arrays()
    keys = [_numbers(_slices(np.column_stack([labels, sizes]), starts, fewest=2))]
    if has_words and (words := _word_numbers(forest)).max() >= (
        keys[0].max() // _MOST_TREES_OF_A_SENTENCE
    ):
        keys.append(words)
    if trees._texts:
        keys.append(_numbers("".join(text.lower().split()) for text in trees._texts))
    return merged(keys)


def _word_numbers(forest: core.Forest) -> Rows:
    nodes, starts = forest.words()
    lowered = numbered(map(str.lower, forest.labels())).astype(np.uint32)
    return _numbers(_slices(lowered[forest.arrays()[0][nodes]], starts, fewest=1))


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


def documents_of(trees: Treebank, rule: NamedLabels, targets: Rows) -> tuple[Rows, bool]:
    """Numbers each row's document, where the names of files gave the classes.

    That is its file. A class of one file is divided by the files that it lists, or by CoNLL-U's
    documents, or else into rows. The flag tells whether no class came to that.
    """
    levels: list[Sequence[Hashable]] = [rule.files_of(trees), trees._listed_files()]
    if NEW_DOCUMENT in names_in(trees._cells):
        levels.append(trees._groups(NEW_DOCUMENT, allows_blanks=True))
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

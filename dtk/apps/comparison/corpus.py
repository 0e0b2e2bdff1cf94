"""The corpora of a comparison: which rows each has, with their lengths and their documents."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dtk.apps.labels import Classes, NamedLabels, check_pattern, picked
from dtk.apps.quoting import WITHOUT_TRACES
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, count, errors_at
from dtk.io.cells import named
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.trees.forests import batches_of, take
from dtk.trees.treebank import FILE_GROUPS, NEW_DOCUMENT, Treebank, names_in, numbered

# Lengths within this ratio count as equal. Each length up to 10 then has a band of its own.
SAME_LENGTH = 1.1
_MOST_CORPORA = 200
_DOCUMENT_NAMES = (NEW_DOCUMENT, "document", "document_id", "doc_id", "docid", "doc")


@dataclass(frozen=True)
class Corpus:
    """The rows of one corpus that are compared. Each array, and `forest`, has an entry for each."""

    name: str
    given: Treebank  # with its words and columns, and perhaps with other corpora's rows
    rows: Rows  # in `given`
    forest: core.Forest  # as it is compared
    lengths: Rows  # in words
    documents: Rows | None  # from 0, with no gaps; None unless there are several
    failed: Rows  # the rows of `given` that were left out, as they have no fragments

    @classmethod
    def of(
        cls, name: str, given: Treebank, rows: Rows, documents: Rows | None, options: Options
    ) -> "Corpus":
        """Takes those `rows` that have fragments. `documents` numbers all the rows of `given`."""
        if not len(rows):
            raise InputError(f"the corpus {name!r} has no trees")
        whole = given._forest
        written = whole if len(rows) == len(whole) else take(whole, rows.tolist())
        forest = options.transform(written)
        empty = forest.rows_without_fragments()
        if len(empty) == len(rows):
            raise InputError(
                f"the corpus {name!r} has no fragments in its {count(len(rows), 'tree')}: "
                "they are failed parses, or the reading options left nothing of them"
            )
        starts = (WITHOUT_TRACES.transform(x).words()[1] for _, x in batches_of(written))
        lengths = np.maximum(np.concatenate(list(map(np.diff, starts))), 1)
        own = None if documents is None else documents[rows]
        corpus = cls(name, given, rows, forest, lengths, own, rows[empty])
        return corpus.keeping(np.delete(np.arange(len(rows)), empty))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def units(self) -> Rows:
        """For each row, what is taken to be independent: its document, or else the row itself."""
        return np.arange(len(self)) if self.documents is None else self.documents

    @property
    def document_count(self) -> int | None:
        return None if self.documents is None else int(self.documents.max()) + 1

    def keeping(self, places: Rows) -> "Corpus":
        """Keeps the rows at these ascending places in this corpus, and renumbers the documents."""
        documents = None
        if self.documents is not None:
            names, numbers = np.unique(self.documents[places], return_inverse=True)
            documents = numbers if len(names) > 1 else None
        forest = self.forest if len(places) == len(self) else take(self.forest, places.tolist())
        rows, lengths = self.rows[places], self.lengths[places]
        return replace(self, rows=rows, forest=forest, lengths=lengths, documents=documents)


def read_corpora(
    corpora: object, options: Options, by: str | None, pattern: str | None, documents: str | None
) -> tuple[list[Corpus], Options]:
    """Reads the first argument of `compare`. The options come back centred if any tree was."""
    if by is None:
        banks = _read_each(corpora, options)
    elif isinstance(corpora, Mapping):
        raise InputError("split_by takes the trees of all corpora, not a dict of corpora")
    else:
        banks = {"the input": read_trees(corpora, options)[0]}
    if any(bank._forest.centred_rows() for bank in banks.values()):  # then so must all be
        options = replace(options, dependencies="words")
        banks = _read_each(banks, options)
    made = []
    for name, bank in banks.items():
        parts = {name: np.arange(len(bank))} if by is None else _split(bank, by, pattern)
        if (number := len(banks) * len(parts)) > _MOST_CORPORA:
            raise InputError(
                f"that makes {number:,} corpora, and the limit is {_MOST_CORPORA}; "
                "group them by another column, or with --split-pattern"
            )
        with errors_at(f"the corpus {name!r}" if by is None else name):
            numbers = _documents(bank, documents)
        made += [Corpus.of(part, bank, rows, numbers, options) for part, rows in parts.items()]
    return made, options


def _read_each(corpora: object, options: Options) -> dict[str, Treebank]:
    if not isinstance(corpora, Mapping) or not corpora:
        raise InputError("give a dict from the corpora's names to their trees, or give split_by")
    banks = {}
    for name, trees in corpora.items():
        with errors_at(f"the corpus {str(name)!r}"):
            banks[str(name)], _ = read_trees(trees, options)
    if len(banks) < len(corpora):
        raise InputError("two of the corpora have the same name")
    return banks


def _split(trees: Treebank, by: str, pattern: str | None) -> dict[str, Rows]:
    """Splits rows by a column, "file" or "folder". Corpora are in the order of their first rows."""
    if not len(trees):
        raise InputError("there are no trees to split")
    names = trees._groups(by)
    if is_of_files := by in FILE_GROUPS and by not in names_in(trees._cells):
        shorten = os.path.basename if by == "folder" else NamedLabels(by).name_of
        short = {name: shorten(name) for name in {*names}}
        if len(set(short.values())) == len(short):
            names = [short[name] for name in names]
    if pattern is not None:
        check_pattern("--split-pattern", pattern)
        parts = {name: picked(pattern, name) for name in dict.fromkeys(names)}
        if unmatched := [name for name, part in parts.items() if not part]:
            raise InputError(f"--split-pattern {pattern!r} finds nothing in {unmatched[0]!r}")
        names = [parts[name] for name in names]
    if not is_of_files:
        known = Classes.of(names, one="corpus", many="corpora")
        names = list(map(known.spelling, names))
    numbers = numbered(names)
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    return dict(zip(dict.fromkeys(names), groups, strict=False))


def _documents(trees: Treebank, by: str | None) -> Rows | None:
    """Numbers each row's document: by default its file, divided by a column with a usual name."""
    columns = names_in(trees._cells)
    if not len(trees) or (by == "none" and by not in columns):
        return None
    if by is not None:
        return numbered(trees._groups(by))
    column = named(columns, _DOCUMENT_NAMES)
    cells = trees._groups(column, allows_blanks=True) if column else [""] * len(trees)
    return numbered(zip(trees._files(), cells, strict=True))


def with_equal_lengths(corpora: Sequence[Corpus], random: np.random.Generator) -> list[Corpus]:
    """Draws as many rows from each band of lengths as the corpus with the fewest there has."""
    bands = [(np.log(corpus.lengths) / np.log(SAME_LENGTH)).astype(int) for corpus in corpora]
    width = 1 + max(own.max() for own in bands)
    quotas = np.min([np.bincount(own, minlength=width) for own in bands], axis=0)
    if not quotas.any():
        raise InputError(
            "no sentence length occurs in all of the corpora, so lengths cannot be held equal; "
            "compare fewer or larger corpora"
        )
    matched = []
    for corpus, own in zip(corpora, bands, strict=True):
        drawn = [
            random.choice(np.flatnonzero(own == band), quotas[band], replace=False)
            for band in np.flatnonzero(quotas)
        ]
        matched.append(corpus.keeping(np.sort(np.concatenate(drawn))))
    return matched

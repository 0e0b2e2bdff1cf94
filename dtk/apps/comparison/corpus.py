"""The corpora of a comparison: their sentences, and the units that count as independent."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dtk.apps.labels import Classes, NamedLabels, check_pattern, picked
from dtk.apps.quoting import without_traces
from dtk.base import cached_property, core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, count, errors_at
from dtk.io.cells import named
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.trees.forests import batches_of, split_rows, take
from dtk.trees.treebank import DOCUMENT_NAMES, FILE_GROUPS, Treebank, names_in, numbered

# Lengths within this ratio count as equal. Each length up to 10 then has a band of its own.
SAME_LENGTH = 1.1
_RUNS = 32  # into which a corpus is cut if no files or column give its documents
_MOST_CORPORA = 200


@dataclass(frozen=True)
class Corpus:
    """The sentences of one corpus that are compared. `forest` has a row for each."""

    name: str
    given: Treebank  # with its words and columns, and perhaps with other corpora's rows
    groups: Rows | None  # for each row of `given`, its file or document; None if none are wanted
    failed: Rows  # the row of each sentence that was left out, as it has no fragments
    forest: core.Forest  # as it is compared
    # These have an entry for each sentence.
    rows: Rows  # in `given`
    first_words: Rows  # how many words precede it in that row
    lengths: Rows  # in words

    @classmethod
    def of(
        cls, name: str, given: Treebank, rows: Rows, groups: Rows | None, options: Options
    ) -> "Corpus":
        """Splits these `rows` into sentences, and keeps those that have fragments."""
        if not len(rows):
            raise InputError(f"the corpus {name!r} has no trees")
        whole = given._forest
        written, owners = split_rows(
            whole if len(rows) == len(whole) else take(whole, rows.tolist())
        )
        with errors_at(f"the corpus {name!r}"):
            forest, rows = options.transform(written), rows[owners]
        empty = forest.rows_without_fragments()
        if len(empty) == len(rows):
            raise InputError(
                f"the corpus {name!r} has no fragments in its {count(len(rows), 'tree')}: "
                "they are failed parses, or the reading options left nothing of them"
            )
        starts = (without_traces(x).words()[1] for _, x in batches_of(written))
        lengths = np.concatenate(list(map(np.diff, starts)))
        firsts = np.cumsum(lengths) - lengths
        firsts -= firsts[np.searchsorted(rows, rows)]
        corpus = cls(name, given, groups, rows[empty], forest, rows, firsts, np.maximum(lengths, 1))
        return corpus.keeping(np.delete(np.arange(len(rows)), empty))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def nodes(self) -> Rows:
        """Counts each sentence's nodes."""
        return np.diff(self.forest.arrays()[2])

    @cached_property
    def named_documents(self) -> Rows | None:
        """Numbers each sentence's file or document, if there are several."""
        numbers = None if self.groups is None else _without_gaps(self.groups[self.rows])
        return numbers if numbers is not None and numbers.any() else None

    @cached_property
    def documents(self) -> Rows | None:
        """Numbers each sentence's document: a named one, or else its row if rows hold several."""
        if self.groups is None or self.named_documents is not None:
            return self.named_documents
        numbers = _without_gaps(self.rows)
        return numbers if 1 < numbers[-1] + 1 < len(self) else None

    @property
    def document_count(self) -> int | None:
        return None if self.documents is None else int(self.documents.max()) + 1

    @cached_property
    def units(self) -> Rows:
        """Numbers what is taken to be independent: named documents, or else runs of neighbours.

        A row may be a paragraph, which resembles the next one. So rows go into runs too, whole.
        """
        if self.named_documents is not None:
            return self.named_documents
        rows = np.arange(len(self)) if self.documents is None else self.documents
        return runs_of(np.bincount(rows), _RUNS)[rows]

    def keeping(self, places: Rows) -> "Corpus":
        """Keeps the sentences at these ascending places."""
        return replace(
            self,
            forest=self.forest if len(places) == len(self) else take(self.forest, places.tolist()),
            rows=self.rows[places],
            first_words=self.first_words[places],
            lengths=self.lengths[places],
        )


def runs_of(sizes: Rows, most: int) -> Rows:
    """Joins neighbouring pieces into at most so many runs of like size, and numbers each's run."""
    if len(sizes) <= most:
        return np.arange(len(sizes))
    middles = np.cumsum(sizes) - sizes // 2 - 1
    return _without_gaps(middles * most // sizes.sum())


def _without_gaps(numbers: Rows) -> Rows:
    return np.unique(numbers, return_inverse=True)[1]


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
    options.check_listed_tags(*(bank._forest for bank in banks.values()))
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
    column = named(columns, DOCUMENT_NAMES)
    cells = trees._groups(column, allows_blanks=True) if column else [""] * len(trees)
    return numbered(zip(trees._files(), trees._listed_files(), cells, strict=True))


def with_equal_lengths(corpora: Sequence[Corpus], random: np.random.Generator) -> list[Corpus]:
    """Draws as many sentences from each band of lengths as the corpus with the fewest has."""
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

"""Looks for a fragment in a stream of batches, and prints or writes the rows that have it."""

import contextlib
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dtk.apps.find.pattern import Pattern
from dtk.apps.quoting import (
    filled,
    has_source,
    marked_lines,
    marked_sentences,
    name_columns,
    place_of,
    places_of,
    source_heading,
)
from dtk.base import core
from dtk.base.errors import InputError, count
from dtk.base.settings import PARTIAL_TREE
from dtk.base.threads import Crew, in_turn
from dtk.io.hiding import check_list
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.storage.writing import show, table_writer
from dtk.trees.forests import take
from dtk.trees.programs import code_rows
from dtk.trees.treebank import Treebank, names_in

_COLUMNS = ("row", "count", "marked", "sentence", "file", "line", "id", "tree")
_SWITCHES = ("strip_function_tags", "lowercase", "drop_traces", "drop_words", "hide_labels")
_NODES_TRIED = 500_000  # the start of the corpus, where other flags are tried if nothing is found


class Hits(NamedTuple):
    """The rows of one batch that have the fragment."""

    trees: Treebank  # as they were given
    rows: list[int]  # in the corpus
    counts: list[int]
    marked: list[str]  # their sentences, with the covered words marked


class Scan:
    """One pass over a corpus. It takes batches to which the label options were not yet applied."""

    def __init__(self, pattern: Pattern, options: Options) -> None:
        self._pattern, self._options = pattern, options
        self.occurrences = self.rows = 0
        self._listed_tags: set[str] = set()  # those of `hide_words` that words had
        self._sentences = self._rows_found = 0
        self._is_code = False
        self._labels_seen: set[str] = set()
        self._start = core.Forest()

    def over(self, batches: Iterable[Treebank]) -> Iterator[Callable[[], Hits]]:
        """Adds each batch to the totals. Yields the work of quoting its hits, for any thread."""
        yield from map(self._add, batches)
        check_list(self._options.listed_tags, self._listed_tags, self.rows)

    def _add(self, batch: Treebank) -> Callable[[], Hits]:
        pattern, options, first = self._pattern, self._options, self.rows
        changed = options.transformed(batch)
        searched = changed._forest
        self._listed_tags.update(changed._listed_tags)
        counts, sentences = pattern.count(searched, first_row=first)
        rows = np.flatnonzero(counts).tolist()
        found = counts[rows].tolist()
        if not first and len(batch):
            self._is_code = bool(code_rows(take(batch._forest, [0]))[0])
        self.occurrences += sum(found)
        self.rows += len(batch)
        self._sentences += sentences
        self._rows_found += len(rows)
        if not self.occurrences:
            self._labels_seen |= pattern.labels_in(searched)
            if self._start.node_count() < _NODES_TRIED:
                self._start.extend(batch._forest)

        def hits() -> Hits:
            trees = batch._take(rows)
            own = trees._forest if searched is batch._forest else take(searched, rows)
            runs = pattern.covered_words(trees._forest, options, own)
            return Hits(trees, [first + row for row in rows], found, marked_sentences(trees, runs))

        return hits

    def hits(self, batches: Iterable[Treebank], crew: Crew) -> Iterator[Hits]:
        """Adds each batch, and gives the hits of those that have any."""
        started = map(crew.start, self.over(batches))
        return (hits for hits in in_turn(started, lambda: crew.ahead) if hits.rows)

    def total(self) -> str:
        unit = "row" if self._is_code else "sentence"
        found = f"{count(self.occurrences, 'time')} in {count(self._sentences, unit)}"
        if self._rows_found == self._sentences:
            return found
        return f"{found}, in {count(self._rows_found, 'row')}"

    def reasons_for_none(self) -> Iterator[str]:
        """Tells what is known of why nothing was found."""
        labels = dict.fromkeys(self._pattern.labels)
        if lacking := [label for label in labels if label not in self._labels_seen]:
            yield f"no tree has the label {' or '.join(repr(x[:60]) for x in lacking[:5])}"
        for flag, kernel, change in self._variants():
            with contextlib.suppress(InputError):  # it may not suit the trees or the other flags
                options = replace(self._options, on_error="raise", **change)
                trees, _ = read_trees(Treebank(self._start), options)
                pattern = Pattern(self._pattern.text, kernel)
                if len(rows := np.flatnonzero(pattern.count(options.transform(trees._forest))[0])):
                    yield f"it occurs {flag}: see {trees._place(int(rows[0]))}"

    def _variants(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Changes one flag at a time. Gives it in words, the kernel, and the options to change."""
        kernel = self._pattern.kernel
        for name in _SWITCHES:
            is_set = getattr(self._options, name)
            flag = f"{'without' if is_set else 'with'} --{name.replace('_', '-')}"
            keywords = {"drop_keywords": False} if name == "drop_words" else {}
            yield flag, kernel, {name: not is_set} | keywords
        if self._options.hide_words:
            yield "without --hide-words", kernel, {"hide_words": None}
        if kernel in ("paper", "subtree"):
            yield "with --kernel kermit", "kermit", {}
        yield f"with --kernel {PARTIAL_TREE}", PARTIAL_TREE, {}
        yield "with --dependencies words", kernel, {"dependencies": "words"}


def print_hits(batches: Iterable[Hits]) -> None:
    """Prints a line for each row: its place, its count and its marked sentence.

    A row of code gets the lines of its source that are around the marks.
    """
    for trees, rows, counts, marked in batches:
        lines = []
        hits = zip(places_of(trees), trees._cells, rows, counts, marked, strict=True)
        for place, cells, row, n, text in hits:
            if cells and has_source(cells):
                lines.append(f"{source_heading(cells, place[0])}  {count(n, 'time')}")
                lines += [*(f"  {line}" for line in marked_lines(text, cells)), ""]
            else:
                lines.append(f"{place_of(*place, row)}  {n}  {text}".replace("\n", " "))
        show("\n".join(lines))


def write_hits(batches: Iterable[Hits], path: Path) -> None:
    """Writes a table of the rows, with the corpus's columns last.

    The last row may bring a new column, so the rows wait on disk until the header is known.
    """
    names: dict[str, None] = {}
    with tempfile.TemporaryFile(dir=path.parent) as waiting:
        for trees, rows, counts, marked in batches:
            names |= dict.fromkeys(names_in(trees._cells))
            texts = map(trees._forest.print, range(len(trees)))
            places = zip(*places_of(trees), strict=True)
            own = zip(rows, counts, marked, marked_sentences(trees), *places, texts, strict=True)
            pickle.dump([*zip(own, map(filled, trees._cells), strict=True)], waiting)
        size, renamed = waiting.tell(), name_columns(names, _COLUMNS)
        waiting.seek(0)
        with table_writer(path, [*_COLUMNS, *renamed.values()]) as write:
            while waiting.tell() < size:
                for values, cells in pickle.load(waiting):
                    row = dict(zip(_COLUMNS, values, strict=True))
                    write(row | {new: cells.get(name) for name, new in renamed.items()})

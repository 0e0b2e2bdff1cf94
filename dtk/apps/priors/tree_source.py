"""A tree for each sentence: its own, a given one that has its words, or a parser's."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dtk.apps.classify.leaks import are_sentiment_grades
from dtk.apps.priors.cache import Cache, digest
from dtk.apps.priors.sentence import Sentence
from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.terminal import progress_bar
from dtk.io.batches import Record
from dtk.io.options import Options
from dtk.io.parsers import Parser, version_of
from dtk.io.parsing import FAILED, Parsed, parse_all, report_failures
from dtk.io.pieces import forest_from_records, record_of_tree
from dtk.io.reading import as_forest
from dtk.trees.tree import Tree, tree_at, unescape
from dtk.trees.treebank import note_unknown_word_order, tag_counts, word_lists

_KEPT_AT_ONCE = 256


class _Lookup:
    """Trees by a text. The first that is added for a text stays."""

    def __init__(self) -> None:
        self.exactly: dict[str, Tree] = {}
        self.loosely: dict[str, Tree] = {}

    def add(self, text: str, tree: Tree) -> None:
        self.exactly.setdefault(" ".join(text.split()), tree)
        self.loosely.setdefault(_loosely(text), tree)


class TreeSource:
    def __init__(
        self, parser: Parser | None, processes: int, cache: Cache, options: Options | None = None
    ) -> None:
        self._parser, self._processes, self._cache = parser, processes, cache
        self._options = replace(options or Options(), unlabelled=False)
        # Given trees by their own words, and by the texts that stood beside them.
        self._by_words, self._by_text = _Lookup(), _Lookup()

    @property
    def is_empty(self) -> bool:
        return not (self._parser or self._by_words.exactly)

    def add(self, trees: object, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        """Each tree is found by its words, and by any text that stood beside it in `rows`."""
        forest = as_forest(trees)[0]
        note_unknown_word_order(
            forest, "it is found only by a text that stands beside it in a table"
        )
        for row, (words, cells) in enumerate(itertools.zip_longest(word_lists(forest), rows)):
            if not words:
                continue
            tree = tree_at(forest, row)
            self._by_words.add(" ".join(words), tree)
            for cell in (cells or {}).values():
                if isinstance(cell, str) and " " in cell:
                    self._by_text.add(cell, tree)

    def forest(self, places: Mapping[Sentence, str]) -> core.Forest:
        """A row for each of the sentences."""
        given = {sentence: self._find(sentence) for sentence in places}
        missing = [sentence for sentence, tree in given.items() if tree is None]
        if missing and not self._parser:
            raise InputError(
                f"{places[missing[0]]}: {missing[0].text[:60]!r} has no tree "
                f"({count(len(missing), 'sentence')} in all); "
                "give --trees or a --parser (trees= or parser= in Python)"
            )
        if missing and (
            own := sum(tree is not None and str(tree) != FAILED for tree in given.values())
        ):
            notice(
                f"given trees for {count(own, 'sentence')} and the parser's for {len(missing):,}, "
                f"such as {places[missing[0]]}; their labels may not agree"
            )
        self._check_sizes(missing, places)
        parsed = self._parse(missing)
        failures = [f"{places[x]}: {parsed[x].fault}" for x in missing if parsed[x].fault]
        report_failures(failures, len(places))
        new = forest_from_records(
            (Record(0, parsed[x].brackets) for x in missing), "", self._options
        )
        given |= {sentence: tree_at(new, row) for row, sentence in enumerate(missing)}
        as_given = Options(combine="sum", dependencies=self._options.dependencies)
        forest = forest_from_records(map(_record, given.values()), "", as_given)
        if are_sentiment_grades(tag_counts(forest)):
            raise InputError(
                "some trees have labels from 0 to 4, which in SST are the answers; "
                "give --hide-labels (hide_labels=True in dtk.read)"
            )
        return forest

    def _find(self, sentence: Sentence) -> Tree | str | None:
        if sentence.tree or not sentence.text:
            return sentence.tree or FAILED
        text, loose = sentence.text, _loosely(sentence.text)
        return (
            self._by_words.exactly.get(text)
            or self._by_text.exactly.get(text)
            or self._by_words.loosely.get(loose)
            or self._by_text.loosely.get(loose)
        )

    def _check_sizes(self, sentences: Sequence[Sentence], places: Mapping[Sentence, str]) -> None:
        """Unless errors raise, a text that is too long becomes a failed parse."""
        if not self._parser or self._options.on_error != "raise":
            return
        for sentence in sentences:
            if fault := self._parser.oversize(sentence.raw or sentence.text):
                raise InputError(f"{places[sentence]}: {fault}")

    def _parse(self, sentences: Sequence[Sentence]) -> dict[Sentence, Parsed]:
        if not (sentences and self._parser):
            return {}
        version = version_of(self._parser)
        keys = {x: digest("parse", version, x.raw or x.text) for x in sentences}
        done = {x: Parsed(kept) for x in sentences if (kept := self._cache.get(keys[x]))}
        todo = [sentence for sentence in sentences if sentence not in done]
        running = parse_all(self._parser, (x.raw or x.text for x in todo), self._processes)
        with contextlib.closing(running):
            results = zip(todo, progress_bar(running, "parses", len(todo)), strict=True)
            while some := dict(itertools.islice(results, _KEPT_AT_ONCE)):
                # A failure may be the machine's, so it is tried again.
                self._cache.put((keys[x], y.brackets) for x, y in some.items() if not y.fault)
                done |= some
        return done


def _record(tree: Tree | str | None) -> Record:
    return record_of_tree(0, tree) if isinstance(tree, Tree) else Record(0, str(tree))


def _loosely(text: str) -> str:
    """Parsers split words and rewrite quotes in their own ways, and corpora lower the case."""
    tight = re.sub(r"""[\s\\`'"‘’“”]""", "", unescape(text))
    return unescape(tight.upper()).casefold()

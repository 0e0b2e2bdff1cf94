"""Finds a tree for each sentence: its own, a given one that has its words, or a parser's."""

import contextlib
import hashlib
import itertools
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dtk.apps.classify.dataset import are_sentiment_grades
from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.io import parsing
from dtk.io.batches import Batcher, Record
from dtk.io.hiding import check_list
from dtk.io.options import Options
from dtk.io.parsers import Parser, version_of
from dtk.trees.forests import note_unknown_word_order, tag_counts, take, word_lists
from dtk.trees.tree import add_text, composed, unescape
from dtk.trees.treebank import Treebank

_KEPT_AT_ONCE = 256  # parses that go to the cache in one transaction


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Cache:
    """Keeps JSON values by key, in a folder that processes may share, or with none in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._path = ":memory:" if folder is None else folder / "senteval.sqlite"
        if folder is not None:
            if folder.is_file():
                raise InputError(f"{folder}: the cache must be a folder, not a file")
            folder.mkdir(parents=True, exist_ok=True)
        with self._named_errors():
            self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value)")

    def get(self, key: str) -> Any:
        with self._named_errors():
            rows = self._database.execute("SELECT value FROM kept WHERE key = ?", [key]).fetchall()
            return json.loads(rows[0][0]) if rows else None

    def put(self, items: Iterable[tuple[str, object]]) -> None:
        rows = [(key, json.dumps(value)) for key, value in items]
        with self._named_errors(), self._database:
            self._database.executemany("REPLACE INTO kept VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, sqlite3.Error) as error:
            raise OSError(f"{self._path}: {error}; delete it, or name another --cache") from None


def without_trees(source: str, sentences: Mapping[int, str]) -> Treebank:
    """Makes rows for `TreeSource.forest` from the words on each line of `source`."""
    forest = core.Forest()
    for line in sentences:
        add_text(forest, "", source, line, core.Combine.sum)
    cells = [{"words": words, "text": words} for words in sentences.values()]
    return Treebank(forest, cells=cells.copy)


class TreeSource:
    """Looks sentences up among the `given` trees, and sends the others to the options' parser.

    A tree is found by its words, or else by a text in its row. Of equal matches, the first wins.
    """

    def __init__(self, given: Treebank, options: Options, cache: Cache) -> None:
        self._given, self._options, self._cache = given._forest, options, cache
        self._parser = Parser.of(options) if options.parser else None
        note_unknown_word_order(
            self._given, "it is found only by a text that stands beside it in a table"
        )
        own = {row: " ".join(words) for row, words in enumerate(word_lists(self._given)) if words}
        cells = ((row, cell) for row in own for cell in given._cells[row].values())
        beside = [(row, cell) for row, cell in cells if isinstance(cell, str) and " " in cell]
        self._exactly, self._loosely = dict[str, int](), dict[str, int]()
        for row, text in [*own.items(), *beside]:
            self._exactly.setdefault(" ".join(text.split()), row)
            self._loosely.setdefault(_loosely(text), row)

    @property
    def is_empty(self) -> bool:
        return not (self._parser or self._exactly)

    def forest(self, sentences: Treebank) -> core.Forest:
        """Gives each row a tree.

        A row's cells are its "words", with spaces between, and the "text" that a parser gets. If
        that is empty, the row keeps the tree that it has.
        """
        own, found, missing = list[int](), dict[int, int](), list[int]()
        for row, cells in enumerate(sentences._cells):
            if not cells["text"]:
                own.append(row)
            elif (match := self._find(cells["words"])) is not None:
                found[row] = match
            else:
                missing.append(row)
        forest = take(sentences._forest, own)
        forest.extend(self._given, list(found.values()))
        if missing:
            if self._parser and (given := np.count_nonzero(np.diff(forest.arrays()[2]))):
                notice(
                    f"given trees for {count(int(given), 'sentence')} and the parser's for "
                    f"{len(missing):,}, such as {sentences._place(missing[0])}; "
                    "their labels may not agree"
                )
            parsed = self._parsed(sentences._take(missing))
            parsing.report_failures(list(parsed._failures.values()), len(sentences))
            if not len(self._given):  # which were checked as they were read
                check_list(self._options.listed_tags, parsed._listed_tags, len(parsed))
            forest.extend(parsed._forest)
        if are_sentiment_grades(tag_counts(forest)):
            raise InputError(
                "some trees have labels from 0 to 4, which in SST are the answers; "
                "give --hide-labels (hide_labels=True in dtk.read)"
            )
        return take(forest, np.argsort([*own, *found, *missing]).tolist())

    def _find(self, text: str) -> int | None:
        return self._exactly[text] if text in self._exactly else self._loosely.get(_loosely(text))

    def _parsed(self, sentences: Treebank) -> Treebank:
        """Parses the rows' texts. Unless errors raise, one that is too long is a failed parse."""
        if not self._parser:
            raise InputError(
                f"{sentences._place(0)}: {sentences._cells[0]['words'][:60]!r} has no tree "
                f"({count(len(sentences), 'sentence')} in all); "
                "give --trees or a --parser (trees= or parser= in Python)"
            )
        texts = [cells["text"] for cells in sentences._cells]
        for row, fault in enumerate(map(self._parser.oversize, texts)):
            if fault and self._options.on_error == "raise":
                raise InputError(f"{sentences._place(row)}: {fault}")
        parses = self._cached_parses(texts, version_of(self._parser))
        return parsing.with_parses(sentences, [parses[text] for text in texts], self._options)

    def _cached_parses(self, texts: Sequence[str], version: object) -> dict[str, parsing.Parsed]:
        """Parses the texts that the cache lacks, and keeps each result that is no failure."""
        # Older entries, under "parse", lack the order of the words.
        keys = {text: digest("ordered parse", version, text) for text in texts}
        done = {x: parsing.Parsed(*kept) for x in keys if (kept := self._cache.get(keys[x]))}
        if not (todo := [text for text in keys if text not in done]):
            return done
        rows = ((Record(row, {}), text) for row, text in enumerate(todo))
        batches = parsing.raw_batches(rows, (), Batcher("", self._options))
        running = parsing.parse_batches(batches, self._options, None, 0, len(todo))
        with contextlib.closing(running):
            results = zip(todo, (x for batch in running for x in batch._parses), strict=True)
            while some := dict(itertools.islice(results, _KEPT_AT_ONCE)):
                # A failure may be the machine's, so the next run tries it again.
                self._cache.put((keys[text], x) for text, x in some.items() if not x.fault)
                done |= some
        return done


def _loosely(text: str) -> str:
    """Strips a text of spaces, quotation marks and case, which parsers and corpora rewrite."""
    tight = re.sub(r"""[\s\\`'"‘’“”]""", "", unescape(composed(text)))
    return unescape(tight.upper()).casefold()

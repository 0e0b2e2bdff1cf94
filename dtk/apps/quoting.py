"""Quotes rows for a reader: the sentence, and where it stands."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.io.cells import TEXT_NAMES, named, text_of
from dtk.io.options import Options
from dtk.trees.forests import word_lists
from dtk.trees.spelling import Span, as_written, spans_in
from dtk.trees.treebank import Cells, Treebank, is_missing, names_in

_WITHOUT_TRACES = Options(drop_traces=True)
_ID_NAMES = ("sent_id", "id")
_OPENING, _CLOSING = "[[", "]]"
_NO_RUNS = np.empty((0, 3), np.int64)

Place = tuple[str | None, int | None, Any]  # a row's file, line and id


class Quote(NamedTuple):
    sentence: str
    spans: list[Span]  # of its words, in the order of `Forest.words`
    place: Place

    def part(self, first: int, words: int) -> "Quote":
        """Quotes only so many words from the `first` on, such as one sentence of a paragraph."""
        if not (spans := self.spans[first : first + words]):
            return Quote("", [], self.place)
        start, end = min(spans)[0], max(spans)[1]
        moved = [(left - start, right - start) for left, right in spans]
        return Quote(self.sentence[start:end], moved, self.place)


def quotes_of(trees: Treebank) -> Iterator[Quote]:
    sentences = word_lists(without_traces(trees._forest))
    for words, cells, place in zip(sentences, trees._cells, places_of(trees), strict=True):
        yield Quote(*_sentence(words, cells), place)


def without_traces(forest: core.Forest) -> core.Forest:
    """Removes the traces, which no quote shows. It returns the same forest if it has none."""
    has_traces = forest.label_rows({"-NONE-": 0}).max(initial=-1) == 0
    return _WITHOUT_TRACES.transform(forest) if has_traces else forest


def places_of(trees: Treebank) -> Iterator[Place]:
    """Gives each row's file, line and id."""

    def id_in(cells: Cells) -> Any:
        name = cells and named(list(filled(cells)), _ID_NAMES)
        return cells[name] if name else None

    return zip(trees._files(), trees._lines(), map(id_in, trees._cells), strict=True)


def marked_sentences(trees: Treebank, runs: Rows = _NO_RUNS) -> list[str]:
    """Gives each row's sentence, with runs of its words marked: "Owls nap [[at noon]]".

    A run is a row, its first word and its end. An empty one marks the place before that word.
    """
    if not any(name.casefold() in TEXT_NAMES for name in names_in(trees._cells)):
        return _marked_words(without_traces(trees._forest), runs)
    by_row = defaultdict(list)
    for row, first, end in runs.tolist():
        by_row[row].append((first, end))
    return [_marked_text(quote, by_row[row]) for row, quote in enumerate(quotes_of(trees))]


def _marked_text(quote: Quote, runs: Sequence[tuple[int, int]]) -> str:
    text, spans, _ = quote
    closing, empty, opening = Counter[int](), Counter[int](), Counter[int]()
    for first, end in runs:
        if first < end:
            opening[min(spans[first][0], spans[end - 1][0])] += 1
            closing[max(spans[first][1], spans[end - 1][1])] += 1
        else:
            empty[spans[first][0] if first < len(spans) else len(text)] += 1
    pieces = []
    for start, at in itertools.pairwise([0, *sorted({*closing, *empty, *opening, len(text)})]):
        marks = _CLOSING * closing[at] + (_OPENING + _CLOSING) * empty[at] + _OPENING * opening[at]
        pieces.append(text[start:at] + marks)
    return "".join(pieces)


def _marked_words(forest: core.Forest, runs: Rows) -> list[str]:
    """Joins each row's words, with the runs marked. It needs no spans, so it is fast."""
    nodes, starts = forest.words()
    written = np.array([x if x.isalnum() else as_written(x) for x in forest.labels()], object)
    words = written[forest.arrays()[0][nodes]]
    rows, is_empty = runs[:, 0], runs[:, 1] == runs[:, 2]
    firsts, ends = starts[rows] + runs[:, 1], starts[rows] + runs[:, 2]
    is_last = firsts == starts[rows + 1]  # an empty run that no word follows

    def repeated(mark: str, at: Rows) -> tuple[Rows, NDArray[np.object_]]:
        places, times = np.unique(at, return_counts=True)
        return places, times.astype(object) * mark

    for mark, chosen in (_OPENING, ~is_empty), (_OPENING + _CLOSING, is_empty & ~is_last):
        places, marks = repeated(mark, firsts[chosen])
        words[places] = marks + words[places]
    places, marks = repeated(_CLOSING, ends[~is_empty] - 1)
    words[places] += marks
    listed = words.tolist()
    sentences = [" ".join(listed[start:end]) for start, end in itertools.pairwise(starts.tolist())]
    for row in rows[is_last].tolist():
        sentences[row] += _OPENING + _CLOSING
    return sentences


def filled(cells: Cells) -> Cells:
    """Leaves out the cells that hold None, NaN or the like."""
    return {name: cell for name, cell in cells.items() if not is_missing(cell)}


def name_columns(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Names a corpus's columns in a table of hits. One whose name is taken gets "corpus_"."""
    renamed, taken = {}, set(taken)
    for name in names:
        renamed[name] = name
        while renamed[name] in taken:
            renamed[name] = "corpus_" + renamed[name]
        taken.add(renamed[name])
    return renamed


def place_of(file: str | None, line: int | None, id: object, row: int) -> str:
    """Names a row in a report: "a.conllu:12 (its id)", or "row 3" if it has no file."""
    place = f"{file}:{line}" if file else f"row {row}"
    return place if id in (None, "") else f"{place} ({id})"


def _sentence(words: Sequence[str], cells: Cells) -> tuple[str, list[Span]]:
    """Gives a row's sentence, and each word's span in it.

    A column's text is preferred if it has just these words, as it has their case and spacing too.
    """
    usual = [name for name in cells if name.casefold() in TEXT_NAMES]
    title = [name for name in cells if name.casefold() == "title"]
    for columns in ([*before, name] for name in usual for before in ([], title)):
        text = text_of(cells, columns).replace("\n", " ")
        if spans := spans_in(text, words):
            return text, spans
    written, spans, start = list(map(as_written, words)), [], 0
    for word in written:
        spans.append((start, start + len(word)))
        start += len(word) + 1
    return " ".join(written), spans

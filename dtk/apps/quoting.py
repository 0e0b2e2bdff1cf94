"""Quotes rows for a reader: the sentence or the source code, and where it stands."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import count
from dtk.base.terminal import one_line, printable
from dtk.io.cells import TEXT_NAMES, named, text_of
from dtk.io.options import Options
from dtk.trees.forests import word_lists
from dtk.trees.source_spans import COMMENTS, spans_in_source
from dtk.trees.spelling import Span, as_written, spans_in
from dtk.trees.treebank import Cells, Treebank, is_missing, names_in

_WITHOUT_TRACES = Options(drop_traces=True)
_ID_NAMES = ("sent_id", "id")
_OPENING, _CLOSING = "[[", "]]"
_NO_RUNS = np.empty((0, 3), np.int64)
_MOST_LINES, _WIDEST_LINE, _CONTEXT_LINES = 16, 160, 2  # of source code on a terminal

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
    """Quotes each row. For code that is its source, and a word with no text has an empty span."""
    forest = without_traces(trees._forest)
    labels, rows = forest.labels(), zip(word_lists(forest), trees._cells, strict=True)
    for row, ((words, cells), place) in enumerate(zip(rows, places_of(trees), strict=True)):
        if has_source(cells):
            spans = _source_spans(forest, labels, row, cells)
            yield Quote(cells["source"], spans or [(0, 0)] * len(words), place)
        else:
            yield Quote(*_sentence(words, cells), place)


def has_source(cells: Cells) -> bool:
    """Whether a row has the cells of one that was read as code, and so is quoted by its source."""
    if not isinstance(cells.get("source"), str) or not isinstance(cells.get("language"), str):
        return False
    return cells["language"] in COMMENTS and str(cells.get("last_line")).isdecimal()


def spans_after_hiding(given: core.Forest, changed: core.Forest, spans: list[Span]) -> list[Span]:
    """Moves the spans of one row's words to the leaves that hiding left of it.

    A leaf that was a token spans all that was under it. It gives none if other nodes went too.
    """
    (_, sizes), (_, left) = given.nodes(0), changed.nodes(0)
    moved, ends, node, word = list[Span](), dict[int, int](), 0, 0
    for own, size in enumerate(left):
        if (
            node >= len(sizes)
            or ends.setdefault(own + size, node + sizes[node]) != node + sizes[node]
        ):
            return []
        if size > 1:
            node += 1
            continue
        words = sizes[node : node + sizes[node]].count(1)
        moved.append((spans[word][0], spans[word + words - 1][1]))
        node, word = node + sizes[node], word + words
    return moved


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
    if not len(runs) and all(map(has_source, trees._cells)):
        return [cells["source"] for cells in trees._cells]
    has_text = any(name.casefold() in TEXT_NAMES for name in names_in(trees._cells))
    if not (has_text or any(map(has_source, trees._cells))):
        return _marked_words(without_traces(trees._forest), runs)
    by_row = defaultdict(list)
    for row, first, end in runs.tolist():
        by_row[row].append((first, end))
    return [_marked_text(quote, by_row[row]) for row, quote in enumerate(quotes_of(trees))]


def source_heading(cells: Cells, file: str | None) -> str:
    """Names a row of code on a terminal: "Parser.read, src/a.py:10-32"."""
    first, last = first_line_of(cells), cells["last_line"]
    lines = str(first) if str(first) == str(last) else f"{first}-{last}"
    place = f"{file}:{lines}" if file else f"lines {lines}"
    return one_line(f"{one_line(str(cells.get('name', '')), 100)}, {place}".removeprefix(", "))


def opening_lines(forest: core.Forest, cells: Cells) -> list[str]:
    """Lays out the start of one row's source for a terminal.

    A long one is cut, and its long docstrings and comments are left out first.
    """
    source = cells["source"]
    lines = source.split("\n")
    wanted: Iterable[int] = range(len(lines))
    if len(lines) > _MOST_LINES and (spans := _source_spans(forest, forest.labels(), 0, cells)):
        ends = np.cumsum([len(line) + 1 for line in lines])
        in_code = np.searchsorted(ends, [start for start, end in spans if start < end], "right")
        wanted = _around(in_code.tolist(), 1, len(lines))
    return _numbered({number: lines[number] for number in wanted}, cells)


def marked_lines(marked: str, cells: Cells) -> list[str]:
    """Lays out for a terminal the lines of a source that have marks, and those around them."""
    plain, lines = cells["source"].split("\n"), marked.split("\n")
    hits = [number for number, line in enumerate(lines) if line != plain[number]]
    wanted = _around(hits, _CONTEXT_LINES, len(lines))
    return _numbered({x: _near_mark(lines[x], plain[x]) for x in wanted}, cells)


def _around(numbers: list[int], reach: int, lines: int) -> list[int]:
    """Lists these lines with their neighbours. No gap is of just one line."""
    near = {x for number in {*numbers} or {0} for x in range(number - reach, number + reach + 1)}
    return [x for x in range(lines) if x in near or {x - 1, x + 1} <= near]


def _numbered(lines: dict[int, str], cells: Cells) -> list[str]:
    """Numbers the first of these lines of a source, cuts wide ones, and shows where some lack."""
    shown, first = list(lines)[:_MOST_LINES], first_line_of(cells)
    texts = [lines[number].expandtabs(4).rstrip() for number in shown]
    indent = min((len(text) - len(text.lstrip(" ")) for text in texts if text), default=0)
    width, laid_out = len(str(first + shown[-1])), []
    for before, number, text in zip([shown[0] - 1, *shown], shown, texts, strict=False):
        laid_out += ["…".rjust(width)] * (number > before + 1)
        cut = text[indent : indent + _WIDEST_LINE] + "…" * (len(text) > indent + _WIDEST_LINE)
        laid_out.append(f"{first + number:{width}}  {printable(cut)}".rstrip())
    if len(shown) < len(lines):
        rest = int(cells["last_line"]) - first - shown[-1]
        laid_out.append(f"{'…':>{width}}  {count(rest, 'more line')}")
    return laid_out


def _near_mark(marked: str, plain: str) -> str:
    """Cuts off the start of a line whose first mark would not be seen, as in minified code."""
    if marked == plain or len(marked) <= _WIDEST_LINE:
        return marked
    start = next((at for at, x in enumerate(plain) if x != marked[at]), len(plain))
    return "…" + marked[start - _WIDEST_LINE // 4 :] if start > _WIDEST_LINE // 2 else marked


def _source_spans(
    forest: core.Forest, labels: list[str], row: int, cells: Cells
) -> list[Span] | None:
    ids, sizes = forest.nodes(row)
    return spans_in_source(cells["source"], cells["language"], [labels[i] for i in ids], sizes)


def first_line_of(cells: Cells) -> int:
    """Gives the line at which a row of code starts in its source file.

    It counts back from the last, since a row that was kept in a table has that table's line.
    """
    return int(cells["last_line"]) - str(cells["source"]).count("\n")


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

"""Quotes rows for a reader: the sentence, and where it stands."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dtk.io.cells import TEXT_NAMES, named, text_of
from dtk.io.options import Options
from dtk.trees.forests import word_lists
from dtk.trees.spelling import Span, as_written, spans_in
from dtk.trees.treebank import Cells, Treebank, is_missing

WITHOUT_TRACES = Options(drop_traces=True)
_ID_NAMES = ("sent_id", "id")


class Quote(NamedTuple):
    sentence: str
    spans: list[Span]  # of its words, in the order of `Forest.words`
    place: tuple[str | None, int | None, Any]  # its file, line and id

    def part(self, first: int, words: int) -> "Quote":
        """Quotes only so many words from the `first` on, such as one sentence of a paragraph."""
        if not (spans := self.spans[first : first + words]):
            return Quote("", [], self.place)
        start, end = min(spans)[0], max(spans)[1]
        moved = [(left - start, right - start) for left, right in spans]
        return Quote(self.sentence[start:end], moved, self.place)


def quotes_of(trees: Treebank) -> Iterator[Quote]:
    sentences = word_lists(WITHOUT_TRACES.transform(trees._forest))
    rows = zip(sentences, trees._cells, trees._files(), trees._lines(), strict=True)
    for words, cells, file, line in rows:
        name = named(list(filled(cells)), _ID_NAMES)
        yield Quote(*_sentence(words, cells), (file, line, cells[name] if name else None))


def filled(cells: Cells) -> Cells:
    """Leaves out the cells that hold None, NaN or the like."""
    return {name: cell for name, cell in cells.items() if not is_missing(cell)}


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

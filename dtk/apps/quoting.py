"""Rows as a reader wants them: the sentence, and where it stands."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dtk.io import texts
from dtk.io.cells import TEXT_NAMES
from dtk.io.options import Options
from dtk.trees.carried import origin_columns
from dtk.trees.spelling import Span, as_written, spans_in
from dtk.trees.treebank import Cells, Treebank, cells_of, is_missing, word_lists

WITHOUT_TRACES = Options(drop_traces=True)
_ID_NAMES = ("sent_id", "id")


class Quote(NamedTuple):
    sentence: str
    spans: list[Span]  # of its words
    file: str | None
    line: int | None
    id: Any
    columns: Cells


def quotes_of(trees: Treebank) -> Iterator[Quote]:
    forest = trees._forest
    origins = origin_columns(forest, taken=())
    words = word_lists(WITHOUT_TRACES.transform(forest))
    for row, cells in enumerate(rows_of_cells(trees)):
        name = texts.named([name for name in cells if cells[name] is not None], _ID_NAMES)
        place = origins["file"][row], origins["line"][row], cells[name] if name else None
        yield Quote(*_sentence(words[row], cells), *place, cells)


def rows_of_cells(trees: Treebank) -> list[Cells]:
    """None stands for NaN and the like too."""
    columns = cells_of(trees).items()
    return [
        {name: None if is_missing(cells[row]) else cells[row] for name, cells in columns}
        for row in range(len(trees))
    ]


def place_of(file: str | None, line: int | None, id: object, row: int) -> str:
    place = f"{file}:{line}" if file else f"row {row}"
    return place if id in (None, "") else f"{place} ({id})"


def _sentence(words: Sequence[str], cells: Cells) -> tuple[str, list[Span]]:
    """A column's text if that has just these words, since it also has their case and spacing."""
    usual = [name for name in cells if name.casefold() in TEXT_NAMES]
    title = [name for name in cells if name.casefold() == "title"]
    for columns in ([*before, name] for name in usual for before in ([], title)):
        text = texts.text_of(cells, columns).replace("\n", " ")
        if spans := spans_in(text, words):
            return text, spans
    written, spans, start = list(map(as_written, words)), [], 0
    for word in written:
        spans.append((start, start + len(word)))
        start += len(word) + 1
    return " ".join(written), spans

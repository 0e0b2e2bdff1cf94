"""What every format's reader yields, and the way there from one record of text a row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dtk.base.errors import InputError
from dtk.base.native import core
from dtk.io.options import Options
from dtk.trees.tree import add_text

_PIECE_ROWS = 4096
_PIECE_CHARACTERS = 1 << 20


@dataclass
class Piece:
    """Some consecutive rows of one input. A row that could not be read is there too, empty."""

    forest: core.Forest = field(default_factory=core.Forest)
    errors: dict[int, str] = field(default_factory=dict)  # by row
    # The input's other columns: one dict a row, or an Arrow table.
    columns: Any = None
    file: int = 0  # its number among those that are read
    bytes_read: int = 0  # of that file, so far


class Record(NamedTuple):
    line: int
    text: str = ""  # in brackets
    fault: str | None = None  # why there is no text
    columns: dict[str, Any] | None = None
    # Set if dtk printed the text from a structure, so that options about notation do not apply.
    combine: core.Combine | None = None


def collect(
    records: Iterable[Record], source: str, options: Options, *, spans_lines: bool = False
) -> Iterator[Piece]:
    """`source` and a number name a place, as in "a.csv, line"; it is empty for Python objects.

    With `spans_lines`, a line break in a record's text is one in the file too.
    """
    combine = getattr(core.Combine, options.combine)
    piece, rows, characters = Piece(columns=[]), 0, 0
    for line, text, cause, columns, printed in records:
        fault = None if cause is None else (1, cause)
        if fault is None:
            notation = (combine, options.unlabelled) if printed is None else (printed, False)
            fault = add_text(piece.forest, text, source, line, *notation)
        if fault:
            line_within, why = fault
            if not source:
                place = f"tree {line}, line {line_within}"
            else:
                place = f"{source} {line + line_within - 1 if spans_lines else line}"
            piece.errors[rows] = f"{place}: {why}"
            if options.on_error == "raise":
                raise InputError(piece.errors[rows])
            add_text(piece.forest, "", source, line, combine)
        piece.columns.append(columns)
        rows, characters = rows + 1, characters + len(text)
        if rows == _PIECE_ROWS or characters >= _PIECE_CHARACTERS:
            yield piece
            piece, rows, characters = Piece(columns=[]), 0, 0
    if rows:
        yield piece


def forest_from_records(records: Iterable[Record], source: str, options: Options) -> core.Forest:
    """All the records in one forest, changed as the label options say."""
    forest = core.Forest()
    for piece in collect(records, source, options):
        forest.extend(options.transform(piece.forest))
    return forest

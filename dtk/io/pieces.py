"""What every format's reader yields, and the ways there: from records, or from a native reader."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dtk.base import core
from dtk.base.errors import InputError, notice
from dtk.io.cells import brackets_in
from dtk.io.options import Options
from dtk.trees.carried import Chunk, Dicts
from dtk.trees.printed import Marks, Printed
from dtk.trees.tree import Tree, add_text, print_tree

_PIECE_ROWS = 4096
_PIECE_CHARACTERS = 1 << 20


@dataclass
class Piece:
    """Some consecutive rows of one input. A row that could not be read is there too, empty."""

    forest: core.Forest = field(default_factory=core.Forest)
    errors: dict[int, str] = field(default_factory=dict)  # by row
    columns: Chunk | None = None  # what else the input's rows held
    doubts: dict[str, str] = field(default_factory=dict)  # each cause for a warning, and its place
    file: int = 0  # its number among those that are read
    bytes_read: int = 0  # of that file, so far

    @property
    def rows(self) -> int:
        return len(self.forest)

    @property
    def nodes(self) -> int:
        return self.forest.node_count()


class Record(NamedTuple):
    line: int
    text: str = ""  # in brackets
    fault: str | None = None  # why there is no text
    columns: dict[str, Any] | None = None
    # Set if dtk printed the text from a structure, so that options about notation do not apply.
    combine: core.Combine | None = None
    passed: str | None = None  # why this is no row at all
    marks: Marks | None = None  # of trees that dtk printed, if they are centred on words
    is_reordered: bool = False  # of those too: see Printed


def printed_record(
    line: int, printed: Printed, combine: core.Combine, columns: dict[str, Any] | None = None
) -> Record:
    text, marks, is_reordered = printed
    return Record(line, text, None, columns, combine, marks=marks, is_reordered=is_reordered)


def record_of_tree(line: int, tree: Tree) -> Record:
    return printed_record(line, print_tree(tree), core.Combine.sum)


def collect(
    records: Iterable[Record], source: str, options: Options, *, spans_lines: bool = False
) -> Iterator[Piece]:
    """`source` and a number name a place, as in "a.csv, line"; it is empty for Python objects.

    With `spans_lines`, a line break in a record's text is one in the file too.
    """

    def place(line: int, line_within: int) -> str:
        if not source:
            return f"tree {line}, line {line_within}"
        return f"{source} {line + line_within - 1 if spans_lines else line}"

    cells = Dicts()
    piece, characters = Piece(columns=cells), 0
    for record in records:
        if record.passed:
            piece.doubts.setdefault(record.passed, place(record.line, 1))
            continue
        fault, doubt = _add(piece.forest, record, source, options)
        if fault:
            add_text(piece.forest, "", source, record.line, core.Combine.sum)
        elif options.centred and (misfits := core.centre_rows(piece.forest, len(cells))):
            fault = 1, misfits[0][1]
        if doubt:
            piece.doubts.setdefault(doubt[1], place(record.line, doubt[0]))
        if fault:
            piece.errors[len(cells)] = f"{place(record.line, fault[0])}: {fault[1]}"
            if options.on_error == "raise":
                raise InputError(piece.errors[len(cells)])
        cells.append(record.columns)
        characters += len(record.text)
        if len(cells) == _PIECE_ROWS or characters >= _PIECE_CHARACTERS:
            yield piece
            cells = Dicts()
            piece, characters = Piece(columns=cells), 0
    if cells or piece.doubts:
        yield piece


_Fault = tuple[int, str] | None


def _add(
    forest: core.Forest, record: Record, source: str, options: Options
) -> tuple[_Fault, _Fault]:
    """Returns the fault that kept the row out, and any doubt about the row that is in."""
    if record.fault:
        return (1, record.fault), None
    if record.combine is not None:
        fault = add_text(forest, record.text, source, record.line, record.combine)
        if not fault and record.marks is not None:
            forest.mark_last_row(record.marks)
        if not fault and record.is_reordered:
            forest.set_reordered(len(forest) - 1, True)
        return fault, None
    try:
        text = brackets_in(record.text)
    except InputError as error:
        return (1, str(error)), None
    if fault := add_text(forest, text, source, record.line, options.combining, options.unlabelled):
        return fault, None
    return None, core.foreign_notation(forest, text, options.unlabelled)


def from_native(
    found: core.Piece, name: str, options: Options, columns: Chunk | None = None
) -> Iterator[Piece]:
    """The piece, and then the error if it has a fatal one."""
    doubts = {cause: f"{name}, line {line}" for line, cause in found.doubts}
    forest, bad_rows, fatal = found.take_forest(), found.bad_rows, found.fatal
    if options.centred:
        misfits = [
            (row, (forest.origin(row)[1], cause)) for row, cause in core.centre_rows(forest, 0)
        ]
        bad_rows = sorted(bad_rows + misfits)
        if misfits and options.on_error == "raise":
            fatal = misfits[0][1]
    errors = {row: f"{name}, line {line}: {cause}" for row, (line, cause) in bad_rows}
    if fatal:
        yield Piece(doubts=doubts)
        raise InputError(f"{name}, line {fatal[0]}: {fatal[1]}")
    yield Piece(forest, errors, columns, doubts)


class Doubts:
    """Warns of each cause once for an input."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def tell(self, place: str, cause: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            notice(f"{place}: {cause}")

    def tell_of(self, piece: Piece) -> None:
        for cause, place in piece.doubts.items():
            self.tell(place, cause)


def forest_from_records(records: Iterable[Record], source: str, options: Options) -> core.Forest:
    """All the records in one forest, changed as the label options say."""
    forest, doubts = core.Forest(), Doubts()
    for piece in collect(records, source, options):
        doubts.tell_of(piece)
        forest.extend(options.transform(piece.forest))
    return forest

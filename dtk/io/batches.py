"""Turns what a format's reader finds into batches of rows, each of them a Treebank."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dtk.base import cached_property, core
from dtk.base.errors import InputError, notice
from dtk.io.cells import brackets_in, choose_column, text_and_fault
from dtk.io.options import Options
from dtk.trees.forests import take
from dtk.trees.tree import Printed, add_printed, add_text, composed
from dtk.trees.treebank import Cells, Treebank, is_missing

# After the name of a column of trees, this names the column that has the order of their words.
WORD_ORDER = "_word_order"

_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 1 << 20

_Fault = tuple[int, str]  # a line within a row's text, and a cause


class Record(NamedTuple):
    """One row, as a reader in Python finds it."""

    line: int
    cells: Cells
    fault: str | None = None  # then the cells are what could be read
    # The options about notation apply to a string, and not to what dtk printed from a structure.
    tree: str | Printed = ""
    combine: core.Combine | None = None  # if the options' is not to apply


def record_of_cell(line: int, cells: Cells, tree: object) -> Record:
    """Makes the record of a row whose `tree` is a typed cell, as from JSON or Parquet."""
    text, fault = text_and_fault(tree)
    return Record(line, cells, fault, text)


class Batcher:
    """Makes the batches of one input. A row that cannot be read is in its batch too, empty.

    `name` and `unit` stand before a row's number in messages. Python's objects have no name.
    """

    def __init__(self, name: str, options: Options, unit: str = "line") -> None:
        self.name, self.options, self.unit = name, options, unit
        self.origin = f"{name}, {unit}" if name else ""  # the core keeps it beside each row's line
        self._combining = options.combining
        self.arrow: Any = None  # the rows of raw text in Parquet that are in no batch yet
        self._warned: set[str] = set()
        self._order_column: str | None = None

    def place(self, line: int) -> str:
        return f"{self.origin or 'tree'} {line}"

    def warn(self, place: str, cause: str) -> None:
        """Gives a notice, unless this input has had one for the same cause."""
        if cause not in self._warned:
            self._warned.add(cause)
            notice(f"{place}: {cause}")

    def choose_trees(self, place: str, names: Sequence[str], found: Sequence[int]) -> int:
        """Picks a table's column of trees, and notes any column that has their words' order."""
        chosen = choose_column(place, names, found, self.options.column)
        if names[chosen] + WORD_ORDER in names:
            self._order_column = names[chosen] + WORD_ORDER
        return chosen

    def of_records(
        self, records: Iterable[Record], *, spans_lines: bool = False
    ) -> Iterator[Treebank]:
        """Reads the records' trees. With `spans_lines`, their line breaks are the file's too."""

        def place(line: int, line_within: int) -> str:
            if not self.name:
                return f"tree {line}, line {line_within}"
            return self.place(line + line_within - 1 if spans_lines else line)

        records = iter(records)
        while True:
            forest, errors, cells, characters = core.Forest(), dict[int, str](), list[Cells](), 0
            for record in records:
                fault, doubt = self._add(forest, record)
                if doubt:
                    self.warn(place(record.line, doubt[0]), doubt[1])
                if fault:
                    errors[len(cells)] = f"{place(record.line, fault[0])}: {fault[1]}"
                    add_text(forest, "", self.origin, record.line, core.Combine.sum)
                cells.append(record.cells)
                characters += len(record.tree if isinstance(record.tree, str) else record.tree.text)
                is_full = len(cells) == _BATCH_ROWS or characters >= _BATCH_CHARACTERS
                if is_full or (fault and self.options.on_error == "raise"):
                    break
            if not cells:
                return
            yield Treebank(forest, errors, cells.copy if any(cells) else None)

    def _add(self, forest: core.Forest, record: Record) -> tuple[_Fault | None, _Fault | None]:
        """Adds a row. Returns the fault that kept it out, and any doubt about a row that is in."""
        line, _, cause, tree, combine = record
        combine, unlabelled = combine or self._combining, self.options.unlabelled
        if cause:
            return (1, cause), None
        if isinstance(tree, Printed):
            return add_printed(forest, tree, self.origin, line, combine), None
        try:
            text = brackets_in(tree)
        except InputError as error:
            return (1, str(error)), None
        if fault := add_text(forest, text, self.origin, line, combine, unlabelled):
            return fault, None
        return None, core.foreign_notation(forest, text, unlabelled)

    def of_native(
        self, found: core.Piece, cells: Callable[[], list[Cells]] | None = None
    ) -> Iterator[Treebank]:
        """Gives the rows that a native reader found, and then raises its fatal error, if any."""
        for line, cause in found.doubts:
            self.warn(self.place(line), cause)
        errors = {row: f"{self.place(line)}: {cause}" for row, (line, cause) in found.bad_rows}
        batch = Treebank(with_composed_labels(found.take_forest()), errors, cells)
        if found.fatal:
            yield batch[:]  # without the nodes of the row that it stopped in
            raise InputError(f"{self.place(found.fatal[0])}: {found.fatal[1]}")
        yield batch

    @cached_property
    def _flat_parses(self) -> core.FlatParses:
        return core.FlatParses(is_file=bool(self.name))

    def without_flat_parses(self, batch: Treebank) -> Treebank:
        """Empties the rows that CoreNLP filled with a flat tree because its parser failed."""
        if rows := self._flat_parses.find(batch._forest):
            batch._forest = _emptied(batch._forest, {*rows})
        return batch

    def checked(self, batch: Treebank) -> Treebank:
        """Orders and centres a new batch's words, and raises its first error under "raise"."""
        if self._order_column:
            self._order_words(batch, self._order_column)
        if self.options.centred:
            for row, cause in core.centre_rows(batch._forest, 0):
                line = batch._forest.origin(row)[1]
                batch._errors[row] = f"{self.place(line)}: {cause}"
            batch._errors = dict(sorted(batch._errors.items()))
        if batch._errors and self.options.on_error == "raise":
            row, message = next(iter(batch._errors.items()))
            # An earlier word's unknown tag comes first, as it would in a batch of its own.
            self.options.transform(take(batch._forest, range(row)))
            raise InputError(message)
        return batch

    def _order_words(self, batch: Treebank, column: str) -> None:
        """Moves each row's word order from its cell into its tree. A misfit is a bad row."""
        batch._by_column = None
        if batch._arrow is not None:
            batch._arrow = batch._arrow.drop_columns([column])
        misfits = {}
        for row, cells in enumerate(batch._cells):
            cell = cells.pop(column, None)
            if row not in batch._errors and (fault := order_words(batch._forest, row, cell)):
                misfits[row] = f"{self.place(batch._forest.origin(row)[1])}: {column!r} {fault}"
        if misfits:
            batch._forest = _emptied(batch._forest, misfits)
            batch._errors = dict(sorted((batch._errors | misfits).items()))


def _emptied(whole: core.Forest, rows: Collection[int]) -> core.Forest:
    forest = core.Forest()
    for row in range(len(whole)):
        if row in rows:
            add_text(forest, "", *whole.origin(row), core.Combine.sum)
        else:
            forest.extend(whole, [row])
    return forest


def with_composed_labels(forest: core.Forest) -> core.Forest:
    """Composes the accents in a forest that the core read by itself, as `add_text` would have."""
    if composed(text := forest.labels_that_may_compose()) == text:
        return forest
    labels = list(map(composed, forest.labels()))
    return forest.pruned(labels, labels, None, None)


def order_words(forest: core.Forest, row: int, cell: object) -> str | None:
    """Gives a row's words the places that a cell lists, if it lists any. It returns the fault."""
    texts = [] if is_missing(cell) else str(cell).split()
    places = [int(x) if x.isdecimal() and len(x) < 9 else -1 for x in texts]
    if places and (-1 in places or not forest.set_word_order(row, places)):
        return (
            "does not give a place for each word of the tree; "
            "if the tree was changed, empty that cell"
        )
    return None

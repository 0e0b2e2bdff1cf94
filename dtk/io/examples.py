"""Tables of label, tree and text, with the trees given or parsed on the way."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dtk.base import core
from dtk.base.errors import InputError, Tally, errors_at, notice
from dtk.base.terminal import progress_bar
from dtk.io import paths, texts
from dtk.io.columns import SAMPLE_ROWS, TEXT_NAMES, Cells, TableRow, names_in
from dtk.io.formats import is_mostly_trees
from dtk.io.options import Options
from dtk.io.parsers import Parser
from dtk.io.parsing import FAILED, Parsed, parse_all, report_failures
from dtk.io.pieces import Piece, Record, forest_from_records
from dtk.io.reading import errors_notice, gather, opened, read_files, shown_name
from dtk.io.source import Source
from dtk.io.tables import TEXT_FORMATS, read_document, read_text_table
from dtk.trees.treebank import Treebank, note_unknown_word_order, take, words_of

RAW_FORMATS = ("text", "document")  # a text is a line, or a whole file
_BATCH_ROWS = 1024


@dataclass(frozen=True)
class Reading:
    """How to get examples from files."""

    options: Options
    wants_trees: bool = True
    wants_texts: bool = False
    raw_format: str | None = None  # one of RAW_FORMATS, if the files are no tables
    label_column: str | None = None
    text_columns: Sequence[str] = ()
    usual_text_columns: Sequence[str] = ()  # taken if none are named, and a table has them all
    header: bool | None = None
    parser: Parser | None = None
    processes: int = 1

    def __post_init__(self) -> None:
        if self.parser and self.options.centred:
            vars(self).update(parser=self.parser.of_dependencies())

    def parser_files(self) -> list[str]:
        return self.parser.files() if self.parser else []


@dataclass
class Examples:
    forest: core.Forest = field(default_factory=core.Forest)  # empty rows if no trees are wanted
    texts: list[str] = field(default_factory=list)  # if they are wanted
    cells: list[Cells] = field(default_factory=list)
    text_columns: Sequence[str] = ()  # of the last file, if its text was read
    # The column of trees is not among `names`, so a position does not count from those.
    came_with_trees: bool = False

    def __len__(self) -> int:
        return len(self.forest)

    @property
    def trees(self) -> Treebank:
        return Treebank(self.forest)

    @property
    def names(self) -> list[str]:
        return names_in(self.cells)

    @property
    def files(self) -> list[str]:
        sources, owners, _ = self.forest.origins()
        files = [source.rpartition(", ")[0] for source in sources]
        return [files[owner] for owner in owners]

    def extend(self, more: "Examples") -> None:
        self.forest.extend(more.forest)
        self.texts += more.texts
        self.cells += more.cells
        self.text_columns = more.text_columns or self.text_columns
        self.came_with_trees |= more.came_with_trees

    def take(self, rows: Sequence[int]) -> "Examples":
        return replace(
            self,
            forest=take(self.forest, rows),
            texts=[self.texts[row] for row in rows if self.texts],
            cells=[self.cells[row] for row in rows if self.cells],
        )

    def place(self, row: int) -> str:
        return "{} {}".format(*self.forest.origin(row))

    def column(self, place: str, names: Sequence[str], wanted: str) -> str:
        if not (self.came_with_trees and wanted.isdecimal()) or wanted in names:
            return texts.find_column(place, names, wanted)
        if f"column_{wanted}" not in names:
            raise InputError(f"{place}: give column {wanted} by its name: {', '.join(names)}")
        return f"column_{wanted}"


class _TextRow(NamedTuple):
    file: str
    line: int
    cells: Cells
    text_columns: Sequence[str]

    @property
    def text(self) -> str:
        return texts.text_of(self.cells, self.text_columns)


def read_examples(inputs: Sequence[str], reading: Reading) -> Examples:
    return _joined(_batches(inputs, reading, streams=False))


def stream_examples(inputs: Sequence[str], reading: Reading) -> Iterator[Examples]:
    """The same rows, in batches that each are of one file and not empty."""
    for batch in _batches(inputs, reading, streams=True):
        for first in range(0, len(batch), _BATCH_ROWS):
            yield batch.take(range(len(batch))[first : first + _BATCH_ROWS])


def from_text(text: str, reading: Reading) -> Examples:
    return _joined(_parsed([_TextRow("the text", 1, {"text": text}, ["text"])], reading, 1))


def _joined(batches: Iterable[Examples]) -> Examples:
    examples = Examples()
    for batch in batches:
        examples.extend(batch)
    return examples


def _batches(inputs: Sequence[str], reading: Reading, *, streams: bool) -> Iterator[Examples]:
    is_empty = True
    kinds = itertools.groupby(paths.expand(inputs), lambda file: _is_read_as_trees(file, reading))
    with Tally() as tally:
        for are_trees, files in kinds:
            if are_trees:
                batches = _tree_batches(files, reading, tally)
            else:
                batches = _text_batches(files, reading, tally, streams=streams)
            for batch in batches:
                is_empty = is_empty and not len(batch)
                yield batch
    if is_empty:
        raise InputError(f"{', '.join(inputs)}: the input holds no examples")


def _is_read_as_trees(file: str, reading: Reading) -> bool:
    needs_trees = (reading.wants_trees and not reading.parser) or reading.options.column is not None
    return not reading.raw_format and (needs_trees or file_holds_trees(file, reading.options))


def file_holds_trees(file: str, options: Options) -> bool:
    if file == paths.STDIN:
        raise InputError(
            "dtk cannot tell whether standard input holds trees or text; give a file, "
            "--column for a table of trees, or --format text"
        )
    with open(file, "rb") as stream:
        return is_mostly_trees(Source(file, stream, options.encoding), options)


def _text_columns(
    examples: Examples, file: str, head: Sequence[Cells], reading: Reading
) -> Sequence[str]:
    names, usual = names_in(head), reading.usual_text_columns
    if reading.text_columns:
        return [examples.column(file, names, name) for name in reading.text_columns]
    if usual and set(usual) <= set(names):
        return usual
    label = reading.label_column
    if label and len(names) != 1:
        label = examples.column(file, names, label)
    return texts.choose_text(file, head, names, label)


def _tree_batches(files: Iterable[str], reading: Reading, tally: Tally) -> Iterator[Examples]:
    options = reading.options
    for file in files:
        columns = None
        for pieces in _runs_of_pieces(file, options):
            forest, errors, carried = gather(pieces, options)
            if errors:
                wording = functools.partial(errors_notice, options.on_error)
                tally.add("bad trees", len(errors), next(iter(errors.values())), wording)
            with errors_at(file):
                batch = Examples(forest, cells=carried.dicts(), came_with_trees=True)
            if reading.wants_texts and len(batch):
                if columns is None:
                    columns = _text_columns_beside_trees(batch, file, reading)
                own = [texts.text_of(cells, columns) for cells in batch.cells]
                batch.text_columns, batch.texts = columns, own if columns else words_of(forest)
            yield batch


def _runs_of_pieces(file: str, options: Options) -> Iterator[list[Piece]]:
    """Each but the last has at least a batch's rows."""
    run: list[Piece] = []
    for piece in _pieces(file, options):
        run.append(piece)
        if sum(piece.rows for piece in run) >= _BATCH_ROWS:
            yield run
            run = []
    if run:
        yield run


def _pieces(file: str, options: Options) -> Iterator[Piece]:
    try:
        yield from read_files([file], options, threads=1)
    except InputError as error:
        if file == paths.STDIN or file_holds_trees(file, options):
            raise
        raise InputError(f"{error}; if it is raw text, name a --parser") from None


def _text_columns_beside_trees(first: Examples, file: str, reading: Reading) -> Sequence[str]:
    """There are none if the trees' words must do."""
    head = first.cells[:SAMPLE_ROWS]
    has_prose = any(str(value).count(" ") > 2 for row in head[:20] for value in row.values())
    usual = {*TEXT_NAMES, *reading.usual_text_columns}
    if reading.text_columns or has_prose or usual & {name.casefold() for name in first.names}:
        return _text_columns(first, file, head, reading)
    notice(f"{file}: it has no column of text, so the transformer reads the trees' words")
    note_unknown_word_order(first.forest, "the transformer reads each head before its dependents")
    return ()


def _text_batches(
    files: Iterable[str], reading: Reading, tally: Tally, *, streams: bool
) -> Iterator[Examples]:
    """One run of the parser serves all the files, since each may hold just one text."""
    rows = (row for file in files for row in _text_rows(file, reading, tally))
    if streams:
        return _parsed(rows, reading, None)
    checked = list(rows)  # parsing is slow, so a bad row is found before it starts
    return _parsed(checked, reading, len(checked))


def _text_rows(file: str, reading: Reading, tally: Tally) -> Iterator[_TextRow]:
    on_error, given = reading.options.on_error, reading.options.format
    format = reading.raw_format or (given if given in TEXT_FORMATS else None)

    def wording(number: int, first: str) -> str:
        return errors_notice(on_error, number, first).replace("bad tree", "bad row", 1)

    with opened(file) as (name, stream):
        source = Source(shown_name(name), stream, reading.options.encoding)
        is_document = format == "document"
        table = (
            read_document(source)
            if is_document
            else read_text_table(source, format, reading.header)
        )
        columns = _text_columns(Examples(), source.name, table.head, reading)
        for row in table.rows:
            cells = row.cells
            if fault := row.fault or _size_fault(row, columns, reading):
                if on_error == "raise":
                    raise source.error(row.line, fault)
                tally.add("bad rows", 1, str(source.error(row.line, fault)), wording)
                cells = cells | dict.fromkeys(columns)
            if not (fault and on_error == "skip"):
                yield _TextRow(source.name, row.line, cells, columns)


def _size_fault(row: TableRow, columns: Sequence[str], reading: Reading) -> str | None:
    if not (reading.parser and reading.wants_trees):
        return None
    return reading.parser.oversize(texts.text_of(row.cells, columns))


def _parsed(rows: Iterable[_TextRow], reading: Reading, total: int | None) -> Iterator[Examples]:
    options, failures, number = replace(reading.options, unlabelled=False), list[str](), 0
    for file, of_file in itertools.groupby(_with_trees(rows, reading, total), lambda x: x[0].file):
        while some := list(itertools.islice(of_file, _BATCH_ROWS)):
            number += len(some)
            failures += [
                f"{file}, line {row.line}: {tree.fault}" for row, tree in some if tree.fault
            ]
            records = (Record(row.line, tree.brackets) for row, tree in some)
            yield Examples(
                forest_from_records(records, f"{file}, line", options),
                texts=[row.text for row, _ in some] if reading.wants_texts else [],
                cells=[row.cells for row, _ in some],
                text_columns=some[0][0].text_columns,
            )
    report_failures(failures, number)


def _with_trees(
    rows: Iterable[_TextRow], reading: Reading, total: int | None
) -> Iterator[tuple[_TextRow, Parsed]]:
    if not reading.wants_trees:
        yield from ((row, Parsed(FAILED)) for row in rows)
    elif reading.parser:
        rows, ahead = itertools.tee(rows)
        running = parse_all(reading.parser, (row.text for row in ahead), reading.processes)
        with contextlib.closing(running):
            yield from zip(rows, progress_bar(running, "texts", total), strict=True)
    elif first := next(iter(rows), None):
        raise InputError(f"{first.file} is not a tree, and no parser is named; give --parser")

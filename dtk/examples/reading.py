"""Tables of label, tree and text, with the trees given or parsed on the way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dtk.base.errors import InputError, notice
from dtk.base.native import core
from dtk.base.progress import progress_bar
from dtk.io import paths, texts
from dtk.io.columns import SAMPLE_ROWS
from dtk.io.formats import holds_trees
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, forest_from_records
from dtk.io.reading import errors_notice, read_files
from dtk.io.source import Source
from dtk.io.texts import Cells
from dtk.parsing.parsers import Parser
from dtk.parsing.running import parse_all, report_failures
from dtk.trees.treebank import Treebank, words_of


@dataclass(frozen=True)
class Reading:
    """How to get examples from files."""

    options: Options
    wants_trees: bool = True
    wants_texts: bool = False
    is_lines: bool = False  # one raw text a line
    label_column: str | None = None
    text_columns: Sequence[str] = ()
    usual_text_columns: Sequence[str] = ()  # taken if none are named, and a table has them all
    header: bool | None = None
    parser: Parser | None = None
    processes: int = 1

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
        return _names_in(self.cells)

    def place(self, row: int) -> str:
        return "{} {}".format(*self.forest.origin(row))

    def column(self, place: str, names: Sequence[str], wanted: str) -> str:
        if not (self.came_with_trees and wanted.isdecimal()) or wanted in names:
            return texts.find_column(place, names, wanted)
        if f"column_{wanted}" not in names:
            raise InputError(f"{place}: give column {wanted} by its name: {', '.join(names)}")
        return f"column_{wanted}"


def _names_in(cells: Sequence[Cells]) -> list[str]:
    return list(dict.fromkeys(name for row in cells for name in row))


def read_examples(inputs: Sequence[str], reading: Reading) -> Examples:
    examples = Examples()
    for file in paths.expand(inputs):
        needs_trees = (
            reading.wants_trees and not reading.parser
        ) or reading.options.column is not None
        if not reading.is_lines and (needs_trees or _holds_trees(file, reading.options)):
            _add_trees(examples, file, reading)
        else:
            _add_texts(examples, file, reading)
    if not len(examples):
        raise InputError("the input holds no examples")
    return examples


def from_text(text: str, reading: Reading) -> Examples:
    examples = Examples(text_columns=["text"])
    _add_parsed(examples, "the text", [(1, {"text": text})], reading)
    return examples


def _holds_trees(file: str, options: Options) -> bool:
    if file == paths.STDIN:
        raise InputError("standard input cannot be looked at twice; give a file, or --column")
    with open(file, "rb") as stream:
        source = Source(file, stream, options.encoding)
        if not source.is_parquet:
            return holds_trees(source, options)
        head = texts.read_table(source, None, None).head
    is_tree = re.compile(r"""[\['"\s]*\(.*\)\s*\)['"\]\s]*""", re.DOTALL).fullmatch
    return 2 * sum(any(map(is_tree, map(str, cells.values()))) for cells in head) > len(head)


def _choose_text(examples: Examples, file: str, head: Sequence[Cells], reading: Reading) -> None:
    names, usual = _names_in(head), reading.usual_text_columns
    if reading.text_columns:
        examples.text_columns = [examples.column(file, names, x) for x in reading.text_columns]
    elif usual and set(usual) <= set(names):
        examples.text_columns = usual
    else:
        label = reading.label_column
        if label and len(names) != 1:
            label = examples.column(file, names, label)
        examples.text_columns = texts.choose_text(file, head, names, label)


def _cells_by_row(file: str, piece: Piece) -> Sequence[Cells | None]:
    columns: Any = piece.columns
    if hasattr(columns, "to_pylist"):  # an Arrow table
        try:
            columns = columns.to_pylist()
        except (OverflowError, ValueError) as error:
            raise InputError(f"{file}: a cell beside the trees cannot be read: {error}") from None
    return columns or [None] * len(piece.forest)


def _add_trees(examples: Examples, file: str, reading: Reading) -> None:
    first, errors = len(examples), list[str]()
    examples.came_with_trees = True
    try:
        for piece in read_files([file], reading.options, threads=1):
            skipped = piece.errors if reading.options.on_error == "skip" else {}
            kept = [row for row in range(len(piece.forest)) if row not in skipped]
            examples.forest.extend(piece.forest, kept)
            cells_by_row = _cells_by_row(file, piece)
            examples.cells += [cells_by_row[row] or {} for row in kept]
            errors += piece.errors.values()
    except InputError as error:
        if len(examples) > first or file == paths.STDIN or _holds_trees(file, reading.options):
            raise
        raise InputError(f"{error}; if it is raw text, name a --parser") from None
    if errors:
        notice(errors_notice(reading.options.on_error, len(errors), errors[0]))
    if not reading.wants_texts:
        return
    cells = examples.cells[first:]
    has_prose = any(str(value).count(" ") > 2 for row in cells[:20] for value in row.values())
    is_named = {name.casefold() for name in _names_in(cells)} & {
        *texts.TEXT_NAMES,
        *reading.usual_text_columns,
    }
    if reading.text_columns or is_named or has_prose:
        _choose_text(examples, file, cells[:SAMPLE_ROWS], reading)
        examples.texts += (texts.text_of(row, examples.text_columns) for row in cells)
    else:
        notice(f"{file}: it has no column of text, so the transformer reads the trees' words")
        examples.texts += words_of(examples.forest)[first:]


def _add_texts(examples: Examples, file: str, reading: Reading) -> None:
    with open(file, "rb") as stream:
        source, given = Source(file, stream, reading.options.encoding), reading.options.format
        format = given if given in texts.FORMATS else None
        if reading.is_lines:
            format = "text"
        table = texts.read_table(source, format, reading.header)
        _choose_text(examples, file, table.head, reading)
        _add_parsed(examples, file, list(table.rows), reading)


def _add_parsed(
    examples: Examples, name: str, rows: list[tuple[int, Cells]], reading: Reading
) -> None:
    contents = [texts.text_of(cells, examples.text_columns) for _, cells in rows]
    brackets = ["()"] * len(rows)
    if reading.wants_trees:
        if reading.parser is None:
            raise InputError(f"{name} is not a tree, and the model names no parser; give --parser")
        results = parse_all(reading.parser, contents, reading.processes)
        parsed = list(progress_bar(results, "texts", len(rows)))
        brackets = [result.brackets for result in parsed]
        failures = [
            f"{name}, line {line}: {result.fault}"
            for (line, _), result in zip(rows, parsed, strict=True)
            if result.fault
        ]
        report_failures(failures, len(rows))
    options = replace(reading.options, unlabelled=False)
    records = (Record(line, text) for (line, _), text in zip(rows, brackets, strict=True))
    examples.forest.extend(forest_from_records(records, f"{name}, line", options), range(len(rows)))
    examples.cells += [cells for _, cells in rows]
    examples.texts += contents if reading.wants_texts else []

"""Tables of label, tree and text, with the trees given or parsed on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dtk.base.errors import InputError, errors_at, notice
from dtk.base.native import core
from dtk.base.progress import progress_bar
from dtk.io import paths, texts
from dtk.io.columns import SAMPLE_ROWS, TEXT_NAMES, Cells, TableRow, names_in
from dtk.io.formats import is_mostly_trees
from dtk.io.options import Options
from dtk.io.pieces import Record, forest_from_records
from dtk.io.reading import errors_notice, gather, read_files
from dtk.io.source import Source
from dtk.io.tables import TEXT_FORMATS, read_text_table
from dtk.parsing.parsers import Parser
from dtk.parsing.running import parse_all, report_failures
from dtk.trees.treebank import Treebank, note_unknown_word_order, words_of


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

    def place(self, row: int) -> str:
        return "{} {}".format(*self.forest.origin(row))

    def column(self, place: str, names: Sequence[str], wanted: str) -> str:
        if not (self.came_with_trees and wanted.isdecimal()) or wanted in names:
            return texts.find_column(place, names, wanted)
        if f"column_{wanted}" not in names:
            raise InputError(f"{place}: give column {wanted} by its name: {', '.join(names)}")
        return f"column_{wanted}"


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
        return is_mostly_trees(Source(file, stream, options.encoding), options)


def _choose_text(examples: Examples, file: str, head: Sequence[Cells], reading: Reading) -> None:
    names, usual = names_in(head), reading.usual_text_columns
    if reading.text_columns:
        examples.text_columns = [examples.column(file, names, x) for x in reading.text_columns]
    elif usual and set(usual) <= set(names):
        examples.text_columns = usual
    else:
        label = reading.label_column
        if label and len(names) != 1:
            label = examples.column(file, names, label)
        examples.text_columns = texts.choose_text(file, head, names, label)


def _add_trees(examples: Examples, file: str, reading: Reading) -> None:
    first, options = len(examples), reading.options
    examples.came_with_trees = True
    try:
        forest, errors, carried = gather(read_files([file], options, threads=1), options)
    except InputError as error:
        if file == paths.STDIN or _holds_trees(file, options):
            raise
        raise InputError(f"{error}; if it is raw text, name a --parser") from None
    examples.forest.extend(forest)
    with errors_at(file):
        examples.cells += carried.dicts()
    if errors:
        notice(errors_notice(options.on_error, len(errors), next(iter(errors.values()))))
    if not reading.wants_texts:
        return
    cells = examples.cells[first:]
    has_prose = any(str(value).count(" ") > 2 for row in cells[:20] for value in row.values())
    is_named = {name.casefold() for name in names_in(cells)} & {
        *TEXT_NAMES,
        *reading.usual_text_columns,
    }
    if reading.text_columns or is_named or has_prose:
        _choose_text(examples, file, cells[:SAMPLE_ROWS], reading)
        examples.texts += (texts.text_of(row, examples.text_columns) for row in cells)
    else:
        notice(f"{file}: it has no column of text, so the transformer reads the trees' words")
        note_unknown_word_order(forest, "the transformer reads each head before its dependents")
        examples.texts += words_of(examples.forest)[first:]


def _add_texts(examples: Examples, file: str, reading: Reading) -> None:
    with open(file, "rb") as stream:
        source, given = Source(file, stream, reading.options.encoding), reading.options.format
        format = given if given in TEXT_FORMATS else None
        if reading.is_lines:
            format = "text"
        table = read_text_table(source, format, reading.header)
        _choose_text(examples, file, table.head, reading)
        rows = [_with_size_fault(row, examples.text_columns, reading) for row in table.rows]
    faults = [str(source.error(line, fault)) for line, _, fault in rows if fault]
    on_error = reading.options.on_error
    if faults and on_error == "raise":
        raise InputError(faults[0])
    if faults:
        notice(errors_notice(on_error, len(faults), faults[0]).replace("bad tree", "bad row", 1))
    no_text = dict.fromkeys(examples.text_columns)
    kept = [
        (line, cells | no_text if fault else cells)
        for line, cells, fault in rows
        if not (fault and on_error == "skip")
    ]
    _add_parsed(examples, file, kept, reading)


def _with_size_fault(row: TableRow, columns: Sequence[str], reading: Reading) -> TableRow:
    if row.fault or not (reading.parser and reading.wants_trees):
        return row
    text = texts.text_of(row.cells, columns)
    return row._replace(fault=reading.parser.size_fault(text, reading.options.on_error))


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

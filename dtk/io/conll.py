"""Parses with one word a line: CoNLL-U and its kin, and OntoNotes' columns of brackets."""

import functools
import itertools
from collections.abc import Callable, Iterator

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.threads import Crew
from dtk.io.batches import Batcher, Record
from dtk.io.cells import LateNames
from dtk.io.formats import PARSE_BIT, conll_columns, has_parse_bits
from dtk.io.source import Source
from dtk.io.stretches import Step, Stretch, WholeRows, lines_of, stretches
from dtk.trees.tree import Printed, escape
from dtk.trees.treebank import Cells, Treebank

_Found = tuple[core.Piece, str]  # with the columns that are in force after it


def read_conll(source: Source, batcher: Batcher, crew: Crew) -> Iterator[Step]:
    """Reads a file with a word on each line, in stretches that are cut at blank lines."""
    if has_parse_bits(source.first_line()):
        lines = ((number, line) for number, line in lines_of(source) if not line.startswith("#"))
        runs = itertools.groupby(lines, lambda numbered: bool(numbered[1].strip()))
        yield batcher.of_records(_joined_bits([*run]) for is_filled, run in runs if is_filled), None
        return
    columns, options = conll_columns(source), batcher.options
    unpack = functools.partial(_comments, source.name, LateNames())

    def split(text: bytes, line: int, is_last: bool, assumed: str = "") -> tuple[_Found, int]:
        recovers = options.on_error != "raise"
        found, used, after = core.read_conll(
            text, line, is_last, batcher.origin, assumed or columns, recovers, options.centred
        )
        return (found, after), used

    def rows_of(
        stretch: Stretch, assumed: str, guess: Callable[[], tuple[_Found, int]]
    ) -> Iterator[Treebank]:
        nonlocal columns  # which a comment may change
        for found, after in sentences.take(stretch, guess if assumed == columns else None):
            columns = after
            yield from batcher.of_native(found, functools.partial(unpack, found.take_cells()))

    sentences = WholeRows(source, split)
    for stretch in stretches(source, b"\n\n"):
        guess = functools.partial(split, stretch.text, stretch.line, stretch.is_last, columns)
        yield rows_of(stretch, columns, stretch.start(crew, guess)), len(stretch.text)


def _comments(file: str, names: LateNames, cells: core.Cells) -> list[Cells]:
    """Unpacks each sentence's comments of the form `# name = value`."""
    rows = [dict(zip(row[::2], row[1::2], strict=True)) for row in cells.rows()]
    if cause := next(filter(None, map(names.add, rows)), None):
        raise InputError(f"{file}: in its comments, {cause}")
    return rows


def _joined_bits(lines: list[tuple[int, str]]) -> Record:
    """Puts a sentence's parse bits and words together as one tree."""
    parts, cells = [], {}
    for due, (number, line) in enumerate(lines):
        if (word := PARSE_BIT.match(line)) is None:
            return Record(number, {}, "expected a word with its brackets in the sixth column")
        if word["number"] != str(due):
            cause = f"the word's number is {word['number']} where {due} was expected"
            return Record(number, {}, cause)
        leaf = f"({escape(word['tag'])} {escape(word['form'])})"
        parts.append(word["opens"] + leaf + word["closes"])
        cells = {"document": word["document"], "part": word["part"]}
    return Record(lines[0][0], cells, None, Printed("".join(parts)), core.Combine.refuse)

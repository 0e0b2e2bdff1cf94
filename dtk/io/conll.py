"""Parses with one word a line: CoNLL-U and its kin, and OntoNotes' columns of brackets."""

import functools
import itertools
from collections.abc import Iterator

from dtk.base import core
from dtk.base.errors import InputError
from dtk.io.batches import Batcher, Record
from dtk.io.cells import LateNames
from dtk.io.formats import PARSE_BIT, conll_columns, has_parse_bits
from dtk.io.source import Source
from dtk.trees.tree import Printed, escape
from dtk.trees.treebank import Cells, Treebank


def read_conll(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    if has_parse_bits(source.first_line()):
        lines = ((number, line) for number, line in source.lines() if not line.startswith("#"))
        runs = itertools.groupby(lines, lambda numbered: bool(numbered[1].strip()))
        yield from batcher.of_records(_joined_bits([*run]) for is_filled, run in runs if is_filled)
        return
    columns, options = conll_columns(source), batcher.options

    def split(text: bytes, line: int, is_last: bool) -> tuple[core.Piece, int]:
        nonlocal columns  # which a comment may change
        recovers = options.on_error != "raise"
        found, used, columns = core.read_conll(
            text, line, is_last, batcher.origin, columns, recovers, options.centred
        )
        return found, used

    unpack = functools.partial(_comments, source.name, LateNames())
    for found in source.whole_rows(split):
        yield from batcher.of_native(found, functools.partial(unpack, found.take_cells()))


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

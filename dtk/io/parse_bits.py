"""CoNLL-2011 and 2012, as OntoNotes has them: a word a line, with its share of the brackets."""

import itertools
import re
from collections.abc import Iterator

from dtk.base import core
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source
from dtk.trees.tree import escape

_WORD = re.compile(
    r"\s*(?P<document>\S+)\s+(?P<part>\d+)\s+(?P<number>\d+)\s+(?P<form>\S+)\s+(?P<tag>\S+)"
    r"\s+(?P<opens>(\([^\s()*]*)*)\*(?P<closes>\)*)(\s|$)"
)


def has_parse_bits(first_line: str) -> bool:
    word = _WORD.match(first_line)
    return bool(word and word["opens"])


def read_parse_bits(source: Source, options: Options) -> Iterator[Piece]:
    lines = ((number, line) for number, line in source.lines() if not line.startswith("#"))
    runs = itertools.groupby(lines, lambda numbered: bool(numbered[1].strip()))
    records = (_sentence(list(run)) for is_filled, run in runs if is_filled)
    return collect(records, f"{source.name}, line", options)


def _sentence(lines: list[tuple[int, str]]) -> Record:
    parts, columns = [], None
    for due, (number, line) in enumerate(lines):
        if (word := _WORD.match(line)) is None:
            return Record(number, fault="expected a word with its brackets in the sixth column")
        if word["number"] != str(due):
            return Record(
                number, fault=f"the word's number is {word['number']} where {due} was expected"
            )
        leaf = f"({escape(word['tag'])} {escape(word['form'])})"
        parts.append(word["opens"] + leaf + word["closes"])
        columns = {"document": word["document"], "part": word["part"]}
    return Record(lines[0][0], "".join(parts), None, columns, core.Combine.refuse)

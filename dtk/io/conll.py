"""CoNLL-U and CoNLL-X files."""

import re
from collections.abc import Iterator

from dtk.base.native import core
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source
from dtk.trees.dependencies import Word, WordError, dependency_brackets

_COLUMNS = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
_NEEDED = ["ID", "FORM", "UPOS", "HEAD", "DEPREL"]
_NOT_A_NODE = re.compile(r"\d+[-.]\d+")  # a multiword token or an empty node
_STARTS_AGAIN = re.compile(r"[1-9]\d*(\.\d+)? 1(-\d+)?")  # two IDs in a row
_NAMES_A_SENTENCE = re.compile(r"#\s*(sent_id|text)\s*=")


def read_conll(source: Source, options: Options) -> Iterator[Piece]:
    return collect(_records(source), f"{source.name}, line", options)


def _records(source: Source) -> Iterator[Record]:
    columns = _COLUMNS
    rows: list[tuple[int, list[str]]] = []
    announced: dict[str, int] = {}  # the lines of the sentence's sent_id and text
    for number, line in source.lines():
        if not line.strip(" \t\f\v"):
            if rows:
                yield _sentence(rows, columns)
                rows, announced = [], {}
        elif not line.lstrip(" ").startswith("#"):
            fields = line.split("\t") if "\t" in line else re.findall("[^ ]+", line)
            if rows and _STARTS_AGAIN.fullmatch(f"{rows[-1][1][0]} {fields[0]}"):
                yield Record(number, fault="a sentence starts here with no blank line before it")
                rows = []
            rows.append((number, fields))
        elif match := re.match(r"#\s*global\.columns\s*=(.*)", line):
            columns = match[1].split()
            if missing := [name for name in _NEEDED if name not in columns]:
                raise source.error(number, f"the columns lack {', '.join(missing)}")
        elif match := _NAMES_A_SENTENCE.match(line):
            if match[1] in announced and not rows:
                yield Record(min(announced.values()))  # a sentence with no words keeps its row
                announced = {}
            announced[match[1]] = number
    if rows:
        yield _sentence(rows, columns)
    elif announced:
        yield Record(min(announced.values()))


def _sentence(rows: list[tuple[int, list[str]]], columns: list[str]) -> Record:
    places = [columns.index(name) for name in _NEEDED]
    words: list[Word] = []
    lines: list[int] = []
    for number, fields in rows:
        if len(fields) <= max(places) or any(fields[len(columns) :]):
            return Record(number, fault=f"found {len(fields)} columns in place of {len(columns)}")
        index, form, tag, head, relation = (fields[place] for place in places)
        index, head = index.strip(" "), head.strip(" ")
        if index != str(len(words) + 1):
            if _NOT_A_NODE.fullmatch(index):
                continue
            return Record(number, fault=f"the ID is {index[:40]!r} where {len(words) + 1} is due")
        if not head.isdecimal() or len(head) > 9:
            return Record(number, fault=f"the head is {head[:40]!r}, not a word's number")
        words.append(Word(form, tag.strip(" "), int(head), relation.strip(" ")))
        lines.append(number)
    try:
        return Record(rows[0][0], dependency_brackets(words), combine=core.Combine.refuse)
    except WordError as error:
        return Record(lines[error.index], fault=error.cause)

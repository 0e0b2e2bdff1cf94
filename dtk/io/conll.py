"""Parses with one word a line: CoNLL-U and its kin, and OntoNotes' columns of brackets."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from dtk.base import core
from dtk.io.batches import Batcher, Record
from dtk.io.source import Source
from dtk.trees.printed import Printed
from dtk.trees.tree import escape
from dtk.trees.treebank import Cells, Treebank

_CONLL_U = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC"  # and CoNLL-X
_NO_RELATIONS = "FORM XPOS HEAD"  # known, so as to be refused for that
_ID, _ANY, _HEAD, _RELATION = (
    r"\d+([-.]\d+)?",
    r"\t[^\t]*",
    r"\t *(\d+|_|-1) *",
    r"\t[^\t(\d][^\t]*",
)
# Each format's columns, and what a word's line looks like in it.
_LAYOUTS = {
    "ID FORM LEMMA PLEMMA UPOS XPOS FEAT PFEAT HEAD PHEAD DEPREL PDEPREL ...": (  # CoNLL-2009
        rf"{_ID}({_ANY}){{7}}({_HEAD}){{2}}({_RELATION}){{2}}({_ANY})*"
    ),
    "ID FORM LEMMA UPOS XPOS FORM_ LEMMA_ POS_ HEAD DEPREL ...": (  # CoNLL-2008
        rf"{_ID}({_ANY}){{7}}\t\d+{_RELATION}({_ANY})+"
    ),
    _CONLL_U: rf"{_ID}({_ANY}){{5}}{_HEAD}\t[^\t(].*",
    "ID FORM LEMMA XPOS NER HEAD DEPREL": rf"{_ID}({_ANY}){{4}}{_HEAD}{_RELATION}",  # CoreNLP
    "FORM XPOS HEAD DEPREL": rf"[^\t]+{_ANY}\t\d+{_RELATION}",  # Malt-TAB
    _NO_RELATIONS: rf"[^\t]+{_ANY}\t\d+",
}
# A word of CoNLL-2011 and 2012, with its share of the brackets: its "parse bit".
_PARSE_BIT = re.compile(
    r"\s*(?P<document>\S+)\s+(?P<part>\d+)\s+(?P<number>\d+)\s+(?P<form>\S+)\s+(?P<tag>\S+)"
    r"\s+(?P<opens>(\([^\s()*]*)*)\*(?P<closes>\)*)(\s|$)"
)


def read_conll(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    if _has_parse_bits(source.first_line()):
        lines = ((number, line) for number, line in source.lines() if not line.startswith("#"))
        runs = itertools.groupby(lines, lambda numbered: bool(numbered[1].strip()))
        yield from batcher.of_records(_joined_bits([*run]) for is_filled, run in runs if is_filled)
        return
    head, options = source.head(200), batcher.options
    columns = _columns_of(head) or _CONLL_U
    if columns == _NO_RELATIONS:
        line = next(number for number, line in enumerate(head, 1) if _words([line]))
        raise source.error(line, "the words have heads but no relations, so this is not a parse")

    def split(text: bytes, line: int, is_last: bool) -> tuple[core.Piece, int]:
        nonlocal columns  # which a comment may change
        recovers = options.on_error != "raise"
        found, used, columns = core.read_conll(
            text, line, is_last, batcher.origin, columns, recovers, options.centred
        )
        return found, used

    for found in source.whole_rows(split):
        yield from batcher.of_native(found, functools.partial(_comments, found.take_cells()))


def _comments(cells: core.Cells) -> list[Cells]:
    """Unpacks each sentence's comments of the form `# name = value`."""
    return [dict(zip(row[::2], row[1::2], strict=True)) for row in cells.rows()]


def is_conll(source: Source) -> bool:
    head, first = source.head(200), source.first_line()
    if _has_parse_bits(first):
        return True
    if any(re.match(r"#\s*global\.columns\s*=", line) for line in head[:5]):
        return True
    if "))" in first or (first.startswith("(") and "\t" not in first):
        return False
    columns, words = _columns_of(head), _words(head)
    if columns in (None, _NO_RELATIONS):
        return False
    if columns == _CONLL_U:
        return bool(re.fullmatch(_LAYOUTS[columns], words[0]))
    # A table may have the same shape as the other layouts. But it has phrases or trees in its
    # cells, or a header, and no blank lines between its rows.
    is_regular = all(" " not in x for x in words) and re.fullmatch(_LAYOUTS[str(columns)], words[0])
    has_breaks = any(a.strip() and not b.strip() for a, b in itertools.pairwise(head[:-1]))
    has_root = any("0" in line.split("\t") for line in words)
    is_table = source.suffix in (".csv", ".tsv") and not has_breaks
    return bool(is_regular) and has_root and not is_table and "))" not in "".join(words[:5])


def _words(lines: Iterable[str]) -> list[str]:
    """Gives the lines that are no comments, with tabs between their fields."""
    filled = (line.strip() for line in lines)
    words = (line for line in filled if line and not line.startswith("#"))
    return [line if "\t" in line else re.sub(" +", "\t", line) for line in words]


def _columns_of(head: list[str]) -> str | None:
    """Finds the layout that most of the first words have."""
    words = _words(head[:100])[:20] or _words(head)
    for columns, pattern in _LAYOUTS.items():
        if 2 * sum(bool(re.fullmatch(pattern, line)) for line in words) > len(words):
            return columns
    return None


def _has_parse_bits(first_line: str) -> bool:
    word = _PARSE_BIT.match(first_line)
    return bool(word and word["opens"])


def _joined_bits(lines: list[tuple[int, str]]) -> Record:
    """Puts a sentence's parse bits and words together as one tree."""
    parts, cells = [], {}
    for due, (number, line) in enumerate(lines):
        if (word := _PARSE_BIT.match(line)) is None:
            return Record(number, {}, "expected a word with its brackets in the sixth column")
        if word["number"] != str(due):
            cause = f"the word's number is {word['number']} where {due} was expected"
            return Record(number, {}, cause)
        leaf = f"({escape(word['tag'])} {escape(word['form'])})"
        parts.append(word["opens"] + leaf + word["closes"])
        cells = {"document": word["document"], "part": word["part"]}
    return Record(lines[0][0], cells, None, Printed("".join(parts)), core.Combine.refuse)

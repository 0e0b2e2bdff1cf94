"""Dependency parses with one word a line: CoNLL-U and its kin, through the native reader."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from dtk.base import core
from dtk.io.options import Options
from dtk.io.pieces import from_native
from dtk.io.source import Source
from dtk.io.stretches import Progress, RowGrammar
from dtk.trees.carried import Dicts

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


@dataclass(frozen=True)
class Conll(RowGrammar):
    cut = re.compile(rb"\n\r?\n")
    columns: str

    def read(self, text: bytes, first_line: int, *, last: bool) -> Progress:
        recover = self.options.on_error != "raise"
        found, bytes_read, columns = core.read_conll(
            text,
            first_line,
            last,
            f"{self.name}, line",
            self.columns,
            recover,
            self.options.centred,
        )
        pieces = from_native(found, self.name, self.options, _Comments(found.take_cells()))
        return Progress(pieces, bytes_read, replace(self, columns=columns))


def conll_grammar(source: Source, options: Options) -> Conll:
    head = source.head(200)
    columns = _columns_of(head) or _CONLL_U
    if columns == _NO_RELATIONS:
        line = next(number for number, line in enumerate(head, 1) if _words([line]))
        raise source.error(line, "the words have heads but no relations, so this is not a parse")
    return Conll(source.name, options, columns)


def is_conll(source: Source) -> bool:
    head, first = source.head(200), source.first_line()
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
    """The lines that are no comments, with tabs between their fields."""
    filled = (line.strip() for line in lines)
    words = (line for line in filled if line and not line.startswith("#"))
    return [line if "\t" in line else re.sub(" +", "\t", line) for line in words]


def _columns_of(head: list[str]) -> str | None:
    words = _words(head[:100])[:20] or _words(head)
    for columns, pattern in _LAYOUTS.items():
        if 2 * sum(bool(re.fullmatch(pattern, line)) for line in words) > len(words):
            return columns
    return None


class _Comments:
    """Each sentence's comments of the form `# name = value`."""

    def __init__(self, cells: core.Cells) -> None:
        self._cells = cells

    def to_pylist(self) -> list[dict[str, Any]]:
        return [dict(zip(row[::2], row[1::2], strict=True)) for row in self._cells.rows()]

    def to_pydict(self) -> dict[str, list[Any]]:
        return Dicts(self.to_pylist()).to_pydict()

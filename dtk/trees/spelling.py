"""Restores a tree's words to how they were written, and finds them in their text."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

from dtk.base.errors import InputError

_ESCAPES = {
    "-lrb-": "(",
    "-rrb-": ")",
    "-lsb-": "[",
    "-rsb-": "]",
    "-lcb-": "{",
    "-rcb-": "}",
    "\\/": "/",
    "\\*": "*",
    "\u00a0": " ",
}
_PENN_QUOTES = {"``": "\u201c", "''": "\u201d", "`": "\u2018"}  # each is a whole word
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)), re.IGNORECASE | re.ASCII)
_CHARACTER = re.compile(rf"{_ESCAPE.pattern}|.", re.IGNORECASE | re.ASCII | re.DOTALL)
# Tokenizers change one kind of quotation mark into another.
_QUOTES = str.maketrans(dict.fromkeys("`\u2018\u2019", "'") | dict.fromkeys('"\u201c\u201d', "''"))
_SUMMARY = re.compile(r"\(([^ ()]+) … ([0-9]{1,9}) nodes #([0-9a-f]{16})\)")
# BLLIP spells out the verb of "can't", "won't" and "ain't".
_CONTRACTED = {"can": "ca", "will": "wo", "is": "ai"}
# A dependency tree from bare brackets may have words out of order, by at most this many as a rule.
_MOST_DISPLACED = 60

Span = tuple[int, int]
_Offsets = dict[int, int]  # from positions among a text's letters to those in the text


def as_written(word: str) -> str:
    return _PENN_QUOTES.get(word) or _ESCAPE.sub(lambda found: _ESCAPES[found[0].lower()], word)


class Summary(NamedTuple):
    """A complete subtree that was too large to print. See csrc/sparse/naming.cpp."""

    label: str  # of its root
    nodes: int
    hash: int


def summary_in(brackets: str) -> Summary | None:
    """Reads a printed fragment as a summary, if it is one."""
    found = _SUMMARY.fullmatch(brackets)
    return found and Summary(found[1], int(found[2]), int(found[3], 16))


def ngram_as_written(words: str) -> str:
    return " ".join(map(as_written, words.split(" ")))


def word_spans(text: str, words: Sequence[str], reach: int = 1) -> list[Span]:
    """Finds where each word stands in `text`, from left to right.

    The two may differ in case, spacing and escapes. Where the next word does not fit, the longest
    of the next `reach` that does takes its turn. Raises InputError if the text has other words.
    """
    wanted = list(map(_letters_of, words))
    letters, starts, ends = _letters_in(text, _CHARACTER)
    for word, (verb, following) in enumerate(itertools.pairwise(wanted)):
        if following == "n't" and verb in _CONTRACTED and verb + following not in letters:
            wanted[word] = _CONTRACTED[verb]
    if len(letters) != sum(map(len, wanted)):  # what looks like an escape may span two words
        literal = _letters_in(text, "(?s).")
        if len(literal[0]) == sum(map(len, wanted)):
            letters, starts, ends = literal

    def fits(word: int) -> bool:
        end = at + len(wanted[word])
        # The marks on one letter can be typed in any order, and NFD sorts them.
        return end in ends and normalize("NFD", letters[at:end]) == normalize("NFD", wanted[word])

    spans: list[Span] = [(0, 0)] * len(words)
    at, waiting = 0, list(reversed(range(len(words))))  # the next word is the last
    while waiting:
        if not fits(word := waiting[-1]):
            if not (near := [x for x in reversed(waiting[-reach:]) if wanted[x] and fits(x)]):
                raise InputError(f"see {words[word]!r}")
            word = max(near, key=lambda x: len(wanted[x]))
        del waiting[waiting.index(word, -reach)]
        end = at + len(wanted[word])
        spans[word] = starts[at] if end > at else ends[at], ends[end]  # white space has no letters
        at = end
    if at != len(letters):
        raise InputError("it has more words")
    return spans


def spans_in(text: str, words: Sequence[str]) -> list[Span] | None:
    """Finds the words for showing them, even if a few are out of order. None if that fails."""
    if "".join(words) == text.replace(" ", ""):  # as is usual, and far faster
        spans, end = [], 0
        for word in words:
            start = end + text.startswith(" ", end)
            spans.append((start, end := start + len(word)))
        if all(text[start:end] == word for word, (start, end) in zip(words, spans, strict=True)):
            return spans
    try:
        return word_spans(text, words, _MOST_DISPLACED)
    except InputError:
        return None


def _letters_of(word: str) -> str:
    """Strips a word of its case, spacing and escapes."""
    # Folding makes a letter of the iota subscript, which NFKD would move. NFKD can give capitals.
    plain = normalize("NFKD", as_written(word).casefold()).casefold()
    return "".join(plain.translate(_QUOTES).split())


def _letters_in(text: str, character: str | re.Pattern[str]) -> tuple[str, _Offsets, _Offsets]:
    """Strips a text likewise. Also gives where its characters start and end."""
    starts, ends, pieces, length = {}, {0: 0}, [], 0
    for found in re.finditer(character, text):
        if piece := _letters_of(found[0]):
            starts[length], ends[length + len(piece)] = found.span()
            pieces.append(piece)
            length += len(piece)
    return "".join(pieces), starts, ends

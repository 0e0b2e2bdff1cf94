"""A tree's words as they were written, where the tree has escaped or lower-cased them."""

import re
from collections.abc import Sequence
from unicodedata import normalize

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
_TOKEN = re.compile(r"(\(?)([^ ()]+)")
_SUMMARY = re.compile(r"\((\S+) … (\d+) nodes #[0-9a-f]{16}\)")  # see csrc/sparse/naming.cpp
# A dependency tree whose arcs cross has some leaves out of order, by at most this many as a rule.
_MOST_DISPLACED = 60

Span = tuple[int, int]


def as_written(word: str) -> str:
    return _PENN_QUOTES.get(word) or _ESCAPE.sub(lambda found: _ESCAPES[found[0].lower()], word)


def summary_in(brackets: str) -> tuple[str, int] | None:
    """The root's label and the number of nodes, for a subtree that was too large to print."""
    found = _SUMMARY.fullmatch(brackets)
    return found and (found[1], int(found[2]))


def readable(brackets: str, *, centred: bool) -> str:
    """A fragment, or an n-gram in double quotes, with its words as written.

    In a fragment, a word is in double quotes if it has a round bracket or a space. The words of a
    `centred` tree are its inner nodes.
    """
    if brackets.startswith('"'):
        return f'"{ngram_as_written(brackets[1:-1])}"'
    is_lone = " " not in brackets  # it may be a word, which is in brackets then

    def rewrite(token: re.Match[str]) -> str:
        bracket, label = token.groups()
        if bool(bracket) != centred and not is_lone:
            return token[0]
        word = as_written(label)
        return bracket + (f'"{word}"' if re.search("[() ]", word) else word)

    return _TOKEN.sub(rewrite, brackets)


def ngram_as_written(words: str) -> str:
    return " ".join(map(as_written, words.split(" ")))


class Letters:
    """A text less its case, spacing and escapes, in which a tree's words can be looked for."""

    def __init__(self, text: str, *, has_escapes: bool = True) -> None:
        self._starts: dict[int, int] = {}  # from positions among the letters to those in `text`
        self._ends: dict[int, int] = {}
        pieces, length = [], 0
        for character in re.finditer(_CHARACTER if has_escapes else "(?s).", text):
            if piece := letters_of(character[0]):
                self._starts[length], self._ends[length + len(piece)] = character.span()
                pieces.append(piece)
                length += len(piece)
        self._letters = "".join(pieces)

    def __len__(self) -> int:
        return len(self._letters)

    def __contains__(self, letters: str) -> bool:
        return letters in self._letters

    def has(self, letters: str, position: int) -> bool:
        end = position + len(letters)
        if end not in self._ends:
            return False
        # The marks on one letter can be typed in any order, and NFD sorts them.
        return normalize("NFD", self._letters[position:end]) == normalize("NFD", letters)

    def span(self, letters: str, position: int) -> Span:
        """In the text. That of white space, which has no letters, is empty."""
        if not letters:
            return (self._ends.get(position, 0),) * 2
        return self._starts[position], self._ends[position + len(letters)]


def letters_of(word: str) -> str:
    # Folding makes a letter of the iota subscript, which NFKD would move. NFKD can give capitals.
    plain = normalize("NFKD", as_written(word).casefold()).casefold()
    return "".join(plain.translate(_QUOTES).split())


def spans_in(text: str, words: Sequence[str]) -> list[Span] | None:
    """Where each word stands in `text`, or None if the text has other words.

    The two may differ in case, spacing and escapes, and a few words may be out of order.
    """
    letters, wanted = Letters(text), list(map(letters_of, words))
    spans: list[Span] = [(0, 0)] * len(words)
    waiting = list(reversed(range(len(words))))  # the next word is the last
    position = 0
    while waiting:
        word = waiting[-1]
        if wanted[word] and not letters.has(wanted[word], position):
            near = [
                x
                for x in reversed(waiting[-_MOST_DISPLACED:])
                if wanted[x] and letters.has(wanted[x], position)
            ]
            if not near:
                return None
            word = max(near, key=lambda x: len(wanted[x]))
        del waiting[waiting.index(word, -_MOST_DISPLACED)]
        spans[word] = letters.span(wanted[word], position)
        position += len(wanted[word])
    return spans if position == len(letters) else None

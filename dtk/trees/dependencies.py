"""Prints dependency parses as trees in brackets."""

from collections.abc import Sequence
from typing import NamedTuple

from dtk.base import core
from dtk.base.errors import InputError
from dtk.trees.tree import Printed, print_row

NO_DEPENDENCIES = "the sentence has constituents, but no dependencies to centre on words"
_MISSING = (None, "", "_")


class Word(NamedTuple):
    form: str
    tag: str
    head: int  # counted from 1, with 0 for the root
    relation: str


class Token(NamedTuple):
    """A word as another library holds it. What it lacks is None, "" or "_"."""

    id: int  # the library's own number for it
    form: str
    upos: str | None
    xpos: str | None
    head: int | None  # an id, or `root` in `print_tokens`
    relation: str | None


class WordError(Exception):
    def __init__(self, index: int, cause: str) -> None:
        self.index, self.cause = index, cause


def print_words(words: Sequence[Word], centred: bool) -> Printed:
    """Prints each word as `(relation left-dependents... (tag form) right-dependents...)`.

    Or if the tree is to be `centred` on its words, `(form dependents... tag relation)`.
    """
    for index, word in enumerate(words):
        if not 0 <= word.head <= len(words):
            raise WordError(index, f"the head {word.head} is not a word of this sentence")
    forest = core.Forest()
    try:
        fault = core.add_dependencies(forest, words, centred)
    except TypeError:  # the core takes UTF-8, which has no lone surrogates
        raise WordError(0, "a word of this sentence is not valid text") from None
    if fault:
        raise WordError(*fault)
    return print_row(forest, 0) if words else Printed("")


def has_relations(tokens: Sequence[Token]) -> bool:
    return any(token.relation not in _MISSING for token in tokens)


def print_tokens(tokens: Sequence[Token], centred: bool, root: int = 0) -> Printed:
    """Prints a sentence whose ids may have gaps. A word whose head is `root` is a root."""
    if tokens and not has_relations(tokens):
        if all(token.head is None for token in tokens):
            raise InputError("the sentence has neither constituents nor dependencies")
        raise InputError("heads with no relations are not a parse")
    try:
        return print_words(_as_words(tokens, root), centred)
    except WordError as error:
        token = tokens[error.index]
        raise InputError(f"word {token.id} ({token.form!r}): {error.cause}") from None


def _as_words(tokens: Sequence[Token], root: int) -> list[Word]:
    positions = {root: 0} | {token.id: i for i, token in enumerate(tokens, 1)}
    words = []
    previous_id = root
    for index, token in enumerate(tokens):
        if token.id <= previous_id:
            raise WordError(index, f"the ID is not above {previous_id}")
        if token.head is None:
            raise WordError(index, "the word has no head")
        if token.head not in positions:
            raise WordError(index, f"the head {token.head!r} is not a word of this sentence")
        tag = (token.xpos if token.upos in _MISSING else token.upos) or "_"
        relation = "_" if token.relation is None else token.relation
        words.append(Word(token.form, tag, positions[token.head], relation))
        previous_id = token.id
    return words

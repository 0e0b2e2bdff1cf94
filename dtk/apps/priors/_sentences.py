"""Sentences in each form that the encoders take."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from dtk.base import core
from dtk.base.errors import InputError
from dtk.io.options import Options
from dtk.io.reading import as_forest
from dtk.trees.foreign import is_single
from dtk.trees.tree import looks_like_tree
from dtk.trees.treebank import Treebank, note_unknown_word_order, word_lists


class Sentences(NamedTuple):
    words: Sequence[Sequence[str]]
    forest: core.Forest | None = None  # its leaves may be split otherwise than `words`


def as_sentences(
    given: Any, needs_trees: bool, needs_order: bool = False, combine: str = Options.combine
) -> tuple[Sentences, bool]:
    """The sentences, and whether they were a single one."""
    if isinstance(given, Sentences):
        return given, False
    if isinstance(given, Treebank):
        return _of_forest(given._forest, needs_order), False
    single = isinstance(given, str) or is_single(given)
    is_table = hasattr(given, "columns")
    if not single and (
        is_table
        or isinstance(given, bytes | Mapping | Set | os.PathLike)
        or not isinstance(given, Iterable)
    ):
        raise InputError(f"expected a sentence or a list of them, not {type(given).__name__}")
    if single:
        items = [given]
    elif hasattr(given, "to_pylist"):
        items = given.to_pylist()
    else:
        items = list(given)
    if not needs_trees:
        return Sentences([_words(row, item) for row, item in enumerate(items)]), single
    for row, item in enumerate(items):
        first = item[0] if type(item) in (list, tuple) and item else item
        if isinstance(first, str) and first.strip()[:1] not in ("", "("):
            raise InputError(f"sentence {row} is text, but the encoder needs trees; see dtk parse")
    return _of_forest(as_forest(items, combine)[0], needs_order), single


def _of_forest(forest: core.Forest, needs_order: bool) -> Sentences:
    if needs_order:
        note_unknown_word_order(forest, "the encoder reads each head first")
    return Sentences(word_lists(forest), forest)


def _words(row: int, item: Any) -> Sequence[str]:
    if isinstance(item, str) and not looks_like_tree(item):
        return item.split()
    if isinstance(item, str) or is_single(item):
        try:
            return _of_forest(as_forest(item)[0], needs_order=True).words[0]
        except InputError as error:
            raise InputError(
                f"sentence {row}: {error}; if it is text, give its words in a list"
            ) from None
    if isinstance(item, Iterable) and not isinstance(item, bytes | Mapping | Set):
        words = list(item)
        if all(isinstance(word, str) for word in words):
            if spaced := next((word for word in words if " " in word.strip()), None):
                raise InputError(f"sentence {row} is a list of words, but one is {spaced[:60]!r}")
            return words
    raise InputError(f"sentence {row}: expected a string, a list of words or a tree, not {item!r}")

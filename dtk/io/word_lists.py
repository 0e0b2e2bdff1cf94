"""Dependency parses that a table holds as lists of words, and not in brackets.

Hugging Face's treebanks have a list for each of CoNLL-U's columns. Stanza's `to_dict` has an object
for each word.
"""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from dtk.base import core
from dtk.base.errors import InputError
from dtk.io.batches import Batcher, Record
from dtk.io.cells import FORM_NAMES, HEAD_NAMES, RELATION_NAMES, named
from dtk.trees.dependencies import Token, print_tokens
from dtk.trees.treebank import Cells, Treebank, as_label, is_missing, names_in

_TAG_NAMES = ("upos", "pos", "pos_tags", "tags")
_NOTHING = ("None", "_", "")


def has_word_lists(cells: Cells) -> bool:
    return _word_lists(cells) is not None


def read_word_lists(rows: Iterable[Record], batcher: Batcher) -> Iterator[Treebank]:
    """Reads each row's parse. Its other cells stay beside it."""
    return batcher.of_records(x if x.fault else _record(x.line, x.cells, batcher) for x in rows)


def _record(line: int, cells: Cells, batcher: Batcher) -> Record:
    if (found := _word_lists(cells)) is None:
        return Record(line, cells, "the row has no lists of words, heads and relations")
    others = {name: cell for name, cell in cells.items() if name and name not in found}
    if "xpos" in found and any(isinstance(tag, Integral) for tag in found.get("upos", ())):
        batcher.warn(batcher.place(line), "took the tags from 'xpos', as 'upos' holds numbers")
        del found["upos"]
    try:
        printed = print_tokens(_tokens(found), batcher.options.centred)
    except InputError as error:
        return Record(line, others, str(error))
    return Record(line, others, None, printed, core.Combine.refuse)


def _word_lists(cells: Cells) -> dict[str, Sequence[Any]] | None:
    """Finds the lists of forms, heads and relations, and of tags if there are any."""
    words = cells.get("")
    if isinstance(words, list) and all(map(_is_word, words)):
        cells = {name: [word.get(name) for word in words] for name in names_in(words)}
    lists = [name for name, cell in cells.items() if isinstance(cell, list | np.ndarray)]
    needed = [named(lists, usual) for usual in (FORM_NAMES, HEAD_NAMES, RELATION_NAMES)]
    names = [*needed, named(lists, _TAG_NAMES), named(lists, ["xpos"])]
    return {name: cells[name] for name in names if name} if all(needed) else None


def _is_word(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get(named([*item], FORM_NAMES)), str)


def _tokens(lists: dict[str, Sequence[Any]]) -> list[Token]:
    if len({len(x) for x in lists.values()}) > 1:
        raise InputError(f"the lists {', '.join(map(repr, lists))} differ in length")
    forms, heads, *labels = lists
    for name in (forms, *labels):
        if not all(isinstance(x, str) or is_missing(x) for x in lists[name]):
            raise InputError(f"{name!r} holds numbers; replace each with the name it stands for")
    tokens: list[Token] = []
    for form, head, relation, *tags in zip(*lists.values(), strict=True):
        if (head := as_label(head)) in _NOTHING and as_label(relation) in _NOTHING:
            continue  # a multiword token, or an empty node
        if not head.isdecimal() or len(head) > 9:
            raise InputError(f"the head of {str(form)!r} is {head[:20]!r}, not a word's number")
        upos, xpos = [*tags, None, None][:2]
        tokens.append(Token(len(tokens) + 1, form or "", upos, xpos, int(head), relation))
    roots = [str(token.relation).casefold() for token in tokens if token.head == 0]
    if (len(roots) > 1 and set(roots) != {"root"}) or (len(lists[forms]) and not roots):
        raise InputError(f"{heads!r} must count the words from 1, with 0 for the root")
    return tokens

"""Dependency parses as trees in brackets."""

from collections.abc import Sequence
from typing import NamedTuple

from dtk.trees.tree import escape


class Word(NamedTuple):
    form: str
    tag: str
    head: int  # counted from 1, with 0 for the root
    relation: str


class WordError(Exception):
    def __init__(self, index: int, cause: str) -> None:
        self.index, self.cause = index, cause


def dependency_brackets(words: Sequence[Word]) -> str:
    """Each word becomes `(relation left-dependents... (tag form) right-dependents...)`."""
    # Under word i, the entry -i stands for its own (tag form).
    below: list[list[int]] = [[] for _ in range(len(words) + 1)]
    for i, word in enumerate(words, 1):
        if not (word.form and word.tag and word.relation):
            raise WordError(i - 1, "the word's form, tag or relation is empty")
        if not 0 <= word.head <= len(words):
            raise WordError(i - 1, f"the head {word.head} is not a word of this sentence")
        below[word.head].append(i)
        below[i].append(-i)

    parts: list[str] = []
    unreached = set(range(1, len(words) + 1))
    stack = below[0][::-1]
    while stack:
        i = stack.pop()
        if i == 0:
            parts.append(")")
        elif i < 0:
            parts.append(f"({escape(words[-i - 1].tag)} {escape(words[-i - 1].form)})")
        else:
            unreached.remove(i)
            parts.append("(" + escape(words[i - 1].relation))
            stack += [0, *below[i][::-1]]
    if unreached:
        raise WordError(min(unreached) - 1, "the heads form a cycle: this word leads to no root")
    return f"(ROOT{''.join(parts)})" if len(below[0]) > 1 else "".join(parts)

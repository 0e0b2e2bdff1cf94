"""Finds the sentences of a row."""

import re
from collections.abc import Collection, Sequence

from dtk.trees.spelling import as_written

_JOINING_LABEL = "S"
_WRAPPERS = {"root", "top", "s1"}  # what parsers put above each sentence
_FINAL_MARK = re.compile("[.!?…。\uff01\uff1f]+")
_CLOSING_MARK = re.compile("[])}'\"\u2019\u201d»]+")


def sentence_roots(
    labels: Sequence[str],
    below: Sequence[Sequence[int]],
    parents: Sequence[int],
    words: Collection[int],
    *,
    centred: bool,
) -> list[int]:
    """A row does not record that its root was added to join sentences, so its shape must tell."""
    roots = [node for node, parent in enumerate(parents) if parent < 0]
    if len(roots) != 1 or labels[0] != _JOINING_LABEL or len(below[0]) < 2:
        return roots
    parts = list(below[0])
    if centred:  # a sentence's own root is a word
        return roots if 0 in words else parts
    if not all(below[part] for part in parts):
        return roots
    if all(labels[part].lower() in _WRAPPERS for part in parts):
        return parts

    def ends_sentence(start: int, end: int) -> bool:
        last_first = (as_written(labels[n]) for n in reversed(range(start, end)) if n in words)
        last = next((word for word in last_first if not _CLOSING_MARK.fullmatch(word)), "")
        return bool(_FINAL_MARK.fullmatch(last))

    # A clause has a verb phrase or a tag among its children, and no full stop before its last one.
    is_clause = any(labels[part] == "VP" or below[part][0] in words for part in parts)
    return parts if not is_clause and all(map(ends_sentence, parts, parts[1:])) else roots

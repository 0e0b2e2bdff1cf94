"""A large treebank from a small one. Its trees all differ, as copies are easy to search."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator

import dtk

_SWAPS = 3

Phrase = tuple[str, int, int]  # its label, and where it starts and ends in the tree's text


def recombined(trees: dtk.Treebank, rows: int, seed: int = 0) -> Iterator[str]:
    """Each is one of `trees`, with a few subtrees replaced by others that have the same label."""
    texts = list(map(str, trees))
    phrases = list(map(_phrases_in, texts))
    by_label = defaultdict(list)
    for text, own in zip(texts, phrases, strict=True):
        for label, start, end in own:
            by_label[label].append(text[start:end])
    chooser, seen = random.Random(seed), set(map(hash, texts))
    while rows:
        row = chooser.randrange(len(texts))
        text, limit = texts[row], len(texts[row])
        chosen = chooser.sample(phrases[row], min(_SWAPS, len(phrases[row])))
        for label, start, end in sorted(chosen, key=lambda phrase: -phrase[1]):
            if end <= limit:
                text, limit = text[:start] + chooser.choice(by_label[label]) + text[end:], start
        if hash(text) not in seen:
            seen.add(hash(text))
            rows -= 1
            yield text


def _phrases_in(text: str) -> list[Phrase]:
    """All but the root."""
    phrases, open_ones = [], []
    for token in re.finditer(r"\(([^ ()]*)|\)", text):
        if token[0] == ")":
            phrases.append((*open_ones.pop(), token.end()))
        else:
            open_ones.append((token[1], token.start()))
    return phrases[:-1]

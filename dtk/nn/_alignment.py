"""Where each of a tree's words stands in its text.

Where a dependency tree's arcs cross, its leaves are not in the text's order, and brackets do not
say what that order was. They do keep each head and its dependents in order. As a rule only one way
of placing the words agrees with that and with the text's spelling, even if some words are repeated.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from dtk.apps.explain.fragments import children
from dtk.base import core
from dtk.base.errors import InputError, notice
from dtk.trees.spelling import Letters, Span, letters_of
from dtk.trees.treebank import word_lists

_STEPS_A_WORD = 200  # bounds the search in a sentence that repeats itself
# BLLIP spells out the verb of "can't", "won't" and "ain't".
_CONTRACTED = {"can": "ca", "will": "wo", "is": "ai"}


class _Order(NamedTuple):
    """What a tree tells of the order of its words."""

    runs: list[range]  # such as sentences. A word can be out of place only within its run.
    before: list[list[int]]  # for each word, some that stand before it; the others follow


def word_spans(tree: core.Forest, text: str, place: str) -> list[Span]:
    """For the words of a forest's one row, in the order of `Tree.words`."""
    (words,) = word_lists(tree)
    letters, wanted = _spellings(text, words)
    bounds = list(itertools.accumulate(map(len, wanted), initial=0))
    starts = bounds[:-1]
    misfits = [i for i, x in enumerate(wanted) if x and not letters.has(x, starts[i])]
    if misfits or tree.is_reordered(0):
        runs, before = _order_of(tree)
        # With no misfit, it is equal words that have changed places.
        for run in (run for run in runs if not misfits or any(x in run for x in misfits)):
            found, is_only = _placing(letters, wanted, before, run, bounds[run.start])
            if found is None:
                raise _mismatch(place, f"see {next(words[x] for x in misfits if x in run)!r}")
            if not is_only:
                notice(
                    f"{place}: its arcs cross, and brackets do not tell which of its equal words "
                    "is which, so their states may be swapped; dependencies='words' keeps the order"
                )
            starts[run.start : run.stop] = found
    if bounds[-1] != len(letters):
        raise _mismatch(place, "it has more words")
    return list(map(letters.span, wanted, starts))


def _mismatch(place: str, cause: str) -> InputError:
    return InputError(
        f"{place}: its text does not have the tree's words ({cause}); give those as its "
        "text, or remove the column of texts and set text_column=None"
    )


def _spellings(text: str, words: Sequence[str]) -> tuple[Letters, list[str]]:
    """Those of the text and of each word, in a form that can be compared."""
    letters, wanted = Letters(text), list(map(letters_of, words))
    for word, (verb, following) in enumerate(itertools.pairwise(wanted)):
        if following == "n't" and verb in _CONTRACTED and verb + following not in letters:
            wanted[word] = _CONTRACTED[verb]
    if len(letters) != sum(map(len, wanted)):  # what looks like an escape may span two words
        literal = Letters(text, has_escapes=False)
        letters = literal if len(literal) == sum(map(len, wanted)) else letters
    return letters, wanted


def _order_of(tree: core.Forest) -> _Order:
    (ids, sizes), nodes = tree.nodes(0), tree.words()[0].tolist()
    before: list[list[int]] = [[] for _ in nodes]
    if tree.centred_rows():  # it keeps the sentence's order, unless it was centred from leaves
        length = len(nodes) if tree.is_reordered(0) else 1
        return _Order([range(x, x + length) for x in range(0, len(nodes), length)], before)
    head = {node: word for word, node in enumerate(nodes)}
    first, labels, cuts = head.copy(), tree.labels(), set(range(len(nodes) + 1))
    last = head.copy()
    for node, below in reversed(list(enumerate(children(sizes)))):
        if not below:
            continue
        tagged_words = [child for child in below if sizes[child] == 2]
        head[node] = head[(tagged_words or below)[0]]
        first[node], last[node] = first[below[0]], last[below[-1]]
        for left, right in itertools.pairwise(below):
            before[head[right]].append(head[left])
        # Arcs can cross only under a word with its dependents, or under the roots of one sentence.
        if len(tagged_words) == 1 or (labels[ids[node]] == "ROOT" and len(below) > 1):
            cuts.difference_update(range(first[node] + 1, last[node] + 1))
    return _Order(list(itertools.starmap(range, itertools.pairwise(sorted(cuts)))), before)


def _placing(
    letters: Letters, wanted: Sequence[str], before: Sequence[Sequence[int]], run: range, start: int
) -> tuple[list[int] | None, bool]:
    """The position of each word of `run`, and whether it is sure that no others would do.

    The tree's own order is tried first.
    """
    found, starts = None, dict[int, int]()
    # Each is a word to place, its position, and the words that wait with it.
    choices: list[tuple[int | None, int, list[int]]] = [(None, start, list(run))]
    for _ in range(_STEPS_A_WORD * len(run)):
        if not choices:
            break
        placed, position, waiting = choices.pop()
        if placed is not None:
            starts[placed] = position
            position += len(wanted[placed])
            waiting = [word for word in waiting if word != placed]
        if not waiting:
            if found:
                return found, False
            found = [starts[word] for word in run]
        for word in reversed(waiting):
            is_spelt = letters.has(wanted[word], position) if wanted[word] else word == waiting[0]
            if is_spelt and not any(x in waiting for x in before[word]):
                choices.append((word, position, waiting))
    return found, not choices

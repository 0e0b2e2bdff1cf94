"""Functions on the core's flat arrays of trees: their rows, words and tags."""

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import count, notice
from dtk.trees.tree import unescape

_BATCH_NODES = 2**21
_FUNCTION_TAGS = re.compile(r"^([^-=]+)[-=].+")  # -NONE- and -LRB- start with a hyphen, and stay


def restored_forest(state: tuple[Any, ...]) -> core.Forest:
    """Makes the forest whose `__getstate__` gave this plain state."""
    forest = core.Forest.__new__(core.Forest)
    forest.__setstate__(state)
    return forest


def take(forest: core.Forest, rows: Sequence[int]) -> core.Forest:
    taken = core.Forest()
    taken.extend(forest, rows)
    return taken


def even_sample(forest: core.Forest, most: int) -> core.Forest:
    """Takes at most so many rows, at even steps."""
    return take(forest, range(0, len(forest), 1 + len(forest) // most))


def siblings(sizes: Sequence[int], nodes: range) -> Iterator[int]:
    """Yields the roots of the subtrees that fill `nodes`, given each node's size in preorder."""
    node = nodes.start
    while node < nodes.stop:
        yield node
        node += sizes[node]


def batches_of(forest: core.Forest) -> Iterator[tuple[range, core.Forest]]:
    """Cuts a forest into rows and their copy, whose sparse vectors take tens of megabytes."""
    size = 1 + _BATCH_NODES * len(forest) // (1 + forest.node_count())
    for first in range(0, len(forest), size):
        rows = range(len(forest))[first : first + size]
        yield rows, take(forest, rows)


def split_rows(forest: core.Forest) -> tuple[core.Forest, Rows]:
    """Gives each tree a row of its own, and says which row it was in. An empty row stays."""
    _, sizes, starts = forest.arrays()
    nodes = np.diff(starts)
    if (sizes[starts[:-1][nodes > 0]] == nodes[nodes > 0]).all():
        return forest, np.arange(len(forest))
    split, owners = core.Forest(), []
    for rows, batch in batches_of(forest):
        trees, own = _split_batch(batch)
        split.extend(trees)
        owners.append(rows.start + own)
    return split, np.concatenate(owners)


def _split_batch(forest: core.Forest) -> tuple[core.Forest, Rows]:
    """Splits rows in the forest's state, which has a line of brackets for each."""
    text, sources, source_ids, lines, *rest = forest.__getstate__()
    codes = np.frombuffer(bytearray(text.encode()), np.uint8)
    depths = np.cumsum((codes == ord("(")).astype(np.int8) - (codes == ord(")")), dtype=np.int32)
    gaps = np.flatnonzero((depths == 0) & (codes != ord(")")))  # one follows each tree
    ends_row = codes[gaps] == ord("\n")
    owners, codes[gaps] = np.cumsum(ends_row) - ends_row, ord("\n")
    places = (np.array(x)[owners].tolist() for x in (source_ids, lines))
    split = restored_forest((codes.tobytes().decode(), sources, *places, *rest[:1]))
    word_orders, word_starts = rest[2] if rest else {}, split.words()[1]
    for row, order in word_orders.items():
        first, end = np.searchsorted(owners, [row, row + 1])
        cuts = word_starts[first + 1 : end] - word_starts[first]
        for tree, own in enumerate(np.split(order, cuts), first):
            split.set_word_order(tree, np.argsort(np.argsort(own)).tolist())
    return split, owners


def without_function_tags(label: str) -> str:
    return _FUNCTION_TAGS.sub(r"\1", label)


def tag_counts(forest: core.Forest) -> Counter[str]:
    """Counts the labels of the nodes that are not words."""
    tags = np.delete(forest.arrays()[0], forest.words()[0])
    names, (ids, counts) = forest.labels(), np.unique(tags, return_counts=True)
    return Counter({names[i]: n for i, n in zip(ids, counts.tolist(), strict=True)})


def strange_tags(tags: Counter[str], known: Container[str], most: float = 0.5) -> str | None:
    """Names the most common tags that are not `known`, if their share is above `most`."""
    strange = Counter({tag: number for tag, number in tags.items() if tag not in known})
    if strange.total() <= most * tags.total():
        return None
    return ", ".join(tag for tag, _ in strange.most_common(3))


def seems_wordless(forest: core.Forest) -> bool:
    """Whether its leaves are tags: mostly in capitals, and not each alone under a node."""
    (labels, sizes, _), names = forest.arrays(), forest.labels()
    leaves = np.flatnonzero(sizes == 1)
    if forest.centred_rows() or (sizes[leaves - 1] == 2).all():
        return False
    return 2 * sum(names[label].isupper() for label in labels[leaves].tolist()) > len(leaves)


def word_lists(forest: core.Forest) -> list[list[str]]:
    """Lists each row's words in the sentence's order. In a centred row, they are inner nodes."""
    names, (nodes, starts) = forest.labels(), forest.words()
    words = [names[i] for i in forest.arrays()[0][nodes].tolist()]
    return [words[start:end] for start, end in itertools.pairwise(starts.tolist())]


def words_of(forest: core.Forest) -> list[str]:
    """Joins each row's words into one text."""
    return [unescape(" ".join(words)) for words in word_lists(forest)]


def note_unknown_word_order(forest: core.Forest, consequence: str) -> None:
    if rows := forest.rows_without_word_order():
        notice(
            f"{name_row(forest, rows[0])}: its brackets were centred on words already, and those "
            f"do not show the words' order; {consequence}"
        )


def name_row(forest: core.Forest, row: int, first_row: int = 0) -> str:
    """Names a row by its number, and by its place if it has one: 'tree 3 (a.mrg, line 9)'."""
    source, line = forest.origin(row)
    return f"tree {first_row + row}" + (f" ({source} {line})" if source else "")


def zeros_notice(number: int, first: str) -> str:
    return (
        f"zeros for {count(number, 'tree')} with no fragments, such as a failed parse: see {first}"
    )

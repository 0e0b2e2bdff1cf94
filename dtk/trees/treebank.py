"""Many trees, with no Python object for each."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from dtk.base import cached_property, core
from dtk.base.errors import count, notice
from dtk.base.pickling import State, opened, public, stamped
from dtk.trees.carried import Carried, Dicts, Lists, origin_columns
from dtk.trees.tree import Tree, tree_at, unescape

_BATCH_NODES = 2**21


@public("dtk")
class Treebank(Sequence[Tree]):
    """What `dtk.read` returns: an immutable sequence of trees in flat native arrays.

    An integer index gives a `Tree`. A slice, a list of integers or a mask gives a `Treebank`, and
    so does `+`.
    """

    _carried: Carried | None = None
    _examples: int | None = None  # in the input, with those that were skipped

    def __init__(self, forest: core.Forest, errors: dict[int, str] | None = None) -> None:
        if not isinstance(forest, core.Forest):  # torch's pin_memory tries, and then uses a list
            raise TypeError("dtk.read makes a Treebank")
        self._forest, self._errors = forest, errors or {}

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """A list for each name: `file`, `line`, and the input's other columns.

        A row that lacks a name has None there.
        """
        carried = cells_of(self)
        return origin_columns(self._forest, taken=carried) | carried

    @property
    def errors(self) -> dict[int, str]:
        """The message for each bad tree that `on_error` let pass, by its number in the input."""
        return dict(self._errors)

    def __len__(self) -> int:
        return len(self._forest)

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice | Iterable[SupportsIndex]) -> "Treebank": ...
    def __getitem__(self, index: Any) -> "Tree | Treebank":
        rows = range(len(self))
        try:
            if isinstance(index, slice):
                return self._take(rows[index])
            if np.ndim(index) == 0:
                return tree_at(self._forest, rows[operator.index(index)])
            if np.asarray(index).dtype == bool:
                index = np.arange(len(self))[np.asarray(index)]
            return self._take([rows[row] for row in index])
        except IndexError:
            raise IndexError(f"the index does not fit a treebank of {len(self)} trees") from None

    def _take(self, rows: Sequence[int]) -> "Treebank":
        taken = Treebank(take(self._forest, rows))
        taken._carried = self._carried and self._carried.take(rows)
        return taken

    def __add__(self, other: "Treebank") -> "Treebank":
        return concatenated([self, other]) if isinstance(other, Treebank) else NotImplemented

    def __radd__(self, other: object) -> "Treebank":
        """For `sum`, which starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __getstate__(self) -> State:
        state = {
            "forest": self._forest.__getstate__(),
            "errors": self._errors,
            "examples": self._examples,
            "columns": self._carried.lists_to_pickle() if self._carried else {},
        }
        return stamped(state)

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        self._forest = restored_forest(state["forest"])
        self._errors, self._examples = state["errors"], state["examples"]
        self._carried = Carried.of([(len(self), Lists(state["columns"]))])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Treebank):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"<Treebank of {len(self):,} trees>"


def restored_forest(state: tuple[Any, ...]) -> core.Forest:
    """The forest whose `__getstate__` gave this plain state."""
    forest = core.Forest.__new__(core.Forest)
    forest.__setstate__(state)
    return forest


def cells_of(trees: Treebank) -> dict[str, list[Any]]:
    """Its `columns`, less the file and the line."""
    return trees._carried.lists() if trees._carried else {}


def with_cells(forest: core.Forest, cells: Iterable[dict[str, Any]]) -> Treebank:
    """A treebank whose rows have these beside their trees."""
    carried = Carried.of([(len(forest), Dicts(cells))])
    return with_provenance(Treebank(forest), carried, len(forest))


def with_provenance(trees: Treebank, carried: Carried, examples: int) -> Treebank:
    trees._carried, trees._examples = carried, examples
    return trees


def changed(trees: Treebank, change: Callable[[core.Forest], core.Forest]) -> Treebank:
    """The same rows, with other trees in them."""
    result = Treebank(change(trees._forest), trees._errors)
    result._carried, result._examples = trees._carried, trees._examples
    return result


def with_bad_rows(trees: Treebank, messages: dict[int, str], *, skip: bool) -> Treebank:
    """`messages` is by row. The rows count as the examples of a new input."""
    kept = [row for row in range(len(trees)) if not (skip and row in messages)]
    result = trees._take(kept)
    result._errors, result._examples = messages, len(trees)
    return result


def concatenated(banks: Sequence[Treebank]) -> Treebank:
    forest, errors, examples = core.Forest(), dict[int, str](), 0
    for bank in banks:
        forest.extend(bank._forest)
        errors.update((examples + example, text) for example, text in bank._errors.items())
        examples += bank._examples or len(bank)
    parts = [bank._carried or Carried.of([(len(bank), None)]) for bank in banks]
    return with_provenance(Treebank(forest, errors), Carried.joined(parts), examples)


def take(forest: core.Forest, rows: Sequence[int]) -> core.Forest:
    taken = core.Forest()
    taken.extend(forest, rows)
    return taken


def batches_of(forest: core.Forest) -> Iterator[tuple[range, core.Forest]]:
    """Rows and their copy, few enough that their sparse vectors take tens of megabytes."""
    size = 1 + _BATCH_NODES * len(forest) // (1 + forest.node_count())
    for first in range(0, len(forest), size):
        rows = range(len(forest))[first : first + size]
        yield rows, take(forest, rows)


def tag_counts(forest: core.Forest) -> Counter[str]:
    """How many of the nodes that are not words have each label."""
    tags = np.delete(forest.arrays()[0], forest.words()[0])
    names, (ids, counts) = forest.labels(), np.unique(tags, return_counts=True)
    return Counter({names[i]: n for i, n in zip(ids, counts.tolist(), strict=True)})


def strange_tags(tags: Counter[str], known: Container[str], most: float = 0.5) -> str | None:
    """The most common of the tags that are not `known`, if their share is above `most`."""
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
    """Each row's words, in order. In a row that is centred on words, they are inner nodes."""
    names, (nodes, starts) = forest.labels(), forest.words()
    words = [names[i] for i in forest.arrays()[0][nodes].tolist()]
    return [words[start:end] for start, end in itertools.pairwise(starts.tolist())]


def words_of(forest: core.Forest) -> list[str]:
    """Each row's words as one text."""
    return [unescape(" ".join(words)) for words in word_lists(forest)]


def note_unknown_word_order(forest: core.Forest, consequence: str) -> None:
    if rows := forest.rows_without_word_order():
        notice(
            f"{name_row(forest, rows[0])}: its brackets were centred on words already, and those "
            f"do not show the words' order; {consequence}"
        )


def name_row(forest: core.Forest, row: int, first_row: int = 0) -> str:
    """'tree 3', and where it was read if that was a file."""
    source, line = forest.origin(row)
    return f"tree {first_row + row}" + (f" ({source} {line})" if source else "")


def zeros_notice(number: int, first: str) -> str:
    return (
        f"zeros for {count(number, 'tree')} with no fragments, such as a failed parse: see {first}"
    )

"""One tree as a Python object, and its way into and out of a forest's rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from numbers import Number
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.pickling import State, opened, public, stamped

MAX_NODES = 5_000_000  # the core's limit for one example
_NO_MORE = object()
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(" \t\n\r\f\v", "\u00a0"))
_TREE = re.compile(
    r"""\(\s*[^\s()]*\s*\(.*\)\s*\)            # a bracket that starts with another,
      | \((\s*|[^\s()]+\s*)\(.*[^.!?]           # even one that is cut short;
      | \((?![^()]*\)\s*[^\s(])(\S.*\S|\S?)\)  # or words, but no remark before other text
    """,
    re.DOTALL | re.VERBOSE,
)


def composed(text: str) -> str:
    """Gives Unicode's form NFC, in which a word has one spelling however its accents were typed."""
    return normalize("NFC", text)


def escape(label: str) -> str:
    """Makes `label` one token of bracket notation."""
    return composed(label).translate(_ESCAPES)


def unescape(label: str) -> str:
    """Gives what `label` most likely was before it was escaped."""
    return label.replace("-LRB-", "(").replace("-RRB-", ")").replace("\u00a0", " ")


def looks_like_tree(text: str) -> bool:
    """Tells a tree, sound or not, from prose.

    Prose may be in brackets too. But if its words have spaces between, so do its brackets.
    """
    return bool(_TREE.fullmatch(text.strip()))


def add_text(
    forest: core.Forest,
    text: str,
    source: str,
    line: int,
    combine: core.Combine,
    unlabelled: bool = False,
) -> tuple[int, str] | None:
    """Adds one row. If `text` is faulty, adds none and returns the line in it and the cause."""
    try:
        return forest.add(composed(text), source, line, combine, unlabelled)
    except TypeError:  # the core takes UTF-8, which has no lone surrogates
        return 1, "the text is not valid Unicode"


class Printed(NamedTuple):
    """A row in brackets, with what those cannot say of its words. See csrc/forest.hpp."""

    text: str
    # One for each node, if the row is centred on words. Only a word's place is 0 or more.
    marks: NDArray[np.int32] | None = None
    # Each leaf's place in the sentence, if the leaves are out of order.
    order: Sequence[int] = ()


def print_row(forest: core.Forest, row: int) -> Printed:
    return Printed(forest.print(row), forest.marks(row), forest.word_order(row))


def add_printed(
    forest: core.Forest, printed: Printed, source: str, line: int, combine: core.Combine
) -> tuple[int, str] | None:
    """Adds one row with its marks or its order, or returns the fault as `add_text` does."""
    if fault := add_text(forest, printed.text, source, line, combine):
        return fault
    if printed.marks is not None:
        forest.mark_last_row(printed.marks)
    elif printed.order:
        forest.set_word_order(len(forest) - 1, printed.order)
    return None


def _forest_of(printed: Printed, combine: core.Combine = core.Combine.sum) -> core.Forest:
    forest = core.Forest()
    if fault := add_printed(forest, printed, "", 0, combine):
        raise InputError(fault[1])
    return forest


def side_by_side(parts: Iterable[Printed]) -> Printed:
    """Makes one example of several sentences. Each one's words follow those before it."""
    parts = [part for part in parts if part.text]
    text = " ".join(part.text for part in parts)
    if all(part.marks is None for part in parts):
        order: list[int] = []
        for part in parts if any(part.order for part in parts) else ():
            places = part.order or range(len(_forest_of(part).words()[0]))
            order += [len(order) + place for place in places]
        return Printed(text, None, order)
    joined, words_before = [], 0
    for part in parts:
        if part.marks is not None:
            joined.append(np.where(part.marks < 0, part.marks, part.marks + words_before))
            words_before = max(words_before, int(joined[-1].max()) + 1)
        elif part.text != "()":
            raise InputError("the example mixes trees that are centred on words with others")
    return Printed(text, np.concatenate(joined))


@public("dtk")
class Tree:
    """An immutable ordered tree of string labels. A node with no children is a word.

    >>> tree = Tree.parse("(NP (DT the) (NN chef))")
    >>> tree.label, [child.label for child in tree.children]
    ('NP', ['DT', 'NN'])
    >>> tree == Tree("NP", [Tree("DT", ["the"]), Tree("NN", ["chef"])])
    True

    Brackets in a label become -LRB- and -RRB-, ASCII white space becomes U+00A0, and accents are
    composed. The empty label marks a row that is not one tree: a failed parse has no children, and
    a summed example has its sentences.

    Where a dependency tree's arcs cross, its leaves are out of order. With `dependencies="words"`,
    its words are inner nodes. Such a tree and its subtrees know their words and the sentence's
    order, but their text does not, and equality compares only the text.
    """

    # A tree has its text, or its label and children; each is worked out from the other when needed.
    __slots__ = ("_children", "_label", "_marks", "_order", "_text")
    _label: str
    _children: "tuple[Tree, ...] | None"
    _text: str | None
    _marks: NDArray[np.int32] | None
    _order: NDArray[np.int32] | None  # as in Printed, but a subtree's places may have gaps

    def __init__(self, label: str, children: "Iterable[Tree | str]" = ()) -> None:
        if not isinstance(label, str):
            raise InputError(f"a label must be a string, not {label!r}")
        if isinstance(children, str | Tree):
            raise InputError(f"the children of {label!r} must be a list of trees and words")
        self._label, self._text, self._marks, self._order = escape(label), None, None, None
        self._children = tuple(c if isinstance(c, Tree) else Tree(c) for c in children)
        is_ordered = False
        for child in self._children:
            if not child.label:
                raise InputError(f"a child of {label!r} has an empty label")
            is_ordered |= child._order is not None
        if is_ordered:
            parts = (print_tree(child)._replace(marks=None) for child in self._children)
            self._order = np.array(side_by_side(parts).order, np.int32)
        if not label and len(self._children) == 1:
            self._label, self._children = self._children[0].label, self._children[0].children

    @classmethod
    def parse(cls, text: str) -> "Tree":
        """Reads one tree from `text`, which is in brackets."""
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"expected a tree in brackets, not {text!r}")
        forest = core.Forest()
        if fault := add_text(forest, text, "", 0, core.Combine.refuse):
            raise InputError(f"line {fault[0]}: {fault[1]}")
        return from_printed(forest.print(0))

    @classmethod
    def from_object(
        cls,
        root: object,
        *,
        label: Callable[[Any], str | float],
        children: Callable[[Any], Iterable[object] | None],
    ) -> "Tree":
        """Converts any tree, given how to read one of its nodes.

        >>> root = {"op": "+", "args": [{"op": "x"}, {"op": 1}]}
        >>> print(Tree.from_object(root, label=lambda n: n["op"], children=lambda n: n.get("args")))
        (+ x 1)

        Args:
            root: the top node.
            label: gives a node's label, as a string or a number.
            children: gives a node's children in order. For a leaf it gives none, or None.

        Raises:
            InputError: if a function gives anything else, or the nodes form a cycle.
        """
        if not (callable(label) and callable(children)):
            raise InputError("label and children must be functions that take a node")

        def parts_of(node: object) -> Parts:
            name, below = label(node), children(node)
            if not isinstance(name, str | Number):
                raise InputError(f"a label must be a string or a number, not {type(name).__name__}")
            if below is None:
                return Parts(name)
            if isinstance(below, str | bytes | set | frozenset) or not isinstance(below, Iterable):
                kind = type(below).__name__
                raise InputError(f"the children of {name!r} must be nodes in order, not {kind}")
            return Parts(name, below)

        return tree_at(_forest_of(Printed(print_nested(root, parts_of)), core.Combine.refuse), 0)

    @property
    def label(self) -> str:
        """The root's tag, or the word itself."""
        if self._children is None:
            self._expand()
        return self._label

    @property
    def children(self) -> "tuple[Tree, ...]":
        """The subtrees below the root, in order. A word has none."""
        return self._expand() if self._children is None else self._children

    @property
    def words(self) -> list[str]:
        """The words in the sentence's order: the leaves, unless the tree is centred on words."""
        if self._marks is not None or self._order is not None:
            forest = _forest_of(print_tree(self))
            labels, ids = forest.labels(), forest.nodes(0)[0]
            return [labels[ids[node]] for node in forest.words()[0].tolist()]
        words = []
        stack = [self]
        while stack:
            node = stack.pop()
            if node.children:
                stack.extend(reversed(node.children))
            elif node.label:
                words.append(node.label)
        return words

    def _expand(self) -> "tuple[Tree, ...]":
        forest, marks, order = _forest_of(Printed(str(self))), self._marks, self._order
        labels, (ids, sizes) = forest.labels(), forest.nodes(0)
        leaves_before = [] if order is None else [0, *accumulate(size == 1 for size in sizes)]
        # Going backwards, the finished subtrees lie on the stack with the leftmost on top.
        stack: list[tuple[int, Tree]] = []
        for node in reversed(range(len(ids))):
            children, end = [], node + sizes[node]
            while stack and stack[-1][0] < end:
                children.append(stack.pop()[1])
            tree = Tree.__new__(Tree)
            tree._label, tree._children, tree._text = labels[ids[node]], tuple(children), None
            tree._marks = None if marks is None else marks[node:end]
            tree._order = None if order is None else order[leaves_before[node] : leaves_before[end]]
            stack.append((node, tree))
        tops = tuple(top for _, top in reversed(stack))
        self._label, self._children = (tree.label, tree.children) if len(tops) == 1 else ("", tops)
        return self._children

    def __str__(self) -> str:
        if self._text is None:
            self._text = self._print()
        return self._text

    def _print(self) -> str:
        if not self.children:
            return f"({self.label})"
        if not self.label:
            return " ".join(map(str, self.children))
        parts: list[str] = []
        stack: list[Tree | None] = [self]
        while stack:
            node = stack.pop()
            if node is None:
                parts.append(")")
            elif node.children:
                parts.append(" (" + node.label)
                stack.append(None)
                stack.extend(reversed(node.children))
            else:
                parts.append(" " + node.label)
        return "".join(parts)[1:]

    def __repr__(self) -> str:
        text = str(self)
        return f"<Tree {text if len(text) <= 200 else text[:200] + '…'}>"

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Tree) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __getstate__(self) -> State:
        text, marks, order = print_tree(self)
        listed = None if marks is None else marks.tolist()
        return stamped({"text": text, "marks": listed, "order": order})

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        self._set_printed(state["text"], state["marks"], state.get("order", ()))

    def _set_printed(self, text: str, marks: ArrayLike | None, order: Sequence[int]) -> "Tree":
        self._children, self._text = None, text
        self._marks = None if marks is None else np.asarray(marks, np.int32)
        self._order = np.array(order, np.int32) if order else None
        return self


def from_printed(text: str, marks: ArrayLike | None = None, _arcs_cross: bool = False) -> Tree:
    """Makes the tree that printed as `text`. Old pickles call it, and hold no order of leaves."""
    return Tree.__new__(Tree)._set_printed(text, marks, ())


def tree_at(forest: core.Forest, row: int) -> Tree:
    return Tree.__new__(Tree)._set_printed(*print_row(forest, row))


def print_tree(tree: Tree) -> Printed:
    order = () if tree._order is None else tree._order.argsort().argsort().tolist()
    return Printed(str(tree), tree._marks, order)


class Parts(NamedTuple):
    """A node's label and children. It is also a node itself, where the source has no object."""

    label: object
    children: Iterable[Any] = ()


def print_nested(root: object, parts_of: Callable[[Any], tuple[object, Iterable[Any]]]) -> str:
    """Prints any nested objects in brackets. `parts_of` gives a node's label and children."""
    # From the root down, by each node's identity: the children still to visit, the label, and the
    # node itself, which is held so that no other object can take its id.
    path: dict[object, tuple[Iterator[Any], str, object]] = {}
    node, parent, pieces = root, "", []
    for _ in range(MAX_NODES):
        name, children = node if isinstance(node, Parts) else parts_of(node)
        label = "" if name is None else str(name)
        if path and not label:
            raise InputError(f"a child of {parent[:60]!r} has an empty label")
        # The nodes of a graph are often numbers or names, and then two that are equal are one.
        identity: object = (node,) if type(node) in (int, str) else id(node)
        if identity in path:
            raise InputError(f"the nodes form a cycle: {label[:60]!r} is its own descendant")
        path[identity] = iter(children), label, node
        text, may_be_bare = escape(label), parent != ""  # a word below a label needs no brackets
        pieces.append((" (" if may_be_bare else "(") + text)
        while path:
            remaining, parent, _held = next(reversed(path.values()))
            if (node := next(remaining, _NO_MORE)) is not _NO_MORE:
                break
            path.popitem()
            if may_be_bare:
                pieces[-1], may_be_bare = " " + text, False
            else:
                pieces.append(")")
        if not path:
            return "".join(pieces)
    # A cycle gets here if its nodes are new objects each time round.
    raise InputError(f"the tree has more than the limit of {MAX_NODES} nodes, or has a cycle")

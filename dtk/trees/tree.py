"""One tree as a Python object."""

import re
from collections.abc import Callable, Iterable
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.pickling import State, opened, public, stamped
from dtk.trees.printed import Marks, Printed
from dtk.trees.walk import Parts, walk

_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(" \t\n\r\f\v", "\u00a0"))
_TREE = re.compile(
    r"""\(\s*[^\s()]*\s*\(.*\)\s*\)            # a bracket that starts with another,
      | \((\s*|[^\s()]+\s*)\(.*[^.!?]           # even one that is cut short;
      | \((?![^()]*\)\s*[^\s(])(\S.*\S|\S?)\)  # or words, but no remark before other text
    """,
    re.DOTALL | re.VERBOSE,
)


def escape(label: str) -> str:
    """`label` as one token of bracket notation."""
    return label.translate(_ESCAPES)


def unescape(label: str) -> str:
    """What `label` most likely was before it was escaped."""
    return label.replace("-LRB-", "(").replace("-RRB-", ")").replace("\u00a0", " ")


def looks_like_tree(text: str) -> bool:
    """The one rule that tells a tree, sound or not, from prose.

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
    """Add one row. If `text` is faulty, add none and return the line within it and the cause."""
    try:
        return forest.add(text, source, line, combine, unlabelled)
    except TypeError:  # the core takes UTF-8, which has no lone surrogates
        return 1, "the text is not valid Unicode"


@public("dtk")
class Tree:
    """An immutable ordered tree of string labels. A node with no children is a word.

    >>> tree = Tree.parse("(NP (DT the) (NN chef))")
    >>> tree.label, [child.label for child in tree.children]
    ('NP', ['DT', 'NN'])
    >>> tree == Tree("NP", [Tree("DT", ["the"]), Tree("NN", ["chef"])])
    True

    Brackets in a label become -LRB- and -RRB-, and ASCII white space becomes U+00A0. The empty
    label marks a row that is not one tree: a failed parse has no children, and a summed example has
    its sentences.

    A tree that was read with `dependencies="words"` has its words at inner nodes. It and its
    subtrees know which those are, but its text does not, and equality compares only the text.
    """

    # A tree has its text, or its label and children; each is worked out from the other when needed.
    __slots__ = ("_children", "_is_reordered", "_label", "_marks", "_text")
    _label: str
    _children: "tuple[Tree, ...] | None"
    _text: str | None
    _marks: Marks | None
    _is_reordered: bool

    def __init__(self, label: str, children: "Iterable[Tree | str]" = ()) -> None:
        if not isinstance(label, str):
            raise InputError(f"a label must be a string, not {label!r}")
        if isinstance(children, str | Tree):
            raise InputError(f"the children of {label!r} must be a list of trees and words")
        self._label, self._text, self._marks = escape(label), None, None
        self._is_reordered = False
        self._children = tuple(c if isinstance(c, Tree) else Tree(c) for c in children)
        if not all(child.label for child in self._children):
            raise InputError(f"a child of {label!r} has an empty label")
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
        """Convert any tree, given how to read one of its nodes.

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

        forest = core.Forest()
        if fault := add_text(forest, print_nested(root, parts_of), "", 0, core.Combine.refuse):
            raise InputError(fault[1])
        return from_printed(forest.print(0))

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
        """The words in order: the leaves, unless the tree is centred on its words."""
        if self._marks is not None:
            forest = self._forest()
            forest.mark_last_row(self._marks)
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

    def _forest(self) -> core.Forest:
        forest = core.Forest()
        if fault := add_text(forest, str(self), "", 0, core.Combine.sum):
            raise InputError(fault[1])
        return forest

    def _expand(self) -> "tuple[Tree, ...]":
        forest, marks = self._forest(), self._marks
        labels = forest.labels()
        ids, sizes = forest.nodes(0)
        # Going backwards, the finished subtrees lie on the stack with the leftmost on top.
        stack: list[tuple[int, Tree]] = []
        for node in reversed(range(len(ids))):
            children = []
            while stack and stack[-1][0] < node + sizes[node]:
                children.append(stack.pop()[1])
            tree = Tree.__new__(Tree)
            tree._label, tree._children, tree._text = labels[ids[node]], tuple(children), None
            tree._marks = None if marks is None else marks[node : node + sizes[node]]
            tree._is_reordered = False
            stack.append((node, tree))
        whole = Tree("", [tree for _, tree in reversed(stack)])
        self._label, self._children = whole.label, whole.children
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
        marks = None if self._marks is None else self._marks.tolist()
        return stamped({"text": str(self), "marks": marks, "is_reordered": self._is_reordered})

    def __setstate__(self, state: State) -> None:
        self._set_printed(**opened(self, state))

    def _set_printed(self, text: str, marks: ArrayLike | None, is_reordered: bool) -> None:
        self._children, self._text, self._is_reordered = None, text, is_reordered
        self._marks = None if marks is None else np.asarray(marks, np.int32)


def from_printed(text: str, marks: ArrayLike | None = None, is_reordered: bool = False) -> Tree:
    """Makes the tree that printed as `text`. Old pickles of trees call it by this name."""
    tree = Tree.__new__(Tree)
    tree._set_printed(text, marks, is_reordered)
    return tree


def print_tree(tree: Tree) -> Printed:
    return Printed(str(tree), tree._marks, tree._is_reordered)


def tree_at(forest: core.Forest, row: int) -> Tree:
    return from_printed(forest.print(row), forest.marks(row), forest.is_reordered(row))


def print_nested(root: object, parts_of: Callable[[Any], tuple[object, Iterable[Any]]]) -> str:
    """Any tree in brackets. `parts_of` gives a node's label and its children."""
    return "".join(")" if label is None else "(" + escape(label) for label in walk(root, parts_of))

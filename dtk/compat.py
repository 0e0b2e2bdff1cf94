"""kerMIT's and pyDTK's names, so that moving to dtk is a change of import.

>>> tree = Tree(string="(NP (DT the) (NN chef))")
>>> DT(dimension=512, LAMBDA=0.4, operation=fast_shuffled_convolution).dt(tree).shape
(512,)

The names in `__all__` are the public interface.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dtk.base.arrays import Floats
from dtk.base.errors import InputError
from dtk.base.settings import check_choice, check_decay
from dtk.encoding.convolution import shuffled_convolution
from dtk.encoding.encoder import Encoder
from dtk.encoding.exact_kernel import tree_kernel
from dtk.io.reading import as_forest
from dtk.trees.tree import Tree as NativeTree
from dtk.trees.tree import escape, print_nested
from dtk.trees.treebank import Treebank

__all__ = ["DT", "Tree", "TreeKernel", "fast_shuffled_convolution"]


def fast_shuffled_convolution(v: ArrayLike, w: ArrayLike) -> Floats:
    """Binds two vectors as kerMIT does, in float64."""
    return shuffled_convolution(np.asarray(v, np.float64), np.asarray(w, np.float64))


class Tree:
    """A mutable tree. `root` is its label, and `children` is a list, or None for a word."""

    def __init__(
        self, root: Any = None, children: list["Tree"] | None = None, string: str | None = None
    ) -> None:
        self.root, self.children = root, children
        if string is None:
            if root is None:
                raise InputError("a Tree needs root= or string=")
            return
        pending = [(self, NativeTree.parse(string))]
        for copy, node in pending:
            copy.root = node.label
            copy.children = [Tree(child.label) for child in node.children] or None
            pending += zip(copy.children or (), node.children, strict=True)

    @staticmethod
    def fromstring(tree: str) -> "Tree":
        return Tree(string=tree)

    def label(self) -> Any:
        return self.root

    def isTerminal(self) -> bool:
        return not self.children

    def isPreTerminal(self) -> bool:
        return bool(self.children) and all(child.isTerminal() for child in self.children or ())

    def allNodes(self) -> Iterator["Tree"]:
        """Yields every node, in preorder."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children or ())

    @property
    def sentence(self) -> str:
        return " ".join(node.root for node in self.allNodes() if node.isTerminal())

    def __str__(self) -> str:
        return str(_native(self)) if self.children else escape(str(self.root))

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Tree) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))


class DT:
    """The distributed tree encoder, in float64.

    `weighting` is "kermit" for the package since December 2021, or "kermit-2020" for the one before
    it and for pyDTK. `encoder` is the `dtk.Encoder` inside, which is far faster on a batch.
    """

    def __init__(
        self,
        LAMBDA: float = 1.0,
        dimension: int = 4096,
        operation: Callable[..., Any] = fast_shuffled_convolution,
        *,
        weighting: str = "kermit",
    ) -> None:
        if getattr(operation, "__name__", None) != "fast_shuffled_convolution":
            raise InputError(f"operation must be fast_shuffled_convolution, not {operation!r}")
        self.LAMBDA, self.dimension, self.operation = LAMBDA, dimension, fast_shuffled_convolution
        self.weighting = check_choice("weighting", weighting, ("kermit", "kermit-2020"))
        self._encoder = self._as_set()

    def _as_set(self) -> Encoder:
        return Encoder(self.dimension, self.LAMBDA, self.weighting, "convolution", dtype="float64")

    @property
    def encoder(self) -> Encoder:
        if (as_set := self._as_set()) != self._encoder:  # kerMIT lets its settings be assigned
            self._encoder = as_set
        return self._encoder

    def dt(self, tree: Any) -> Floats:
        """Encodes the tree as the weighted sum of its fragments' vectors."""
        return self.encoder.encode(_native(tree))

    def dtf(self, tree: Any) -> Floats:
        """Encodes the tree as one fragment, with no weight."""
        x = functools.cache(self.distributedVector)
        nodes = [_native(tree)]
        for node in nodes:
            nodes += node.children
        vectors: dict[int, Floats] = {}
        for node in reversed(nodes):
            operands: Sequence[Floats] = [vectors.pop(id(child)) for child in node.children]
            operands = [x("separator"), *operands] if operands else []
            vectors[id(node)] = functools.reduce(self.operation, operands, x(node.label))
        return vectors[id(nodes[0])]

    def kernel(self, a: Any, b: Any) -> float:
        """Estimates the kernel by the dot product of the two trees' vectors."""
        return float(self.dt(a) @ self.dt(b))

    def distributedVector(self, s: str) -> Floats:
        """Gives the random vector of one label."""
        vector: Floats = self.encoder._label_vectors([s])[0]
        return vector

    def cleanCache(self) -> None:
        """Frees the cached vectors."""
        self._encoder = self._as_set()


class TreeKernel:
    """The exact kernel as kerMIT weighs it: `kernel="subset-tree"`, divided by the decay."""

    def __init__(self, LAMBDA: float = 1.0) -> None:
        self.LAMBDA = check_decay(LAMBDA)

    def evaluate(self, a: Any, b: Any) -> float:
        """Computes the kernel of two trees."""
        kernel = tree_kernel(_native(a), _native(b), self.LAMBDA, "subset-tree")
        return float(kernel) / self.LAMBDA


def _native(tree: Any) -> NativeTree:
    """Converts one of this module's trees, one of kerMIT's own, or any that dtk takes."""
    if hasattr(tree, "root") and hasattr(tree, "isTerminal"):
        tree = print_nested(tree, lambda node: (node.root, node.children or ()))
    forest, single = as_forest(tree, combine="join")
    if not single:
        raise InputError("expected one tree; DT.encoder.encode takes many")
    return Treebank(forest)[0]

"""The exact kernel that the vectors estimate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, RangeError
from dtk.base.pickling import public
from dtk.base.settings import DEFAULT_GAP, check_flag, kernel_weights, thread_count
from dtk.io.options import Options
from dtk.io.reading import as_forest, read_trees
from dtk.trees.forests import name_row
from dtk.words.vectors import WordVectors, look_up, without_rows


@public("dtk")
def tree_kernel(
    a: object,
    b: object = None,
    decay: float = 0.4,
    kernel: str = "kermit",
    normalize: bool = False,
    *,
    paired: bool = False,
    threads: int | None = None,
    gap: float = DEFAULT_GAP,
    word_vectors: Any = None,
    **reading: Any,
) -> NDArray[np.float64]:
    """Computes the exact Gram matrix of the trees `a` against the trees `b`, or against themselves.

    >>> float(tree_kernel("(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))", decay=1))
    3.0

    Trees are given as to `Encoder.encode`, and the result has the shape of
    `encode(a) @ encode(b).T`: a single tree has no axis. `normalize` divides by √(K(a,a)·K(b,b));
    a tree with no fragments then gives 0.

    `paired` scores row i of `a` against row i of `b` alone, in time linear in the rows. That is the
    matrix's diagonal, of shape (n,). Two single trees give a number.

    >>> chef, soup = "(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"
    >>> tree_kernel([chef, chef], [chef, soup], decay=1, paired=True).tolist()
    [6.0, 3.0]

    With `word_vectors`, given as to `Encoder`, it is the smoothed kernel: two words that have
    vectors match by their cosine.

    Other keywords are those of `dtk.read` that change trees, and apply to both `a` and `b`.
    `drop_words=True` compares syntax alone:

    >>> float(tree_kernel("(NP (NN chef))", "(NP (NN soup))", normalize=True, drop_words=True))
    1.0
    """
    weights = kernel_weights(kernel, decay, gap)
    normalize, threads = check_flag("normalize", normalize), thread_count(threads)
    paired, sides = check_flag("paired", paired), _read([a] if b is None else [a, b], reading)
    (rows, single_row), (columns, single_column) = sides[0], sides[-1]
    if paired and len(rows) != len(columns):
        raise InputError(
            f"paired=True needs as many rows in a as in b, but a has {len(rows):,} and b has "
            f"{len(columns):,}; leave it out to score each row against all the others"
        )
    gram = np.empty(len(rows) if paired else (len(rows), len(columns)))
    other = None if b is None else columns
    words = None if word_vectors is None else _words(WordVectors.of(word_vectors), rows, other)
    if failure := core.exact_kernel(rows, other, weights, normalize, threads, gram, words, paired):
        row, column, log10 = failure
        raise RangeError(
            f"{name_row(rows, row)} against {name_row(columns, column)}: the kernel is about "
            f"1e{round(log10)}, beyond float64; set normalize=True"
        )
    if paired:
        return gram[0 if single_row and single_column else slice(None)]
    return gram[0 if single_row else slice(None), 0 if single_column else slice(None)]


def _read(sides: list[object], reading: dict[str, Any]) -> list[tuple[core.Forest, bool]]:
    """Reads each argument, and says whether it was a single tree."""
    if not reading:
        return list(map(as_forest, sides))
    options = Options.of_trees(reading)
    read = [read_trees(trees, options) for trees in sides]
    options.check_listed_tags(*(bank._forest for bank, _ in read))
    return [(options.transform(bank._forest), single) for bank, single in read]


def _words(
    vectors: WordVectors, a: core.Forest, b: core.Forest | None
) -> tuple[NDArray[np.float64], Rows]:
    """Finds the words' unit vectors, and the row of each node of `a` and then of `b`, or -1."""
    found, node_rows = look_up(vectors, a)
    if b is not None:
        more, more_rows = look_up(vectors, b)
        node_rows = np.append(node_rows, np.where(more_rows < 0, -1, more_rows + len(found)))
        found = np.vstack([found, more])
    units = found.astype(np.float64)
    norms = np.linalg.norm(units, axis=1)
    units /= np.where(norms > 0, norms, 1)[:, None]
    return units, without_rows(node_rows, norms > 0)

"""The trees that a benchmark runs on: a bounded part of the input, and samples of that part."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dtk.apps.bench.timing import ends_within
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, RangeError, count, held_notices
from dtk.encoding.encoder import Encoder
from dtk.encoding.sparse import AnyEncoder
from dtk.io import paths
from dtk.io.options import Options
from dtk.io.reading import Batches, kept_rows, read_batches
from dtk.trees.tree import Tree, add_text
from dtk.trees.treebank import Treebank, concatenated

# Reading stops at the first of these limits.
_MOST_NODES, _MOST_ROWS, _READING_SECONDS = 2_000_000, 200_000, 5
_OPENING_SECONDS = 0.25  # an input that is slower to give its first tree is not read in each run
_DENSE_BYTES = 128 << 20  # of the vectors that one call returns
_LABEL = re.compile(r"[^ ()]+")


class Workload:
    """Holds the first trees of an input, and runs an encoder on them.

    Attributes:
        trees: all the input's, or as many as the limits allow.
        is_whole: whether they are all.
        why_unread: why runs take the trees from memory, or None if each reads them from the files.
        sizes: the nodes of each row, and one more, so that an empty row counts too.
    """

    def __init__(self, inputs: Sequence[str], options: Options) -> None:
        self._files, self._options = paths.expand(inputs, options), options
        self.names = ["standard input" if x == paths.STDIN else paths.shown_name(x) for x in inputs]
        self.trees, self.is_whole = self._first_trees()
        self.sizes: Rows = np.diff(self.trees._forest.arrays()[2]) + 1
        empty = self.trees._forest.rows_without_fragments()
        self.rows_with_fragments: Rows = np.delete(np.arange(len(self.trees)), empty)
        if not len(self.trees):
            raise InputError(f"{', '.join(self.names)}: the input holds no examples")
        if not len(self.rows_with_fragments):
            where = "it" if self.is_whole else f"its first {count(len(self.trees), 'row')}"
            raise InputError(
                f"{', '.join(self.names)}: there is nothing to time, as no tree in {where} has a "
                "fragment; each is a failed parse or a lone node"
            )
        self.why_unread = None
        if options.parser:
            self.why_unread = "it would time the parser"
        elif not all(map(paths.is_regular, self._files)):
            self.why_unread = "a pipe can be read only once"
        elif not ends_within(_OPENING_SECONDS, lambda: self._read(1, threads=1)):
            self.why_unread = "the input is too slow to open in every run"

    def run(self, encoder: AnyEncoder, rows: int, threads: int) -> None:
        """Reads and encodes the first rows, with a copy of the encoder whose caches are empty."""
        trees = self.trees if self.why_unread else self._read(rows, threads)
        encoder, step = replace(encoder, threads=threads), rows_at_once(encoder)
        for first in range(0, rows, step):
            batch = trees if len(trees) == rows <= step else trees[first : min(first + step, rows)]
            with held_notices(), contextlib.suppress(RangeError):  # raised once all is encoded
                encoder.encode(batch)

    def sample(self, most_rows: int) -> Rows:
        """Picks evenly spaced rows among those with fragments."""
        rows = self.rows_with_fragments
        number = min(most_rows, len(rows))
        return rows[np.arange(number) * len(rows) // number]

    def cut(self, rows: Rows, most_nodes: int) -> Treebank:
        """Copies these rows, each with only its first nodes in preorder."""
        whole, forest = self.trees._forest, core.Forest()
        for row in rows.tolist():
            if self.sizes[row] - 1 <= most_nodes:
                forest.extend(whole, [row])
                continue
            text = whole.print(row)
            *_, last = itertools.islice(_LABEL.finditer(text), most_nodes)
            text = text[: last.end()]
            add_text(
                forest, text + ")" * (text.count("(") - text.count(")")), "", 0, core.Combine.sum
            )
        return Treebank(forest)

    def _batches(self, threads: int) -> Batches:
        batches = read_batches(self._files, self._options, threads, mixes_files=True)
        return kept_rows(batches, self._options)

    def _first_trees(self) -> tuple[Treebank, bool]:
        """Reads up to the limits, and says whether that was all. It waits for a first batch."""
        forests, is_whole = list[core.Forest](), False

        def read_on() -> None:
            nonlocal is_whole
            nodes, rows = sum(x.node_count() for x in forests), sum(map(len, forests))
            for batch in batches:
                if nodes >= _MOST_NODES or rows >= _MOST_ROWS:
                    return
                forests.append(batch._forest)
                nodes, rows = nodes + batch._forest.node_count(), rows + len(batch)
            is_whole = True

        with contextlib.closing(self._batches(threads=1)) as batches:
            forests += [batch._forest for batch in itertools.islice(batches, 1)]
            ends_within(_READING_SECONDS, read_on)
        return concatenated(map(Treebank, forests)), is_whole

    def _read(self, rows: int, threads: int) -> Treebank:
        """Reads the input again, up to the batch that has the last of its first `rows`."""

        def needed() -> Batches:
            left = rows
            for batch in batches:
                yield batch
                if (left := left - len(batch)) <= 0:
                    return

        with held_notices(), contextlib.closing(self._batches(threads)) as batches:
            return concatenated(needed(), uses_up=True)  # as `dtk.read` does


def rows_at_once(encoder: AnyEncoder) -> int:
    """Counts the rows whose vectors may be held together."""
    if not isinstance(encoder, Encoder):
        return _MOST_NODES
    return max(2, _DENSE_BYTES // (encoder.dim * np.dtype(encoder.dtype).itemsize))


def trees_in(row: Tree) -> tuple[Tree, ...]:
    """Lists the trees of a row, which are several if it sums its sentences."""
    return (row,) if row.label else row.children

"""The least time that each method could take on this machine, and how near dtk comes."""

import argparse
import math
import mmap
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

import dtk
from benchmarks import wisdom
from benchmarks.contenders import DIM, Contender, machine, race, read_and_encode_sparse
from dtk.encoding.sparse import occurrences_in
from dtk.io import paths
from dtk.trees.forests import take

VECTOR_BYTES = 4 * DIM


def nodes_of(trees: dtk.Treebank) -> list[dtk.Tree]:
    nodes = list(trees)
    for node in nodes:
        nodes += node.children
    return [node for node in nodes if node.children]


def distinct_ffts(nodes: list[dtk.Tree]) -> int:
    """With a cache that forgets nothing: one for each distinct operand and product."""
    needed: set[Hashable] = set()
    for node in nodes:
        fold = (node.label, *map(str, node.children))
        needed.update((step, node.label) for step in ("label", "head", "left head"))
        for end in range(2, len(fold) + 1):
            needed.update([("product", fold[:end]), ("right", fold[end - 1])])
            if end < len(fold):
                needed.add(("left", fold[:end]))
    return len(needed)


def vectors_moved(nodes: list[dtk.Tree]) -> int:
    """The dense vectors that spectral bindings read and write. Vectors of signs count as free."""

    def is_dense(node: dtk.Tree) -> bool:
        return len(node.children) > 1 or any(child.children for child in node.children)

    # A pass takes four children, and the next reads what it wrote. The last also reads and writes
    # the total.
    return sum(
        2 * math.ceil(len(node.children) / 4) - 1 + sum(map(is_dense, node.children)) + 2
        for node in filter(is_dense, nodes)
    )


def repeated(name: str, action: Callable[[], object], items: int) -> Contender:
    return Contender(name, 1, 100 * items, lambda: [action() for _ in range(100)])


def sparse_limit(treebank: str, trees: dtk.Treebank, rounds: int) -> None:
    """What is left if parsing, listing and hashing are free."""
    encoder, forest = dtk.SparseEncoder(), trees._forest
    files = [Path(file) for file in paths.expand([treebank])]
    rows = (take(forest, [row]) for row in range(len(trees)))
    listed = sum(len(occurrences_in(encoder, row).hashes) for row in rows) / len(trees)
    columns = np.random.default_rng(0).integers(encoder.dim, size=(len(trees), round(listed)))
    columns, scratch = columns.astype(np.int32), np.empty(columns.shape, np.int32)
    stored_bytes = 8 * (forest.node_count() + encoder.encode(trees).nnz)

    def sort() -> None:
        scratch[:] = columns
        scratch.sort(axis=1)

    def fill_new_memory() -> None:
        with mmap.mmap(-1, stored_bytes, mmap.MAP_PRIVATE) as memory:
            np.frombuffer(memory, np.uint8).fill(1)

    parts = {
        "reading the files as text": lambda: [len(file.read_bytes().decode()) for file in files],
        f"sorting {listed:.0f} columns": sort,
        f"writing {stored_bytes / len(trees):.0f} bytes to new memory": fill_new_memory,
        "dtk": lambda: read_and_encode_sparse(treebank, threads=1),
    }
    rates = race([Contender(name, 1, len(trees), run) for name, run in parts.items()], rounds)
    cost = {name: 1e6 / rate for (name, _), rate in rates.items()}
    taken, limit = cost.pop("dtk"), sum(cost.values())
    print(
        f"sparse: {' + '.join(f'{name} {time:.2f}' for name, time in cost.items())} = {limit:.1f}; "
        f"dtk takes {taken:.1f}, so it runs at {limit / taken:.0%} of the limit"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)
    nodes = nodes_of(trees)
    ffts, vectors = distinct_ffts(nodes) / len(trees), vectors_moved(nodes) / len(trees)

    transform = wisdom.stored_plan(DIM, "complex64", "FFTW_FORWARD")
    a, b = np.zeros((2, 8 * DIM), np.float32)  # beyond the first level of cache, within the second

    def encoding(method: str) -> Contender:
        def run() -> object:
            return dtk.Encoder(DIM, method=method, threads=1).encode(
                dtk.read(flags.treebank, threads=1)
            )

        return Contender(method, 1, len(trees), run)

    rates = race(
        [
            repeated("FFT", transform.execute, 1),
            repeated("vector", lambda: np.add(a, b, out=a), 3 * 8),
            Contender("row", 1, len(trees), lambda: np.ones((len(trees), DIM), np.float32)),
            encoding("convolution"),
            encoding("spectral"),
        ],
        flags.rounds,
    )
    cost = {name: 1e6 / rate for (name, _), rate in rates.items()}
    print(f"{machine()}; µs a tree. Writing a row to new memory: {cost['row']:.1f}")
    print(
        f"a vector of {VECTOR_BYTES} bytes moves at {VECTOR_BYTES / cost['vector'] / 1e3:.0f} GB/s"
    )
    for method, number, unit in (("convolution", ffts, "FFT"), ("spectral", vectors, "vector")):
        limit = number * cost[unit] + cost["row"]
        print(
            f"{method}: {number:.1f} {unit}s × {cost[unit]:.2f} + the row = {limit:.0f}; "
            f"dtk takes {cost[method]:.0f}, so it runs at {limit / cost[method]:.0%} of the limit"
        )
    sparse_limit(flags.treebank, trees, flags.rounds)


if __name__ == "__main__":
    main()

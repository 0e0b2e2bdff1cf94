"""`dtk.Index` against the exact scan: recall, the time of a query, and memory.

python -m benchmarks.search gum/ en_ewt-ud-dev.conllu
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dtk
from benchmarks.contenders import even_sample, machine
from benchmarks.corpora import megabytes
from benchmarks.recombined import recombined
from dtk.base.settings import KERNELS

K = 10


def recall(index: dtk.Index, queries: dtk.Treebank, exact: Any) -> tuple[float, float]:
    """A hit counts if it is as good as the exact tenth. Also the largest error of a score."""
    scores, rows = index.search(queries, K)
    true = np.take_along_axis(exact, rows, axis=1)
    tenth = np.sort(exact, axis=1)[:, [-K]]
    return float((true >= tenth - 1e-12).mean()), float(abs(scores - true).max())


def print_recall(path: str) -> None:
    for kernel in KERNELS:
        found = []
        for drop_words in (False, True):
            trees = dtk.read(path, drop_words=drop_words)
            queries = even_sample(trees, 300)
            others = trees[np.arange(len(trees)) % max(1, len(trees) // 300) > 0]
            for decay in (0.4, 0.8):
                exact = dtk.tree_kernel(queries, others, decay, kernel, normalize=True)
                found.append(recall(dtk.Index(others, decay, kernel), queries, exact))
        recalls, errors = zip(*found, strict=True)
        shown = " ".join(f"{value:.4f}" for value in recalls)
        print(f"{Path(path).name:24} {kernel:13} {shown}   {max(errors):.0e}")


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def print_speed(source: dtk.Treebank, rows: int, kernel: str, decay: float, folder: Path) -> None:
    """On one thread. The queries are real sentences, which the corpus was not made from."""
    is_query = np.arange(len(source)) % (len(source) // 100) == 0
    queries, trees = source[is_query], dtk.read(list(recombined(source[~is_query], rows)))
    start = time.perf_counter()
    index = dtk.Index(trees, decay, kernel, threads=1)
    print(f"\n{kernel} at {decay}, {rows:,} trees: indexed in {time.perf_counter() - start:.1f} s")
    index.save(folder, overwrite=True)
    opened = dtk.Index.load(folder, threads=1)

    def scan(some: object) -> Any:
        return dtk.tree_kernel(some, trees, decay, kernel, normalize=True, threads=1)

    turns = [[seconds(f, x) for f in (scan, index.search, opened.search)] for x in queries[::5]]
    exact, *ours = map(statistics.median, zip(*turns, strict=True))
    for name, own in zip(("in memory", "memory-mapped"), ours, strict=True):
        print(
            f"one query, {name}: {own * 1e3:.1f} ms against {exact * 1e3:,.0f}, {exact / own:.0f}×"
        )
    exact, own = (seconds(f, queries) / len(queries) for f in (scan, index.search))
    print(f"all at once: {own * 1e3:.1f} ms each against {exact * 1e3:.0f}, {exact / own:.0f}×")
    print(f"recall {recall(index, queries, scan(queries))[0]:.4f}")


def print_memory(source: dtk.Treebank, rows: int, folder: Path) -> None:
    corpus, index = folder / "large.mrg", folder / "large"
    with open(corpus, "w", encoding="utf-8") as file:
        file.writelines(f"{tree}\n" for tree in recombined(source, rows))
    print(f"\n{rows:,} trees, through the command")
    for kernel in ("partial-tree", "kermit"):
        saving = measured("search", corpus, "--kernel", kernel, "--save", index, "--overwrite")
        size = sum(file.stat().st_size for file in index.iterdir())
        print(f"{kernel}: read, indexed and saved in {saving}; {size / 1e9:.2f} GB on disk")
    print(f"a query of the saved index: {measured('search', index, source[0])}")


def measured(*arguments: object) -> str:
    start = time.perf_counter()
    peak = megabytes(*arguments) * 2**20 / 1e9
    return f"{time.perf_counter() - start:.1f} s, with a peak of {peak:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", nargs="+", help="the first is also made into the large ones")
    parser.add_argument("--rows", type=int, default=200_000, help="for speed")
    parser.add_argument("--rows-for-memory", type=int, default=1_000_000)
    flags = parser.parse_args()
    print(machine())
    source = dtk.read(flags.treebanks[0])
    with tempfile.TemporaryDirectory() as folder:
        print_memory(source, flags.rows_for_memory, Path(folder))
        for kernel, decay in (("kermit", 0.4), ("kermit", 0.8), ("partial-tree", 0.4)):
            print_speed(source, flags.rows, kernel, decay, Path(folder, "index"))
    print(
        "\nRecall at decay 0.4 and 0.8, with words and then without; the largest error of a score"
    )
    for path in flags.treebanks:
        print_recall(path)


if __name__ == "__main__":
    main()

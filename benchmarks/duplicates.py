"""Times `dtk.duplicates` beside MinHash on real functions, with their recall of planted copies.

python -m benchmarks.duplicates site-packages/
"""

import argparse
import collections
import itertools
import os
import random
import statistics
import time
from collections.abc import Iterable, Iterator

import datasketch
import numpy as np
import rensa

import dtk
from benchmarks.contenders import machine
from benchmarks.planted import planted_copies
from dtk.trees.forests import word_lists

Pairs = Iterable[tuple[int, int]]

THRESHOLD, GRAM, SLOTS, BANDS = 0.8, 5, 128, 16
_ROWS_AT_ONCE = 200  # so that the 5-grams stay in the cache


def with_dtk(trees: dtk.Treebank) -> Pairs:
    return dtk.duplicates(trees, THRESHOLD, threads=1).pairs


def grams_of(trees: dtk.Treebank) -> Iterator[list[list[str]]]:
    """Gives batches of rows' token 5-grams. Names are hidden, or MinHash would find no copy."""
    for first in range(0, len(trees), 25 * _ROWS_AT_ONCE):
        hidden = dtk.read(trees[first : first + 25 * _ROWS_AT_ONCE], hide_words="content")
        rows = word_lists(hidden._forest)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            yield [
                list(map(" ".join, zip(*(row[i:] for i in range(GRAM)), strict=False)))
                for row in rows[start : start + _ROWS_AT_ONCE]
            ]


def with_rensa(trees: dtk.Treebank) -> Pairs:
    batches = (rensa.RMinHash.from_token_sets(x, SLOTS, seed=0) for x in grams_of(trees))
    sketches, index = [*itertools.chain(*batches)], rensa.RMinHashLSH(THRESHOLD, SLOTS, BANDS)
    index.insert_many(sketches)
    return [(a, b) for b, found in enumerate(index.query_all(sketches)) for a in found if a < b]


def with_datasketch(trees: dtk.Treebank) -> Pairs:
    rows = (list(map(str.encode, row)) for batch in grams_of(trees) for row in batch)
    index, pairs = datasketch.MinHashLSH(num_perm=SLOTS, params=(BANDS, SLOTS // BANDS)), []
    for b, sketch in enumerate(datasketch.MinHash.generator(rows, num_perm=SLOTS)):
        pairs += [(a, b) for a in index.query(sketch)]
        index.insert(b, sketch, check_duplication=False)
    return pairs


def flags_by_rensa(trees: dtk.Treebank) -> list[bool]:
    """Takes rensa's fastest way for whole sets, on 5-grams that NumPy hashes. It gives no pairs."""
    forest = dtk.read(trees, hide_words="content")._forest
    nodes, starts = forest.words()
    codes = np.random.default_rng(0).integers(2**64, size=len(forest.labels()), dtype=np.uint64)
    tokens = codes[forest.arrays()[0][nodes]]
    grams = tokens.copy()
    for i in range(1, GRAM):
        grams *= np.uint64(0x9E3779B97F4A7C15)
        grams[:-i] += tokens[i:]
    grams = np.delete(grams, (starts[1:, None] - np.arange(1, GRAM)).ravel())
    starts = (starts - (GRAM - 1) * np.arange(len(starts))).tolist()
    matrix = rensa.RMinHash.digest_matrix_from_flat_token_hashes(grams, starts, SLOTS, 0)
    index = rensa.RMinHashLSH(THRESHOLD, SLOTS, BANDS)
    return index.query_duplicate_flags_matrix_one_shot(matrix)


def race(trees: dtk.Treebank, planted: set[tuple[int, int]], rounds: int) -> None:
    """Prints each one's median time, and the median of its ratios to dtk's in the same round."""
    jobs = {"dtk": with_dtk, "rensa": with_rensa, "datasketch": with_datasketch}
    jobs["rensa, flags only"] = flags_by_rensa
    times, found = {name: [] for name in jobs}, {}
    for _, (name, job) in itertools.product(range(rounds), jobs.items()):
        start = time.perf_counter()
        result = job(trees)
        times[name].append(time.perf_counter() - start)
        if job is not flags_by_rensa:
            pairs = {*map(tuple, np.asarray(result).tolist())}
            found[name] = f"{len(pairs):,} pairs | {len(pairs & planted) / len(planted):.1%}"
            del pairs
        del result
    for name, own in times.items():
        ratio = statistics.median(a / b for a, b in zip(own, times["dtk"], strict=True))
        print(f"| {name} | {statistics.median(own):.1f} s | {ratio:.1f} | {found.get(name, '')} |")


def by_default(trees: dtk.Treebank, planted: set[tuple[int, int]], shown: int) -> None:
    """Prints the recall at the default threshold, and some of the other pairs to look at."""
    found, first_copy = dtk.duplicates(trees), len(trees) - len(planted)
    scores = dict(zip(map(tuple, found.pairs.tolist()), found.scores.tolist(), strict=True))
    print(f"{found}, and {len(planted & scores.keys()) / len(planted):.1%} of the planted copies")
    by_group = collections.defaultdict(list)  # or one generated file would have most of the pairs
    for pair in (pair for pair in scores if pair[1] < first_copy):
        by_group[found.groups[pair[0]]].append(pair)
    chooser = random.Random(0)
    for pair in map(chooser.choice, chooser.sample([*by_group.values()], shown)):
        columns = trees[list(pair)].columns
        print(f"\n===== {scores[pair]:.3f}")
        for file, line, source in zip(*map(columns.get, ("file", "line", "source")), strict=True):
            print(f"----- {file}:{line}\n{source}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="folders of code, some of it in Python")
    parser.add_argument("--functions", type=int, default=100_000)
    parser.add_argument("--copies", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--show", type=int, default=0, help="print a pair from so many groups")
    flags = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    trees = dtk.read(flags.sources, format="code")[: flags.functions - flags.copies]
    rows, copies = planted_copies(trees, flags.copies, seed=0)
    planted = {(row, len(trees) + number) for number, row in enumerate(rows)}
    trees += copies
    print(f"{machine()}\n{len(trees):,} functions, of {trees._forest.node_count():,} nodes")
    if flags.rounds:
        race(trees, planted, flags.rounds)
    by_default(trees, planted, flags.show)


if __name__ == "__main__":
    main()

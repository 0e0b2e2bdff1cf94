"""Time `dtk.heat` against encoding, on a treebank's sentences that are nearest to 100 words."""

import argparse
import functools
import time

import numpy as np

import dtk
from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM
from dtk.encoding.encoder import METHODS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--sentences", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=15)
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)
    lengths = np.array([sum(t[0] != "(" for t in str(tree).split()) for tree in trees])
    rows = np.argsort(np.abs(lengths - 100))[: flags.sentences]
    direction = np.random.default_rng(0).normal(size=DIM)
    print(f"{lengths[rows].min()} to {lengths[rows].max()} words; {contenders.machine()}")
    for method in METHODS:
        times = np.empty((flags.rounds, 2))
        for lap in times:
            # A new encoder, so that neither finds the sentence in a cache; both start on another.
            encoder = dtk.Encoder(DIM, DECAY, method=method, threads=1)
            heat = functools.partial(dtk.heat, encoder, direction=direction)
            for column, run in enumerate((encoder.encode, heat)):
                run(trees[int(lengths.argmax())])
                chosen = [trees[int(row)] for row in rows if row != lengths.argmax()]
                start = time.perf_counter()
                for tree in chosen:
                    run(tree)
                lap[column] = (time.perf_counter() - start) / len(chosen)
        encoding, heating = 1000 * np.median(times, axis=0)
        ratio = np.median(times[:, 1] / times[:, 0])
        print(f"{method}: encoding {encoding:.2f} ms, heat {heating:.2f} ms, {ratio:.1f} times")


if __name__ == "__main__":
    main()

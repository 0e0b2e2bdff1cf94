"""How the time of encoding grows with dim and with the size of a tree, on one thread."""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import dtk
from benchmarks.contenders import DIM, Contender, machine, race
from dtk.encoding.encoder import METHODS

DIMS = (256, 512, 1024, 2048, 4000, 8192, 16384)
JOINED = (1, 3, 10, 30)  # sentences under one root
TREES = 1500


def contender(method: str, name: object, dim: int, trees: dtk.Treebank, items: int) -> Contender:
    def run() -> object:
        return dtk.Encoder(dim, method=method, normalize=True, threads=1).encode(trees)

    return Contender(f"{method} {name}", 1, items, run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    parser.add_argument("--plot", default="docs/images/throughput.png")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)[:TREES]
    nodes = trees._forest.node_count()
    run = functools.partial(race, rounds=flags.rounds)

    def joined(size: int) -> dtk.Treebank:
        rows = [list(trees[start : start + size]) for start in range(0, len(trees), size)]
        return dtk.read(rows, combine="join")

    print(f"{len(trees)} trees, {nodes:,} nodes; {machine()}")
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for method in METHODS:
        rates = list(run([contender(method, dim, dim, trees, len(trees)) for dim in DIMS]).values())
        print(
            method,
            "trees/s by dim:",
            *(f"{d}: {r:,.0f};" for d, r in zip(DIMS, rates, strict=True)),
        )
        slope = -np.polyfit(np.log(DIMS[2:]), np.log(rates[2:]), 1)[0]
        print(f"  time grows as dim^{slope:.2f} from {DIMS[2]} to {DIMS[-1]}")
        axes[0].loglog(DIMS, rates, "o-", label=method)

        sizes = [nodes * size / len(trees) for size in JOINED]
        rates = list(run([contender(method, n, DIM, joined(n), nodes) for n in JOINED]).values())
        slope = 1 - np.polyfit(np.log(sizes), np.log(rates), 1)[0]
        print(f"  time grows as nodes^{slope:.2f} from {sizes[0]:.0f} to {sizes[-1]:.0f} a tree")
        axes[1].loglog(sizes, np.divide(sizes, rates) * 1e3, "o-", label=method)
    axes[0].set(xlabel="dim", ylabel="trees a second")
    axes[0].set_xticks(DIMS, map(str, DIMS), fontsize=8)
    axes[0].set_xticks([], minor=True)
    axes[1].set(xlabel=f"nodes in a tree, at dim {DIM}", ylabel="milliseconds a tree")
    axes[0].legend()
    figure.savefig(flags.plot, dpi=110)


if __name__ == "__main__":
    main()

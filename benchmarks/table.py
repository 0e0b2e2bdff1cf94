"""Print one table of speed ratios, all taken in this run."""

import argparse

import numpy as np

from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM, KERMIT, PLAIN, SPARSE, SPARSE_PROCESSES, TUNED, laps


def ratio(rates: list[float], others: list[float]) -> float:
    """Taken round by round, since a shared machine's speed drifts between rounds."""
    return float(np.median(np.divide(rates, others)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--threads", type=int, default=2, help="the count to compare with one")
    parser.add_argument("--rounds", type=int, default=9)
    flags = parser.parse_args()
    threads = sorted({1, flags.threads})

    with contenders.separate_processes(flags.treebank, flags.threads) as processes:
        trees = laps([*contenders.encoders(flags.treebank, threads), processes], flags.rounds)
    pairs = laps(list(contenders.convolutions(threads)), flags.rounds)
    print(f"{flags.treebank}: dim {DIM}, decay {DECAY}, median of {flags.rounds} rounds")
    print(f"{contenders.machine()}\n")
    baselines = {"plain": PLAIN, "tuned": TUNED}
    if (KERMIT, 1) in trees:
        baselines = {"kerMIT": KERMIT} | baselines
    headings = "".join(f"{f'× {name}':>10}" for name in baselines)
    print(f"{'':26} threads  per second{headings}  × best FFT  × 1 thread")
    for (name, count), rates in (trees | pairs).items():
        if (name, count) in trees:
            ratios = (ratio(rates, trees[baseline, 1]) for baseline in baselines.values())
            cells = "".join(f"{value:10.2f}" for value in ratios) + " " * 12
        else:
            library = max(pairs["scipy.fft", count], pairs["torch.fft", count], key=sum)
            cells = " " * len(headings) + f"{ratio(rates, library):12.2f}"
        alone = (trees | pairs)[SPARSE if name == SPARSE_PROCESSES else name, 1]
        scaling = f"{ratio(rates, alone):12.2f}" if count > 1 else ""
        print(f"{name:26}{count:8}{np.median(rates):12,.0f}{cells}{scaling}".rstrip())
    share = ratio(trees[SPARSE, flags.threads], trees[SPARSE_PROCESSES, flags.threads])
    print(f"\n{SPARSE}: {flags.threads} threads give {share:.2f} of as many separate processes")


if __name__ == "__main__":
    main()

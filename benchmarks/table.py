"""Print the table of `dtk bench` with the outside peers in it, and one of shuffled convolutions."""

import argparse
import statistics

from benchmarks import contenders
from benchmarks.contenders import ENCODERS, RUN_SECONDS, SPARSE_PROCESSES
from dtk.apps.bench.measure import benchmark
from dtk.apps.bench.report import summary
from dtk.apps.bench.timing import laps, ratio
from dtk.base.terminal import aligned
from dtk.storage.manifest import SPARSE
from dtk.storage.writing import show


def show_encoders(treebank: str, threads: list[int], rounds: int) -> None:
    work, most = contenders.workload(treebank), threads[-1]
    baselines, seconds = list(contenders.baselines(work)), rounds * 4 * RUN_SECONDS
    with contenders.separate_processes(treebank, most) as processes:
        peers = {"baselines": baselines, "others": [processes]}
        record = benchmark(work, ENCODERS, threads, seconds, rounds=rounds, turn_seconds=1, **peers)
    show(summary(record))
    rates = {(x["name"], x["threads"]): x["rounds"] for x in record["results"]}
    share = ratio(rates[SPARSE, most], rates[SPARSE_PROCESSES, most])
    show(f"Sparse on {most} threads gives {share:.2f} of as many separate processes.")


def show_convolutions(threads: list[int], rounds: int) -> None:
    pairs = laps(list(contenders.convolutions(threads)), rounds)
    rows = [["", "threads", "pairs/s", "× best FFT", "× 1 thread"]]
    for (name, count), rates in pairs.items():
        library = max(pairs["scipy.fft", count], pairs["torch.fft", count], key=sum)
        ratios = (f"{ratio(rates, others):.2f}" for others in (library, pairs[name, 1]))
        rows.append([name, str(count), f"{statistics.median(rates):,.0f}", *ratios])
    show(f"\n{aligned(rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--threads", type=int, default=2, help="the count to compare with one")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=["encoders", "convolutions"], help="print one table")
    flags = parser.parse_args()
    threads = sorted({1, flags.threads})
    if flags.only != "convolutions":
        show_encoders(flags.treebank, threads, flags.rounds)
    if flags.only != "encoders":
        show_convolutions(threads, flags.rounds)


if __name__ == "__main__":
    main()

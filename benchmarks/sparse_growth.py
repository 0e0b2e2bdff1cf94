"""How the sparse encoder's time and memory grow with the size of one tree, at decay 1 (Linux)."""

import argparse
import math
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dtk
from benchmarks.contenders import machine
from dtk.base.settings import KERNELS

SIZES = {"chain": 100_000, "flat node": 10_000, "review": 200}
TIMES_LARGER, ROUNDS = 10, 3


def tree_of(shape: str, size: int, treebank: str) -> dtk.Treebank:
    if shape == "chain":
        return dtk.read(["".join(f"(A{i} " for i in range(size)) + "w" + ")" * size])
    if shape == "flat node":
        return dtk.read([[f"(T w{i})" for i in range(size)]], combine="join")
    return dtk.read([list(dtk.read(treebank)[:size])], combine="join")


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def cost(kernel: str, tree: dtk.Treebank) -> tuple[float, float]:
    """Milliseconds and megabytes. In a new process, no size finds its memory ready for it."""
    warnings.filterwarnings("ignore", ".*an unreliable vector", dtk.InputWarning)
    encoder = dtk.SparseEncoder(decay=1, kernel=kernel, normalize=True, threads=1)
    encoder.encode("(A b)")  # loads SciPy
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    encoder.encode(tree)
    return 1e3 * (time.perf_counter() - start), megabytes("VmHWM") - before


def least_cost(kernel: str, tree: dtk.Treebank) -> tuple[float, float]:
    costs = []
    for _ in range(ROUNDS):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            costs.append(pool.submit(cost, kernel, tree).result())
    return min(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", help="at least 2,000 sentences, for the reviews")
    treebank = parser.parse_args().treebank
    print(f"{machine()}; at each size, and at {TIMES_LARGER} times that")
    for shape, size in SIZES.items():
        trees = [tree_of(shape, n, treebank) for n in (size, TIMES_LARGER * size)]
        for kernel in KERNELS:
            (small, small_memory), (large, large_memory) = (least_cost(kernel, x) for x in trees)
            print(
                f"{shape} of {size:,}, {kernel}: {small:.1f} and {large:.0f} ms "
                f"(power {math.log(large / small, TIMES_LARGER):.2f}), "
                f"{small_memory:.0f} and {large_memory:.0f} MB"
            )


if __name__ == "__main__":
    main()

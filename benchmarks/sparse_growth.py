"""How the sparse encoder's time and memory grow with the size of one tree, at decay 1 (Linux)."""

import argparse
import functools
import math
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dtk
from benchmarks.contenders import Contender, machine, race
from dtk.base.settings import KERNELS

SIZES = {"chain": 100_000, "flat node": 10_000, "review": 200}
TIMES_LARGER = 10


def tree_of(shape: str, size: int, treebank: str) -> dtk.Treebank:
    if shape == "chain":
        return dtk.read(["".join(f"(A{i} " for i in range(size)) + "w" + ")" * size])
    if shape == "flat node":
        return dtk.read([[f"(T w{i})" for i in range(size)]])
    return dtk.read([list(dtk.read(treebank)[:size])])


def encoder_for(kernel: str) -> dtk.SparseEncoder:
    return dtk.SparseEncoder(decay=1, kernel=kernel, normalize=True, threads=1)


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def megabytes_to_encode(kernel: str, tree: dtk.Treebank) -> float:
    """Run in a new process."""
    encoder_for(kernel).encode("(A b)")  # loads SciPy
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    encoder_for(kernel).encode(tree)
    return megabytes("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", help="at least 2,000 sentences, for the reviews")
    treebank = parser.parse_args().treebank
    print(f"{machine()}; at each size, and at {TIMES_LARGER} times that")
    for shape, size in SIZES.items():
        trees = [tree_of(shape, n, treebank) for n in (size, TIMES_LARGER * size)]
        for kernel in KERNELS:
            runs = (functools.partial(encoder_for(kernel).encode, tree) for tree in trees)
            rates = race([Contender(str(i), 1, 1, run) for i, run in enumerate(runs)], rounds=1)
            small, large = (1e3 / rate for rate in rates.values())
            memory = []
            for tree in trees:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    memory.append(pool.submit(megabytes_to_encode, kernel, tree).result())
            print(
                f"{shape} of {size:,}, {kernel}: {small:.1f} and {large:.0f} ms "
                f"(power {math.log(large / small, TIMES_LARGER):.2f}), "
                f"{memory[0]:.0f} and {memory[1]:.0f} MB"
            )


if __name__ == "__main__":
    main()

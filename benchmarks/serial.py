"""What a dense encoding does on one thread, the scaling that this implies, and the checks' cost.

The serial time is the processor time of the calling thread, less what that thread spends on work
that all threads share. So it can be measured for more threads than the machine has cores.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import numpy as np

import dtk
from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM
from dtk import _core
from dtk.base import core
from dtk.encoding.backend import Supplied
from dtk.encoding.encoder import METHODS

CORES = (16, 64)


def seconds(action: Callable[[], object], *, serial: bool = False) -> float:
    """This thread's processor time. The result is freed after the clock stops."""
    shared, start = _core.seconds_in_parallel_work(), time.thread_time()
    _result = action()
    taken = time.thread_time() - start
    return taken - (_core.seconds_in_parallel_work() - shared if serial else 0)


def encode(trees: dtk.Treebank, method: str, threads: int) -> object:
    """With a new encoder, so that making it and freeing its cache count."""
    return dtk.Encoder(DIM, DECAY, method=method, threads=threads).encode(trees)


def checking(trees: dtk.Treebank, method: str) -> Callable[[], object]:
    """The search for unreliable rows."""
    encoder, forest = dtk.Encoder(DIM, DECAY, method=method), trees._forest
    vectors, measures = np.empty((len(trees), DIM), np.float32), np.empty((len(trees), 2))
    encoder._passes.forward(
        forest, Supplied(encoder._weights), vectors, threads=1, measures=measures
    )
    return functools.partial(core.unreliable_rows, forest, encoder._settings, measures, 1)


def speedup(serial_share: float, cores: int) -> float:
    """Amdahl's law."""
    return 1 / (serial_share + (1 - serial_share) / cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--rounds", type=int, default=7)
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)

    def median(action: Callable[..., object], *arguments: object, serial: bool = False) -> float:
        run = functools.partial(action, *arguments)
        return statistics.median(seconds(run, serial=serial) for _ in range(flags.rounds))

    def read(threads: int) -> object:
        return dtk.read(flags.treebank, threads=threads)

    print(f"{flags.treebank}: dim {DIM}, decay {DECAY}; {contenders.machine()}\n")
    print(f"{'':12} threads  serial  derived speed-up  with reading: serial  derived speed-up")
    reading = median(read, 1)
    for method in METHODS:
        alone = median(encode, trees, method, 1)
        for cores in CORES:
            serial = median(encode, trees, method, cores, serial=True)
            share = serial / alone
            with_reading = (serial + median(read, cores)) / (alone + reading)
            print(
                f"{method:12}{cores:8}{share:8.1%}{speedup(share, cores):18.1f}"
                f"{with_reading:22.1%}{speedup(with_reading, cores):18.1f}"
            )
        print(f"{'':12}the checks take {median(checking(trees, method)) / alone:.2%} of one thread")


if __name__ == "__main__":
    main()

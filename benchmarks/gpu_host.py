"""Time the host's share of the CUDA back end, with no GPU.

The back end is built on a runtime whose calls do nothing, so a call takes as long as dtk's own work
on the host. No card can go faster than that. The time that a real driver takes is left out.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

import dtk
from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM
from dtk.base import core
from dtk.encoding.backend import Gradients, Supplied
from dtk.encoding.encoder import METHODS
from dtk.trees.forests import tag_counts, word_lists
from tests.cuda.emulator import host

WORD_WIDTH = 300

Call = Callable[[], object]
Key = tuple[str, str, int]  # the method, the call and the threads


class Lap(NamedTuple):
    seconds: float
    calling_thread_seconds: float  # for which it was busy
    launches: float  # of kernels and FFTs


def lap(call: Call) -> Lap:
    def now() -> Lap:
        launches = host.controls.kernels + host.controls.transforms
        return Lap(time.perf_counter(), time.thread_time(), launches)

    start = now()
    call()
    return Lap(*np.subtract(now(), start))


def median_laps(timed: dict[Key, Call], rounds: int) -> dict[Key, Lap]:
    """They take turns, so that a slow spell hits them alike. The first round only warms up."""
    laps = [[lap(call) for call in timed.values()] for _ in range(1 + rounds)][1:]
    return {key: Lap(*row) for key, row in zip(timed, np.median(laps, axis=0), strict=True)}


def backward_pass(encoder: dtk.Encoder, trees: dtk.Treebank) -> Call:
    """For learned tags and a learned decay, on the emulator's arrays."""
    forest = trees._forest
    tags = {tag: row for row, tag in enumerate(tag_counts(forest))}
    rows = forest.label_rows(tags)
    labels = host.asarray(encoder._label_vectors(list(tags)))
    of_labels = host.asarray(np.zeros(labels.shape, "float32"))
    directions = host.asarray(np.random.default_rng(0).normal(size=(len(trees), DIM)), "float32")
    supplied = Supplied(encoder._weights, labels=(labels, rows))
    wanted = Gradients(labels=of_labels, terms=np.zeros((1, 4)))
    return lambda: encoder._passes.backward(
        forest, supplied, directions, wanted, threads=encoder.threads
    )


def calls(encoder: dtk.Encoder, trees: dtk.Treebank) -> Iterator[tuple[str, Call]]:
    """The first only copies or plans, and queues. Each of the next three adds one thing to it."""
    out = host.DeviceArray((len(trees), DIM), "float32")
    yield "into an array on the card", lambda: encoder.encode(trees, out=out)
    yield "by a new encoder", lambda: replace(encoder).encode(trees, out=out)

    words = sorted({word for row in word_lists(trees._forest) for word in row})
    matrix = np.random.default_rng(0).standard_normal((len(words), WORD_WIDTH), np.float32)
    with_words = replace(encoder, word_vectors=dict(zip(words, matrix, strict=True)))
    yield "with word vectors", lambda: with_words.encode(trees, out=out)
    yield "into a new NumPy array", lambda: encoder.encode(trees)
    yield "the backward pass", backward_pass(encoder, trees)


def sound_vectors(rows: int) -> AbstractContextManager[object]:
    """Lets the check for unreliable vectors run in full and find none, as on a card.

    Nothing is computed here, so nearly every vector would be reported as having lost its norm.
    """
    check, sound = core.unreliable_rows, np.tile([100.0, 0.0], (rows, 1))
    return mock.patch.object(
        core, "unreliable_rows", lambda forest, of, _, threads: check(forest, of, sound, threads)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", help="the back end on tests/cuda/emulator/idle.cpp")
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--threads", type=int, default=2, help="beside one thread")
    parser.add_argument("--rounds", type=int, default=15)
    flags = parser.parse_args()
    host.install(flags.module)
    trees = dtk.read(flags.treebank)
    timed = {}
    for method, threads in itertools.product(METHODS, (1, flags.threads)):
        encoder = dtk.Encoder(DIM, DECAY, method=method, device="cuda", threads=threads)
        timed |= {(method, name, threads): call for name, call in calls(encoder, trees)}
    with sound_vectors(len(trees)):
        laps = median_laps(timed, flags.rounds)

    print(f"{contenders.machine()}; {len(trees):,} trees at dim {DIM}\n")
    print(
        f"| Method | Call | Trees/s on 1 thread | on {flags.threads} threads "
        "| Launches | Ceiling of the calling thread (derived) |"
    )
    print("| --- " * 6 + "|")
    for method, name in dict.fromkeys(key[:2] for key in laps):
        one, several = laps[method, name, 1], laps[method, name, flags.threads]
        times = one.seconds, several.seconds, several.calling_thread_seconds
        on_one, on_several, ceiling = (f"{round(len(trees) / t, -3):,.0f}" for t in times)
        launches = f"{one.launches:,.0f}"
        print("|", " | ".join([method, name, on_one, on_several, launches, ceiling]), "|")


if __name__ == "__main__":
    main()

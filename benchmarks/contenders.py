"""Everything that is timed, each checked first to give the right vectors."""

import contextlib
import functools
import importlib
import importlib.util
import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dtk
from dtk import _core
from dtk.base.arrays import Floats
from dtk.encoding import reference
from dtk.encoding.encoder import METHODS

DIM, DECAY = 4000, 0.4
SAMPLE = str(Path(dtk.__file__).parent / "data" / "sample.tsv")
KERMIT, PLAIN, TUNED = "kerMIT package", "plain NumPy", "tuned Python"
SPARSE, SPARSE_PROCESSES = "dtk sparse", "dtk sparse, as processes"
# The slow baselines cache only labels, so an even sample of the treebank gives their rate.
_SLOW_TREES = 100
_CONVOLUTIONS = 4096
_TREES_A_TASK = 50_000  # so that handing a process its task costs next to nothing


@dataclass
class Contender:
    name: str
    threads: int
    items: int
    run: Callable[[], object]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.processor()}, {_core.instruction_set()}"


def even_sample(trees: dtk.Treebank, about: int) -> dtk.Treebank:
    return trees[:: max(1, len(trees) // about)]


def race(contenders: Sequence[Contender], rounds: int) -> dict[tuple[str, int], float]:
    """The median of each one's items a second."""
    return {key: statistics.median(rates) for key, rates in laps(contenders, rounds).items()}


def laps(
    contenders: Sequence[Contender], rounds: int, turn_seconds: float = 1.0
) -> dict[tuple[str, int], list[float]]:
    """Items a second in each round. They take turns, so that a slow spell hits them alike."""
    rates: dict[tuple[str, int], list[float]] = {(c.name, c.threads): [] for c in contenders}
    for _ in range(rounds):
        for contender in contenders:
            runs, start = 0, time.perf_counter()
            while not runs or time.perf_counter() - start < turn_seconds:
                contender.run()
                runs += 1
            rate = runs * contender.items / (time.perf_counter() - start)
            rates[contender.name, contender.threads].append(rate)
    return rates


def check_vectors(name: str, vectors: Floats, expected: Floats) -> float:
    """Returns the largest error of a row, as a share of its norm."""
    norms = np.linalg.norm(expected, axis=1)
    errors = np.linalg.norm(vectors - expected, axis=1) / np.where(norms > 0, norms, 1)
    if not errors.max() < 1e-4:
        raise AssertionError(
            f"{name} gives other vectors: row {errors.argmax()} is off by {errors.max()}"
        )
    return float(errors.max())


def encoders(treebank: str, threads: Sequence[int]) -> Iterator[Contender]:
    """Each run reads the trees and starts with empty caches."""
    trees = dtk.read(treebank)
    texts = [text for text in map(str, trees) if " " in text]  # the baselines need fragments
    few = texts[:: max(1, len(texts) // _SLOW_TREES)]
    expected = dtk.Encoder(DIM, DECAY, method="convolution", dtype="float64").encode(few)
    baselines = [(PLAIN, "plain", few), (TUNED, "tuned", texts)]
    if importlib.util.find_spec("kerMIT"):
        baselines.insert(0, (KERMIT, "kermit", few))
    for name, module, given in baselines:
        encode = importlib.import_module(f"benchmarks.baselines.{module}").encode
        check_vectors(name, encode(few, DIM, DECAY), expected)
        yield Contender(name, 1, len(given), functools.partial(encode, given, DIM, DECAY))

    def read_and_encode(method: str, count: int) -> Floats:
        encoder = dtk.Encoder(DIM, DECAY, method=method, threads=count)
        return encoder.encode(dtk.read(treebank, threads=count))

    for method in METHODS:
        binding = getattr(reference, method.title())(DIM)
        right = np.array([reference.encode(dtk.Tree.parse(t), binding, DECAY) for t in few[:20]])
        check_vectors(method, dtk.Encoder(DIM, DECAY, method=method).encode(few[:20]), right)
        for count in threads:
            run = functools.partial(read_and_encode, method, count)
            yield Contender(f"dtk {method}", count, len(trees), run)

    check_sparse(few[:20])
    for count in threads:
        run = functools.partial(read_and_encode_sparse, treebank, count)
        yield Contender(SPARSE, count, len(trees), run)


def check_sparse(texts: list[str]) -> None:
    encoder = dtk.SparseEncoder(decay=DECAY)
    right = np.zeros((len(texts), encoder.dim), np.float32)
    for text, row in zip(texts, right, strict=True):
        values = reference.encode_sparse(dtk.Tree.parse(text), decay=DECAY)
        row[list(values)] = list(values.values())
    check_vectors(SPARSE, encoder.encode(texts).toarray(), right)


def read_and_encode_sparse(treebank: str, threads: int) -> object:
    encoder = dtk.SparseEncoder(decay=DECAY, threads=threads)
    return encoder.encode(dtk.read(treebank, threads=threads))


@contextlib.contextmanager
def separate_processes(treebank: str, count: int) -> Iterator[Contender]:
    """The most that `count` threads could give, since two cores may be one physical core."""
    trees = len(dtk.read(treebank))
    repeats = 1 + _TREES_A_TASK // trees
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:

        def run() -> object:
            return list(pool.map(_repeat_sparse, [treebank] * count, [repeats] * count))

        run()  # starts the processes
        yield Contender(SPARSE_PROCESSES, count, count * repeats * trees, run)


def _repeat_sparse(treebank: str, repeats: int) -> None:
    for _ in range(repeats):
        read_and_encode_sparse(treebank, threads=1)


def convolutions(threads: Sequence[int]) -> Iterator[Contender]:
    """The libraries get the size of slice at which they are fastest."""
    from benchmarks.baselines.convolutions import with_scipy, with_torch

    u, v = np.random.default_rng(0).standard_normal((2, _CONVOLUTIONS, DIM), np.float32)
    expected = dtk.shuffled_convolution(u, v)
    for count in threads:
        for name, function in (("scipy.fft", with_scipy), ("torch.fft", with_torch)):
            check_vectors(name, function(u, v, count, 256), expected)
            tries = {
                str(rows): Contender(
                    str(rows), count, len(u), functools.partial(function, u, v, count, rows)
                )
                for rows in (16, 64, 256, _CONVOLUTIONS)
            }
            rates = race(list(tries.values()), rounds=2)
            yield Contender(name, count, len(u), tries[max(rates, key=rates.__getitem__)[0]].run)
        run = functools.partial(dtk.shuffled_convolution, u, v, threads=count)
        yield Contender("dtk.shuffled_convolution", count, len(u), run)

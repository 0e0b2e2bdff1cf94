"""Checks each method against the NumPy reference, times it beside that, and finds its error.

Every step has a limit in seconds, so no input or setting makes a benchmark long.
"""

import functools
import platform
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from scipy.sparse import issparse

from dtk._version import __version__
from dtk.apps.bench.timing import Contender, ends_within, laps, processor, ratio
from dtk.apps.bench.workload import Workload, rows_at_once, trees_in
from dtk.base import core
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import RangeError, held_notices
from dtk.base.settings import PARTIAL_TREE, thread_count
from dtk.encoding import reference
from dtk.encoding.encoder import Encoder
from dtk.encoding.exact_kernel import tree_kernel
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.storage.manifest import SPARSE
from dtk.trees.tree import Tree

PLAIN = "plain NumPy"
PLAIN_TREES = 100  # it caches only labels, so a sample gives its rate
Record = dict[str, Any]

_CHECK_SECONDS, _TRIAL_SECONDS, _ERROR_SECONDS = 2, 3, 3
_SHORTEST_RUN_SECONDS = 0.25
_CHECKED_TREES, _CHECKED_NODES = 20, 100
_LEAST_CHECKED_DIM = 16  # below it, terms can cancel and leave only rounding errors
_MOST_NODES = 2000  # of a tree, for Python and for the exact kernel
_ERROR_SAMPLES = ((200, _MOST_NODES), (12, 100))  # trees and their most nodes, tried in this order


def benchmark(
    work: Workload,
    encoders: Sequence[AnyEncoder],
    threads: Sequence[int],
    seconds: float,
    *,
    rounds: int = 5,
    turn_seconds: float = 0.25,
    baselines: Sequence[tuple[Contender, int]] = (),
    others: Sequence[tuple[Contender, int]] = (),
) -> Record:
    """Measures encoders of one kernel, and gives the record that `dtk bench` writes as JSON.

    The rounds take about `seconds` at most. `baselines` are further yardsticks, and `others` only
    take their turns. Each of those comes with the number of trees in its run.
    """
    # Two rounds about fit, even if every method and the yardstick take as long as they may.
    shares = sum(1 / min(number, thread_count(None), len(work.trees)) for number in threads)
    run_seconds = max(_SHORTEST_RUN_SECONDS, seconds / 7 / max(1, shares))
    by_name = {name_of(encoder): encoder for encoder in encoders}
    checked = {name: check(encoder, work) for name, encoder in by_name.items()}
    dense = next((x for x in encoders if isinstance(x, Encoder)), None)
    first = encoders[0]
    space = dense or Encoder(decay=first.decay, kernel=first.kernel, seed=first.seed, gap=first.gap)
    space = replace(space, method="convolution", seed=first.seed)
    plain = baseline(PLAIN, functools.partial(plain_numpy, space), work, PLAIN_TREES, run_seconds)

    entries = [plain, *baselines]
    yardsticks = [contender.name for contender, _ in entries]
    for name, encoder in by_name.items():
        entries += entries_of(encoder, work, threads, run_seconds if checked[name] else 0)
    entries += others
    timed = [contender for contender, trees in entries if trees]
    rates = laps(timed, rounds, min(turn_seconds, seconds / rounds / len(entries)), seconds)
    finished = {name for (name, _), own in rates.items() if own}
    sample, errors = _errors([x for name, x in by_name.items() if name in finished], work)

    def times(own: list[float], name: str) -> float | None:
        return ratio(own, rates[name, 1]) if own and rates.get((name, 1)) else None

    results = []
    for (name, number, _, _), trees in entries:
        own = rates.get((name, number), [])
        encoder_of_row = by_name.get(name, space if name in yardsticks else None)
        results.append(
            {
                "name": name,
                "dim": encoder_of_row and encoder_of_row.dim,
                "threads": number,
                "trees": trees,
                "trees_per_second": statistics.median(own) if own else None,
                "rounds": own,
                "times": {yardstick: times(own, yardstick) for yardstick in yardsticks},
                "times_one_thread": times(own, name),
                "checked_trees": checked.get(name),
                "error": errors.get(name),
            }
        )
    return {
        "machine": _machine(),
        "input": {
            "names": work.names,
            "trees": len(work.trees),
            "nodes": work.trees._forest.node_count(),
            "trees_without_fragments": len(work.trees) - len(work.rows_with_fragments),
            "is_whole": work.is_whole,
            "includes_reading": not work.why_unread,
            "why_unread": work.why_unread,
        },
        "settings": _settings(encoders),
        "error_sample": sample,
        "results": results,
    }


def name_of(encoder: AnyEncoder) -> str:
    return str(encoder.method) if isinstance(encoder, Encoder) else SPARSE


def _settings(encoders: Sequence[AnyEncoder]) -> Record:
    shown = next((x for x in encoders if isinstance(x, SparseEncoder)), encoders[0])
    names = ["kernel", "decay", *["gap"] * (shown.kernel == PARTIAL_TREE), "seed", "detail"]
    return {name: getattr(shown, name) for name in names if hasattr(shown, name)}


def _machine() -> Record:
    return {
        "processor": processor(),
        "cores": thread_count(None),
        "instruction_set": core.instruction_set(),
        "system": f"{platform.system()} {platform.machine()}",
        "dtk": __version__,
        "compiler": core.COMPILER,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
    }


# Contenders


def entries_of(
    encoder: AnyEncoder, work: Workload, threads: Sequence[int], seconds: float
) -> list[tuple[Contender, int]]:
    """Makes a contender for each thread count, on as many trees as one thread does in `seconds`."""
    rows = _affordable(lambda rows: work.run(encoder, rows, 1), work.sizes, seconds)
    name, items = name_of(encoder), float(work.sizes[:rows].sum() / work.sizes.mean())
    runs = {number: functools.partial(work.run, encoder, rows, number) for number in threads}
    return [(Contender(name, number, items, run), rows) for number, run in runs.items()]


def baseline(
    name: str, encode: Callable[[list[str]], object], work: Workload, most: int, seconds: float
) -> tuple[Contender, int]:
    """Makes a contender of a function that encodes brackets, on an even sample of the trees."""
    texts = sample_texts(work, most)
    if len(texts) <= PLAIN_TREES:  # so that any first few are a fair sample too
        random.Random(0).shuffle(texts)
    sizes = np.array([text.count(" ") + 2 for text in texts])  # as in `Workload.sizes`
    rows = _affordable(lambda rows: encode(texts[:rows]), sizes, seconds)
    items = float(sizes[:rows].sum() / work.sizes.mean())
    return Contender(name, 1, items, functools.partial(encode, texts[:rows])), rows


def sample_texts(work: Workload, most: int) -> list[str]:
    """Prints an even sample of single trees that have fragments."""
    rows = work.cut(work.sample(most), _MOST_NODES)
    return [str(tree) for row in rows for tree in trees_in(row) if tree.children][:most]


def plain_numpy(space: Encoder, texts: Sequence[str]) -> Floats:
    """Encodes by the reference's convolutions, and draws each label's vector only once."""
    binding: Any = reference.Convolution(space.dim, space.seed)
    binding.label = functools.cache(binding.label)
    settings, trees = (space.decay, space.kernel), map(Tree.parse, texts)
    with np.errstate(all="ignore"):  # a vector may be out of range
        return np.array([reference.encode(x, binding, *settings, gap=space.gap) for x in trees])


def _affordable(run: Callable[[int], object], sizes: Rows, seconds: float) -> int:
    """Counts the first rows that `run` does in about `seconds`, by trying it on more and more.

    It gives 0 if even one row takes too long to try.
    """
    totals, rows = np.cumsum(sizes), 0

    def rows_up_to(size: float) -> int:
        return int(np.searchsorted(totals, size, side="right"))

    def grow() -> None:
        nonlocal rows
        while rows < len(totals):
            tried = max(rows + 1, rows_up_to(4 * totals[rows - 1])) if rows else 1
            start = time.perf_counter()
            run(tried)
            rows, taken = tried, time.perf_counter() - start
            if taken > min(seconds, _TRIAL_SECONDS) / 8:
                rows = max(1, rows_up_to(totals[rows - 1] * seconds / taken))
                return

    if seconds:
        ends_within(_TRIAL_SECONDS, grow)
    return rows


# Checks and errors


def check(encoder: AnyEncoder, work: Workload) -> int:
    """Compares the encoder's vectors with the reference's, and counts the trees it had time for.

    The trees are cut to rising sizes, as some settings make the reference very slow on large ones.
    """
    rows, checked = work.sample(_CHECKED_TREES), set[int]()

    def check_each() -> None:
        own = replace(encoder, dim=max(encoder.dim, _LEAST_CHECKED_DIM))
        for number in range(_CHECKED_TREES):
            row = rows[[number % len(rows)]]
            trees = work.cut(row, _CHECKED_NODES * (number + 1) // _CHECKED_TREES)
            with held_notices():
                try:
                    found, expected = _beside_reference(own, trees[0], own.encode(trees))
                except RangeError:  # only its direction can be checked
                    unit = replace(own, normalize=True).encode(trees)
                    found, expected = _beside_reference(own, trees[0], unit)
                    found = found * np.linalg.norm(expected)
            check_vectors(name_of(encoder), found, expected)
            checked.add(int(row[0]))

    ends_within(_CHECK_SECONDS, check_each)
    return len(checked)


def _beside_reference(encoder: AnyEncoder, row: Tree, found: Any) -> tuple[Floats, Floats]:
    """Gives a row's vector and the reference's. Sparse ones keep only the columns in use."""
    settings, gap, trees = (encoder.decay, encoder.kernel), encoder.gap, trees_in(row)
    if isinstance(encoder, Encoder):
        kind = reference.Spectral if encoder.method == "spectral" else reference.Convolution
        binding = kind(encoder.dim, encoder.seed)
        vectors = [reference.encode(tree, binding, *settings, gap=gap) for tree in trees]
        return found, np.sum(vectors, axis=0, keepdims=True)
    own: Mapping[int, float] = dict(zip(found.indices.tolist(), found.data.tolist(), strict=True))
    parts = [
        reference.encode_sparse(tree, encoder.dim, *settings, encoder.seed, encoder.detail, gap)
        for tree in trees
    ]
    columns = list(set(own).union(*parts))
    expected = [sum(part.get(column, 0.0) for part in parts) for column in columns]
    return np.array([[own.get(column, 0.0) for column in columns]]), np.array([expected])


def check_vectors(name: str, vectors: Floats, expected: Floats) -> float:
    """Finds the largest error of a row, as a share of its norm. It raises if that is not small."""
    norms = np.linalg.norm(expected, axis=1)
    errors = np.linalg.norm(vectors - expected, axis=1) / np.where(norms > 0, norms, 1)
    if not errors.max() < 1e-4:
        raise AssertionError(
            f"{name} gives other vectors: row {errors.argmax()} is off by {errors.max()}"
        )
    return float(errors.max())


def _errors(encoders: Sequence[AnyEncoder], work: Workload) -> tuple[Record | None, Record]:
    """Finds each method's error on the first sample that is quick enough, and describes that."""
    errors: Record = {}

    def measure(rows: Rows, most_nodes: int) -> None:
        trees, first, pairs = work.cut(rows, most_nodes), encoders[0], np.triu_indices(len(rows), 1)
        exact = tree_kernel(trees, None, first.decay, first.kernel, normalize=True, gap=first.gap)
        for encoder in encoders:
            with held_notices():
                units: Any = replace(encoder, normalize=True).encode(trees)
            if issparse(units):  # SciPy's product takes memory for every column
                used, columns = np.unique(units.indices, return_inverse=True)
                units = type(units)((units.data, columns, units.indptr), (len(rows), len(used)))
                cosines = (units @ units.T).toarray()
            else:
                cosines = units @ units.T
            misses = np.abs(cosines - exact)[pairs]
            rms = float(np.sqrt(np.mean(misses**2)))
            errors[name_of(encoder)] = {"rms": rms, "worst": float(misses.max())}

    for most_rows, most_nodes in _ERROR_SAMPLES if encoders else ():
        rows = work.sample(min(most_rows, *map(rows_at_once, encoders)))
        if len(rows) > 1 and ends_within(
            _ERROR_SECONDS, functools.partial(measure, rows, most_nodes)
        ):
            cut = int((work.sizes[rows] - 1 > most_nodes).sum())
            return {"rows": rows.tolist(), "most_nodes": most_nodes, "cut_trees": cut}, errors
    return None, {}

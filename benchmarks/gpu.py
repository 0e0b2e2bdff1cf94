"""Time the torch layer on a GPU against level-batched torch on the same card, and the CPU.

Each method has its own baseline, which is timed with its planning and without. dtk's time always
includes all of its work on the host.
"""

import argparse
import functools
import importlib
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

import dtk
from benchmarks import contenders
from benchmarks.baselines import arrays
from benchmarks.baselines.levels import Levels, SpectralLevels
from benchmarks.contenders import DECAY, DIM, Contender, check_vectors, laps
from benchmarks.training import BATCH, Pass, check, draw_batches, rows_of_tags_alone
from dtk.apps.bench.timing import ratio
from dtk.encoding import devices
from dtk.encoding.encoder import METHODS

BASELINES = {"convolution": Levels, "spectral": SpectralLevels}
PLANNED, PLANNING = "torch, planned ahead", "torch, with its planning"
TURN_SECONDS = 0.25


def step(passes: list[Pass], tags: Tensor | None, device: str) -> None:
    """Each batch forward, and backward too if there are `tags`."""
    for forward in passes:
        with torch.set_grad_enabled(tags is not None):
            out = forward()
        if tags is not None:
            torch.autograd.grad(out, tags, out.detach())
    if device != "cpu":
        torch.cuda.synchronize()  # the whole device, so CuPy's work too


def entrants(
    trees: dtk.Treebank, batches: list[dtk.Treebank], method: str, device: str
) -> Iterator[tuple[str, list[Pass], Tensor | None]]:
    """Each one's name, its forward pass for each batch, and the tags that it learns if it can."""
    layers = {
        place: dtk.nn.TreeEncoder(
            dtk.Encoder(DIM, DECAY, method=method, device=place), learn_labels=trees
        )
        for place in (device, "cpu")
    }
    layer, objects = layers[device], list(map(list, batches))
    baseline = BASELINES[method](DIM, DECAY, layer.labels, device)
    planned = [baseline.prepare(batch) for batch in objects]
    ours = functools.partial(layer, batches[0])
    rows = rows_of_tags_alone(baseline, batches[0])
    check(ours, planned[0], layer.label_vectors, baseline.tags, rows)
    expected = layers["cpu"](batches[0]).numpy(force=True)
    check_vectors(method, ours().numpy(force=True), expected)

    yield PLANNED, planned, baseline.tags
    yield PLANNING, [lambda b=batch: baseline.prepare(b)() for batch in objects], baseline.tags
    if method == "convolution" and device != "cpu":
        cupy = importlib.import_module("cupy")
        passes = [arrays.prepare(cupy, DIM, DECAY, layer.labels, batch) for batch in objects]
        check_vectors("CuPy", passes[0]().get(), expected)
        yield "CuPy, planned ahead", passes, None
    for place, layer in layers.items():
        yield f"dtk, {place}", [functools.partial(layer, b) for b in batches], layer.label_vectors


def time_layer(trees: dtk.Treebank, size: int, method: str, device: str, rounds: int) -> None:
    batches = draw_batches(trees, 8 if size <= BATCH else 2, size)
    count, field = sum(map(len, batches)), []
    for name, passes, tags in entrants(trees, batches, method, device):
        for suffix, learned in (("", None), (" and back", tags))[: 1 if tags is None else 2]:
            run = functools.partial(step, passes, learned, device)
            run()  # fills the caches
            field.append(Contender(name + suffix, 1, count, run))
    rates = laps(field, rounds, TURN_SECONDS)
    for name in dict.fromkeys(entrant.name.removesuffix(" and back") for entrant in field):
        cells = [method, f"{len(batches[0]):,}", name]
        for suffix in ("", " and back"):
            if not (own := rates.get((name + suffix, 1))):
                cells += [""] * 3
                continue
            cells.append(f"{1000 * count / len(batches) / np.median(own):.2f}")
            cells += [
                f"{ratio(own, rates[rival + suffix, 1]):.2f}" for rival in (PLANNED, PLANNING)
            ]
        print("|", " | ".join(cells), "|", flush=True)


def encodings(
    trees: dtk.Treebank, method: str, device: str
) -> Iterator[tuple[str, Callable[[], object]]]:
    on_cpu, encoder = (dtk.Encoder(DIM, DECAY, method=method, device=d) for d in ("cpu", device))
    check_vectors(method, encoder.encode(trees), on_cpu.encode(trees))
    if device != "cpu":
        out = torch.empty(len(trees), DIM, device=device)
        yield "into a tensor on the card", functools.partial(encoder.encode, trees, out=out)
        yield "into a new NumPy array", functools.partial(encoder.encode, trees)
    yield "on the CPU", functools.partial(on_cpu.encode, trees)


def time_encoding(trees: dtk.Treebank, device: str, rounds: int) -> None:
    field = [
        Contender(f"{method} | {name}", 1, len(trees), run)
        for method in METHODS
        for name, run in encodings(trees, method, device)
    ]
    print(f"\n| Method | Encoding all {len(trees):,} trees | Trees/s |\n| --- | --- | --- |")
    for (name, _), rates in laps(field, rounds, TURN_SECONDS).items():
        print(f"| {name} | {np.median(rates):,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--device", default="cuda", help="cpu tries out this script")
    parser.add_argument("--sizes", type=int, nargs="+", default=[BATCH, 1024])
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    if flags.device != "cpu" and (devices.problem() or not torch.cuda.is_available()):
        sys.exit(f"SKIPPED, so nothing was run: {devices.problem() or 'torch has no CUDA'}")
    start, trees = time.perf_counter(), dtk.read(flags.treebank)
    print(f"{flags.treebank}: dim {DIM}, decay {DECAY}; {contenders.machine()}")
    print(*devices.describe(), f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    ratios = "× planned ahead | × with planning"
    print(f"| Method | Batch | Layer | Forward, ms | {ratios} | With backward, ms | {ratios} |")
    print("| --- " * 9 + "|")
    for method in METHODS:
        for size in flags.sizes:
            time_layer(trees, size, method, flags.device, flags.rounds)
    time_encoding(trees, flags.device, flags.rounds)
    print(f"\nIt took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()

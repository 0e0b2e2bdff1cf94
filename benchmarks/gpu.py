"""Time the CUDA back end against level-batched torch and CuPy on the same card, and the CPU."""

import argparse
import functools
import importlib
import sys
from collections.abc import Callable, Iterator

import numpy as np
import torch

import dtk
from benchmarks import contenders
from benchmarks.baselines import arrays
from benchmarks.baselines.levels import Levels
from benchmarks.contenders import DECAY, DIM, Contender, check_vectors, laps
from benchmarks.table import ratio
from benchmarks.training import BASELINE, BATCH, draw_batches
from dtk.encoding import devices
from dtk.encoding.encoder import METHODS

Run = Callable[[], object]


def passes(
    trees: dtk.Treebank, batch: dtk.Treebank, device: str
) -> Iterator[tuple[str, Run, object]]:
    """Each one's name, its forward pass, and the tags that it learns if it can."""
    xp = importlib.import_module("numpy" if device == "cpu" else "cupy")
    expected = {m: dtk.Encoder(DIM, DECAY, method=m).encode(batch) for m in METHODS}
    tags = dtk.nn.TreeEncoder(dtk.Encoder(2), learn_labels=trees).labels
    baseline = Levels(DIM, DECAY, tags, device)
    entrants = [
        (BASELINE, "convolution", baseline.prepare(list(batch)), baseline.tags),
        (
            f"level-batched {xp.__name__}",
            "convolution",
            arrays.prepare(xp, DIM, DECAY, tags, list(batch)),
            None,
        ),
    ]
    for method in METHODS:
        for place in dict.fromkeys([device, "cpu"]):
            encoder = dtk.Encoder(DIM, DECAY, method=method, device=place)
            layer = dtk.nn.TreeEncoder(encoder, learn_labels=tags)
            entrants.append(
                (
                    f"dtk {method}, {place}",
                    method,
                    functools.partial(layer, batch),
                    layer.label_vectors,
                )
            )
    for name, method, forward, learned in entrants:
        out = forward()
        out = out.detach().cpu() if torch.is_tensor(out) else getattr(out, "get", out.copy)()
        check_vectors(name, np.asarray(out), expected[method])
        yield name, forward, learned


def step(forward: Run, tags: object, device: str) -> None:
    with torch.set_grad_enabled(tags is not None):
        out = forward()
    if tags is not None:
        torch.autograd.grad(out, tags, out.detach())
    if device != "cpu":
        torch.cuda.synchronize()  # the whole device, so CuPy's work too


def time_encoding(trees: dtk.Treebank, device: str, rounds: int) -> None:
    """`Encoder.encode` on the whole treebank, into a new NumPy array and with warm caches."""
    field = []
    for method in METHODS:
        expected = dtk.Encoder(DIM, DECAY, method=method).encode(trees)
        for place in dict.fromkeys([device, "cpu"]):
            name = f"dtk {method}, {place}"
            encoder = dtk.Encoder(DIM, DECAY, method=method, device=place)
            check_vectors(name, encoder.encode(trees), expected)
            field.append(Contender(name, 1, len(trees), functools.partial(encoder.encode, trees)))
    print(f"\n{f'encoding all {len(trees):,} trees':44}     trees/s")
    for (name, _), rates in laps(field, rounds).items():
        print(f"{name:44}{np.median(rates):12,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--device", default="cuda", help="cpu tries out this script")
    parser.add_argument("--sizes", type=int, nargs="+", default=[BATCH, 1024])
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    if flags.device != "cpu" and (devices.problem() or not torch.cuda.is_available()):
        sys.exit(f"SKIPPED, so nothing was run: {devices.problem() or 'torch has no CUDA'}")
    trees = dtk.read(flags.treebank)
    print(
        f"{flags.treebank}: dim {DIM}, decay {DECAY}; {contenders.machine()}",
        *devices.describe(),
        sep="\n",
    )
    for size in flags.sizes:
        batch = draw_batches(trees, 1, size)[0]
        field = [
            Contender(
                f"{name}{suffix}",
                1,
                len(batch),
                functools.partial(step, forward, tags, flags.device),
            )
            for name, forward, learned in passes(trees, batch, flags.device)
            for suffix, tags in (("", None), (", with backward", learned))
            if not suffix or learned is not None
        ]
        rates = laps(field, flags.rounds)
        print(f"\n{f'batches of {len(batch)}':44}     trees/s  × torch")
        for (name, _), own in rates.items():
            rival = rates[BASELINE + (", with backward" if "backward" in name else ""), 1]
            print(f"{name:44}{np.median(own):12,.0f}{ratio(own, rival):9.1f}")
    time_encoding(trees, flags.device, flags.rounds)


if __name__ == "__main__":
    main()

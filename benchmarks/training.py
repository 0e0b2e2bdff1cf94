"""Time the torch layer with learned tags, on batches of 32 trees, against level-batched torch."""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

import dtk
from benchmarks import contenders
from benchmarks.baselines.levels import Levels
from benchmarks.contenders import DECAY, DIM, Contender, laps
from dtk.apps.bench.timing import ratio
from dtk.encoding.encoder import METHODS

BASELINE = "level-batched torch.fft"
BATCH = 32
Pass = Callable[[], Tensor]


def draw_batches(trees: dtk.Treebank, count: int, size: int = BATCH) -> list[dtk.Treebank]:
    rows = np.random.default_rng(0).permutation(len(trees))
    return [trees[rows[start : start + size]] for start in range(0, len(rows), size)[:count]]


def rows_of_tags_alone(baseline: Levels, batch: dtk.Treebank) -> list[int]:
    """Unlike the baseline, dtk also learns from words that are spelt as a tag, such as a comma."""
    words = {token.rstrip(")") for tree in batch for token in str(tree).split()}
    return [row for tag, row in baseline.rows.items() if tag not in words]


def check(ours: Pass, theirs: Pass, our_tags: Tensor, their_tags: Tensor, rows: list[int]) -> None:
    a, b = ours(), theirs()
    direction = torch.randn_like(a)
    of_a = torch.autograd.grad(a, our_tags, direction)[0][rows]
    of_b = torch.autograd.grad(b, their_tags, direction)[0][rows]
    # dtk learns only a tag's direction, from a row that is √dim times as long as the tag.
    of_a *= DIM**0.5
    tags = torch.nn.functional.normalize(their_tags.detach()[rows])
    of_b -= (of_b * tags).sum(1, keepdim=True) * tags
    for what, x, y in (("vectors", a, b), ("gradients", of_a, of_b)):
        if not (x - y).norm() < 1e-4 * y.norm():
            raise AssertionError(f"the baseline gives other {what}")


def steps(passes: Sequence[Pass], tags: Tensor, threads: int, backward: bool) -> None:
    torch.set_num_threads(threads)
    for forward in passes:
        out = forward()
        if backward:
            torch.autograd.grad(out, tags, out.detach())


def entrants(trees: dtk.Treebank, count: int, threads: Sequence[int]) -> Iterator[Contender]:
    batches = draw_batches(trees, count)
    layers = {
        m: dtk.nn.TreeEncoder(dtk.Encoder(DIM, DECAY, method=m), learn_labels=trees)
        for m in METHODS
    }
    baseline = Levels(DIM, DECAY, layers["convolution"].labels)
    models = {BASELINE: ([baseline.prepare(list(batch)) for batch in batches], baseline.tags)}
    for method, layer in layers.items():
        models[method] = [functools.partial(layer, batch) for batch in batches], layer.label_vectors
    (ours, our_tags), (theirs, their_tags) = models["convolution"], models[BASELINE]
    check(ours[0], theirs[0], our_tags, their_tags, rows_of_tags_alone(baseline, batches[0]))
    for number in threads:
        for name, (passes, tags) in models.items():
            for part, backward in (("forward", False), ("both", True)):
                run = functools.partial(steps, passes, tags, number, backward)
                run()  # as in any epoch but the first, the hashed words are cached
                yield Contender(f"{name} {part}", number, sum(map(len, batches)), run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batches", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)
    rates = laps(list(entrants(trees, flags.batches, flags.threads)), flags.rounds)
    print(f"{flags.treebank}: dim {DIM}, decay {DECAY}; {contenders.machine()}\n")
    print(f"{'':24} threads  forward, trees/s  with backward  × forward's time  × baseline")
    for threads in flags.threads:
        for name in (BASELINE, *METHODS):
            forward, both = rates[f"{name} forward", threads], rates[f"{name} both", threads]
            speedup = ratio(both, rates[f"{BASELINE} both", threads])
            print(
                f"{name:24}{threads:8}{np.median(forward):18,.0f}{np.median(both):15,.0f}"
                f"{ratio(forward, both):18.2f}{speedup:12.1f}"
            )


if __name__ == "__main__":
    main()

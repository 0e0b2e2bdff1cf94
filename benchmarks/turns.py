"""Reads and encodes a treebank on request, with whichever dtk this process imports.

`benchmarks.release` runs it as a script. Each line of input is a request in JSON, and is answered
by a line with the trees a second of one turn.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import dtk

TURN_SECONDS = 1.0
BATCH, BATCHES = 32, 16


def read_and_encode(treebank: str, method: str) -> Any:
    is_sparse = method == "sparse"
    encoder = dtk.SparseEncoder(threads=1) if is_sparse else dtk.Encoder(method=method, threads=1)
    return encoder.encode(dtk.read(treebank, threads=1))


@functools.cache
def training(treebank: str, method: str) -> Callable[[], Any]:
    """Makes some steps of a layer that learns its tags, each forward and backward."""
    import torch

    torch.set_num_threads(1)
    trees = dtk.read(treebank)
    layer = dtk.nn.TreeEncoder(dtk.Encoder(method=method, threads=1), learn_labels=trees)
    rows = np.random.default_rng(0).permutation(len(trees))[: BATCH * BATCHES]
    batches = [trees[rows[start : start + BATCH]] for start in range(0, len(rows), BATCH)]

    def step(batch: dtk.Treebank) -> Any:
        out = layer(batch)
        torch.autograd.grad(out, layer.label_vectors, out.detach())
        return out.detach().numpy()

    return lambda: np.concatenate(list(map(step, batches)))


def take_turn(treebank: str, job: str, save_as: str | None) -> float:
    method = job.removeprefix("layer-")
    run = training(treebank, method) if method != job else lambda: read_and_encode(treebank, job)
    if save_as:
        vectors = run()
        if job == "sparse":  # all its numbers, as one row
            vectors = np.hstack([vectors.data, vectors.indices / vectors.shape[1]])[None]
        np.save(save_as, vectors)
    trees, start = 0, time.perf_counter()
    while time.perf_counter() - start < TURN_SECONDS:
        trees += run().shape[0]
    return trees / (time.perf_counter() - start)


if __name__ == "__main__":
    for request in sys.stdin:
        print(take_turn(sys.argv[1], **json.loads(request)), flush=True)

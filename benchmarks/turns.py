"""Reads and encodes a treebank on request, with whichever dtk this process imports.

`benchmarks.release` runs it as a script. Each line of input is a request in JSON, and is answered
by a line with the trees a second of one turn.
"""

import inspect
import json
import sys
import time
from typing import Any

import numpy as np

import dtk

TURN_SECONDS = 1.0
READS_ON_THREADS = "threads" in inspect.signature(dtk.read).parameters


def read_and_encode(treebank: str, settings: dict[str, Any]) -> Any:
    reading = {"threads": settings["threads"]} if READS_ON_THREADS else {}
    return dtk.Encoder(**settings).encode(dtk.read(treebank, **reading))


def take_turn(treebank: str, settings: dict[str, Any], save_as: str | None) -> float:
    if save_as:
        np.save(save_as, read_and_encode(treebank, settings))
    trees, start = 0, time.perf_counter()
    while time.perf_counter() - start < TURN_SECONDS:
        trees += len(read_and_encode(treebank, settings))
    return trees / (time.perf_counter() - start)


if __name__ == "__main__":
    for request in sys.stdin:
        print(take_turn(**json.loads(request)), flush=True)

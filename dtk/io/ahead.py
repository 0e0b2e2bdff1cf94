"""Lets the readers run ahead of their results, so that other threads have text to parse.

A reader yields steps, each of which gives some pieces later. `in_order` finishes the steps as they
came. So rows, warnings and errors are the same for any number of threads.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from dtk.io.pieces import Piece

_BYTES_A_HELPER = 1 << 20
_MOST_BYTES = 8 << 20
_BYTES_A_STEP = 2048  # what a step holds besides its text


class Step(NamedTuple):
    pieces: Iterator[Piece]  # a generator, which has done nothing yet
    # How much text it holds. None if it has yet to read its file, so that no step can pass it.
    bytes_held: int | None = None


def in_order(steps: Iterator[Step], threads: int) -> Iterator[Piece]:
    room = min(_BYTES_A_HELPER * (threads - 1), _MOST_BYTES)
    waiting: deque[Step] = deque()
    for step in _until_failure(steps):
        waiting.append(step)
        room -= _bytes(step)
        while waiting and (room < 0 or step.bytes_held is None):
            room += _bytes(waiting[0])
            yield from waiting.popleft().pieces
    while waiting:
        yield from waiting.popleft().pieces


def _bytes(step: Step) -> int:
    return _BYTES_A_STEP + (step.bytes_held or 0)


def _until_failure(steps: Iterator[Step]) -> Iterator[Step]:
    """An error waits for its turn too, since an earlier step may hold an earlier one."""
    try:
        yield from steps
    except Exception:
        yield Step(iter(()))
        raise

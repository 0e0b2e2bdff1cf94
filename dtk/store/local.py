"""Encodes batches on this machine into one .npy file."""

import contextlib
import functools
import itertools
import os
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

import numpy as np

from dtk.base.arrays import Floats
from dtk.base.errors import InputError
from dtk.store.batches import Batch, Outcome, encode_batch
from dtk.store.plan import Plan, State
from dtk.store.staging import Staging

HEADER_BYTES = 128
CHECKPOINT_SECONDS = 1.0


def write_locally(
    batches: Iterable[Batch], plan: Plan, staging: Staging, state: State, report: Callable[[], None]
) -> None:
    """A second thread writes each batch while the next is encoded, and alone changes `state`."""
    with _reopen(plan, staging, state) as file, ThreadPoolExecutor(1) as writer:
        checkpointed = -CHECKPOINT_SECONDS

        def checkpoint() -> None:
            nonlocal checkpointed
            file.flush()
            os.fsync(file.fileno())
            staging.write(staging.state, state.dumps())
            checkpointed = time.monotonic()

        def store(vectors: Floats, outcome: Outcome) -> None:
            file.write(vectors.data)
            state.add(outcome)
            if time.monotonic() - checkpointed >= CHECKPOINT_SECONDS:
                checkpoint()

        written: Future[None] | None = None
        try:
            for result in _encoded(batches, plan):
                if written:
                    written.result()
                written = writer.submit(store, *result)
                report()
            if written:
                written.result()
        except KeyboardInterrupt:
            if written:
                with contextlib.suppress(OSError):
                    written.result()
                    writer.submit(checkpoint).result()
            raise
        # The header comes last, so that no unfinished file opens as an array.
        checkpoint()
        file.seek(0)
        file.write(_header(state.rows, plan.encoder.dim, plan.dtype))


def _encoded(batches: Iterable[Batch], plan: Plan) -> Iterator[tuple[Floats, Outcome]]:
    """Each result stays valid until the one after the next is asked for."""
    encoder, on_gpu = plan.encoder, plan.encoder.device != "cpu"
    in_use = 3 if on_gpu else 2
    buffers = [np.empty((plan.batch_rows, encoder.dim), encoder.dtype) for _ in range(in_use)]
    tasks = (
        functools.partial(encode_batch, batch, encoder, plan.dtype, plan.reading.on_error, buffer)
        for batch, buffer in zip(batches, itertools.cycle(buffers))
    )
    if not on_gpu:  # every core encodes, so there is none to read ahead
        yield from (task() for task in tasks)
        return
    with ThreadPoolExecutor(1) as worker:
        running = None
        for task in tasks:
            earlier, running = running, worker.submit(task)
            if earlier:
                yield earlier.result()
        if running:
            yield running.result()


def _reopen(plan: Plan, staging: Staging, state: State) -> BinaryIO:
    """The staged file, cut back to the last checkpoint."""
    size = HEADER_BYTES + state.rows * plan.encoder.dim * np.dtype(plan.dtype).itemsize
    staging.rows.touch()
    if state.rows and staging.rows.stat().st_size < size:
        raise InputError(
            f"{staging.rows} is shorter than its checkpoint; start again with --overwrite"
        )
    os.truncate(staging.rows, size)
    file = staging.rows.open("r+b")
    file.seek(size)
    return file


def _header(rows: int, dim: int, dtype: str) -> bytes:
    """NumPy's format 1.0, padded to a size that does not depend on the shape."""
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (rows, dim)}
    text = repr(fields).ljust(HEADER_BYTES - 11) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode()

"""Encodes batches on this machine, and appends their rows to the staged files."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dtk.base.arrays import Floats
from dtk.storage.batches import Batch, Outcome, Vectors, encode_batch
from dtk.storage.plan import Plan, State
from dtk.storage.rows import staged_rows
from dtk.storage.staging import Staging

CHECKPOINT_SECONDS = 1.0


def write_locally(
    batches: Iterable[Batch], plan: Plan, staging: Staging, state: State, report: Callable[[], None]
) -> None:
    """A second thread writes each batch while the next is encoded, and alone changes `state`."""
    with staged_rows(plan, staging, state.rows) as rows, ThreadPoolExecutor(1) as writer:
        checkpointed = -CHECKPOINT_SECONDS

        def checkpoint() -> None:
            nonlocal checkpointed
            rows.sync()
            staging.write(staging.state, state.dumps())
            checkpointed = time.monotonic()

        def store(vectors: Vectors, outcome: Outcome) -> None:
            rows.append(vectors)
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
        checkpoint()
        if plan.layout != "parquet":
            rows.finish()


def _encoded(batches: Iterable[Batch], plan: Plan) -> Iterator[tuple[Vectors, Outcome]]:
    """Each result stays valid until the one after the next is asked for."""
    encoder = plan.encoder
    buffers: list[Floats | None] = [
        None if plan.stores_sparse else np.empty((plan.batch_rows, encoder.dim), encoder.dtype)
        for _ in range(3 if plan.reads_meanwhile else 2)
    ]
    tasks = (
        functools.partial(encode_batch, batch, encoder, plan.storing, buffer)
        for batch, buffer in zip(batches, itertools.cycle(buffers))
    )
    if not plan.reads_meanwhile:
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

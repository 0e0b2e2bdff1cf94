"""Encodes batches on a Dask cluster, one shard a batch.

The client reads the inputs and sends out trees, which are smaller than their vectors.
Each worker writes its shards itself, so the output's folder must be one that all of them share.
"""

import contextlib
import functools
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dtk._version import __version__
from dtk.base.errors import InputError, import_extra, notice
from dtk.base.files import replacing
from dtk.encoding.sparse import AnyEncoder
from dtk.store.batches import Batch, Outcome, Storing, encode_batch
from dtk.store.local import CHECKPOINT_SECONDS
from dtk.store.npz import save_npz
from dtk.store.plan import Plan, State
from dtk.store.shards import shard_name
from dtk.store.staging import Staging

_MAX_IN_FLIGHT = 1024


def write_on_cluster(
    batches: Iterable[Batch], plan: Plan, staging: Staging, state: State, report: Callable[[], None]
) -> None:
    distributed = import_extra("distributed", "dask")
    staging.vectors.mkdir(exist_ok=True)
    folder = staging.vectors.resolve()
    # Dask already runs one task on each of a worker's threads.
    encoder = replace(plan.encoder, threads=plan.encoder.threads or 1)
    suffix = plan.output.suffix.lower()
    pending: deque[Any] = deque()
    checkpointed = -CHECKPOINT_SECONDS

    def checkpoint() -> None:
        nonlocal checkpointed
        staging.write(staging.state, state.dumps())
        checkpointed = time.monotonic()

    def collect_oldest() -> None:
        try:
            state.add(pending.popleft().result())
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise OSError(f"the cluster lost a batch: {error}") from None
        if time.monotonic() - checkpointed >= CHECKPOINT_SECONDS:
            checkpoint()
        report()

    try:
        client = distributed.Client(plan.scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach the scheduler at {plan.scheduler}: {error}") from None
    with contextlib.closing(client):
        if not client.nthreads():
            notice(f"the scheduler at {plan.scheduler} has no workers yet; waiting for one")
        for index, batch in enumerate(batches, len(state.shard_rows)):
            task = _Task(batch, folder / shard_name(index, suffix), encoder, plan.storing)
            pending.append(
                client.submit(task, key=f"dtk-encode-{uuid.uuid4().hex}", priority=-index)
            )
            # Asked each time, because workers come and go.
            while len(pending) > min(_MAX_IN_FLIGHT, 3 * sum(client.nthreads().values())):
                collect_oldest()
        while pending:
            collect_oldest()
    checkpoint()
    wanted = {shard_name(index, suffix) for index in range(len(state.shard_rows))}
    present = {path.name for path in folder.iterdir()}
    if wanted - present:
        raise InputError(f"{folder} lacks shards that were written; start again with --overwrite")
    for name in present - wanted:  # from an earlier try with smaller batches
        (folder / name).unlink()


class _Task:
    """Opaque to Dask, which would otherwise look inside its arguments for more tasks."""

    def __init__(self, batch: Batch, shard: Path, encoder: AnyEncoder, storing: Storing) -> None:
        self.batch, self.shard, self.encoder, self.storing = batch, shard, encoder, storing
        self.version = __version__  # the client's

    def __call__(self) -> Outcome:
        if self.version != __version__:
            raise OSError(f"a worker has dtk {__version__}, but the client has {self.version}")
        if not self.shard.parent.is_dir():
            raise OSError(f"a worker cannot see {self.shard.parent}; write to a shared file system")
        vectors, outcome = encode_batch(self.batch, _warm(self.encoder), self.storing)
        # A task may run twice. Each try has a draft of its own, and both give the same shard.
        with replacing(self.shard, drafts=self.shard.parent.parent) as draft:
            if isinstance(vectors, np.ndarray):
                np.save(draft, vectors)
            else:
                save_npz(draft, vectors)
        return outcome


@functools.lru_cache(maxsize=1)
def _warm(encoder: AnyEncoder) -> AnyEncoder:
    """The worker's first encoder with these settings, so that its cache lasts from task to task."""
    return encoder

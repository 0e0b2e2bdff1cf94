"""Encodes batches on a Dask cluster, one shard a batch.

Workers read the inputs that they can see, and the client sends them the trees of the others. Each
worker writes its shards to the run's inbox, so the output's folder must be one that all of them
share. The client alone moves them from there into the output.
"""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dtk.base.errors import InputError, held_notices
from dtk.base.files import replacing, sync
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.io.parts import NotSeenError, Part
from dtk.storage.batches import Outcome, Storing, encode_batch
from dtk.storage.cutting import Cut, assembled, without_parts, without_spare_rows
from dtk.storage.local import CHECKPOINT_SECONDS
from dtk.storage.npz import save_npz
from dtk.storage.plan import Plan, State
from dtk.storage.shards import shard_name
from dtk.storage.staging import Staging
from dtk.storage.workers import DaskWorkers

_MAX_IN_FLIGHT = 1024
# A task costs the client a millisecond or two, and a sparse batch takes a worker not much longer.
_SPARSE_BATCHES_A_TASK = 16


def write_on_cluster(
    workers: DaskWorkers,
    cuts: Iterable[Cut],
    plan: Plan,
    staging: Staging,
    state: State,
    report: Callable[[], None],
) -> None:
    staging.vectors.mkdir(exist_ok=True)
    folder, inbox = staging.vectors.resolve(), staging.new_inbox().resolve()
    # Dask already runs one task on each of a worker's threads.
    encoder = replace(plan.encoder, threads=plan.encoder.threads or 1)
    suffix = plan.output.suffix.lower()
    pending: deque[tuple[_Task, Callable[[], list[Outcome]]]] = deque()
    checkpointed = -CHECKPOINT_SECONDS

    def checkpoint() -> None:
        nonlocal checkpointed
        sync(folder)
        staging.write(staging.state, state.dumps())
        checkpointed = time.monotonic()

    def collect_oldest() -> None:
        task, result = pending.popleft()
        outcomes = result() or workers.start(task.read_here())()
        for shard, outcome in zip(task.shards, outcomes, strict=True):
            shard.replace(folder / shard.name)
            state.add(outcome)
        if time.monotonic() - checkpointed >= CHECKPOINT_SECONDS:
            checkpoint()
        report()

    index = len(state.shard_rows)
    for some in _grouped(cuts, _SPARSE_BATCHES_A_TASK if isinstance(encoder, SparseEncoder) else 1):
        shards = [inbox / shard_name(index + i, suffix) for i in range(len(some))]
        task = _Task(list(map(without_spare_rows, some)), shards, encoder, plan.storing)
        index += len(some)
        pending.append((task, workers.start(task)))
        while len(pending) > min(_MAX_IN_FLIGHT, 3 * workers.threads()):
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


def _grouped(cuts: Iterable[Cut], full_size: int) -> Iterator[list[Cut]]:
    """The first groups are small, so that a small input has work for many workers too.

    Batches that start in one whole file stay together, since it is read from its start.
    """
    group: list[Cut] = []
    for number, cut in enumerate(cuts):
        source = cut.slices[0].source
        is_whole_file = isinstance(source, Part) and source.span is None
        is_full = len(group) >= min(full_size, 1 + number // 4)
        if is_full and not (is_whole_file and source is group[-1].slices[0].source):
            yield group
            group = []
        group.append(cut)
    if group:
        yield group


@dataclass
class _Task:
    cuts: list[Cut]
    shards: list[Path]
    encoder: AnyEncoder
    storing: Storing

    def __call__(self) -> list[Outcome]:
        """Empty if this worker cannot see an input that another did."""
        inbox = self.shards[0].parent
        if not inbox.is_dir():
            raise OSError(
                f"a worker cannot see this run's files in {inbox.parent}; "
                "unless the run has ended, write to a shared file system"
            )
        outcomes = []
        try:
            with held_notices():  # the client has given them
                for batch, shard in zip(assembled(self.cuts), self.shards, strict=True):
                    vectors, outcome = encode_batch(batch, _warm(self.encoder), self.storing)
                    outcomes.append(outcome)
                    # A task may run twice. Each try has its own draft, and both give one shard.
                    with replacing(shard) as draft:
                        if isinstance(vectors, np.ndarray):
                            np.save(draft, vectors)
                        else:
                            save_npz(draft, vectors)
        except NotSeenError:
            return []
        return outcomes

    def read_here(self) -> "_Task":
        try:
            with held_notices():
                return replace(self, cuts=without_parts(self.cuts))
        except NotSeenError as error:
            raise InputError(f"{error}: it changed during the run") from None


@functools.lru_cache(maxsize=1)
def _warm(encoder: AnyEncoder) -> AnyEncoder:
    """The worker's first encoder with these settings, so that its cache lasts from task to task."""
    return encoder

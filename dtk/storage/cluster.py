"""Dask: its workers, and the job that has them encode batches into shards.

The inputs form groups of whole files. A worker reads and encodes a group by itself if it can. The
client reads any other group, and sends out each batch. Either way a batch becomes the same shard.

Workers write their shards to the run's inbox, so all of them must share the output's folder. The
client alone moves shards from there into the output, in order, and numbers their examples.
"""

import asyncio
import contextlib
import functools
import logging
import math
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dtk._version import __version__
from dtk.base import cached_property
from dtk.base.errors import InputError, held_notices, import_extra, notice
from dtk.base.files import sync
from dtk.base.threads import in_turn
from dtk.io.code import Notes, is_code
from dtk.io.options import Options
from dtk.io.paths import Files, is_regular
from dtk.io.reading import read_batches
from dtk.storage.arrays import write_npz
from dtk.storage.loading import shard_name
from dtk.storage.manifest import Manifest, fingerprint
from dtk.storage.output import Outcome, Results, last_input
from dtk.storage.vectors import BatchEncoder, Excerpt, VectorJob, joined, regrouped
from dtk.trees.treebank import Treebank

_GROUP_BYTES = 4 << 20  # a group ends with the file that brings it to this size
_MOST_BYTES_A_TASK = 256 << 20
_MOST_IN_FLIGHT = 1024
_RECOUNT_SECONDS = 1.0
_TURN_SECONDS = 0.2  # between two looks at the connection

_Result = TypeVar("_Result")
_Shard = tuple[Path, Outcome]


class DaskWorkers(contextlib.ExitStack):
    """A cluster's workers. It connects when it is first used, and disconnects as a context.

    It raises a ConnectionAbortedError as soon as the scheduler is gone, or has long been silent.
    """

    def __init__(self, scheduler: str) -> None:
        super().__init__()
        self._scheduler, self._started = scheduler, 0
        self._threads, self._counted = 0, -math.inf
        self._is_connected: Callable[[], bool] = lambda: True
        self._loss: str | None = None  # how the scheduler was lost

    @cached_property
    def _client(self) -> Any:
        connect = import_extra("distributed", "dask").Client
        # Dask logs a traceback for each of its own tasks that a lost scheduler breaks.
        self.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        try:
            client = self._answer(lambda: connect(self._scheduler, set_as_default=False))
        except (OSError, ValueError, asyncio.TimeoutError) as error:
            kind = OSError if isinstance(error, ValueError) else ConnectionAbortedError
            cause = self._loss or error
            raise kind(f"cannot reach the scheduler at {self._scheduler}: {cause}") from None
        self.callback(_close, client)
        first = client.scheduler_comm  # if Dask connects again, the tasks are gone all the same
        self._is_connected = lambda: bool(first) and not first.comm.closed()
        return client

    def threads(self) -> int:
        """Counts the threads of the workers, who come and go. It gives at least one."""
        if time.monotonic() - self._counted >= _RECOUNT_SECONDS:
            self._threads = sum(self._answer(self._client.nthreads).values())
            if not self._threads and self._counted == -math.inf:
                notice(f"the scheduler at {self._scheduler} has no workers yet; waiting for one")
            self._counted = time.monotonic()
        return max(self._threads, 1)

    def start(self, task: Callable[[], _Result]) -> Callable[[], _Result]:
        """Queues a task after the earlier ones. It returns a function that waits for the result."""
        self._started += 1
        client, key = self._client, f"dtk-{uuid.uuid4().hex}"
        with self._blaming_the_scheduler():
            future = client.submit(_Opaque(task), key=key, priority=-self._started)

        def result() -> _Result:
            distributed = import_extra("distributed", "dask")
            try:
                value: _Result = self._answer(future.result, may_take_long=True)
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise OSError(f"the cluster lost a batch: {error}") from None
            return value

        return result

    def _answer(self, ask: Callable[[], Any], *, may_take_long: bool = False) -> Any:
        """Makes a call of Dask's, which could wait for ever, while it watches the scheduler."""
        dask = import_extra("dask", "dask")
        patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        with self._blaming_the_scheduler():
            answer, waited = _in_background(ask), 0.0
            while not futures.wait([answer], _TURN_SECONDS).done:
                waited += _TURN_SECONDS  # not by the clock, as this process may be suspended
                if may_take_long:
                    self.threads()
                elif waited >= patience:
                    self._loss = f"it has not answered for {patience:g} s"
                self._check_scheduler()
            return answer.result()

    @contextlib.contextmanager
    def _blaming_the_scheduler(self) -> Iterator[None]:
        """Replaces any error once the scheduler is gone, as Dask then raises many kinds."""
        self._check_scheduler()
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, import_extra("distributed.comm", "dask").CommClosedError):
                self._is_connected = lambda: False
            self._check_scheduler()
            raise

    def _check_scheduler(self) -> None:
        if not self._is_connected():
            self._loss = self._loss or "its connection closed"
        if self._loss:
            message = f"lost the scheduler at {self._scheduler}: {self._loss}"
            raise ConnectionAbortedError(message) from None


def _in_background(call: Callable[[], Any]) -> "futures.Future[Any]":
    """Starts a call on a thread that, unlike an executor's, does not hold up the process's end."""
    answer: futures.Future[Any] = futures.Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


def _close(client: Any) -> None:
    """Disconnects, without waiting long for a scheduler that may be gone."""
    with contextlib.suppress(OSError, asyncio.TimeoutError):
        client.close(timeout=2)


class _Opaque:
    """Wraps a task, or Dask would look for more tasks in its arguments. It checks dtk's version."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self._task, self._version = task, __version__  # the client's

    def __call__(self) -> Any:
        if self._version != __version__:
            raise OSError(f"a worker has dtk {__version__}, but the client has {self._version}")
        return self._task()


class _SharedFile(NamedTuple):
    """An input, with what lets a worker tell whether it sees the same file."""

    number: int
    name: str  # as the user gave it
    path: str
    size: int
    modified: int | None  # None for a pipe

    @classmethod
    def of(cls, number: int, name: str) -> "_SharedFile":
        if not is_regular(name):
            return cls(number, name, name, 0, None)
        status = os.stat(name)
        return cls(
            number, name, os.path.join(os.getcwd(), name), status.st_size, status.st_mtime_ns
        )

    def is_seen(self) -> bool:
        if self.modified is None or not os.access(self.path, os.R_OK):
            return False
        status = os.stat(self.path)
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)


class ShardJob(VectorJob):
    """Encodes on a cluster, into a folder with one shard for each batch."""

    lists = (*VectorJob.lists, "shard_rows")

    def __init__(self, scheduler: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._workers = DaskWorkers(scheduler)
        if self.suffix == ".parquet":
            raise InputError(
                f"{self.output}: --scheduler writes shards, so the name must end in .npz or .npy"
            )

    def run(self, *, resume: bool, overwrite: bool) -> int:
        with self._workers:
            return super().run(resume=resume, overwrite=overwrite)

    def _default_batch_rows(self) -> int:
        return self.coder.usual_rows

    def _settings(self) -> Manifest:
        return super()._settings() | {"layout": "npz-shards" if self.coder.is_sparse else "shards"}

    @cached_property
    def _groups(self) -> list[list[_SharedFile]]:
        """The inputs in groups. Their sizes alone decide, so that any cluster cuts the same shards.

        Raw text is one group, which the client reads while the workers parse it.
        """
        groups, size = list[list[_SharedFile]](), 0
        for number, name in enumerate(self.files):
            if not groups or (size >= _GROUP_BYTES and not self.reading.parser):
                groups.append([])
                size = 0
            groups[-1].append(_SharedFile.of(number, name))
            size += groups[-1][-1].size
        return groups

    def _in_flight(self) -> int:
        return min(_MOST_IN_FLIGHT, 3 * self._workers.threads())

    def _fingerprints(self) -> list[Manifest]:
        tasks = (functools.partial(_fingerprints_seen, group) for group in self._groups)
        found = in_turn(map(self._workers.start, tasks), self._in_flight)
        entries = zip((entry for some in found for entry in some), self.files, strict=True)
        return [entry or fingerprint(file) for entry, file in entries]

    def _encoded(self) -> Results:
        self.staging.vectors.mkdir(exist_ok=True)
        yield from in_turn(self._shards(self.staging.new_inbox().resolve()), self._in_flight)

    def _shards(self, inbox: Path) -> Iterator[Callable[[], _Shard]]:
        """Starts the work, gives the notices in order, and yields a function for each shard."""
        workers, reading, rows, inputs = (
            self._workers,
            self.reading,
            self.batch_rows,
            self.record["inputs"],
        )
        # Dask already runs one task on each of a worker's threads.
        encoder = replace(self.coder.encoder, threads=self.coder.encoder.threads or 1)
        coder, last = replace(self.coder, encoder=encoder), last_input(self.record)
        groups = [group for group in self._groups if group[-1].number >= last]
        done = [sum(inputs[file.number]["examples"] for file in group) for group in groups]
        # No worker should be left with much more than its share of the input.
        total = sum(file.size for group in self._groups for file in group)
        most_bytes = min(total // (2 * workers.threads()), _MOST_BYTES_A_TASK)

        def offer(group: list[_SharedFile], done: int) -> Callable[[], Any]:
            if reading.parser or sum(file.size for file in group) > most_bytes:
                return lambda: None
            task = functools.partial(_encode_files, inbox, coder, group, reading, rows, done)
            return workers.start(task)

        offers = in_turn(map(offer, groups, done), self._in_flight)
        notes = Notes()
        for group, skip, taken in zip(groups, done, offers, strict=True):
            if taken:
                shards, notices, own_notes = taken
                notes.add(own_notes)
                for message in notices:
                    notice(message)
                yield from (functools.partial(tuple, shard) for shard in shards)
                continue
            files = Files(file.name for file in group)
            batches = read_batches(files, reading, workers=workers, done=skip, notes=notes)
            with contextlib.closing(batches):
                for excerpts, outcome in regrouped(_numbered(batches, group[0].number), rows, skip):
                    forest = joined(excerpts)  # so that only its own rows are sent
                    batch = [Excerpt(forest, range(len(forest)))], outcome
                    yield workers.start(functools.partial(_write_shard, inbox, coder, *batch))
        notes.tell(reading)

    def _append(self, rows: Path, outcome: Outcome) -> None:
        shard_rows = self.record["shard_rows"]
        rows.replace(self.staging.vectors / shard_name(len(shard_rows), self.suffix))
        shard_rows.append(outcome.examples.total() - self.coder.skips * len(outcome.errors))

    def _finish(self) -> None:
        folder = self.staging.vectors
        wanted = {shard_name(index, self.suffix) for index in range(len(self.record["shard_rows"]))}
        present = set(os.listdir(folder))
        if wanted - present:
            raise InputError(
                f"{folder} lacks shards that were written; start again with --overwrite"
            )
        for name in present - wanted:  # from an earlier try with smaller batches
            (folder / name).unlink()


def _numbered(batches: Iterator[Treebank], first: int) -> Iterator[Treebank]:
    """Gives the batches of some inputs the numbers that those have among all."""
    for batch in batches:
        batch._inputs = {first + number: rows for number, rows in batch._inputs.items()}
        yield batch


# The workers' tasks


def _fingerprints_seen(files: list[_SharedFile]) -> list[Manifest | None]:
    return [fingerprint(x.path) | {"path": x.name} if x.is_seen() else None for x in files]


def _encode_files(
    inbox: Path,
    coder: BatchEncoder,
    files: list[_SharedFile],
    reading: Options,
    rows: int,
    done: int,
) -> tuple[list[_Shard], list[str], Notes] | None:
    """Reads whole files into shards, and returns those with the reader's notices.

    None leaves the files to the client: this worker cannot see them, or they hold an error, which
    the client then meets in its turn.
    """

    def batches() -> Iterator[Treebank]:
        for file in files:
            with open(file.path, "rb", buffering=0) as stream:
                stream.name = file.name
                own = replace(reading, format="code") if is_code(file.path, reading) else reading
                yield from _numbered(read_batches(stream, own, notes=notes), file.number)

    notes = Notes()
    with contextlib.suppress(ImportError, InputError, OSError), held_notices() as notices:
        if all(file.is_seen() for file in files):
            shards = [_write_shard(inbox, coder, *x) for x in regrouped(batches(), rows, done)]
            return shards, notices, notes
    return None


def _write_shard(
    inbox: Path, coder: BatchEncoder, batch: list[Excerpt], outcome: Outcome
) -> _Shard:
    """Encodes one batch into a new file. A task may run twice, and each try has its own name."""
    if not inbox.is_dir():
        raise OSError(
            f"a worker cannot see this run's files in {inbox.parent}; "
            "unless the run has ended, write to a shared file system"
        )
    vectors, outcome = _warm(coder).encode(batch, outcome)
    path = inbox / f"{uuid.uuid4().hex}.{'npz' if coder.is_sparse else 'npy'}"
    if coder.is_sparse:
        write_npz(path, vectors, coder.encoder.dim)
    else:
        np.save(path, vectors)
    sync(path)
    return path, outcome


@functools.lru_cache(maxsize=1)
def _warm(coder: BatchEncoder) -> BatchEncoder:
    """Gives the worker's first encoder with these settings, whose cache lasts from task to task."""
    return coder

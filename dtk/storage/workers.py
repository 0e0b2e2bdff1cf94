"""A Dask cluster, as far as a run needs one."""

import functools
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dtk._version import __version__
from dtk.base import cached_property
from dtk.base.errors import import_extra, notice
from dtk.io.parts import SharedFile
from dtk.io.paths import is_regular
from dtk.storage.inputs import fingerprint

_RECOUNT_SECONDS = 1.0
_BYTES_A_TASK, _FILES_A_TASK = 64 << 20, 4096

_Result = TypeVar("_Result")


class DaskWorkers:
    """It connects when it is first used."""

    def __init__(self, scheduler: str) -> None:
        self._scheduler, self._started = scheduler, 0
        self._threads, self._counted = 0, -_RECOUNT_SECONDS

    @cached_property
    def _client(self) -> Any:
        distributed = import_extra("distributed", "dask")
        try:
            client = distributed.Client(self._scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OSError(f"cannot reach the scheduler at {self._scheduler}: {error}") from None
        if not client.nthreads():
            notice(f"the scheduler at {self._scheduler} has no workers yet; waiting for one")
        return client

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def threads(self) -> int:
        """At least one. Workers come and go."""
        if time.monotonic() - self._counted >= _RECOUNT_SECONDS:
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, 1)

    def start(self, task: Callable[[], _Result]) -> Callable[[], _Result]:
        """What it returns waits for the result. Earlier tasks run first."""
        self._started += 1
        key = f"dtk-encode-{uuid.uuid4().hex}"
        future = self._client.submit(_Opaque(task), key=key, priority=-self._started)

        def result() -> _Result:
            distributed = import_extra("distributed", "dask")
            try:
                value: _Result = future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise OSError(f"the cluster lost a batch: {error}") from None
            return value

        return result

    def fingerprints(self, files: Sequence[str]) -> list[dict[str, Any]]:
        groups: list[list[SharedFile]] = [[]]
        size = 0
        for file in map(SharedFile.of, filter(is_regular, files)):
            if size > _BYTES_A_TASK or len(groups[-1]) == _FILES_A_TASK:
                groups, size = [*groups, []], 0
            groups[-1].append(file)
            size += file.size
        results = [self.start(functools.partial(_fingerprints, group)) for group in groups]
        found = {entry["path"]: entry for result in results for entry in result()}
        return [found.get(file) or fingerprint(file) for file in files]


def _fingerprints(files: list[SharedFile]) -> list[dict[str, Any]]:
    """Of those that this worker sees."""
    return [fingerprint(file.path) | {"path": file.name} for file in files if file.is_seen()]


class _Opaque:
    """Dask would otherwise look inside a task's arguments for more tasks."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self._task, self._version = task, __version__  # the client's

    def __call__(self) -> Any:
        if self._version != __version__:
            raise OSError(f"a worker has dtk {__version__}, but the client has {self._version}")
        return self._task()

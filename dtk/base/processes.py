"""A process for each of a crew's threads, for tasks that would hold the GIL.

The pools of `multiprocessing` and `concurrent.futures` either fork, which is unsafe beside threads,
or run the user's script again, which then needs a guard. These start a new Python with only dtk.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")

_SERVE = f"import sys; _, fd, *sys.path = sys.argv; import {__name__} as x; x.serve(int(fd))"


class Processes(contextlib.ExitStack):
    """Runs each thread's tasks in a process of its own. All are ended with the context."""

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._own, self._has_ended = threading.Lock(), threading.local(), False

    @staticmethod
    def can_start() -> bool:
        """Whether `sys.executable` is a Python, as it is not in a program that embeds one."""
        return os.path.basename(sys.executable or "").startswith("python")

    def run(self, task: Callable[[], _Result]) -> _Result:
        """Waits for the result of a task that can be pickled, or raises what it raised."""
        if not hasattr(self._own, "connection"):
            self._own.connection = self._start()
        try:
            self._own.connection.send(task)
            result: _Result | Exception = self._own.connection.recv()
        except (EOFError, OSError):
            raise OSError("a worker process died; if memory ran out, lower --threads") from None
        if isinstance(result, Exception):
            raise result
        return result

    def _start(self) -> Connection:
        with self._lock:
            if self._has_ended:
                raise OSError("the worker processes have ended")
            ours, theirs = socket.socketpair()
            with ours, theirs:
                ours.setblocking(True)  # whatever timeout sockets have by default
                theirs.setblocking(True)
                process = subprocess.Popen(
                    [sys.executable, "-c", _SERVE, str(theirs.fileno()), *_import_path()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,  # Ctrl-C reaches only this process, which ends it
                )
                self.callback(process.wait)
                self.callback(process.kill)
                return Connection(ours.detach())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._has_ended = True
        super().__exit__(None, None, None)


def _import_path() -> list[str]:
    """Gives `sys.path` less its relative entries, as the current folder may hold anyone's code."""
    return [*filter(os.path.isabs, map(str, sys.path)), str(Path(__file__).resolve().parents[2])]


def serve(descriptor: int) -> None:
    """Runs tasks until the other side is gone."""
    with contextlib.suppress(EOFError, OSError), Connection(descriptor) as connection:
        while True:
            task = connection.recv()
            try:
                result = task()
            except Exception as error:
                result = error
            connection.send(result)

"""The folder beside an output in which a run works, and the moves that publish its result.

    out.npy.partial/
        lock            held by the live run
        state.json      the last checkpoint
        vectors         the output so far: a file, a folder of shards, or the table of `dtk parse`
        inbox-*         on a cluster, where one run's workers leave their shards
        rows            for Parquet, dense vectors, which are converted at the end
        values, columns, ends    sparse vectors, likewise
        manifest.json   appears only when `vectors` is complete

Until the manifest appears, an older output is untouched. From then on the run counts as finished:
`dtk.load` and the next run both see through a kill between the renames.
"""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from dtk.base.errors import InputError
from dtk.base.files import replace, replacing, sync
from dtk.storage import manifest

_INBOXES = "inbox-*"


class Staging:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = output.with_name(output.name + ".partial")
        self.state = self.folder / "state.json"
        self.vectors = self.folder / "vectors"
        self.rows = self.folder / "rows" if output.suffix.lower() == ".parquet" else self.vectors
        self.manifest = self.folder / "manifest.json"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder, and remove it afterwards unless it has something to resume."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if (names := os.listdir(self.folder)) and "lock" not in names:
            raise InputError(f"{self.folder} is in the way, and is not a folder that dtk made")
        with open(self.folder / "lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another run is writing {self.output}") from None
            except OSError:
                pass  # some cluster file systems have no locks
            try:
                if self.manifest.exists():
                    self._publish()
                yield
            finally:
                if not (self.state.exists() or self.manifest.exists()):
                    self.clear()
                    if os.listdir(self.folder) == ["lock"]:
                        shutil.rmtree(self.folder, ignore_errors=True)

    def clear(self) -> None:
        self.state.unlink(missing_ok=True)
        self._remove_inboxes()
        for path in self.folder.iterdir():
            if path.name == "lock" or path.match(_INBOXES):
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def new_inbox(self) -> Path:
        """A worker's task can outlive its run, so no two runs' workers are given the same path."""
        self._remove_inboxes()
        inbox = self._unused_inbox()
        inbox.mkdir()
        return inbox

    def _remove_inboxes(self) -> None:
        """What a worker still holds open on NFS cannot be deleted, and waits for a later run."""
        for inbox in list(self.folder.glob(_INBOXES)):
            # Under another name, it gets no new files while it is being emptied.
            shutil.rmtree(inbox.rename(self._unused_inbox()), ignore_errors=True)

    def _unused_inbox(self) -> Path:
        return self.folder / _INBOXES.replace("*", uuid.uuid4().hex)

    def write(self, path: Path, text: str) -> None:
        with replacing(path) as draft:
            draft.write_text(text)

    def commit(self, description: manifest.Manifest) -> None:
        sync(self.vectors)
        self.write(self.manifest, manifest.dumps(description))
        self._publish()

    def _publish(self) -> None:
        self.state.unlink(missing_ok=True)
        if self.vectors.exists():
            replace(self.vectors, self.output)
        replace(self.manifest, manifest.path_for(self.output))
        self.clear()

    def current(self) -> tuple[Path, Path]:
        """Where the newest finished vectors and their manifest are now."""
        if self.manifest.exists():
            return self.vectors if self.vectors.exists() else self.output, self.manifest
        return self.output, manifest.path_for(self.output)

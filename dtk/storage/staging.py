"""The folder in which a job keeps its unfinished output and its checkpoints."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from dtk.base.access import restrict
from dtk.base.errors import InputError
from dtk.base.files import LOCK, claimed, locked, remove, replace, replacing, sync
from dtk.storage import manifest
from dtk.storage.manifest import Manifest, sha256_of


@contextlib.contextmanager
def blamed(path: Path) -> Iterator[None]:
    """Calls a file damaged if using it fails in any way that has no message of its own."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise damaged(path) from None


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged; start again with --overwrite alone")


class Staging:
    """The folder beside an output in which a job works, and the moves that publish its result.

        out.npy.partial/
            lock            held by the live run, and the sign that dtk made the folder
            state.json      the last checkpoint
            vectors         the output so far: a file of vectors, a folder of shards, or a table
            inbox-*         on a cluster, where one run's workers leave their shards
            manifest.json   appears only when `vectors` is complete

    Other files hold what joins it at the end. Until the manifest appears, an older output
    is untouched. From then on the run counts as finished: `dtk.load` and the next run both see
    through a kill between the renames.
    """

    def __init__(self, output: Path) -> None:
        self.output, self.published = output, manifest.path_for(output)
        self.folder = output.with_name(output.name + ".partial")
        self.state = self.folder / "state.json"
        self.vectors = self.folder / "vectors"
        self.manifest = self.folder / "manifest.json"
        self.overwrites = False  # whether this run, or one that it resumes, had --overwrite
        self.open_files = contextlib.ExitStack()
        self.notes: list[int] = []  # about the staged files, which a checkpoint keeps
        self._opened: list[BinaryIO] = []
        self._appended: dict[str, BinaryIO] = {}
        self._sizes: dict[str, int] = {}  # of those files, at the last checkpoint

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the output and the folder, which stays only if it has something to resume."""
        with claimed(self.output), claimed(self.published), locked(self.folder, self.output):
            try:
                for older in self.published, self.output:
                    restrict(self.folder, older)
                if self.manifest.exists():
                    self._publish()
                yield
            finally:
                if not (self.state.exists() or self.manifest.exists()):
                    self.clear()

    def open(self, name: str, header: bytes = b"") -> BinaryIO:
        """Opens a file to append to, and drops what was written after the last checkpoint."""
        file = self._appended[name] = self.open_as_it_is(name)
        size = file.truncate(self._sizes.get(name, 0))
        if not file.seek(size):
            file.write(header)
            file.flush()
        return file

    def open_as_it_is(self, name: str) -> BinaryIO:
        (path := self.folder / name).touch()
        self._opened.append(self.open_files.enter_context(path.open("r+b")))
        return self._opened[-1]

    def checkpoint(self, record: Manifest, rows_digest: str | None) -> None:
        """Saves the record once the rows that it counts are on the disk. It carries a checksum."""
        for file in self._opened:
            file.flush()
            os.fsync(file.fileno())
        self._sizes |= {name: file.tell() for name, file in self._appended.items()}
        if self.vectors.is_dir():
            sync(self.vectors)
        state: Manifest = {"record": record, "rows_digest": rows_digest, "sizes": self._sizes}
        text = json.dumps(state | {"overwrites": self.overwrites, "notes": self.notes})
        with replacing(self.state) as draft:
            draft.write_text(f'{text[:-1]}, "sha256": "{sha256_of(text)}"}}')

    def last_checkpoint(self) -> tuple[Manifest, str | None]:
        """Returns what `checkpoint` was given, and takes the staged files' sizes from then."""
        with blamed(self.state):
            state = json.loads(self.state.read_bytes())
            if state.pop("sha256") != sha256_of(json.dumps(state)):
                raise ValueError
        self._sizes, self.overwrites = state["sizes"], state.get("overwrites", False)
        self.notes = state.get("notes", [])
        for name, size in self._sizes.items():
            if not (path := self.folder / name).exists() or path.stat().st_size < size:
                raise damaged(path)
        return state["record"], state["rows_digest"]

    def commit(self, record: Manifest) -> None:
        sync(self.vectors)
        with replacing(self.manifest) as draft:
            draft.write_text(manifest.record_text(record))
        self._publish()

    def _publish(self) -> None:
        self.state.unlink(missing_ok=True)
        if self.vectors.exists():
            replace(self.vectors, self.output)
        restrict(self.manifest, self.output, with_owner=True)  # unless it replaces an older one
        replace(self.manifest, self.published)
        self.clear()

    def current(self) -> tuple[Path, Path]:
        """Says where the newest finished vectors and their manifest are now."""
        if self.manifest.exists():
            return self.vectors if self.vectors.exists() else self.output, self.manifest
        return self.output, self.published

    def clear(self) -> None:
        self.state.unlink(missing_ok=True)
        self._remove_inboxes()
        for path in self.folder.iterdir():
            if path.name != LOCK and not path.match("inbox-*"):
                remove(path)

    def new_inbox(self) -> Path:
        """Makes a folder for this run's workers alone, since a task can outlive its run."""
        self._remove_inboxes()
        inbox = self._unused_inbox()
        inbox.mkdir()
        return inbox

    def _remove_inboxes(self) -> None:
        """Deletes the inboxes. What a worker still holds open on NFS waits for a later run."""
        for inbox in list(self.folder.glob("inbox-*")):
            # Under another name, it gets no new files while it is being emptied.
            shutil.rmtree(inbox.rename(self._unused_inbox()), ignore_errors=True)

    def _unused_inbox(self) -> Path:
        return self.folder / f"inbox-{uuid.uuid4().hex}"

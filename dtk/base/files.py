"""Files and folders that appear whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def destination(path: Path) -> Path:
    """Finds what `path` will name once its missing folders are made.

    Check that before writing there: `new/../data` does not exist while `new` does not, and yet
    writing it replaces `data`.
    """
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Gives a path at which to make a file or a folder, and then puts that in `target`'s place.

    The path lies in a hidden folder beside `target`.
    """
    work = Path(tempfile.mkdtemp(".partial", ".dtk-", target.parent))
    draft = work / f"new{target.suffix}"
    try:
        yield draft
        replace(draft, target)
    finally:
        holds_the_only_copy = os.path.lexists(_aside(draft)) and not os.path.lexists(target)
        if not holds_the_only_copy:
            shutil.rmtree(work, ignore_errors=True)


def replace(draft: Path, target: Path) -> None:
    """Moves a finished file or folder to `target`, durably.

    After an error or Ctrl-C, `target` is either all the old or all the new.

    One rename cannot replace a folder, so the old one is first moved beside `draft`, for the caller
    to delete. If the process is killed between the two renames, both are there.
    """
    for path in [*draft.rglob("*"), draft]:
        sync(path)
    aside = _aside(draft)
    try:
        if os.path.lexists(target) and (target.is_dir() or draft.is_dir()):
            target.rename(aside)
        draft.replace(target)
    except BaseException:
        if os.path.lexists(aside) and not os.path.lexists(target):
            aside.rename(target)
        raise
    sync(target.parent)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        if not path.is_dir():  # not every folder can be read, or synced
            raise


def _aside(draft: Path) -> Path:
    return draft.with_name("older")

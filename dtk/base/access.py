"""Who may read an output: it is never more open than the one that it replaces."""

import contextlib
import os
import stat
from pathlib import Path

_ACL = "system.posix_acl_access"


def keep_access(draft: Path, old: Path) -> None:
    """Gives a file, or a folder and its entries, the permissions, owner and group of the old one.

    An entry that is new, or of another kind now, is as private as the most private old one.
    """
    if strictest := _strictest(old):
        for path in reversed(_parts(draft)):
            twin = old / path.relative_to(draft)
            if twin.is_dir() if path.is_dir() else twin.is_file():
                _share(path, twin, stat.S_IMODE(twin.stat().st_mode), with_owner=True)
            else:
                _share(path, strictest, _limited(path, strictest), with_owner=True)


def restrict(path: Path, like: Path, *, with_owner: bool = False) -> None:
    """Closes a file or a folder to those who may not read all of `like`, if that exists."""
    if strictest := _strictest(like):
        _share(path, strictest, _limited(path, strictest), with_owner=with_owner)


def _parts(path: Path) -> list[Path]:
    return [part for part in [path, *path.rglob("*")] if part.is_file() or part.is_dir()]


def _strictest(path: Path) -> Path | None:
    def readers(part: Path) -> tuple[int, int]:
        mode = part.stat().st_mode
        return mode & stat.S_IROTH, mode & stat.S_IRGRP

    return min(_parts(path), key=readers, default=None)


def _limited(path: Path, like: Path) -> int:
    """Gives the mode of `path`, with no rights for a class of users that may not read `like`."""
    mode, allowed = stat.S_IMODE(path.stat().st_mode), like.stat().st_mode
    for read, rights in (stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO):
        if not allowed & read:
            mode &= ~rights
    return mode


def _share(path: Path, like: Path, mode: int, *, with_owner: bool) -> None:
    """Gives `path` the `mode`, and the group and access list of `like`, as far as is allowed."""
    status = like.stat()
    for owner, group in (-1, status.st_gid), (status.st_uid if with_owner else -1, -1):
        with contextlib.suppress(OSError):
            os.chown(path, owner, group)
    if path.stat().st_gid != status.st_gid:  # another group gets no more than everyone does
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    elif hasattr(os, "getxattr") and path.is_dir() == like.is_dir():
        with contextlib.suppress(OSError):  # one that it got from its folder
            os.removexattr(path, _ACL)
        with contextlib.suppress(OSError):  # most files have no list
            os.setxattr(path, _ACL, os.getxattr(like, _ACL))
    with contextlib.suppress(PermissionError):  # some file systems have one mode for all files
        path.chmod(mode)

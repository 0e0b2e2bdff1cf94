"""Lists the source files of a folder, as git would see them."""

import os
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dtk.base.errors import import_extra

# Each .gitignore that applies, from the outermost: its folder's path with a slash, and its rules.
_Rules = tuple[tuple[str, Any], ...]


def source_files(top: str, is_wanted: Callable[[str], bool]) -> list[str]:
    """Finds the files whose names are wanted, but not hidden or ignored ones, in no order.

    A file that several paths lead to is listed once, by a path without links if it has one.
    """
    real_top = os.path.realpath(top)
    found, seen = [], {real_top}
    # The path to show, the path to match rules with, and the real one. Links wait at the left.
    waiting = deque([(os.path.normpath(top), real_top, real_top, _rules_above(Path(real_top)))])
    while waiting:
        shown, place, real, rules = waiting.pop()
        if real in seen and shown != os.path.normpath(top):
            continue
        seen.add(real)
        if not os.path.isdir(real):
            found.append(shown)
            continue
        is_repository = os.path.lexists(os.path.join(real, ".git"))
        rules = (() if is_repository else rules) + _rules_in(place)
        with os.scandir(shown) as entries:
            for entry in sorted(entries, key=lambda x: x.name, reverse=True):
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                if entry.name.startswith(".") or not (is_folder or is_wanted(entry.name)):
                    continue
                own = os.path.join(place, entry.name)
                if not (is_folder or os.path.isfile(entry)) or _is_ignored(own, is_folder, rules):
                    continue
                path = entry.name if shown == os.curdir else entry.path
                if not entry.is_symlink():
                    waiting.append((path, own, os.path.join(real, entry.name), rules))
                elif not Path(real_top).is_relative_to(target := os.path.realpath(entry)):
                    waiting.appendleft((path, own, target, rules))
    return found


def _rules_above(folder: Path) -> _Rules:
    """Collects the rules from the root of the folder's repository down, if it is in one.

    They do not apply if they ignore the folder itself, which was then named in spite of them.
    """
    path = [folder, *folder.parents]
    depth = next((n for n, x in enumerate(path) if os.path.lexists(x / ".git")), 0)
    rules: _Rules = ()
    for above in range(depth, 0, -1):
        rules += _rules_in(str(path[above]))
        if _is_ignored(str(path[above - 1]), True, rules):
            rules = ()
    return rules


def _rules_in(folder: str) -> _Rules:
    if not os.path.isfile(file := os.path.join(folder, ".gitignore")):
        return ()
    spec = import_extra("pathspec", "code").GitIgnoreSpec
    lines = Path(file).read_text("utf-8-sig", "surrogateescape").splitlines()
    return ((os.path.join(folder, ""), spec.from_lines(filter(_is_pattern, lines))),)


def _is_pattern(line: str) -> bool:
    """Whether pathspec takes the line. Git passes over one that is malformed."""
    try:
        import_extra("pathspec", "code").GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _is_ignored(path: str, is_folder: bool, rules: _Rules) -> bool:
    for folder, spec in reversed(rules):
        verdict = spec.check_file(path[len(folder) :] + "/" * is_folder).include
        if verdict is not None:
            return bool(verdict)
    return False

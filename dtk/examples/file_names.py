"""Labels that are the names of the examples' files or folders."""

import os
import re
from dataclasses import dataclass

from dtk.base.errors import InputError
from dtk.base.settings import check_choice

PARTS = ("file", "folder")
# Any other suffix stays, since `reviews.pos` and `reviews.neg` differ in nothing else.
_FORMAT_SUFFIXES = re.compile(
    r"(?<=.)(\.(txt|text|[ct]sv|jsonl?|ndjson|parquet|xls[xm]|mrg|ptb|psd|conll\w*|gz|bz2|xz))+$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class NamedLabels:
    part: str
    pattern: str | None = None  # picks the label from the name, by its first group if it has any

    def __post_init__(self) -> None:
        check_choice("--label-from", self.part, PARTS)
        check_pattern("--label-pattern", self.pattern or "")

    def name_of(self, file: str) -> str:
        if self.part == "folder":
            return os.path.basename(folder_of(file))
        return _FORMAT_SUFFIXES.sub("", os.path.basename(file))

    def label_of(self, file: str) -> str:
        """Empty if the pattern finds nothing."""
        name = self.name_of(file)
        return name if self.pattern is None else picked(self.pattern, name)


def check_pattern(flag: str, pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise InputError(f"{flag} {pattern!r}: {error}") from None


def picked(pattern: str, name: str) -> str:
    """What the pattern's first group finds, or the whole pattern if it has none; or nothing."""
    found = re.search(pattern, name)
    return (found[min(1, found.re.groups)] if found else None) or ""


def folder_of(file: str) -> str:
    return os.path.dirname(os.path.abspath(file))

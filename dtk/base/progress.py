"""A progress bar, on a terminal only."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")


def progress_bar(items: Iterable[_Item], unit: str, total: int | None = None) -> Iterable[_Item]:
    return tqdm(items, total=total, unit=f" {unit}", disable=not sys.stderr.isatty(), leave=False)

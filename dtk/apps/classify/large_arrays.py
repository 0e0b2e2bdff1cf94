"""Arrays of float32 that go to a temporary file if they are too large for memory."""

import math
import shutil
import tempfile
from collections.abc import Iterable

import numpy as np

from dtk.base.arrays import Floats

_IN_MEMORY_BYTES = 2 << 30


def has_room(shape: tuple[int, int]) -> bool:
    """For an array that is only a saving, so it must leave half of the disk's free space."""
    free = shutil.disk_usage(tempfile.gettempdir()).free
    return 4 * math.prod(shape) <= max(_IN_MEMORY_BYTES, free // 2)


def gathered(parts: Iterable[Floats], shape: tuple[int, int], name: str, flag: str) -> Floats:
    """The rows of all the parts. An error calls them `name`, and advises lowering `flag`."""
    if 4 * math.prod(shape) <= _IN_MEMORY_BYTES:
        whole, first = np.empty(shape, np.float32), 0
        for part in parts:
            whole[first : first + len(part)] = part
            first += len(part)
        return whole
    # They are written before they are mapped, since on a full disk a map gives a bus error.
    with tempfile.TemporaryFile(buffering=0) as file:
        for part in parts:
            unwritten = part.data.cast("B")
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
            except OSError as error:
                raise OSError(
                    f"{name} need {4 * math.prod(shape):,} bytes in "
                    f"{tempfile.gettempdir()} ({error.strerror}); set TMPDIR, or lower {flag}"
                ) from None
        return np.memmap(file, np.float32, "r+", shape=shape)

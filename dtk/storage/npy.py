"""NumPy's .npy file, for arrays that are written from a stream."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dtk.base.arrays import Floats
from dtk.base.errors import InputError

HEADER_BYTES = 128
_ALIGNMENT = 64


def npy_header(shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> bytes:
    """NumPy's format 1.0. Its size does not depend on the shape, and it aligns the array if it is
    written at `offset`.
    """
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    text = repr(fields).ljust(HEADER_BYTES + -offset % _ALIGNMENT - 11) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode()


def open_npy(path: Path, shape: tuple[int, ...], dtype: str) -> Floats:
    """Memory-map a file, which must hold what its manifest says."""
    try:
        array: Floats = np.load(path, mmap_mode="r")
    except (EOFError, OSError, ValueError) as error:
        raise InputError(f"{path}: it is missing, damaged or cut short: {error}") from None
    check_against_manifest(path, array, shape, dtype)
    return array


def check_against_manifest(path: Path, array: Any, shape: tuple[int, ...], dtype: str) -> None:
    if (array.shape, array.dtype.name) != (shape, dtype):
        raise InputError(
            f"{path}: it holds {array.dtype} of shape {array.shape}, "
            f"but the manifest says {dtype} of shape {shape}"
        )

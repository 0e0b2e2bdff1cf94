"""SciPy's .npz file of a CSR array, written from a stream and opened memory-mapped.

`scipy.sparse.save_npz` needs the whole array in memory, and `load_npz` reads all of it. dtk's files
are the same zip archives of .npy files, but are never compressed, and align each array.
"""

import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtk.base.arrays import csr_from
from dtk.base.errors import InputError
from dtk.storage.npy import check_against_manifest, npy_header

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_FOR_INT32 = 2**31 - 1
_CHECKED_AT_ONCE = 1 << 20
_ZIP_MEMBER_HEADER = struct.Struct("<26xHH")  # then a name and an extra field of those lengths


class Parts(NamedTuple):
    """A CSR array's three arrays, each in blocks."""

    values: Iterable[NDArray[Any]]
    columns: Iterable[NDArray[Any]]
    starts: Iterable[NDArray[Any]]


def write_npz(path: Path, parts: Parts, shape: tuple[int, int], numbers: int, dtype: str) -> None:
    index = np.int32 if max(numbers, *shape) <= _MOST_FOR_INT32 else np.int64
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, blocks: Iterable[Any], kind: DTypeLike, size: tuple[int, ...]) -> None:
            # A plain ZipInfo has a fixed date, so equal arrays give equal files.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                member.write(npy_header(size, kind, offset=file.tell()))
                for block in blocks:
                    member.write(np.ascontiguousarray(block, kind).data)

        add("format", [b"csr"], "S3", ())
        add("_is_array", [True], bool, ())
        add("shape", [shape], np.int64, (2,))
        add("indptr", parts.starts, index, (shape[0] + 1,))
        add("indices", parts.columns, index, (numbers,))
        add("data", parts.values, dtype, (numbers,))


def save_npz(path: Path, rows: "csr_array") -> None:
    parts = Parts([rows.data], [rows.indices], [rows.indptr])
    write_npz(path, parts, rows.shape, rows.nnz, rows.dtype.name)


def open_npz(path: Path, shape: tuple[int, int], dtype: str, *, check: bool = True) -> "csr_array":
    """Memory-map a file, which must hold what its manifest says.

    SciPy trusts a CSR array's indices, and a damaged one would crash it. So `check` reads them
    through, in blocks.
    """
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            found, values, columns, starts = (
                _mapped(file, archive.getinfo(f"{name}.npy"))
                for name in ("shape", "data", "indices", "indptr")
            )
            if check:
                _check_indices(file, columns, starts, dim=int(found[1]))
        rows = csr_from(values, columns, starts, dim=int(found[1]))
    except (EOFError, LookupError, OSError, ValueError, struct.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: it is missing, damaged or cut short: {error}") from None
    check_against_manifest(path, rows, shape, dtype)
    return rows


def _mapped(file: IO[bytes], member: zipfile.ZipInfo) -> "np.memmap[Any, Any]":
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError("dtk compresses no file; open this one with scipy.sparse.load_npz")
    file.seek(member.header_offset)
    file.seek(sum(_ZIP_MEMBER_HEADER.unpack(file.read(_ZIP_MEMBER_HEADER.size))), 1)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "if" or len(shape) != 1:
        raise ValueError(f"{member.filename} is not a list of numbers")
    return np.memmap(file, dtype, "r", file.tell(), shape)


def _check_indices(
    file: IO[bytes], columns: "np.memmap[Any, Any]", starts: NDArray[Any], dim: int
) -> None:
    if starts[0] != 0 or starts[-1] != len(columns) or (starts[1:] < starts[:-1]).any():
        raise ValueError("the rows' starts are out of order")
    file.seek(columns.offset)  # through the map, the whole array would stay in memory
    for first in range(0, len(columns), _CHECKED_AT_ONCE):
        block = np.fromfile(file, columns.dtype, min(_CHECKED_AT_ONCE, len(columns) - first))
        if block.min() < 0 or block.max() >= dim:
            raise ValueError("a column is out of range")

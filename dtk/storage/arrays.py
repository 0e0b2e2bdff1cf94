"""NumPy's .npy and SciPy's .npz files, written from a stream of rows.

`np.save` and `scipy.sparse.save_npz` need the whole array in memory. An .npz file here is the same
zip archive of .npy files, but it is never compressed and aligns each array, so that it can be
memory-mapped.
"""

import errno
import functools
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtk.base import core
from dtk.base.arrays import Floats
from dtk.base.errors import import_extra
from dtk.base.files import replacing
from dtk.storage.staging import Staging, damaged

HEADER_BYTES = 128

_ALIGNMENT = 64
_VALUES_AT = 2 * HEADER_BYTES  # room for the archive's header, and for NumPy's
_FILE_BLOCK = 4096  # a file system moves only whole blocks
_MOST_FOR_INT32 = 2**31 - 1
_COPIED_AT_ONCE = 1 << 20  # bytes
_CANNOT_MOVE = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)


class SparseBatch(NamedTuple):
    """Rows in CSR's three arrays."""

    values: Floats
    columns: NDArray[np.int32]
    starts: NDArray[Any]
    checksums: tuple[int, int]  # the CRC-32 of the first two, which a zip archive needs

    @classmethod
    def of(cls, values: Floats, columns: NDArray[Any], starts: NDArray[Any]) -> "SparseBatch":
        columns = columns.astype(np.int32, copy=False)
        return cls(values, columns, starts, (zlib.crc32(values.data), zlib.crc32(columns.data)))


class DenseRows:
    """A .npy file. Its header comes last, so that no unfinished file opens as an array."""

    def __init__(self, staging: Staging, name: str, dim: int, dtype: str) -> None:
        self._file, self._dim, self._dtype = staging.open(name, bytes(HEADER_BYTES)), dim, dtype

    @property
    def size(self) -> int:
        return self._file.tell()

    def append(self, vectors: Floats) -> None:
        self._file.write(vectors.data)
        _write_back(self._file)

    def finish(self, rows: int) -> None:
        self._file.seek(0)
        self._file.write(npy_header((rows, self._dim), self._dtype))

    def as_arrow(self, rows: int) -> Iterator[Any]:
        """Reads so many rows at a time, as lists of one length."""
        arrow, kind = import_extra("pyarrow", "parquet"), np.dtype(self._dtype)
        self._file.seek(HEADER_BYTES)
        while block := self._file.read(rows * self._dim * kind.itemsize):
            yield arrow.FixedSizeListArray.from_arrays(np.frombuffer(block, kind), self._dim)


class SparseRows:
    """An .npz file, in which the values and the columns both grow in their final place.

        | headers | values →    gap    | columns →

    The gap is a hole, which takes no room on the disk. When it is full, and again at the end, the
    file system is asked to move the columns, which it does without copying them. If it cannot, they
    go on in a file of their own, and are copied back at the end. So are the rows' starts.
    """

    def __init__(self, staging: Staging, name: str, dim: int, dtype: str) -> None:
        self._staging, self._dim, self._dtype = staging, dim, np.dtype(dtype)
        self._starts = staging.open("starts", np.int64(0).tobytes())
        self._file = self._columns = staging.open_as_it_is(name)
        self._numbers, *self._checksums = staging.notes or (0, 0, 0)
        self._columns_at = self._final_place(self._numbers)
        if self._numbers:
            self._find_columns()
        self._columns.truncate(self._columns_at + 4 * self._numbers)

    @property
    def size(self) -> int:
        return self._starts.tell() + self._numbers * (4 + self._dtype.itemsize)

    def append(self, rows: SparseBatch) -> None:
        numbers = self._numbers + len(rows.values)
        if self._columns is self._file and self._final_place(numbers) > self._columns_at:
            self._move_columns(1 << self._final_place(numbers).bit_length())
        self._starts.write((rows.starts[1:].astype(np.int64) + self._numbers).data)
        _write_at(self._file, self._end_of_values(self._numbers), rows.values.data)
        _write_at(self._columns, self._columns_at + 4 * self._numbers, rows.columns.data)
        for file in {self._file, self._columns}:
            _write_back(file)
        sizes = rows.values.nbytes, rows.columns.nbytes
        self._checksums = list(map(core.joined_crc, self._checksums, rows.checksums, sizes))
        self._numbers = numbers
        self._staging.notes = [numbers, *self._checksums]

    def finish(self, rows: int) -> None:
        file, numbers, place = self._file, self._numbers, self._final_place(self._numbers)
        index = np.dtype(np.int32 if max(numbers, rows, self._dim) <= _MOST_FOR_INT32 else np.int64)
        if self._columns is file and index != np.int32:
            self._set_columns_aside()
        if self._columns is file and place != self._columns_at:
            self._move_columns(place)
        if self._columns is not file:
            self._checksums[1] = 0
            file.seek(place)
            for block in _blocks(self._columns, 0, numbers, np.int32):
                file.write(converted := block.astype(index, copy=False).data)
                self._checksums[1] = zlib.crc32(converted, self._checksums[1])

        members, end = [], self._end_of_values(numbers)
        for name, kind, start, checksum, size in (
            ("data", self._dtype, 0, self._checksums[0], _VALUES_AT),
            ("indices", index, end, self._checksums[1], place - end),
        ):
            headers, member = _headers(name, kind, numbers, checksum, size)
            _write_at(file, start, headers)
            member.header_offset = start
            members.append(member)
        file.truncate(file.seek(place + index.itemsize * numbers))
        with zipfile.ZipFile(file, "w") as archive:
            archive.infolist().extend(members)
            starts = _blocks(self._starts, 0, rows + 1, np.int64)
            _add_array(archive, file, "indptr", starts, index, (rows + 1,))
            _add_description(archive, file, (rows, self._dim))

    def as_arrow(self, rows: int) -> Iterator[Any]:
        """Reads so many rows at a time, as structs of `indices` and `values`."""
        arrow, done = import_extra("pyarrow", "parquet"), 0
        arrays = (self._columns, self._columns_at, np.int32), (self._file, _VALUES_AT, self._dtype)
        self._starts.seek(8)
        while len(ends := np.frombuffer(self._starts.read(8 * rows), np.int64)):
            starts, lists = np.append(0, ends - done).astype(np.int32), []
            for file, first, kind in arrays:
                file.seek(first + done * (size := np.dtype(kind).itemsize))
                numbers = np.frombuffer(file.read(int(starts[-1]) * size), kind)
                lists.append(arrow.ListArray.from_arrays(starts, numbers))
            yield arrow.StructArray.from_arrays(lists, ["indices", "values"])
            done = int(ends[-1])

    def _end_of_values(self, numbers: int) -> int:
        return _VALUES_AT + numbers * self._dtype.itemsize

    def _final_place(self, numbers: int) -> int:
        """Says where the columns start in a finished file, with room for their headers."""
        return -(-(self._end_of_values(numbers) + _VALUES_AT) // _FILE_BLOCK) * _FILE_BLOCK

    def _move_columns(self, place: int) -> None:
        self._file.flush()
        if self._numbers and (code := core.move_tail(self._file.fileno(), self._columns_at, place)):
            if code not in _CANNOT_MOVE:
                raise OSError(code, os.strerror(code))
            self._set_columns_aside()
        else:
            self._columns_at = place

    def _set_columns_aside(self) -> None:
        with replacing(self._staging.folder / "columns") as draft, draft.open("wb") as file:
            blocks = _blocks(self._file, self._columns_at, self._numbers, np.int32)
            file.writelines(block.data for block in blocks)
        self._columns, self._columns_at = self._staging.open_as_it_is("columns"), 0
        self._file.truncate(self._end_of_values(self._numbers))

    def _find_columns(self) -> None:
        """Checks a resumed run's rows. Its columns may have moved since its last checkpoint."""
        if (self._staging.folder / "columns").exists():
            self._columns, places = self._staging.open_as_it_is("columns"), [0]
        else:
            powers = (1 << x for x in range(self._file.seek(0, os.SEEK_END).bit_length(), 0, -1))
            places = [*(x for x in powers if x > self._columns_at), self._columns_at]

        def holds(file: BinaryIO, start: int, kind: DTypeLike, checksum: int) -> bool:
            blocks = (block.data for block in _blocks(file, start, self._numbers, kind))
            return functools.reduce(lambda crc, x: zlib.crc32(x, crc), blocks, 0) == checksum

        found = next((x for x in places if holds(self._columns, x, "i4", self._checksums[1])), None)
        if found is None or not holds(self._file, _VALUES_AT, self._dtype, self._checksums[0]):
            raise damaged(Path(self._file.name))
        self._columns_at = found


def write_npz(path: Path, rows: SparseBatch, dim: int) -> None:
    """Writes one batch as a whole file."""
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        _add_description(archive, file, (len(rows.starts) - 1, dim))
        for name, array, kind in (
            ("indptr", rows.starts, rows.starts.dtype),
            ("indices", rows.columns, rows.starts.dtype),
            ("data", rows.values, rows.values.dtype),
        ):
            _add_array(archive, file, name, [array], kind, array.shape)


def _write_at(file: BinaryIO, offset: int, data: bytes | memoryview) -> None:
    file.seek(offset)
    file.write(data)


def _write_back(file: BinaryIO) -> None:
    """Starts the disk on what was written, and frees the cache of what it has finished.

    Otherwise the output would push all else out of memory, and each checkpoint would wait long.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _blocks(file: BinaryIO, start: int, numbers: int, dtype: DTypeLike) -> Iterator[NDArray[Any]]:
    """Reads so many numbers, or as many as the file has."""
    size = np.dtype(dtype).itemsize
    file.seek(start)
    for left in range(numbers * size, 0, -_COPIED_AT_ONCE):
        if not (block := file.read(min(left, _COPIED_AT_ONCE))):
            return
        yield np.frombuffer(block, dtype, len(block) // size)


# The formats


def npy_header(shape: tuple[int, ...], dtype: DTypeLike, size: int = HEADER_BYTES) -> bytes:
    """Makes a header in NumPy's format 1.0, padded to `size`."""
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    text = repr(fields).ljust(size - 11) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode()


def _headers(
    name: str, dtype: np.dtype[Any], numbers: int, checksum: int, size: int
) -> tuple[bytes, zipfile.ZipInfo]:
    """Makes the `size` bytes that go before an array in an archive, and the array's entry."""
    member = zipfile.ZipInfo(f"{name}.npy")  # it has a fixed date, so equal arrays give equal files
    member.CRC = 0
    header = npy_header((numbers,), dtype, size - len(member.FileHeader(zip64=True)))
    member.file_size = member.compress_size = len(header) + numbers * dtype.itemsize
    member.CRC = core.joined_crc(zlib.crc32(header), checksum, numbers * dtype.itemsize)
    member.external_attr = 0o600 << 16
    return member.FileHeader(zip64=True) + header, member


def _add_array(
    archive: zipfile.ZipFile,
    file: BinaryIO,
    name: str,
    blocks: Iterable[Any],
    kind: DTypeLike,
    shape: tuple[int, ...],
) -> None:
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        member.write(npy_header(shape, kind, HEADER_BYTES + -file.tell() % _ALIGNMENT))
        for block in blocks:
            member.write(np.ascontiguousarray(block, kind).data)


def _add_description(archive: zipfile.ZipFile, file: BinaryIO, shape: tuple[int, int]) -> None:
    _add_array(archive, file, "format", [b"csr"], "S3", ())
    _add_array(archive, file, "_is_array", [True], bool, ())
    _add_array(archive, file, "shape", [shape], np.int64, (2,))

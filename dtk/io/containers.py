"""The bytes in a stream, whatever holds them."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any

from dtk.base.errors import InputError

DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)  # what reading a compressed stream raises

_COMPRESSIONS: dict[re.Pattern[bytes], Callable[[Any], Any]] = {
    re.compile(rb"\x1f\x8b"): gzip.open,
    re.compile(rb"BZh\d(1AY&SY|\x17rE8P)"): bz2.open,
    re.compile(rb"\xfd7zXZ"): lzma.open,
}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive; unpack it, or if it is a spreadsheet, save it as .xlsx",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file; save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
    b"\x93NUMPY": "a NumPy array, not trees",
}


def decompressed(stream: Any) -> Any:
    """Both streams are binary, and have `peek`."""
    start = stream.peek(16)
    opener = next((x for magic, x in _COMPRESSIONS.items() if magic.match(start)), None)
    return opener(stream) if opener else stream


def refuse_other_containers(name: str, start: bytes) -> None:
    for magic, what in _UNREADABLE.items():
        if start.startswith(magic):
            raise InputError(f"{name}: it is {what}")
    if start[257:265] in (b"ustar\x0000", b"ustar  \0"):
        raise InputError(f"{name}: it is a tar archive; unpack it and give the folder")


class Bytes(io.RawIOBase):
    """At most `size` bytes of a binary or text stream, after those that are `unread`.

    It fills each read, so that `peek` on a buffer sees enough of a pipe. The stream stays open.
    """

    def __init__(self, stream: IO[Any], size: int = sys.maxsize, unread: bytes = b"") -> None:
        self._stream, self._size, self._unread = stream, size, unread
        self.position, self.was_text, self._ended = 0, False, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._ended and not self._unread:
            return 0
        wanted = min(len(buffer), self._size - self.position)
        while len(self._unread) < wanted and not self._ended:
            try:
                more = self._stream.read(wanted - len(self._unread))
            except UnicodeError as error:
                name = getattr(self._stream, "name", "the text")
                advice = "open it in binary, or with its encoding"
                raise InputError(f"{name}: {error}; {advice}") from None
            self.was_text, self._ended = isinstance(more, str), not more
            self._unread += more.encode(errors="surrogatepass") if self.was_text else more
        data, self._unread = self._unread[:wanted], self._unread[wanted:]
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

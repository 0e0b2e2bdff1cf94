"""One input, whose first lines can be looked at before it is read."""

import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any

from dtk.base.errors import InputError
from dtk.io.containers import DAMAGE, Bytes, decompressed, refuse_other_containers
from dtk.io.decoding import by_byte_order, count_lines, damaged, utf8_blocks

_MAX_LINE = 1 << 28
_MOST_HEAD_BYTES = 8 << 20


class Source:
    """Reads a binary or text stream once, in blocks of UTF-8. It need not be seekable."""

    def __init__(self, name: str, stream: IO[Any], encoding: str | None) -> None:
        self.name, self.stream = name, stream
        self.suffix = os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name.lower()))[1]
        self._counted = Bytes(stream)
        self.binary = io.BufferedReader(self._counted, 4096)
        start = self.binary.peek()
        self.is_parquet = start.startswith(b"PAR1")
        self.is_workbook = start.startswith(b"PK\x03\x04") and (
            self.suffix in (".xlsx", ".xlsm") or b"xl/" in start
        )
        self.is_plain_utf8 = False  # known once some text is read
        self._blocks = self._read("utf-8" if self._counted.was_text else encoding)
        self._ahead: list[bytes] = []
        self._head: list[str] = []

    @property
    def bytes_read(self) -> int:
        # Arrow reads a Parquet file itself.
        return self.stream.tell() if self.is_parquet else self._counted.position

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def head(self, lines: int) -> list[str]:
        """The first lines, without using them up. One of many megabytes is cut short."""
        if len(self._head) >= lines:
            return self._head[:lines]
        found = sum(map(count_lines, self._ahead))
        while sum(map(len, self._ahead)) < _MOST_HEAD_BYTES and found < lines:
            if (block := next(self._blocks, None)) is None:
                break
            self._ahead.append(block)
            found += count_lines(block)
        self._head = [line.decode() for line in b"".join(self._ahead).split(b"\n", lines)[:lines]]
        return self._head[:]

    def first_line(self) -> str:
        """The first that is neither blank nor a comment, stripped."""
        return next((line for line in map(str.strip, self.head(200)) if line[:1] not in "#"), "")

    def blocks(self) -> Iterator[bytes]:
        while self._ahead:
            yield self._ahead.pop(0)
        yield from self._blocks

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number. Unlike `str.splitlines`, only a line feed ends one."""
        number = 1
        unfinished: list[str] = []
        for block in self.blocks():
            *lines, rest = block.decode().split("\n")
            if lines:
                lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            unfinished.append(rest)
            yield from enumerate(lines, number)
            number += len(lines)
            if sum(map(len, unfinished)) > _MAX_LINE:
                raise self.error(number, f"it is longer than the limit of {_MAX_LINE:,} characters")
        if any(unfinished):
            yield number, "".join(unfinished)

    def _read(self, encoding: str | None) -> Iterator[bytes]:
        try:
            stream = decompressed(self.binary)
            start = stream.peek(4096)
        except DAMAGE as error:
            raise damaged(self.name, 1, error) from None
        refuse_other_containers(self.name, start)
        encoding = by_byte_order(start, encoding).removesuffix("-sig")
        self.is_plain_utf8 = stream is self.binary and encoding == "utf-8"
        yield from utf8_blocks(self.name, stream, encoding)

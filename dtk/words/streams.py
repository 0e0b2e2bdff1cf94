"""A file of word vectors as bytes or as lines, up to where it may have been cut."""

import contextlib
import io
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, cast

from dtk.base.errors import InputError
from dtk.io.source import decompressed, text_layer

_MAX_LINE = 1 << 24


class Line(NamedTuple):
    number: int
    text: str
    is_ended: bool  # by a line feed; only the last may not be


@contextlib.contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as stream:
            yield cast(io.BufferedReader, decompressed(stream))
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(f"{path}: the file is damaged or cut short: {error}") from None


def numbered_lines(name: str, stream: IO[bytes]) -> Iterator[Line]:
    """A bad byte becomes a surrogate. A stream that breaks off gives an empty, unended line."""
    number = 1
    with text_layer(stream, None, "surrogateescape") as text:
        try:
            while line := text.readline(_MAX_LINE):
                if len(line) == _MAX_LINE:
                    raise InputError(f"{name}, line {number}: it is too long for a word vector")
                yield Line(number, line.removesuffix("\n"), line.endswith("\n"))
                number += 1
        except EOFError:  # compressed
            yield Line(number, "", is_ended=False)
        except UnicodeDecodeError as error:  # in UTF-16 or UTF-32, where not every byte is escaped
            if error.reason not in ("truncated data", "unexpected end of data"):
                raise InputError(f"{name}: the text is not valid {error.encoding}") from None
            yield Line(number, "", is_ended=False)

"""Many small files of brackets at a time. The core opens and reads them, on any thread.

It takes only files that have nothing to report. Any other group is read again, file by file.
"""

import hashlib
import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple

from dtk.base import core
from dtk.io.batches import with_composed_labels
from dtk.io.digests import Digest
from dtk.io.formats import BRACKET_SUFFIXES, OTHER_SUFFIXES
from dtk.io.options import Options
from dtk.io.paths import Files, shown_name
from dtk.io.source import is_plain
from dtk.io.streams import block_size
from dtk.trees.treebank import Treebank

_SMALL_BYTES = 256 << 10
_BYTES_A_FILE = 512  # as which a file's other costs count


class Group(NamedTuple):
    """Inputs that follow each other, by their numbers."""

    numbers: range
    size: int | None  # None for one file that has to be read by itself


def groups_of(files: Files, numbers: range, options: Options, threads: int) -> Iterator[Group]:
    """Gathers the files that may be small ones of brackets, into groups the size of a block."""
    is_bare = options.wants_trees and not (options.wants_texts or options.assumes_text)
    is_usual = options.format in (None, "brackets") and options.encoding in (None, "utf-8")
    gathers = is_bare and is_usual and options.column is None
    gathers &= not (options.parser or options.centred)
    sizes, first, held = files.sizes(threads), numbers.start, 0
    done = 0 if threads > 1 else sys.maxsize  # one thread gains nothing from small first groups
    full = block_size(done)
    for number in numbers:
        name, size = files[number], sizes[number]
        if gathers and size and size <= _SMALL_BYTES and not name.lower().endswith(OTHER_SUFFIXES):
            held += size + _BYTES_A_FILE
            if held >= full:
                yield Group(range(first, number + 1), held)
                first, held, full = number + 1, 0, block_size(done := done + held)
            continue
        if held:
            yield Group(range(first, number), held)
        yield Group(range(number, number + 1), None)
        first, held = number + 1, 0
    if held:
        yield Group(range(first, numbers.stop), held)


def read_group(
    files: Files, numbers: range, options: Options, *, hashes: bool
) -> tuple[Treebank, dict[int, Digest]] | None:
    """Reads the files into one batch, with their digests if it `hashes`, or else gives None."""
    names = files[numbers.start : numbers.stop]
    sizes = [size or 0 for size in files.sizes()[numbers.start : numbers.stop]]
    origins = [f"{name if name.isascii() else shown_name(name)}, line" for name in names]
    found = core.read_small_files(names, sizes, origins, options.unlabelled, hashes)
    if found is None or not is_plain(found.unusual) or b"\\n" in found.unusual:
        return None
    # With text beside its trees, a file of another name may be a table.
    if found.has_asides and not all(name.lower().endswith(BRACKET_SUFFIXES) for name in names):
        return None
    batch = Treebank(with_composed_labels(found.take_forest()))
    batch._inputs, batch._bytes_read = dict(zip(numbers, found.rows, strict=True)), sizes[-1]
    text, ends = memoryview(found), itertools.accumulate(sizes)
    return batch, {
        number: Digest(size, hashlib.sha256(text[end - size : end]).hexdigest(), True)
        for number, size, end in (zip(numbers, sizes, ends, strict=True) if hashes else ())
    }

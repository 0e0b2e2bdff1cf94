"""Files of bracketed trees, through the native reader and its threads."""

import re
from collections.abc import Iterator

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.io.batches import Batcher
from dtk.io.cells import ESCAPED_BREAKS_IN_BYTES
from dtk.io.source import Source
from dtk.trees.treebank import UNNAMED, Treebank

_STRETCH_BYTES = 256 << 10
_HAS_ESCAPE = re.compile(rb"\\n").search  # far faster than the full pattern


def read_brackets(
    source: Source, batcher: Batcher, ahead: core.ParseAhead
) -> Iterator[tuple[Iterator[Treebank], int]]:
    """Hands the file to the threads of `ahead`, a stretch of text at a time.

    For each stretch it yields a generator that waits for its rows, and its size in bytes. Run the
    generators in order.
    """
    options = batcher.options
    file = core.BracketFile(batcher.origin, options.unlabelled, options.on_error != "raise")
    has_rows = False

    def rows_of(ending: core.Ending) -> Iterator[Treebank]:
        nonlocal has_rows
        for batch in batcher.of_native(ahead.pop(file)):
            has_rows |= len(batch) > 0
            yield batch
        if ending == core.Ending.of_file:
            _report_skipped(source.name, file.layout, has_rows)

    for text, ending in _stretches(map(_unescaped, source.blocks())):
        ahead.push(file, text, ending)
        yield rows_of(ending), len(text)


def _report_skipped(name: str, layout: core.Layout, has_rows: bool) -> None:
    """Tells of the titles and the blank lines that a whole file had beside its trees."""
    if (layout.title_lines or layout.asides) and not has_rows:
        raise InputError(
            f"{name}, line 1: found no trees: no line starts with '(', "
            "and the file is in no other known format"
        )
    if layout.title_lines:
        lines = count(layout.title_lines, "title line")
        notice(f"{name}: skipped {lines} above the trees")
    # Text in a program often starts with a line break.
    has_gap = layout.first_gap > (name == UNNAMED)
    if has_gap and layout.one_a_line and layout.adjacent:
        notice(
            f"{name}, line {layout.first_gap}: skipped a blank line between "
            "trees; if it stands for a failed parse, write () there"
        )


def _unescaped(text: bytes) -> bytes:
    """Replaces each line break that a program printed as a backslash and an n."""
    return ESCAPED_BREAKS_IN_BYTES.sub(b" ", text) if b"\\" in text and _HAS_ESCAPE(text) else text


def _stretches(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, core.Ending]]:
    """Cuts the text where a line starts with a bracket, which as a rule starts a tree."""
    rest = b""
    for block in blocks:
        if len(rest) > 2 * _STRETCH_BYTES:
            yield rest, core.Ending.anywhere
            rest = b""
        text, start = rest + block, 0
        while cut := text.find(b"\n(", start + _STRETCH_BYTES) + 1:
            yield text[start:cut], core.Ending.at_cut
            start = cut
        rest = text[start:]
    yield rest, core.Ending.of_file

"""Files of bracketed trees, through the native reader and its threads."""

import functools
from collections.abc import Callable, Iterator

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.threads import Crew
from dtk.io.batches import Batcher
from dtk.io.cells import ESCAPED_BREAKS_IN_BYTES
from dtk.io.source import Source
from dtk.io.stretches import Step, Stretch, stretches
from dtk.trees.treebank import UNNAMED, Treebank


def read_brackets(source: Source, batcher: Batcher, crew: Crew) -> Iterator[Step]:
    """Reads a file of brackets, in stretches that are cut where a line starts with one."""
    origin, unlabelled = batcher.origin, batcher.options.unlabelled
    file = core.BracketFile(origin, unlabelled, batcher.options.on_error != "raise")
    has_rows = False

    def rows_of(stretch: Stretch, guess: Callable[[], core.Guess | None]) -> Iterator[Treebank]:
        nonlocal has_rows
        for batch in batcher.of_native(file.feed(stretch.text, stretch.ending, guess())):
            has_rows |= len(batch) > 0
            yield batch
        if stretch.is_last:
            _report_skipped(source.name, file.layout, has_rows)

    for stretch in stretches(source, b"\n("):
        # A program may have printed its line breaks as a backslash and an n.
        if source.has_escapes and b"\\n" in stretch.text:
            stretch = stretch._replace(text=ESCAPED_BREAKS_IN_BYTES.sub(b" ", stretch.text))
        text, _, ending = stretch
        guess = functools.partial(core.guess_brackets, origin, unlabelled, text, ending)
        yield rows_of(stretch, stretch.start(crew, guess)), len(text)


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
    if layout.may_lack_a_row and layout.first_gap > (name == UNNAMED):
        notice(
            f"{name}, line {layout.first_gap}: skipped a blank line between "
            "trees; if it stands for a failed parse, write () there"
        )

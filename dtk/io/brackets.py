"""Files of bracketed trees, through the native reader."""

import itertools
from collections.abc import Iterator

from dtk.base.errors import count, notice
from dtk.base.native import core
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.source import Source


def read_brackets(source: Source, options: Options) -> Iterator[Piece]:
    reader = core.BracketFile(
        f"{source.name}, line", options.unlabelled, options.on_error != "raise"
    )
    rows = 0
    for block, following in itertools.pairwise(itertools.chain(source.blocks(), [None])):
        forest, bad_rows, fatal = reader.feed(block or b"", last=following is None)
        if fatal:
            raise source.error(*fatal)
        if len(forest):
            rows += len(forest)
            yield Piece(forest, {row: str(source.error(*fault)) for row, fault in bad_rows})
    if reader.title_lines and not rows:
        raise source.error(
            1, "found no trees: no line starts with '(', and the file is in no other known format"
        )
    if reader.title_lines:
        notice(f"{source.name}: skipped {count(reader.title_lines, 'title line')} above the trees")
    if reader.suspect_line:
        notice(
            f"{source.name}, line {reader.suspect_line}: this looks like a new tree, but the "
            "brackets put it inside the one before; check that none is misplaced"
        )

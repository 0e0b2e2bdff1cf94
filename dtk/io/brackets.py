"""Files of bracketed trees, through the native reader."""

from collections.abc import Iterator

from dtk.base.errors import count, notice
from dtk.base.native import core
from dtk.io.ahead import Step
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.source import Source

_STRETCH_BYTES = 256 << 10


def read_brackets(source: Source, options: Options, parser: core.ParseAhead) -> Iterator[Step]:
    reader = core.BracketFile(
        f"{source.name}, line", options.unlabelled, options.on_error != "raise"
    )
    has_rows = False

    def finish(ending: core.Ending) -> Iterator[Piece]:
        nonlocal has_rows
        forest, bad_rows, fatal = parser.pop(reader)
        if fatal:
            raise source.error(*fatal)
        if len(forest):
            has_rows = True
            yield Piece(forest, {row: str(source.error(*fault)) for row, fault in bad_rows})
        if ending == core.Ending.of_file:
            _report(source, reader, has_rows)

    for text, ending in _stretches(source.blocks()):
        parser.push(reader, text, ending)
        yield Step(finish(ending), len(text))


def _stretches(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, core.Ending]]:
    """The text, cut where a line starts with a bracket. That is a tree's start, as a rule."""
    rest = b""
    for block in blocks:
        if len(rest) > 2 * _STRETCH_BYTES:
            yield rest, core.Ending.anywhere
            rest = b""
        text, start = rest + block, 0
        while cut := text.find(b"\n(", start + _STRETCH_BYTES) + 1:
            yield text[start:cut], core.Ending.before_bracket
            start = cut
        rest = text[start:]
    yield rest, core.Ending.of_file


def _report(source: Source, reader: core.BracketFile, has_rows: bool) -> None:
    if reader.title_lines and not has_rows:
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

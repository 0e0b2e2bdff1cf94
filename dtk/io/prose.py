"""Files of plain text as rows: one for each line, or for each paragraph of wrapped prose."""

import itertools
import re
from collections.abc import Iterable, Iterator

from dtk.io.batches import Record
from dtk.io.options import Options
from dtk.io.source import Source

_SAMPLE_LINES = 400
_WIDTHS = range(30, 201)  # at which people wrap text
_FEWEST_BREAKS = 5  # within sentences, for which a reader of lines stops to ask
_ENDS_SENTENCE = re.compile(r"""[.!?:…][\s"'’”»)\]]*$""")
_HAS_STOP = re.compile(r"""\w ?[.!?]["'’”»)\]]*(\s|$)""")

_Lines = Iterable[tuple[int, str]]


def prose_rows(source: Source, format: str, options: Options) -> Iterator[Record]:
    """Gives the rows of the format "text" or "paragraphs". It raises if that is a doubt."""
    head = [line.rstrip() for line in source.head(_SAMPLE_LINES)]
    fewest_breaks = 1 if options.joins_lines else _FEWEST_BREAKS
    width = None if options.format == "text" else _wrapped_width(head, fewest_breaks)
    if format == "text" and width and not options.joins_lines:
        raise source.error(
            1,
            "its lines seem to be wrapped, and break within sentences; give --format paragraphs "
            "to join them, or --format text if each line is a text",
        )
    rows: _Lines = source.lines()
    if format == "paragraphs" or width:
        has_blanks = "" in "\n".join(head).strip().split("\n")
        rows = _paragraphs(rows, None if has_blanks else width)
    elif options.joins_lines:
        rows = (row for row in rows if row[1].strip())
    return (Record(number, {"text": text}) for number, text in rows)


def _wrapped_width(lines: list[str], fewest_breaks: int) -> int | None:
    """Finds the width of prose whose lines mostly break because they are full, and only then."""
    lengths = sorted(len(line) for line in lines if line)
    pairs = [(a, b) for a, b in itertools.pairwise(lines) if a and b]
    broken = [(a, b) for a, b in pairs if not _ENDS_SENTENCE.search(a)]
    if len(broken) < max(fewest_breaks, len(lengths) / 4):
        return None
    width = lengths[-1 - len(lengths) // 50]  # a long address may stand out
    # Texts that were cut off at one length are not ragged, and not padded as justified lines are.
    cut_off = sum(abs(len(a) - width) <= 1 and "  " not in a for a, _ in broken)
    is_wrapped = (
        width in _WIDTHS
        and cut_off < max(_FEWEST_BREAKS, 0.65 * len(broken))
        and sum(_is_full(a, b, 0.85 * width) for a, b in broken) >= 0.85 * len(broken)
        and sum(b.lstrip()[0].islower() for _, b in broken) >= 0.4 * len(broken)
        and sum(bool(_HAS_STOP.search(line)) for line in lines) >= 0.1 * len(lengths)
    )
    return width if is_wrapped else None


def _is_full(line: str, following: str, width: float) -> bool:
    return len(line) + 1 + len(following.split()[0]) > width


def _paragraphs(lines: _Lines, width: int | None) -> Iterator[tuple[int, str]]:
    """Joins the lines between blank ones. With a `width`, a short line may end one too."""
    start, parts, last = 0, list[str](), ""
    for number, line in itertools.chain(lines, [(0, "")]):
        line = line.rstrip()
        is_short = (
            width and line and _ENDS_SENTENCE.search(last) and not _is_full(last, line, width)
        )
        if parts and (not line or is_short):
            yield start, "".join(parts)
            parts = []
        if line:
            start = start if parts else number
            is_glued = not parts or re.search(r"\S-$", last)  # as in "well-known"
            parts.append(line.lstrip() if is_glued else " " + line.lstrip())
        last = line

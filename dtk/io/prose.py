"""Files of plain text as rows: one for each line, or for each paragraph of wrapped prose."""

import itertools
import re
from collections.abc import Iterable, Iterator

from dtk.io.batches import Record
from dtk.io.options import Options
from dtk.io.source import Source
from dtk.io.stretches import lines_of

_SAMPLE_LINES = 400
_LONGEST_PARAGRAPH = 30  # in lines, on average; with rarer blank lines, those only set off titles
_WIDTHS = range(30, 201)  # at which people wrap text
_FEWEST_BREAKS = 5  # within sentences, for which a reader of lines stops to ask
_ENDS_SENTENCE = re.compile(r"""[.!?:…][\s"'’”»)\]]*$""")
_HAS_STOP = re.compile(r"""\w ?[.!?]["'’”»)\]]*(\s|$)""")

_Lines = Iterable[tuple[int, str]]


def prose_rows(source: Source, format: str, options: Options) -> Iterator[Record]:
    """Gives a row for each line or paragraph. Wrapped lines are joined, or else are an error."""
    head = [line.rstrip() for line in source.head(_SAMPLE_LINES)]
    if is_double_spaced := not any(a and b for a, b in itertools.pairwise(head)):
        head = [line for _, line in _single_spaced(enumerate(head))]
    fewest_breaks = 1 if options.joins_lines else _FEWEST_BREAKS
    width = None if options.format == "text" else _wrapped_width(head, fewest_breaks)
    if format == "text" and width and not options.joins_lines:
        raise source.error(
            1,
            "its lines seem to be wrapped, and break within sentences; give --format paragraphs "
            "to join them, or --format text if each line is a text",
        )
    rows: _Lines = lines_of(source)
    if format == "paragraphs" or width:
        rows = _single_spaced(rows) if width and is_double_spaced else rows
        has_blanks = head[1:-1].count("") * _LONGEST_PARAGRAPH > len(head)
        rows = _paragraphs(rows, None if has_blanks else width)
    elif options.joins_lines:
        rows = (row for row in rows if row[1].strip())
    return (Record(number, {"text": text}) for number, text in rows)


def _single_spaced(lines: _Lines) -> _Lines:
    """Drops the blank line below each other line."""
    pairs = itertools.pairwise(itertools.chain([(0, "")], lines))
    return (row for above, row in pairs if row[1].strip() or not above[1].strip())


def _wrapped_width(lines: list[str], fewest_breaks: int) -> int | None:
    """Finds the width of prose whose lines mostly break because they are full, and only then."""
    lengths = sorted(len(line) for line in lines if line)
    width = lengths[-1 - len(lengths) // 50] if lengths else 0  # a long address may stand out
    # Short lines, as of headings and tables of contents, are no sign either way.
    long = sum(2 * length > width for length in lengths)
    pairs = [(a, b) for a, b in itertools.pairwise(lines) if 2 * len(a) > width and b]
    broken = [(a, b) for a, b in pairs if not _ENDS_SENTENCE.search(a)]
    if len(broken) < max(fewest_breaks, long / 4):
        return None
    # Texts that were cut off at one length are not ragged, and not padded as justified lines are.
    cut_off = sum(abs(len(a) - width) <= 1 and "  " not in a for a, _ in broken)
    is_wrapped = (
        width in _WIDTHS
        and cut_off < max(_FEWEST_BREAKS, 0.65 * len(broken))
        and sum(_is_full(a, b, 0.85 * width) for a, b in broken) >= 0.85 * len(broken)
        and sum(b.lstrip()[0].islower() or b.isupper() for _, b in broken) >= 0.4 * len(broken)
        and sum(bool(_HAS_STOP.search(line)) for line in lines) >= 0.1 * long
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

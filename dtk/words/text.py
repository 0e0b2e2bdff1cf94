"""GloVe's and word2vec's text formats: a word and its numbers on each line.

word2vec, like fastText, has a first line with the number of words and the width of a vector.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from dtk.base.errors import InputError, count, notice
from dtk.base.settings import number_in
from dtk.words.streams import Line, numbered_lines
from dtk.words.table import GrowingTable, Matrix, Table

_SAMPLE_LINES = 25  # they decide the width
_NUMBERS_AT_ONCE = 1 << 14
_CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x1f]")
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


def read(name: str, stream: IO[bytes]) -> Table:
    lines = _filled_lines(name, stream)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if not sample:
        raise InputError(f"{name}: it holds no word vectors")
    _refuse_binary(name, sample)
    promised, width = _header(name, sample) or (None, _usual_width(sample))
    rows = itertools.chain(sample if promised is None else sample[1:], lines)

    table = GrowingTable(name, "line", width)
    last, is_cut = sample[0], False
    while block := list(itertools.islice(rows, 1 + _NUMBERS_AT_ONCE // max(width, 1))):
        last = block[-1]
        if not last.is_ended:
            words_are_missing = promised is not None and len(table) + len(block) < promised
            is_cut = words_are_missing or _lacks_numbers(last, width)
        _add(name, table, block[:-1] if is_cut else block, width)

    if promised is not None and len(table) > promised:
        raise InputError(
            f"{name}, line {sample[0].number}: it promises {promised} words, not {len(table)}"
        )
    if is_cut or len(table) < (promised or 0):
        return table.finish(promised, cut_at=last.number)
    if not last.is_ended and _ends_in_a_short_number(last):
        notice(f"{name}, line {last.number}: the file may be cut short inside its last number")
    return table.finish(promised, cut_at=None)


def _filled_lines(name: str, stream: IO[bytes]) -> Iterator[Line]:
    """With tabs as spaces. The empty line that stands for a broken stream is kept."""
    for number, text, is_ended in numbered_lines(name, stream):
        if text.strip() or not (text or is_ended):
            yield Line(number, text.replace("\t", " ").rstrip(" "), is_ended)


def _refuse_binary(name: str, sample: Sequence[Line]) -> None:
    has_controls = any(_CONTROL_CHARACTER.search(line.text) for line in sample)
    if "\0" in sample[0].text or (has_controls and not _usual_width(sample)):
        raise InputError(
            f"{name}: it is neither text nor word2vec's binary format; "
            "unpack it if it is an archive, or export its vectors if it is a model"
        )


def _header(name: str, sample: Sequence[Line]) -> tuple[int, int] | None:
    """The number of words and the width, if the first line has them."""
    cells = sample[0].text.split(" ")
    if len(cells) != 2 or not all(cell.isdecimal() for cell in cells):
        return None
    promised, width = map(number_in, cells)
    if promised is None or width is None:
        raise InputError(f"{name}, line {sample[0].number}: a count in the header is too large")
    if sample[1:] and (found := _usual_width(sample[1:])) > width:
        raise InputError(
            f"{name}, line {sample[0].number}: "
            f"it promises {count(width, 'number')} for each word, not {found}"
        )
    return promised, width


def _usual_width(lines: Sequence[Line]) -> int:
    """One line cannot tell, because its word may be such as "Route 66"."""
    return Counter(len(_final_numbers(line.text)) for line in lines).most_common(1)[0][0]


def _final_numbers(text: str) -> list[str]:
    """The numbers that end the text, from the last. The first cell is a word, whatever it has."""
    cells = (cell.strip() for cell in reversed(text.split(" ")[1:]))
    return list(itertools.takewhile(_NUMBER.fullmatch, cells))


def _lacks_numbers(line: Line, width: int) -> bool:
    """Whether the line stops too soon, perhaps inside a number such as "1e-"."""
    if len(_final_numbers(line.text)) >= width:
        return False
    *cells, last_cell = line.text.split(" ")
    return len(cells) < width or _NUMBER.fullmatch(last_cell + "0") is not None


def _ends_in_a_short_number(line: Line) -> bool:
    """Whether the last is shorter than all the others, and they are too many for chance."""
    lengths = [len(number.lstrip("+-")) for number in _final_numbers(line.text)]
    return len(lengths) >= 10 and lengths[0] < min(lengths[1:])


def _add(name: str, table: GrowingTable, lines: Sequence[Line], width: int) -> None:
    numbers = []
    for line in lines:
        word, text = _split(name, line, width)
        table.add_word(line.number, word)
        numbers.append(text)
    try:
        if numbers:
            table.add_vectors(_parse(numbers))
    except ValueError:
        bad = next(line for line, text in zip(lines, numbers, strict=True) if not _parses(text))
        raise InputError(f"{name}, line {bad.number}: a value is not a number") from None


def _split(name: str, line: Line, width: int) -> tuple[str, str]:
    """The word, and the text of its numbers. A few of GloVe's words have spaces in them."""
    spaces_in_word = line.text.count(" ") - width
    *parts, numbers = line.text.split(" ", max(spaces_in_word, 0) + 1)
    word = " ".join(parts)
    # "Web 2.0" is a word, but one that ends in two fractions is the start of a longer vector.
    is_too_long = spaces_in_word > 1 and sum("." in x for x in _final_numbers(word)) > 1
    if spaces_in_word < 0 or not width or is_too_long:
        expected = count(width, "number") if width else "its numbers"
        raise InputError(
            f"{name}, line {line.number}: expected a word and {expected}, one space apart"
        )
    return word, numbers


def _parse(lines: Iterable[str]) -> Matrix:
    return np.loadtxt(lines, np.float32, comments=None, delimiter=" ", ndmin=2)


def _parses(text: str) -> bool:
    try:
        _parse([text])
    except ValueError:
        return False
    return True

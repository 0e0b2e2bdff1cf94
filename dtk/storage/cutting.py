"""Regroups an input's pieces into batches, also where their rows have not been read yet."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dtk.io.parts import NotSeenError, Part
from dtk.io.pieces import Piece
from dtk.storage.batches import Batch

_BATCH_NODES = 1 << 20


class Slice(NamedTuple):
    source: Piece | Part
    start: int
    stop: int


class Cut(NamedTuple):
    """Where one batch's rows are."""

    first: int  # the number of its first example in the whole input
    slices: list[Slice]


def cut_batches(sources: Iterable[Piece | Part], rows: int, skip: int) -> Iterator[Cut]:
    """Of at most `rows` rows, after the first `skip` examples."""
    cut, held, nodes = Cut(skip, []), 0, 0
    for source in sources:
        size = source.rows
        start, skip = min(skip, size), max(skip - size, 0)
        while start < size:
            taken = min(size - start, rows - held)
            cut.slices.append(Slice(source, start, start + taken))
            start, held, nodes = start + taken, held + taken, nodes + source.nodes * taken // size
            if held == rows or nodes >= _BATCH_NODES:
                yield cut
                cut, held, nodes = Cut(cut.first + held, []), 0, 0
    if held:
        yield cut


def assembled(cuts: Iterable[Cut]) -> Iterator[Batch]:
    """The cuts follow each other, so that a part is read once for all of them."""
    reader = _PartReader()
    for cut in cuts:
        batch = Batch(cut.first)
        for source, start, stop in cut.slices:
            if isinstance(source, Piece):
                batch.add(source, start, stop)
            else:
                reader.add_to(batch, source, start, stop)
        yield batch


def without_parts(cuts: Iterable[Cut]) -> list[Cut]:
    """With all their rows read."""
    return [Cut(batch.first, [_whole(batch)]) for batch in assembled(cuts)]


def without_spare_rows(cut: Cut) -> Cut:
    """To be sent: its pieces have only its own rows, and no other columns."""

    def trimmed(slice: Slice) -> Slice:
        if isinstance(slice.source, Part):
            return slice
        return _whole(next(assembled([Cut(0, [slice])])))

    return Cut(cut.first, list(map(trimmed, cut.slices)))


def _whole(batch: Batch) -> Slice:
    return Slice(Piece(batch.forest, batch.errors), 0, len(batch.forest))


class _PartReader:
    def __init__(self) -> None:
        self._part: Part | None = None

    def add_to(self, batch: Batch, part: Part, start: int, stop: int) -> None:
        if part is not self._part:
            self._part, self._pieces = part, part.pieces()
            self._piece, self._first = Piece(), 0  # the row of the part where the piece starts
        while start < stop:
            end = self._first + self._piece.rows
            if start < end:
                batch.add(self._piece, start - self._first, min(stop, end) - self._first)
                start = min(stop, end)
            elif piece := next(self._pieces, None):
                self._piece, self._first = piece, end
            else:
                raise NotSeenError(part.shared.name)

"""The unit of a run's work, the same on one machine and on a cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dtk.base.arrays import Floats
from dtk.base.errors import RangeError
from dtk.base.native import core
from dtk.encoding.backend import range_cause
from dtk.encoding.encoder import Encoder, backend_of
from dtk.io.pieces import Piece
from dtk.trees.treebank import name_row

_BATCH_BYTES = 32 << 20
_BATCH_ROWS = 8192
_BATCH_NODES = 1 << 20


@dataclass
class Batch:
    first: int  # the number of its first example in the whole input
    forest: core.Forest = field(default_factory=core.Forest)
    errors: dict[int, str] = field(default_factory=dict)  # by row of the forest


@dataclass
class Outcome:
    """What a batch adds to the manifest. Examples are numbered over the whole input."""

    examples: int
    rows: int
    errors: list[dict[str, object]]
    empty: list[int]


def default_batch_rows(encoder: Encoder) -> int:
    return max(
        1, min(_BATCH_ROWS, _BATCH_BYTES // (encoder.dim * np.dtype(encoder.dtype).itemsize))
    )


def batched(pieces: Iterable[Piece], rows: int, skip: int) -> Iterator[Batch]:
    """Regroup pieces into batches of at most `rows` rows, after the first `skip` examples."""
    batch = Batch(skip)
    for piece in pieces:
        size = len(piece.forest)
        start, skip = min(skip, size), max(skip - size, 0)
        while start < size:
            held = len(batch.forest)
            stop = min(size, start + rows - held)
            batch.forest.extend(piece.forest, range(start, stop))
            batch.errors.update(
                (row - start + held, text)
                for row, text in piece.errors.items()
                if start <= row < stop
            )
            start = stop
            if len(batch.forest) == rows or batch.forest.node_count() >= _BATCH_NODES:
                yield batch
                batch = Batch(batch.first + len(batch.forest))
    if len(batch.forest):
        yield batch


def encode_batch(
    batch: Batch, encoder: Encoder, dtype: str, on_error: str, buffer: Floats | None = None
) -> tuple[Floats, Outcome]:
    """The rows to store, in `dtype`. They may be a view of `buffer`."""
    size = len(batch.forest)
    vectors = np.empty((size, encoder.dim), encoder.dtype) if buffer is None else buffer[:size]
    failures = dict(backend_of(encoder).encode(batch.forest, vectors))
    if dtype == "float16":
        vectors = _narrow(vectors, failures)
    errors = dict(batch.errors)
    for row in sorted(failures):
        place = name_row(batch.forest, row, batch.first)
        errors[row] = f"{place}: {range_cause(failures[row], dtype)}"
        if on_error == "raise":
            raise RangeError(errors[row])
    if errors and on_error == "skip":
        vectors = np.delete(vectors, list(errors), axis=0)
    empty = [
        batch.first + row for row in batch.forest.rows_without_fragments() if row not in errors
    ]
    listed = [{"example": batch.first + row, "error": errors[row]} for row in sorted(errors)]
    return vectors, Outcome(size, len(vectors), listed, empty)


def _narrow(vectors: Floats, failures: dict[int, float]) -> Floats:
    """To float16. A row that overflows, or underflows whole, becomes zeros and joins `failures`."""
    peaks = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    limits = np.finfo(np.float16)
    for row in np.flatnonzero((peaks > limits.max) | ((peaks > 0) & (peaks < limits.tiny))):
        failures[int(row)] = float(np.log10(np.linalg.norm(vectors[row].astype(np.float64))))
        vectors[row] = 0
    return vectors.astype(np.float16)

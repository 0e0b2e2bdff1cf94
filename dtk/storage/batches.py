"""The unit of a run's work, the same on one machine and on a cluster."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from dtk.base import core
from dtk.base.arrays import Floats
from dtk.base.errors import RangeError
from dtk.encoding.encoder import backend_of
from dtk.encoding.reporting import Unreliable, range_cause
from dtk.encoding.sparse import AnyEncoder, SparseEncoder, encode_forest, unreliable_rows
from dtk.trees.treebank import name_row

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Vectors: TypeAlias = "Floats | csr_array"

_BATCH_BYTES = 32 << 20
_BATCH_ROWS = 8192
_SPARSE_BATCH_ROWS = 2048


class Storing(NamedTuple):
    """How a batch's rows are stored."""

    sparse: bool
    dtype: str
    on_error: str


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
    unreliable: list[Unreliable]


def default_batch_rows(encoder: AnyEncoder, *, sparse: bool) -> int:
    if sparse:
        return _SPARSE_BATCH_ROWS
    return max(
        1, min(_BATCH_ROWS, _BATCH_BYTES // (encoder.dim * np.dtype(encoder.dtype).itemsize))
    )


def encode_batch(
    batch: Batch, encoder: AnyEncoder, storing: Storing, buffer: Floats | None = None
) -> tuple[Vectors, Outcome]:
    """The rows to store. Dense ones may be a view of `buffer`."""
    size, (sparse, dtype, on_error) = len(batch.forest), storing
    vectors: Vectors
    if isinstance(encoder, SparseEncoder):
        vectors, failed = encode_forest(encoder, batch.forest)
        flawed = unreliable_rows(encoder, batch.forest)
        if not sparse:
            vectors = vectors.toarray(out=None if buffer is None else buffer[:size])
    else:
        vectors = np.empty((size, encoder.dim), encoder.dtype) if buffer is None else buffer[:size]
        failed, flawed = backend_of(encoder).encode(batch.forest, vectors)
    failures = dict(failed)
    if dtype == "float16":
        vectors = _narrow(vectors, failures)
    errors = dict(batch.errors)
    for row in sorted(failures):
        place = name_row(batch.forest, row, batch.first)
        errors[row] = f"{place}: {range_cause(failures[row], dtype)}"
        if on_error == "raise":
            raise RangeError(errors[row])
    if errors and on_error == "skip":
        vectors = vectors[np.delete(np.arange(size), list(errors))]
    empty = [
        batch.first + row for row in batch.forest.rows_without_fragments() if row not in errors
    ]
    listed = [{"example": batch.first + row, "error": errors[row]} for row in sorted(errors)]
    unreliable = [x._replace(row=batch.first + x.row) for x in flawed if x.row not in errors]
    return vectors, Outcome(size, vectors.shape[0], listed, empty, unreliable)


def _narrow(vectors: Floats, failures: dict[int, float]) -> Floats:
    """To float16. A row that overflows, or underflows whole, becomes zeros and joins `failures`."""
    peaks = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    limits = np.finfo(np.float16)
    for row in np.flatnonzero((peaks > limits.max) | ((peaks > 0) & (peaks < limits.tiny))):
        failures[int(row)] = float(np.log10(np.linalg.norm(vectors[row].astype(np.float64))))
        vectors[row] = 0
    return vectors.astype(np.float16)

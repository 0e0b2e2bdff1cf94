"""An index's postings and trees, and their files, which docs/formats.md describes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.apps.quoting import filled
from dtk.base import core
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError
from dtk.storage.arrays import HEADER_BYTES, npy_header
from dtk.storage.loading import open_npy
from dtk.storage.manifest import Manifest
from dtk.storage.model_folder import FolderFormat
from dtk.trees.tree import composed
from dtk.trees.treebank import Treebank, names_in

# Readers pass over these suffixes, so an index may lie in its corpus's folder.
_ARRAYS = {
    "trees.npy": "uint8",
    "tree_starts.npy": "int64",
    "posting_starts.npy": "int64",
    "posting_rows.npy": "int32",
    "posting_values.npy": "float32",
}
FOLDER = FolderFormat("dtk-index", 2, "an index", "index.json", {"index.json", *_ARRAYS})
_BATCH_ROWS, _CHECKED_AT_ONCE = 4096, 1 << 22
_TREES_CHECKED = 5000  # of an index with no checksums
_TOLERANCE = 1e-5  # for a unit vector in float32


class Postings(NamedTuple):
    """An inverted index: for each column of the sparse vectors, its rows, in the CSC format."""

    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, batches: Callable[[], Iterable[Any]], dim: int) -> "Postings":
        """Inverts batches of CSR rows. It asks for them twice, as holding all doubles memory."""
        starts = np.zeros(dim + 1, np.int64)
        for vectors in batches():
            starts[1:] += np.bincount(vectors.indices, minlength=dim)
        np.cumsum(starts, out=starts)
        rows, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        free, first_row = starts[:-1].copy(), 0
        for vectors in batches():
            by_column = vectors.tocsc()
            lengths = np.diff(by_column.indptr)
            places = np.repeat(free - by_column.indptr[:-1], lengths) + np.arange(vectors.nnz)
            rows[places], values[places] = by_column.indices + first_row, by_column.data
            free += lengths
            first_row += vectors.shape[0]
        return cls(starts, rows, values)

    def dot(self, columns: NDArray[Any], weights: Floats, row_count: int) -> Floats:
        """Gives each row's dot product with one vector, reading only that vector's columns.

        It raises a ValueError if the arrays are damaged, since SciPy would not check them.
        """
        from scipy.sparse import csc_array

        bounds = zip(self.starts[columns].tolist(), self.starts[columns + 1].tolist(), strict=True)
        parts = [slice(0, 0), *(slice(*pair) for pair in bounds)]
        rows = [self.rows[part] for part in parts]
        ends, joined = np.cumsum(list(map(len, rows))), np.concatenate(rows)
        if joined.view(np.uint32).max(initial=0) >= row_count:
            raise ValueError("it lists a row that it does not have")
        if ends[-1] <= np.iinfo(np.int32).max:
            ends = ends.astype(np.int32)  # or SciPy would widen the rows to match
        values = np.concatenate([self.values[part] for part in parts])
        products: Floats = csc_array((values, joined, ends), (row_count, len(columns))) @ weights
        if not np.isfinite(products.sum()):
            raise ValueError("it holds NaN or inf")
        return products

    def checked_empty_rows(self, row_count: int) -> Rows:
        """Lists the rows of zeros, and raises a ValueError unless all others are unit vectors."""
        starts, size, squares = self.starts, len(self.rows), np.zeros(row_count)
        if (starts[0], starts[-1], len(self.values)) != (0, size, size) or np.diff(
            starts
        ).min() < 0:
            raise ValueError("its columns' starts are out of order")
        for block in _blocks(size):
            if self.rows[block].view(np.uint32).max() >= row_count:
                raise ValueError("it lists a row that it does not have")
            if not np.isfinite(self.values[block]).all():
                raise ValueError("it holds NaN or inf")
            values = np.square(self.values[block], dtype=np.float64)
            squares += np.bincount(self.rows[block], values, row_count)
        if (abs(squares[squares > 0] - 1) > _TOLERANCE).any():
            raise ValueError("its vectors are not of unit length")
        return np.flatnonzero(squares == 0)

    def vectors(self, rows: Rows) -> Any:
        """Gathers some rows, which are given in order, as a CSR array."""
        from scipy.sparse import csr_array

        found = (
            x.start + np.flatnonzero(np.isin(self.rows[x], rows)) for x in _blocks(len(self.rows))
        )
        places = np.concatenate([np.empty(0, np.int64), *found])
        columns = np.searchsorted(self.starts, places, "right") - 1
        cells = np.searchsorted(rows, self.rows[places]), columns
        return csr_array((self.values[places], cells), (len(rows), len(self.starts) - 1))


def _blocks(size: int) -> Iterator[slice]:
    return (slice(first, first + _CHECKED_AT_ONCE) for first in range(0, size, _CHECKED_AT_ONCE))


@dataclass
class StoredTrees:
    """A saved index's trees: a line of JSON for each, which is parsed when it is asked for."""

    folder: Path
    text: NDArray[np.uint8]
    starts: NDArray[np.int64]
    column_names: list[str]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Sequence[int]) -> Treebank:
        forest, cells = core.Forest(), []
        try:
            for row in rows:
                record = json.loads(self.text[self.starts[row] : self.starts[row + 1]].tobytes())
                origin = record["source"], record["line"]
                if fault := forest.add(record["tree"], *origin, core.Combine.sum, False):
                    raise ValueError(fault[1])
                if "marks" in record:
                    forest.mark_last_row(np.array(record["marks"], np.int32))
                order = record.get("word_order")
                if order and not forest.set_word_order(len(forest) - 1, order):
                    raise ValueError("its word order does not fit its words")
                cells.append(dict(record["columns"]))
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise damaged(self.folder, f"tree {row}: {error}") from None
        return Treebank(forest, cells=cells.copy)

    def check_lines(self) -> None:
        """Raises a ValueError unless the text is lines of printable ASCII, at their `starts`."""
        ends = [np.zeros(1, np.int64)]
        for block in _blocks(len(self.text)):
            ends.append(block.start + 1 + np.flatnonzero(self.text[block].view(np.int8) < ord(" ")))
        if not np.array_equal(np.concatenate(ends), self.starts) or len(self) < 1:
            raise ValueError("its trees are not where their starts say")

    def is_composed(self) -> bool:
        """Whether all its accents are composed. Release 0.2.0 kept them as they were typed."""
        escapes = (
            x.start + np.flatnonzero(self.text[x] == ord("\\")) for x in _blocks(len(self.text))
        )
        for row in np.unique(np.searchsorted(self.starts, np.concatenate([*escapes]), "right") - 1):
            tree = json.loads(self.text[self.starts[row] : self.starts[row + 1]].tobytes())["tree"]
            if composed(tree) != tree:
                return False
        return True


def column_names(trees: Treebank | StoredTrees) -> list[str]:
    return names_in(trees._cells) if isinstance(trees, Treebank) else trees.column_names


def _json_lines(trees: Treebank | StoredTrees) -> Iterator[bytes]:
    """Yields the line that `StoredTrees` reads for each row."""
    for first in range(0, len(trees), _BATCH_ROWS):
        batch = trees[range(len(trees))[first : first + _BATCH_ROWS]]
        forest = batch._forest
        for row, cells in enumerate(map(filled, batch._cells)):
            source, line = forest.origin(row)
            record = {"tree": forest.print(row), "source": source, "line": line, "columns": cells}
            if (marks := forest.marks(row)) is not None:
                record["marks"] = marks.tolist()
            if order := forest.word_order(row):
                record["word_order"] = order
            yield json.dumps(record, separators=(",", ":"), default=_plain).encode() + b"\n"


def _plain(cell: object) -> object:
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else str(cell)


def write(draft: Path, trees: Treebank | StoredTrees, postings: Postings) -> Manifest:
    """Writes the arrays into a folder, and returns what its description must say of them."""
    with open(draft / "trees.npy", "wb") as file:
        file.seek(HEADER_BYTES)
        starts = np.cumsum([0, *map(file.write, _json_lines(trees))], dtype=np.int64)
        file.seek(0)
        file.write(npy_header((int(starts[-1]),), np.uint8))
    lengths = {"trees.npy": int(starts[-1])}
    arrays: list[NDArray[Any]] = [starts, *postings]
    for name, array in zip(list(_ARRAYS)[1:], arrays, strict=True):
        np.save(draft / name, array)
        lengths[name] = len(array)
    return {"columns": column_names(trees), "lengths": lengths}


def mapped(folder: Path, description: Manifest) -> tuple[StoredTrees, Postings]:
    """Checks a saved index's files, and opens its arrays, memory-mapped."""
    FOLDER.check_files(folder, description)
    try:
        shapes = {name: (description["lengths"][name],) for name in _ARRAYS}
        names = list(map(str, description["columns"]))
    except (KeyError, TypeError) as error:
        raise damaged(folder / FOLDER.description, f"it lacks {error}") from None
    # As plain arrays they are still mapped, and a slice of them costs far less.
    arrays: list[Any] = [np.asarray(open_npy(folder / x, shapes[x], _ARRAYS[x])) for x in _ARRAYS]
    text, starts, *postings = arrays
    return StoredTrees(folder, text, starts, names), Postings(*postings)


def check_agreement(
    trees: StoredTrees, postings: Postings, encode: Callable[[core.Forest], Any]
) -> bool:
    """Raises unless the arrays of an index with no checksums fit each other.

    It checks the form of all trees and postings, and encodes some trees again to compare them.
    It returns whether their accents are composed.
    """
    try:
        trees.check_lines()
        kinds = np.arange(len(trees)), postings.checked_empty_rows(len(trees))
        rows = np.union1d(*(kind[:: 1 + len(kind) // _TREES_CHECKED] for kind in kinds))
        is_composed = trees.is_composed()
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(trees.folder, error) from None
    differences = encode(trees[rows.tolist()]._forest) - postings.vectors(rows)
    if (abs(differences.data) > _TOLERANCE).any():
        raise damaged(trees.folder, "its postings are not those of its trees and settings")
    return is_composed


def is_index(path: str) -> bool:
    """Whether a folder is an index, or what is left of one."""
    return any(Path(path, name).is_file() for name in _ARRAYS if name.startswith("posting_"))


def damaged(place: Path, cause: object) -> InputError:
    return InputError(f"{place}: the index is damaged, so build it again: {cause}")

"""A saved index's trees and files, which docs/formats.md describes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.apps.quoting import filled
from dtk.apps.search.postings import Postings
from dtk.base import core
from dtk.base.errors import InputError
from dtk.storage.arrays import HEADER_BYTES, npy_header
from dtk.storage.loading import open_npy
from dtk.storage.manifest import Manifest
from dtk.storage.model_folder import FolderFormat
from dtk.trees.treebank import Treebank, names_in

# Readers pass over these suffixes, so an index may lie in its corpus's folder.
_ARRAYS = {
    "trees.npy": "uint8",
    "tree_starts.npy": "int64",
    "posting_hashes.npy": "uint64",
    "posting_starts.npy": "int64",
    "posting_rows.npy": "int32",
    "posting_values.npy": "float32",
}
FOLDER = FolderFormat("dtk-index", 3, "an index", "index.json", {"index.json", *_ARRAYS})
WHOLE_HASHES_FROM = 3  # older versions have a sparse encoder's columns, and no file of hashes
_BATCH_ROWS = 4096
_TOLERANCE = 1e-5  # for a unit vector in float32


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


def mapped(folder: Path, description: Manifest) -> tuple[StoredTrees, list[NDArray[Any]]]:
    """Checks a saved index's files, and opens its trees and postings, memory-mapped."""
    FOLDER.check_files(folder, description)
    has_hashes = description["format_version"] >= WHOLE_HASHES_FROM
    files = [name for name in _ARRAYS if has_hashes or name != "posting_hashes.npy"]
    try:
        shapes = {name: (description["lengths"][name],) for name in files}
        names = list(map(str, description["columns"]))
    except (KeyError, TypeError) as error:
        raise damaged(folder / FOLDER.description, f"it lacks {error}") from None
    # As plain arrays they are still mapped, and a slice of them costs far less.
    arrays: list[Any] = [np.asarray(open_npy(folder / x, shapes[x], _ARRAYS[x])) for x in files]
    text, starts, *postings = arrays
    if len(starts) < 2:
        raise damaged(folder, "it has no trees")
    return StoredTrees(folder, text, starts, names), postings


def check_agreement(
    folder: Path, stored: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]
) -> None:
    """Raises unless the stored postings are those that the index's trees and settings give."""
    (*places, values), (*right_places, right_values) = stored, expected
    if not (
        all(map(np.array_equal, places, right_places))
        and len(values) == len(right_values)
        and (abs(values - right_values) <= _TOLERANCE).all()
    ):
        raise damaged(folder, "its postings are not those of its trees and settings")


def is_index(path: str) -> bool:
    """Whether a folder is an index, or what is left of one."""
    return any(Path(path, name).is_file() for name in _ARRAYS if name.startswith("posting_"))


def damaged(place: Path, cause: object) -> InputError:
    return InputError(f"{place}: the index is damaged, so build it again: {cause}")

"""An index on disk. docs/formats.md describes each file."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.apps.quoting import rows_of_cells
from dtk.apps.search.postings import Postings
from dtk.base import core
from dtk.base.errors import InputError
from dtk.storage import manifest
from dtk.storage.folder_format import FolderFormat
from dtk.storage.npy import HEADER_BYTES, npy_header, open_npy
from dtk.trees.treebank import Treebank, with_cells

FORMAT = "dtk-index"
FORMAT_VERSION = 1
DESCRIPTION = "index.json"
# Readers pass over these suffixes, so an index may lie in its corpus's folder.
_ARRAYS = {
    "trees.npy": "uint8",
    "tree_starts.npy": "int64",
    "posting_starts.npy": "int64",
    "posting_rows.npy": "int32",
    "posting_values.npy": "float32",
}
_FILES = {DESCRIPTION, *_ARRAYS}
_BATCH_ROWS = 4096
_FOLDER = FolderFormat(FORMAT, FORMAT_VERSION, "an index", DESCRIPTION, _FILES)
check_target = _FOLDER.check_target


class StoredTrees:
    """A line of JSON for each row, which is parsed when the row is asked for."""

    def __init__(
        self, folder: Path, text: NDArray[np.uint8], starts: NDArray[np.int64], names: list[str]
    ) -> None:
        self.folder, self.column_names = folder, names
        self._text, self._starts = text, starts

    def as_plain(self) -> tuple[Any, ...]:
        """The arguments that make it again."""
        return self.folder, self._text, self._starts, self.column_names

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, rows: Sequence[int]) -> Treebank:
        forest, cells = core.Forest(), []
        try:
            for row in rows:
                record = json.loads(self._text[self._starts[row] : self._starts[row + 1]].tobytes())
                origin = record["source"], record["line"]
                if fault := forest.add(record["tree"], *origin, core.Combine.sum, False):
                    raise ValueError(fault[1])
                if "marks" in record:
                    forest.mark_last_row(np.array(record["marks"], np.int32))
                cells.append(dict(record["columns"]))
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise damaged(self.folder, f"tree {row}: {error}") from None
        return with_cells(forest, cells)


def is_index(path: str) -> bool:
    return Path(path, DESCRIPTION).is_file() and Path(path, "posting_rows.npy").is_file()


def files_of(path: str) -> list[str]:
    return [os.path.join(path, name) for name in sorted(_FILES)]


def save(
    path: Path,
    settings: manifest.Manifest,
    trees: Treebank | StoredTrees,
    postings: Postings,
    *,
    overwrite: bool,
) -> None:
    with _FOLDER.saving(path, overwrite=overwrite) as draft:
        names = dict[str, None]()
        with open(draft / "trees.npy", "wb") as file:
            file.seek(HEADER_BYTES)
            lengths = np.fromiter(map(file.write, _lines(trees, names)), np.int64)
            starts = np.concatenate([[0], np.cumsum(lengths)])
            file.seek(0)
            file.write(npy_header((int(starts[-1]),), np.uint8))
        arrays: list[NDArray[Any]] = [starts, *postings]
        for name, array in zip(list(_ARRAYS)[1:], arrays, strict=True):
            np.save(draft / name, array)
        lengths_by_file = dict(zip(_ARRAYS, [int(starts[-1]), *map(len, arrays)], strict=True))
        contents = {"columns": list(names), "lengths": lengths_by_file}
        _FOLDER.describe(draft, settings | contents)


def _lines(trees: Treebank | StoredTrees, names: dict[str, None]) -> Iterator[bytes]:
    """Also gathers the columns' `names`."""
    for first in range(0, len(trees), _BATCH_ROWS):
        batch = trees[range(len(trees))[first : first + _BATCH_ROWS]]
        forest = batch._forest
        for row, cells in enumerate(rows_of_cells(batch)):
            names.update(dict.fromkeys(cells))
            source, line = forest.origin(row)
            columns = {name: cell for name, cell in cells.items() if cell is not None}
            record = {"tree": forest.print(row), "source": source, "line": line, "columns": columns}
            if (marks := forest.marks(row)) is not None:
                record["marks"] = marks.tolist()
            yield json.dumps(record, separators=(",", ":"), default=_plain).encode() + b"\n"


def _plain(cell: object) -> object:
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else str(cell)


def load(path: str | os.PathLike[str]) -> tuple[manifest.Manifest, StoredTrees, Postings]:
    folder, description = _FOLDER.read(path)
    try:
        lengths = {name: description["lengths"][name] for name in _ARRAYS}
        names = list(map(str, description["columns"]))
    except (KeyError, TypeError) as error:
        raise damaged(folder / DESCRIPTION, f"it lacks {error}") from None
    # As plain arrays they are still mapped, and a slice of them costs far less.
    arrays: list[Any] = [
        np.asarray(open_npy(folder / name, (lengths[name],), dtype))
        for name, dtype in _ARRAYS.items()
    ]
    text, starts, *postings = arrays
    return description, StoredTrees(folder, text, starts, names), Postings(*postings)


def damaged(place: Path, cause: object) -> InputError:
    return InputError(f"{place}: the index is damaged, so build it again: {cause}")

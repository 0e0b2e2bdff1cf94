"""Which corpus and which document each row of a treebank belongs to."""

import numpy as np

from dtk.apps.groups import CONLL_STARTS
from dtk.apps.labels import PARTS, Classes, NamedLabels, as_label, check_pattern, folder_of, picked
from dtk.base.arrays import Rows
from dtk.base.errors import InputError
from dtk.io import texts
from dtk.trees.carried import origin_columns
from dtk.trees.treebank import Treebank, cells_of, name_row, numbered

NO_DOCUMENTS = "none"
_NEW_DOCUMENT = "newdoc id"  # in CoNLL-U, only a document's first sentence has it
_DOCUMENT_NAMES = (_NEW_DOCUMENT, "document", "document_id", "doc_id", "docid", "doc")


class Splitter:
    def __init__(self, trees: Treebank, place: str) -> None:
        """`place` names the trees in messages."""
        self._forest, self._place, self._columns = trees._forest, place, cells_of(trees)
        self._files: list[str | None] = origin_columns(self._forest, taken=())["file"]

    def corpora(self, by: str, pattern: str | None) -> dict[str, Rows]:
        """Each corpus's rows, in the order in which the corpora first occur."""
        if self._is_of_files(by):
            names = self._names_of_files(by, shortened=True)
        else:
            names = self._cells(by)
        if pattern is not None:
            check_pattern("--split-pattern", pattern)
            parts = {name: picked(pattern, name) for name in dict.fromkeys(names)}
            if unmatched := [name for name, part in parts.items() if not part]:
                raise InputError(f"--split-pattern {pattern!r} finds nothing in {unmatched[0]!r}")
            names = [parts[name] for name in names]
        if not self._is_of_files(by):
            known = Classes.of(names, one="corpus", many="corpora")
            names = list(map(known.spelling, names))
        numbers = numbered(names)
        groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
        return dict(zip(dict.fromkeys(names), groups, strict=False))

    def documents(self, by: str | None) -> Rows | None:
        """By default from a column with a usual name, within each file."""
        if by == NO_DOCUMENTS and by not in self._columns:
            return None
        if by is None:
            column = texts.named(list(self._columns), _DOCUMENT_NAMES)
            cells = self._filled(column) if column else [""] * len(self._files)
            return numbered(zip(self._files, cells, strict=True))
        if self._is_of_files(by):
            return numbered(self._names_of_files(by, shortened=False))
        return numbered(self._cells(by))

    def _is_of_files(self, by: str) -> bool:
        return by in PARTS and by not in self._columns

    def _names_of_files(self, part: str, *, shortened: bool) -> list[str]:
        if None in self._files:
            row = name_row(self._forest, self._files.index(None))
            raise InputError(f"{self._place}: {row} was not read from a file")
        files = [str(file) for file in self._files]
        names = {file: file if part == "file" else folder_of(file) for file in set(files)}
        short = {file: NamedLabels(part).name_of(file) for file in names}
        if shortened and len(set(short.values())) == len(set(names.values())):
            names = short
        return [names[file] for file in files]

    def _cells(self, wanted: str) -> list[str]:
        if wanted not in self._columns:
            wanted = (
                texts.named(list(self._columns), [wanted.casefold(), f"column_{wanted}"]) or wanted
            )
        if wanted not in self._columns:
            choices = ", ".join(map(repr, [*self._columns, *PARTS]))
            raise InputError(
                f"{self._place}: there is no column {wanted!r}; the choices are {choices}"
            )
        cells = self._filled(wanted)
        if "" in cells:
            row = name_row(self._forest, cells.index(""))
            raise InputError(f"{self._place}: {row} has no value in the column {wanted!r}")
        return cells

    def _filled(self, column: str) -> list[str]:
        """What CoNLL-U says at the start of a document holds for the rest of it."""
        cells = list(map(as_label, self._columns[column]))
        starts = self._columns.get(column if column in CONLL_STARTS else _NEW_DOCUMENT)
        if starts is None:
            return cells
        held = ""
        for row, cell in enumerate(cells):
            if starts[row] is not None or self._files[row] != self._files[row - 1]:
                held = cell
            cells[row] = cell or held
        return cells

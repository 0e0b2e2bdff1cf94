"""SVM-light-TK and KeLP: `label |BT| tree |ET| features`, with names as in `|BT:name|` for KeLP."""

import re
from collections.abc import Iterator

from dtk.base.errors import notice
from dtk.base.settings import number_in
from dtk.io.batches import Batcher, Record, record_of_cell
from dtk.io.cells import choose_column
from dtk.io.formats import BEGIN_TREE
from dtk.io.source import Source
from dtk.io.stretches import lines_of
from dtk.trees.treebank import Treebank

_ANY_MARK = re.compile(r"\|(B[A-Z]+(:[^|\s]*)?|<)\|")
_IS_DATA = re.compile(r"^\s*[-+]?[\d.]+\s+\w+:|\|[BE][TSV]", re.IGNORECASE)
_COMMENT = re.compile(r"(\|ET\|[^|]*(\|[BE]V\|[^|]*)*)\s#.*")


def read_svmlight(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    return batcher.of_records(_records(source, batcher.options.column))


def _records(source: Source, column: str | int | None) -> Iterator[Record]:
    name: str | None = None
    started = False
    for number, line in lines_of(source):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (started or _IS_DATA.search(line)):
            notice(f"{source.name}, line {number}: skipped a title line above the examples")
            continue
        started = True
        _, *parts = BEGIN_TREE.split(_COMMENT.sub(r"\1", line))
        cells = {"label": _ANY_MARK.split(line, maxsplit=1)[0].strip()}
        if not parts or "|ET|" not in parts[-1]:
            yield Record(number, cells, "found no tree between |BT| and |ET|")
            continue
        trees = [
            (key or "", rest.partition("|ET|")[0])
            for key, rest in zip(parts[::2], parts[1::2], strict=True)
        ]
        names = list(dict.fromkeys(key for key, _ in trees))
        if names == [""] and (position := number_in(column)) is not None:  # unnamed trees
            chosen = [text for _, text in trees[position : position + 1]]
        else:
            if name is None:
                place = f"{source.name}, line {number}"
                name = names[choose_column(place, names, range(len(names)), column)]
            chosen = [text for key, text in trees if key == name]
        if chosen:
            yield record_of_cell(number, cells, chosen)
        else:
            yield Record(number, cells, f"the line has no tree {name or column!r}")

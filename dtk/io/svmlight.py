"""SVM-light-TK and KeLP: `label |BT| tree |ET| features`, with names as in `|BT:name|` for KeLP."""

import re
from collections.abc import Iterator

from dtk.base.errors import notice
from dtk.base.settings import number_in
from dtk.io.cells import text_and_fault
from dtk.io.columns import choose_column
from dtk.io.options import Options
from dtk.io.pieces import Piece, Record, collect
from dtk.io.source import Source

BEGIN_TREE = re.compile(r"\|BT(?::([^|\s]*))?\|")
_ANY_MARK = re.compile(r"\|(B[A-Z]+(:[^|\s]*)?|<)\|")
_IS_DATA = re.compile(r"^\s*[-+]?[\d.]+\s+\w+:|\|[BE][TSV]", re.IGNORECASE)
_COMMENT = re.compile(r"(\|ET\|[^|]*(\|[BE]V\|[^|]*)*)\s#.*")


def read_svmlight(source: Source, options: Options) -> Iterator[Piece]:
    return collect(_records(source, options.column), f"{source.name}, line", options)


def _records(source: Source, column: str | int | None) -> Iterator[Record]:
    name: str | None = None
    started = False
    for number, line in source.lines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (started or _IS_DATA.search(line)):
            notice(f"{source.name}, line {number}: skipped a title line above the examples")
            continue
        started = True
        _, *parts = BEGIN_TREE.split(_COMMENT.sub(r"\1", line))
        columns = {"label": _ANY_MARK.split(line, maxsplit=1)[0].strip()}
        if not parts or "|ET|" not in parts[-1]:
            yield Record(number, fault="found no tree between |BT| and |ET|", columns=columns)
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
            yield Record(number, *text_and_fault(chosen), columns)
        else:
            yield Record(number, fault=f"the line has no tree {name or column!r}", columns=columns)

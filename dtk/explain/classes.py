"""The output of `dtk explain MODEL`: the features that count most for each class."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dtk.base.errors import count
from dtk.base.terminal import printable
from dtk.explain.drawing import as_text
from dtk.io.writing import table_writer, whole_file

SUFFIXES = (".html", ".json", ".csv")


class Feature(NamedTuple):
    text: str  # a fragment's brackets, or an n-gram's words
    kind: str  # "fragment" or "n-gram"
    score: float  # its mean share of the class's decision value, over the class's training rows
    rows: int  # the training rows that hold it


def write(classes: Mapping[str, Sequence[Feature]], path: Path | None) -> None:
    """In the format that the path's suffix names. None is text on standard output."""
    suffix = path.suffix.lower() if path else None
    if suffix == ".csv":
        with table_writer(path, ["class", *Feature._fields]) as add:
            for name, features in classes.items():
                for feature in features:
                    add({"class": name, **feature._asdict()})
        return
    with whole_file(path) as file:
        if suffix == ".json":
            plain = {name: [f._asdict() for f in features] for name, features in classes.items()}
            print(json.dumps(plain, ensure_ascii=False, indent=1), file=file)
        elif suffix == ".html":
            lines = "\n".join(map(as_text, _lines(classes)))
            print(f'<!doctype html><meta charset="utf-8"><pre>{lines}</pre>', file=file)
        else:
            for line in _lines(classes):
                print(printable(line), file=file)


def _lines(classes: Mapping[str, Sequence[Feature]]) -> list[str]:
    lines = []
    for name, features in classes.items():
        lines.append(f"{name}:")
        for text, kind, score, rows in features:
            shown = text if kind == "fragment" else f'"{text}"'
            lines.append(f"{score:+12.3g}  {count(rows, 'row'):>12}  {shown}")
    return lines

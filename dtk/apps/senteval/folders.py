"""SentEval's eight tasks, from a folder in its layout."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dtk.apps.priors.sentence import Sentence
from dtk.apps.senteval.tasks import Task
from dtk.base.errors import InputError, notice
from dtk.io.source import Source


class _Layout(NamedTuple):
    folder: str
    files: dict[str, str]  # by split, or for a task that has none by label
    cells: Callable[[str], list[str]] | None = None
    columns: Sequence[str] = ()  # "label", "text" or "" for each cell
    labels: Sequence[str] = ()
    header: str = ""  # the first cell of the line of names, if there is one
    is_latin_1: bool = False


def _tabbed(line: str) -> list[str]:
    return line.split("\t")


def _trec(line: str) -> list[str]:
    found = re.fullmatch(r"([^\s:]+):\S+\s(.*)", line)
    return list(found.groups()) if found else [line]


def _polar(folder: str, positive: str, negative: str) -> _Layout:
    return _Layout(folder, {"1": positive, "0": negative}, is_latin_1=True)


_LAYOUTS = {
    "MR": _polar("MR", "rt-polarity.pos", "rt-polarity.neg"),
    "CR": _polar("CR", "custrev.pos", "custrev.neg"),
    "MPQA": _polar("MPQA", "mpqa.pos", "mpqa.neg"),
    "SUBJ": _polar("SUBJ", "subj.objective", "subj.subjective"),
    "SST2": _Layout(
        "SST/binary",
        {"train": "sentiment-train", "validation": "sentiment-dev", "test": "sentiment-test"},
        _tabbed,
        ["text", "label"],
        ["0", "1"],
    ),
    "TREC": _Layout(
        "TREC",
        {"train": "train_5500.label", "test": "TREC_10.label"},
        _trec,
        ["label", "text"],
        ["ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM"],
        is_latin_1=True,
    ),
    "SICK-E": _Layout(
        "SICK",
        {"train": "SICK_train.txt", "validation": "SICK_trial.txt"}
        | {"test": "SICK_test_annotated.txt"},
        _tabbed,
        ["", "text", "text", "", "label"],
        ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"],
        "pair_ID",
    ),
    "MRPC": _Layout(
        "MRPC",
        {"train": "msr_paraphrase_train.txt", "test": "msr_paraphrase_test.txt"},
        _tabbed,
        ["label", "", "", "text", "text"],
        ["0", "1"],
        "Quality",
    ),
}
TASKS = tuple(_LAYOUTS)


def read_folder(
    folder: Path, names: Sequence[str] | None, encoding: str | None = None
) -> list[Task]:
    """By default, all the tasks that are there."""
    for inner in (folder / "downstream", folder / "data" / "downstream"):
        folder = inner if inner.is_dir() else folder
    if names is None:
        names = [name for name in TASKS if (folder / _LAYOUTS[name].folder).is_dir()]
        if not names:
            raise InputError(f"{folder}: it has none of SentEval's folders, such as MR or TREC")
        if missing := [name for name in TASKS if name not in names]:
            notice(f"{folder}: it has no {', '.join(missing)}")
    for name in names:
        if name.upper() not in TASKS:
            raise InputError(f"--tasks must be among {', '.join(TASKS)}, not {name!r}")
    distinct = dict.fromkeys(map(str.upper, names))
    return [_read_task(folder, name, encoding) for name in distinct]


def _read_task(folder: Path, name: str, encoding: str | None) -> Task:
    task, layout = Task(name), _LAYOUTS[name]
    for part, file in layout.files.items():
        path, before = folder / layout.folder / file, len(task.labels)
        if not path.is_file():
            raise InputError(f"{path}: there is no such file, and {name} needs it")
        for number, line in _lines(path, encoding, layout.is_latin_1):
            place = f"{path}, line {number}"
            if layout.cells is None:  # as in SentEval, a blank line is an example here
                task.add(place, "train", part, [_spaced(line)])
            elif line.strip() and not (layout.header and line.startswith(layout.header + "\t")):
                task.add(place, part, *_example(place, layout.cells(line), layout))
        if len(task.labels) == before:
            raise InputError(f"{path}: it holds no examples")
    task.note_empty_sentences()
    return task


def _lines(path: Path, encoding: str | None, is_latin_1: bool) -> Iterator[tuple[int, str]]:
    """Copies of the Latin-1 files are often in UTF-8, which Latin-1 hardly ever passes for."""
    if is_latin_1 and not encoding:
        content = path.read_bytes()
        readable = content.decode(errors="ignore")
        if len(readable.encode()) < len(content):
            encoding = "latin-1"
            if not readable.isascii():
                notice(f"{path}: read it as Latin-1, though some of it looks like UTF-8")
    with path.open("rb") as stream:
        yield from Source(str(path), stream, encoding).lines()


def _example(place: str, cells: list[str], layout: _Layout) -> tuple[str, list[Sentence]]:
    if len(cells) != len(layout.columns):
        tabbed = f"{len(layout.columns)} fields with tabs between, found {len(cells)}"
        form = tabbed if layout.cells is _tabbed else "CLASS:subclass and then the question"
        raise InputError(f"{place}: expected {form}")
    label = cells[layout.columns.index("label")].strip()
    if label not in layout.labels:
        raise InputError(f"{place}: the label {label!r} is not one of {', '.join(layout.labels)}")
    return label, [
        _spaced(x) for x, role in zip(cells, layout.columns, strict=True) if role == "text"
    ]


def _spaced(text: str) -> Sentence:
    return Sentence(" ".join(text.split()))

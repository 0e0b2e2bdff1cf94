"""Labelled sentences or pairs of them, from a folder in SentEval's layout or from tables."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dtk.apps.labels import Classes, check_numbers, label_column, labels_of
from dtk.apps.priors.tree_source import without_trees
from dtk.base import cached_property, core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, count, notice
from dtk.io.batches import Batcher, Record
from dtk.io.cells import holds_trees, text_of
from dtk.io.options import Options
from dtk.io.paths import shown_name
from dtk.io.reading import read_inputs
from dtk.io.source import Source
from dtk.io.stretches import lines_of
from dtk.trees.forests import note_unknown_word_order, word_lists
from dtk.trees.treebank import Treebank, concatenated, names_in, numbered


class Task:
    """Holds each distinct sentence once, and for each example the rows of its one or two.

    `files` has each file's first sentences, and for pairs its second, as `TreeSource.forest` takes
    them. An example's split is "train", "validation" or "test".
    """

    # A number for each example, which equal ones share. SentEval's own protocol has none.
    groups: Rows | None = None

    def __init__(
        self, name: str, files: Sequence[Sequence[Treebank]], labels: list[str], splits: list[str]
    ) -> None:
        self.name, self.labels, self.splits = name, labels, splits
        sides = list(zip(*files, strict=True))
        by_example = np.arange(len(sides) * len(labels)).reshape(len(sides), -1).T.ravel()
        rows = concatenated(itertools.chain(*sides))._take(by_example.tolist())
        texts = ((cells["words"], cells["text"]) for cells in rows._cells)
        numbers = numbered(zip(texts, tree_keys(rows._forest), strict=True))
        self.examples = numbers.reshape(-1, len(sides))
        self.sentences = rows._take(np.unique(numbers, return_index=True)[1].tolist())
        if empty := [row for row, cells in enumerate(rows._cells) if not cells["words"]]:
            first = rows._place(empty[0])
            notice(f"{name}: zeros for {count(len(empty), 'empty sentence')}: see {first}")

    @cached_property
    def words(self) -> list[list[str]]:
        return [x["words"].split(" ") if x["words"] else [] for x in self.sentences._cells]


def tree_keys(forest: core.Forest) -> Iterator[str]:
    """Identifies each row. Brackets alone do not show which nodes are words, or their order."""
    (nodes, starts), roots = forest.words(), forest.arrays()[2]
    within = (nodes - np.repeat(roots[:-1].astype(np.int64), np.diff(starts))).tolist()
    for row, (start, end) in enumerate(itertools.pairwise(starts.tolist())):
        yield f"{forest.print(row)} {within[start:end]}"


# SentEval's eight tasks


class _TaskFiles(NamedTuple):
    folder: str
    files: dict[str, str]  # by split, or for a task that has none by label
    columns: Sequence[str] = ()  # "label", "text" or "" for each cell; none if a line is a text
    labels: Sequence[str] = ("0", "1")
    header: str | None = None  # the first cell of the line of names, if there is one


_TASKS = {
    "MR": _TaskFiles("MR", {"1": "rt-polarity.pos", "0": "rt-polarity.neg"}),
    "CR": _TaskFiles("CR", {"1": "custrev.pos", "0": "custrev.neg"}),
    "MPQA": _TaskFiles("MPQA", {"1": "mpqa.pos", "0": "mpqa.neg"}),
    "SUBJ": _TaskFiles("SUBJ", {"1": "subj.objective", "0": "subj.subjective"}),
    "SST2": _TaskFiles(
        "SST/binary",
        {"train": "sentiment-train", "validation": "sentiment-dev", "test": "sentiment-test"},
        ["text", "label"],
    ),
    "TREC": _TaskFiles(
        "TREC",
        {"train": "train_5500.label", "test": "TREC_10.label"},
        ["label", "text"],
        ["ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM"],
    ),
    "SICK-E": _TaskFiles(
        "SICK",
        {"train": "SICK_train.txt", "validation": "SICK_trial.txt"}
        | {"test": "SICK_test_annotated.txt"},
        ["", "text", "text", "", "label"],
        ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"],
        "pair_ID",
    ),
    "MRPC": _TaskFiles(
        "MRPC",
        {"train": "msr_paraphrase_train.txt", "test": "msr_paraphrase_test.txt"},
        ["label", "", "", "text", "text"],
        header="Quality",
    ),
}
_IN_LATIN_1 = ("MR", "CR", "MPQA", "SUBJ", "TREC")
TASKS = tuple(_TASKS)


def read_folder(
    folder: Path, names: Sequence[str] | None, encoding: str | None = None
) -> list[Task]:
    """Reads the tasks with these names, or by default all that are there."""
    for inner in (folder / "downstream", folder / "data" / "downstream"):
        folder = inner if inner.is_dir() else folder
    if names is None:
        names = [name for name in TASKS if (folder / _TASKS[name].folder).is_dir()]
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
    layout, parts, labels, splits = _TASKS[name], [], list[str](), list[str]()
    for part, file in layout.files.items():
        path, examples = folder / layout.folder / file, dict[int, tuple[str, ...]]()
        if not path.is_file():
            raise InputError(f"{path}: there is no such file, and {name} needs it")
        origin = f"{shown_name(str(path))}, line"
        for number, line in _lines(path, encoding, name in _IN_LATIN_1):
            if not layout.columns:  # as in SentEval, a blank line is an example here
                examples[number] = part, " ".join(line.split())
            elif line.strip() and not (layout.header and line.startswith(layout.header + "\t")):
                examples[number] = _example(f"{origin} {number}", line, layout)
        if not examples:
            raise InputError(f"{path}: it holds no examples")
        own_labels, *sides = zip(*examples.values(), strict=True)
        parts.append([without_trees(origin, dict(zip(examples, x, strict=True))) for x in sides])
        labels += own_labels
        splits += [part if layout.columns else "train"] * len(examples)
    return Task(name, parts, labels, splits)


def _lines(path: Path, encoding: str | None, is_latin_1: bool) -> Iterator[tuple[int, str]]:
    """Reads numbered lines. A file in Latin-1 may be a copy in UTF-8, so that is tried first."""
    if is_latin_1 and not encoding:
        content = path.read_bytes()
        readable = content.decode(errors="ignore")
        if len(readable.encode()) < len(content):
            encoding = "latin-1"
            if not readable.isascii():
                notice(f"{path}: read it as Latin-1, though some of it looks like UTF-8")
    with path.open("rb") as stream:
        yield from lines_of(Source(str(path), stream, encoding))


def _example(place: str, line: str, layout: _TaskFiles) -> tuple[str, ...]:
    """Splits a line into its label and its one or two sentences."""
    cells = line.split("\t")
    if layout.folder == "TREC":
        if not (found := re.fullmatch(r"([^\s:]+):\S+\s(.*)", line)):
            raise InputError(f"{place}: expected CLASS:subclass and then the question")
        cells = list(found.groups())
    elif len(cells) != (wanted := len(layout.columns)):
        raise InputError(f"{place}: expected {wanted} fields with tabs between, found {len(cells)}")
    label = cells[layout.columns.index("label")].strip()
    if label not in layout.labels:
        raise InputError(f"{place}: the label {label!r} is not one of {', '.join(layout.labels)}")
    roles = zip(layout.columns, cells, strict=True)
    return label, *(" ".join(cell.split()) for role, cell in roles if role == "text")


# The user's own tables

_WORD = re.compile(
    r"(?:[a-z]\.){2,}|\w+(?=n't\b)|n't\b|(?<=\w)'\w+|\w+(?:-\w+|(?<=\d)[.,]\d+)*|\S", re.IGNORECASE
)


def read_tables(
    files: dict[str, str], options: Options, pair_column: str | None, labels_as: str | None = None
) -> Task:
    """Reads a table for each split. The columns found in the first must be in the others."""
    name = shown_name(Path(files["train"]).name.partition(".")[0] or files["train"])
    if len(set(map(os.path.realpath, files.values()))) < len(files):
        notice(f"{name}: one file is given for two splits, so the score is too high")
    options, classes = replace(options, wants_trees=False), None
    parts, labels, splits = [], list[str](), list[str]()
    for split, file in files.items():
        table = read_inputs([file], options)
        first = [*map(table._column, options.text_column)] or [*table._text_columns]
        table._text_columns = first  # so that they are not taken for the labels
        label = label_column(table, options.label_column)
        second = table._column(pair_column) if pair_column else None
        if label in (*first, second):
            raise InputError(f"{file}: {label!r} cannot hold both the labels and sentences")
        if second in first:
            raise InputError(f"{file}: name the first sentence's column with --text-column")
        options = replace(options, label_column=label, text_column=first)
        parts.append([_sentences(table, first, has_trees=not table._is_raw)])
        if second:
            parts[-1].append(_second_sentences(table, second, options))
        spellings = labels_of(table, label)
        check_numbers(table, spellings, labels_as)
        classes = classes or Classes.of(spellings, labels_as)
        labels += map(classes.spelling, spellings)
        splits += [split] * len(table)
    task = Task(name, parts, labels, splits)
    _group_equal_examples(task)
    return task


def _group_equal_examples(task: Task) -> None:
    """Groups the examples that differ at most in case, and counts the test's that were trained."""
    pairs = zip(task.sentences._cells, task.sentences, strict=True)
    contents = [cells["words"] and f"{cells['words']} {tree}".lower() for cells, tree in pairs]
    keys = (tuple(contents[x] for x in sentences) for sentences in task.examples.tolist())
    task.groups = numbered(key if any(key) else row for row, key in enumerate(keys))
    train, test = (task.groups[np.array(task.splits) == split] for split in ("train", "test"))
    if seen := int(np.isin(test, train).sum()):
        notice(f"{task.name}: {seen:,} of {count(len(test), 'test row')} are also in training")


def _sentences(table: Treebank, columns: Sequence[str], *, has_trees: bool) -> Treebank:
    """Gives each row the words of its text in `columns`, or with none, those of its tree."""
    if not columns:
        note_unknown_word_order(table._forest, "any encoder of words reads each head first")
        rows = [{"words": " ".join(x), "text": ""} for x in word_lists(table._forest)]
        return Treebank(table._forest, cells=rows.copy)
    rows = []
    texts = table._texts or [text_of(cells, columns) for cells in table._cells]
    for text, cells in zip(texts, table._cells, strict=True):
        is_split = all(isinstance(cells.get(name), list) for name in columns)
        words = text.split() if is_split else split_words(text)
        rows.append({"words": " ".join(words), "text": "" if has_trees else text})
    return Treebank(table._forest, cells=rows.copy)


def _second_sentences(table: Treebank, column: str, options: Options) -> Treebank:
    """Reads a column of texts or of trees. A bad tree raises, since its row has to stay."""
    contents = [str(cells.get(column) or "") for cells in table._cells]
    has_trees = 2 * sum(map(holds_trees, contents)) > sum(map(bool, contents))
    unit = table._forest.origin(0)[0].split()[-1]  # "line" or "row"
    options = replace(options, column=column, on_error="raise")
    batcher = Batcher(table._files()[0] or "", options, unit)
    if has_trees:
        batcher.choose_trees(batcher.name, names_in(table._cells), ())  # finds their words' order
    rows = zip(table._forest.origins()[2], table._cells, contents, strict=True)
    records = (Record(line, {**cells}, tree=x if has_trees else "") for line, cells, x in rows)
    second = concatenated(map(batcher.checked, batcher.of_records(records)))
    second._forest = options.transform(second._forest)
    return _sentences(second, [] if has_trees else [column], has_trees=has_trees)


def split_words(text: str) -> list[str]:
    """Splits raw text at spaces, punctuation and English clitics."""
    text = text.replace("’", "'")
    # A regular expression's \w lacks the vowel signs, accents and joiners that are part of words.
    lettered = text
    if not text.isascii():
        marks = ("Mc", "Mn", "Cf")
        lettered = "".join("_" if unicodedata.category(x) in marks else x for x in text)
    return [text[slice(*word.span())] for word in _WORD.finditer(lettered)]

"""A task from the user's own labelled tables."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dtk.apps.labels import Classes, label_column, labels_of
from dtk.apps.priors.sentence import Sentence
from dtk.apps.senteval.tasks import Task
from dtk.base.errors import InputError, notice
from dtk.io.batches import Record
from dtk.io.cells import holds_trees, text_of
from dtk.io.examples import Examples, Reading, read_examples
from dtk.io.options import Options
from dtk.io.pieces import forest_from_records
from dtk.trees.tree import tree_at
from dtk.trees.treebank import Cells, note_unknown_word_order, word_lists

_WORD = re.compile(
    r"(?:[a-z]\.){2,}|\w+(?=n't\b)|n't\b|(?<=\w)'\w+|\w+(?:-\w+|(?<=\d)[.,]\d+)*|\S", re.IGNORECASE
)


def read_tables(files: dict[str, str], reading: Reading, pair_column: str | None) -> Task:
    """`files` is by split. The columns that are found in the first must be in the others."""
    name = Path(files["train"]).name.partition(".")[0] or files["train"]
    task = Task(name.encode(errors="backslashreplace").decode())  # a file's name may not be UTF-8
    if len(set(map(os.path.realpath, files.values()))) < len(files):
        notice(f"{task.name}: one file is given for two splits, so the score is too high")
    reading = replace(reading, wants_trees=False)
    classes = None
    for split, file in files.items():
        found = read_examples([file], reading)
        first = [found.column(file, found.names, x) for x in reading.text_columns]
        found.text_columns = first = first or list(found.text_columns)
        label = label_column(found, reading.label_column)
        second = [found.column(file, found.names, pair_column)] if pair_column else []
        if label in (*first, *second):
            raise InputError(f"{file}: {label!r} cannot hold both the labels and sentences")
        if set(second) & set(first):
            raise InputError(f"{file}: name the first sentence's column with --text-column")
        reading = replace(reading, label_column=label, text_columns=first)
        sides = [_first_sentences(found)]
        sides += [_second_sentences(found, second[0], reading.options)] if second else []
        labels = labels_of(found, label)
        classes = classes or Classes.of(labels)
        for row, (name, *sentences) in enumerate(zip(labels, *sides, strict=True)):
            task.add(found.place(row), split, classes.spelling(name), sentences)
    task.note_empty_sentences()
    return task


def _first_sentences(found: Examples) -> list[Sentence]:
    if not found.came_with_trees:
        return [_from_text(cells, found.text_columns) for cells in found.cells]
    words = word_lists(found.forest)
    own = [Sentence(" ".join(x), tree_at(found.forest, row)) for row, x in enumerate(words)]
    if not found.text_columns:
        note_unknown_word_order(found.forest, "any encoder of words reads each head first")
        return own
    given = (_from_text(cells, found.text_columns) for cells in found.cells)
    return [Sentence(text.text, tree.tree) for text, tree in zip(given, own, strict=True)]


def _second_sentences(found: Examples, column: str, options: Options) -> list[Sentence]:
    contents = [str(cells.get(column) or "") for cells in found.cells]
    if 2 * sum(map(holds_trees, contents)) <= sum(map(bool, contents)):
        return [_from_text(cells, [column]) for cells in found.cells]
    records = (Record(found.forest.origin(row)[1], text) for row, text in enumerate(contents))
    # The first column's bad rows were dealt with when it was read. These must keep theirs.
    forest = forest_from_records(
        records, found.forest.origin(0)[0], replace(options, on_error="raise")
    )
    return _first_sentences(Examples(forest, came_with_trees=True))


def _from_text(cells: Cells, columns: Sequence[str]) -> Sentence:
    raw = text_of(cells, columns)
    is_split = all(isinstance(cells.get(name), list) for name in columns)
    return Sentence(" ".join(raw.split() if is_split else split_words(raw)), raw=raw)


def split_words(text: str) -> list[str]:
    text = text.replace("’", "'")
    # A regular expression's \w lacks the vowel signs, accents and joiners that are part of words.
    lettered = (
        text
        if text.isascii()
        else "".join("_" if unicodedata.category(x) in ("Mc", "Mn", "Cf") else x for x in text)
    )
    return [text[slice(*word.span())] for word in _WORD.finditer(lettered)]

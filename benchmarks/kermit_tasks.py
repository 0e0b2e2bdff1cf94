"""The tasks of the KERMIT paper's experiments, with their trees and BERT's states in a cache."""

import functools
import hashlib
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dtk
from dtk.apps.classify.transformer import SentenceState
from dtk.apps.labels import label_column, labels_of
from dtk.base.files import replacing
from dtk.io.options import Options
from dtk.io.reading import read_all, read_inputs
from dtk.trees.forests import words_of
from dtk.trees.treebank import Treebank, concatenated

Labelled = tuple[Treebank, list[str]]  # the treebank has its texts


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Cache:
    folder: Path

    def get(self, key: object, make: Callable[[], Any]) -> Any:
        path = self.folder / f"{digest_of(key)}.pt"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            value = make()
            with replacing(path) as draft:
                torch.save(value, draft)
        return torch.load(path, weights_only=True)

    def states(self, transformer: SentenceState, texts: Sequence[str], bfloat16: bool) -> Tensor:
        def make() -> Tensor:
            with torch.autocast(transformer.model.device.type, torch.bfloat16, enabled=bfloat16):
                return transformer.frozen_states(texts)

        name = transformer.model.name_or_path
        return self.get([texts, name, transformer.order, transformer.max_tokens, bfloat16], make)

    def trees(self, parsing: Options, texts: Sequence[str]) -> list[str]:
        def make() -> list[str]:
            rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
            options = replace(parsing, format="jsonl", assumes_text=True, on_error="zero")
            return list(map(str, read_all(io.StringIO(rows), options)))

        return self.get([texts, parsing.parser, parsing.parser_model], make)


@dataclass
class Task:
    trees: Treebank  # those to train on, and then those to test on
    labels: list[str]
    train_rows: int

    @functools.cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.labels))

    @functools.cached_property
    def targets(self) -> Tensor:
        return torch.tensor(list(map(self.classes.index, self.labels)))

    @property
    def test(self) -> Tensor:
        return torch.arange(self.train_rows, len(self.labels))

    @functools.cached_property
    def digest(self) -> str:
        trees = list(map(str, self.trees))
        return digest_of([self.trees._texts, trees, self.labels, self.train_rows])


def read_table(file: Path, options: Options) -> Labelled:
    """A CSV file that starts with a quoted class number is in Zhang et al.'s layout."""
    with file.open("rb") as stream:
        format = "zhang" if re.match(rb'"\d+",', stream.readline()) else None
    options = replace(options, format=format, wants_trees=False, wants_texts=True)
    trees = read_inputs([str(file)], options)
    first = "column_0" if "column_0" in trees._cells[0] else None  # TREC's second has finer classes
    return trees, labels_of(trees, label_column(trees, first))


def read_sentiment_treebank(*files: Path) -> Labelled:
    """A sentence's class is the label of its root. The trees that are returned have no labels."""
    hidden = dtk.read(list(files), hide_labels=True)
    hidden._texts = words_of(hidden._forest)
    return hidden, [tree.label for tree in dtk.read(list(files))]


def task_of(train: Labelled, test: Labelled, sizes: Sequence[float]) -> Task:
    """Both parts are shuffled, and cut to a number of rows or a share. One file is cut in two."""
    orders = [np.random.default_rng(0).permutation(len(labels)) for _, labels in (train, test)]
    if train is test:
        third = len(orders[0]) // 3
        orders = [orders[0][third:], orders[0][:third]]
    parts, whole_labels = list[Treebank](), list[str]()
    for (trees, labels), order, size in zip((train, test), orders, sizes, strict=True):
        rows = order[: round(size * len(order)) if size <= 1 else int(size)].tolist()
        parts.append(trees[rows])
        whole_labels += [labels[row] for row in rows]
    return Task(concatenated(parts), whole_labels, len(parts[0]))

"""An SVM on TREC's questions, with the partial tree kernel and no trained encoder.

The candidates below were fixed before any of them was scored on the test questions. Five folds of
the training set choose one of them, and the SVM's C. Only that choice is tested, over five seeds.
"""

import argparse
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import spacy
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import dtk
from dtk.base.arrays import Floats, Rows
from dtk.words.vectors import WordVectors


class Block(NamedTuple):
    """A dense block has word vectors. A sparse one has none, and is weighted by IDF."""

    is_sparse: bool
    trees: str
    settings: dict[str, Any]


PARTIAL = {"kernel": "partial-tree"}
BLOCKS = {
    "relations": Block(False, "relations", PARTIAL),
    "centred": Block(False, "words", PARTIAL),
    "centred at gap 0.7": Block(False, "words", PARTIAL | {"gap": 0.7}),
    "constituents": Block(False, "constituents", {}),
    "sparse centred": Block(True, "words", PARTIAL),
    "sparse constituents": Block(True, "constituents", {}),
}
# Each is its blocks' unit vectors end to end, with equal weights.
CANDIDATES = [
    ("relations",),
    ("centred",),
    ("centred at gap 0.7",),
    ("sparse centred",),
    ("sparse constituents",),
    ("centred", "sparse constituents"),
    ("centred at gap 0.7", "sparse constituents"),
    ("centred", "sparse centred", "sparse constituents"),
    ("centred", "constituents", "sparse constituents"),
    ("centred", "constituents", "sparse centred", "sparse constituents"),
]
STRENGTHS = (1, 3, 10, 30)
DIM, FOLDS, SEEDS = 8192, 5, 5


@dataclass
class Questions:
    trees: dict[str, dtk.Treebank]  # by kind
    classes: NDArray[np.str_]
    word_vectors: WordVectors

    @classmethod
    def read(cls, files: list[Path], parser_model: str, word_vectors: str) -> "Questions":
        lines = (line for file in files for line in file.read_text("utf-8").splitlines())
        classes, _, texts, constituents = zip(*(line.split("\t") for line in lines), strict=True)
        parses = list(spacy.load(parser_model, exclude=["ner", "lemmatizer"]).pipe(texts))
        trees = {
            kind: dtk.read(parses, combine="join", dependencies=kind)
            for kind in ("relations", "words")
        }
        trees["constituents"] = dtk.read(list(constituents))
        return cls(trees, np.array(classes), WordVectors.of(word_vectors))

    def first(self, rows: int) -> "Questions":
        trees = {kind: trees[:rows] for kind, trees in self.trees.items()}
        return Questions(trees, self.classes[:rows], self.word_vectors)

    def gram(self, block: Block, seed: int, trained: Rows) -> Floats:
        """The dot products of all the questions' vectors. IDF counts the `trained` ones alone."""
        trees, settings = self.trees[block.trees], block.settings | {"seed": seed}
        if block.is_sparse:
            rows = dtk.priors.SparseDTK(idf_from=trees[trained], **settings).encode(trees)
            return (rows @ rows.T).toarray()
        vectors = dtk.priors.DTK(self.word_vectors, DIM, method="convolution", **settings).encode(
            trees
        )
        return vectors @ vectors.T

    def accuracies(
        self, grams: list[Floats], trained: Rows, scored: Rows, strengths: tuple[int, ...]
    ) -> list[float]:
        """For each C. The mean of the blocks' dot products is that of their joined vectors."""
        gram = (sum(grams) / len(grams))[:, trained].astype(np.float64)
        seen, unseen = gram[trained], gram[scored]
        models = (
            SVC(C=c, kernel="precomputed").fit(seen, self.classes[trained]) for c in strengths
        )
        return [100 * model.score(unseen, self.classes[scored]) for model in models]


def choose(train: Questions) -> tuple[tuple[str, ...], int, float]:
    """The best candidate at seed 0, with its C and its accuracy on the folds."""
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    grams, scores = {}, defaultdict(list)
    for trained, scored in folds.split(train.classes, train.classes):
        for name, block in BLOCKS.items():
            if block.is_sparse or name not in grams:  # only IDF depends on the fold
                grams[name] = train.gram(block, 0, trained)
        for candidate in CANDIDATES:
            joined = [grams[name] for name in candidate]
            scores[candidate].append(train.accuracies(joined, trained, scored, STRENGTHS))
    results = []
    for candidate in CANDIDATES:
        means = np.mean(scores[candidate], axis=0)
        results.append((candidate, STRENGTHS[means.argmax()], float(means.max())))
        print(f"| {' + '.join(candidate)} | {results[-1][1]} | {means.max():.2f} |", flush=True)
    return max(results, key=lambda result: result[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="has train.tsv and test.tsv: class, subclass, text and tree"
    )
    parser.add_argument("--parser-model", default="en_core_web_sm")
    parser.add_argument("--word-vectors", default="en_core_web_lg")
    flags = parser.parse_args()
    files = [flags.folder / "train.tsv", flags.folder / "test.tsv"]
    questions = Questions.read(files, flags.parser_model, flags.word_vectors)
    training_rows = len(files[0].read_bytes().splitlines())
    candidate, c, on_folds = choose(questions.first(training_rows))

    trained, tested = np.split(np.arange(len(questions.classes)), [training_rows])
    scores = []
    for seed in range(SEEDS):
        grams = [questions.gram(BLOCKS[name], seed, trained) for name in candidate]
        scores += questions.accuracies(grams, trained, tested, (c,))
    print(
        f"{' + '.join(candidate)}, C {c}: folds {on_folds:.2f}, test {statistics.mean(scores):.2f} "
        f"({statistics.stdev(scores):.2f}), from {', '.join(f'{x:.1f}' for x in scores)}"
    )


if __name__ == "__main__":
    main()

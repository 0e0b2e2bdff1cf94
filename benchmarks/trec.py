"""Logistic regression on unit vectors of TREC's questions, with each method.

The regularisation, and dim and decay if several are given, are chosen on the training set alone.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

import dtk
from dtk.encoding.encoder import METHODS

STRENGTHS = (3, 10, 30, 100)


def split(path: Path) -> tuple[dtk.Treebank, list[str]]:
    classes = [line.split(b"\t")[0].decode() for line in path.read_bytes().splitlines()]
    return dtk.read(path), classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has train.tsv and test.tsv, the class first")
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--dims", nargs="+", type=int, default=[4000])
    parser.add_argument("--decays", nargs="+", type=float, default=[0.4])
    parser.add_argument("--word-vectors")
    flags = parser.parse_args()
    train, train_classes = split(flags.folder / "train.tsv")
    test, test_classes = split(flags.folder / "test.tsv")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)

    for method in flags.methods:
        make = partial(dtk.Encoder, method=method, normalize=True, word_vectors=flags.word_vectors)
        merits = {}
        for dim, decay in itertools.product(flags.dims, flags.decays):
            vectors = make(dim, decay).encode(train)
            for c in STRENGTHS:
                model = LogisticRegression(C=c, max_iter=2000)
                merits[dim, decay, c] = cross_val_score(
                    model, vectors, train_classes, cv=folds
                ).mean()
        dim, decay, c = max(merits, key=merits.__getitem__)
        scores = []
        for seed in range(3):
            encode = make(dim, decay, seed=seed).encode
            model = LogisticRegression(C=c, max_iter=2000).fit(encode(train), train_classes)
            scores.append(100 * model.score(encode(test), test_classes))
        each = ", ".join(f"{score:.1f}" for score in scores)
        print(
            f"{method}, dim {dim}, decay {decay}, C {c}: {np.mean(scores):.1f} ({each})", flush=True
        )


if __name__ == "__main__":
    main()

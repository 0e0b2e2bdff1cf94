"""`dtk.compare`: its error, its time, its intervals, and its threshold for constructions.

python -m benchmarks.comparison DATA   # the folder of gum/, ud/ and trec/
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np

import dtk
from benchmarks.contenders import machine
from benchmarks.recombined import recombined

GENRES = {"split_by": "file", "split_pattern": "GUM_([a-z]+)"}
PLANTED = "(PRN (, ,) (S (NP-SBJ (PRP one)) (VP (MD might) (VP (VB say)))) (, ,))"


def error(trees: dtk.Treebank, split: dict[str, Any], **settings: Any) -> float:
    """The largest, over all similarities and diversities."""
    found = dtk.compare(trees, top=0, **split, **settings)
    gram, rows = dtk.tree_kernel(trees, normalize=True, **settings), found.corpora.values()
    means = np.array([[gram[np.ix_(a.rows, b.rows)].mean() for b in rows] for a in rows])
    sizes = np.array([corpus.sentences for corpus in rows])
    diversity = (1 - means.diagonal()) * sizes / (sizes - 1)
    return float(max(abs(found.similarity - means).max(), abs(found.diversity - diversity).max()))


def print_errors(data: Path) -> None:
    print("The largest error at decay 0.4 and 0.8, with words and then without")
    corpora = {
        "gum": GENRES,
        "ud/en_ewt-ud-dev.conllu": {"split_by": "sent_id", "split_pattern": "[a-z]+"},
        "trec/train.tsv": {"split_by": "0"},
    }
    for path, split in corpora.items():
        banks = [dtk.read(data / path, drop_words=drop) for drop in (False, True)]
        for kernel in ("kermit", "subset-tree", "partial-tree"):
            errors = [error(x, split, decay=d, kernel=kernel) for x in banks for d in (0.4, 0.8)]
            print(f"{path:24} {kernel:13}", *(f"{value:.4f}" for value in errors))


def print_times(gum: dtk.Treebank, most: int) -> None:
    print("\nTwo corpora with the words dropped")
    trees = dtk.read(list(recombined(gum, most)))
    for rows in (most // 100, most // 10, most):
        halves, start = {"a": trees[:rows:2], "b": trees[1:rows:2]}, time.perf_counter()
        dtk.compare(halves, drop_words=True)
        print(f"{rows:9,} trees in all: {time.perf_counter() - start:.1f} s")


def halves_of(trees: dtk.Treebank, by: str, random: np.random.Generator) -> dict[str, dtk.Treebank]:
    names = trees.columns["file"] if by == "document" else range(len(trees))
    units = np.unique(names, return_inverse=True)[1]
    is_first = (random.permutation(units.max() + 1) % 2 == 0)[units]
    return {"a": trees[is_first], "b": trees[~is_first]}


def print_threshold(gum: dtk.Treebank, trials: int) -> None:
    random = np.random.default_rng(0)
    print(f"\nOf {trials} pairs of random halves of GUM, those with a construction that passes")
    for by, documents in itertools.product(("sentence", "document"), (None, "none")):
        for drop_words in (True, False):
            settings = {"documents": documents, "drop_words": drop_words, "top": 1}
            trial = (dtk.compare(halves_of(gum, by, random), **settings) for _ in range(trials))
            passed = sum(any(x[0].significant for x in c.constructions.values()) for c in trial)
            print(f"halves by {by}, documents={documents}, drop_words={drop_words}: {passed}")
    first = 0
    for _ in range(trials):
        halves = halves_of(gum, "sentence", random)
        texts = list(map(str, halves["a"]))
        for row in random.choice(len(texts), len(texts) // 10, replace=False):
            texts[row] = f"{texts[row][:-2]} {PLANTED}))"
        best = dtk.compare({"a": texts, "b": halves["b"]}, drop_words=True).constructions["a"][0]
        first += best.significant and best.brackets.startswith("(PRN , (S")
    print(f"A construction planted in a tenth of one half came first and passed in {first}")


def print_coverage(gum: dtk.Treebank, trials: int) -> None:
    """Documents are drawn with replacement, so that GUM is the population."""
    random, files = np.random.default_rng(0), np.unique(gum.columns["file"], return_inverse=True)[1]
    truth = dtk.compare({"all": gum}, drop_words=True).similarity[0, 0]
    texts = np.array(list(map(str, gum)), object)
    print("\nHow often an interval holds GUM's own value")
    for documents in (5, 10, 20, 80):
        held = np.zeros(2)
        for _ in range(trials):
            lines = ["corpus\tdoc\ttree"] + [
                f"{corpus}\t{number}\t{text}"
                for corpus in "ab"
                for number, file in enumerate(random.integers(files.max() + 1, size=documents))
                for text in texts[files == file]
            ]
            trees = dtk.read("\n".join(lines), format="tsv")
            found = dtk.compare(trees, split_by="corpus", drop_words=True, top=0)
            ends = np.array(
                [found.similarity_interval[0, 1], 1 - found.diversity_interval[0, ::-1]]
            )
            held += (ends[:, 0] <= truth) & (truth <= ends[:, 1])
        print("{} documents: similarity {:.0%}, diversity {:.0%}".format(documents, *held / trials))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the longest time")
    flags = parser.parse_args()
    print(machine())
    gum = dtk.read(flags.data / "gum")
    print_errors(flags.data)
    print_times(gum, flags.rows)
    print_threshold(gum, flags.trials)
    print_coverage(gum, flags.trials)


if __name__ == "__main__":
    main()

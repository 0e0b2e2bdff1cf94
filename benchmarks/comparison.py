"""`dtk.compare`: its error, its time, its intervals, and its threshold for constructions.

python -m benchmarks.comparison DATA   # the folder of gum/, ud/ and trec/
"""

import argparse
import functools
import itertools
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dtk
from benchmarks.contenders import machine
from benchmarks.recombined import recombined
from dtk.apps.comparison.constructions import marking_constructions
from dtk.apps.comparison.corpus import read_corpora
from dtk.io.options import Options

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


def print_long_rows(
    gum: dtk.Treebank, combine: str, lengths: Sequence[int] = (1, 10, 100, 1000)
) -> None:
    print("\nTwo corpora of 100 rows, in seconds for rows of", *lengths, "sentences")
    sentences = list(recombined(gum, 200 * max(lengths)))
    for kernel in ("kermit", "partial-tree"):
        seconds = []
        for length in lengths:
            rows = [" ".join(sentences[x * length : (x + 1) * length]) for x in range(200)]
            trees, start = dtk.read(rows, combine=combine), time.perf_counter()
            halves = {"a": trees[::2], "b": trees[1::2]}
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", dtk.InputWarning)
                dtk.compare(halves, kernel=kernel, combine=combine, drop_words=True)
            seconds.append(time.perf_counter() - start)
        print(f"{combine:5} {kernel:13}", *(f"{value:6.2f}" for value in seconds), flush=True)


Documents = list[list[str]]  # each is its sentences' trees
Filing = Callable[[Documents], object]


def documents_in(path: Path) -> Documents:
    trees, documents = dtk.read(path), Documents()
    names = trees.columns.get("newdoc id", trees.columns["file"])
    for row, tree in enumerate(trees):
        if not row or names[row] not in (None, names[row - 1]):
            documents.append([])
        documents[-1].append(str(tree))
    return documents


def named(documents: Documents) -> object:
    """A column names each document, which is what a file for each or `newdoc` does."""
    rows = [(number, tree) for number, trees in enumerate(documents) for tree in trees]
    return pd.DataFrame(rows, columns=["doc", "tree"])


def pooled(documents: Documents) -> list[str]:
    return [tree for trees in documents for tree in trees]


def in_files(number: int, documents: Documents) -> object:
    cuts = np.linspace(0, len(documents), number + 1).astype(int)
    return named([pooled(documents[a:b]) for a, b in itertools.pairwise(cuts)])


def paragraphs(documents: Documents) -> Documents:
    return [trees[first : first + 4] for trees in documents for first in range(0, len(trees), 4)]


def as_rows(documents: Documents) -> object:
    return list(map(" ".join, documents))


FILINGS: dict[str, tuple[Filing, Filing]] = {
    "a file for each document": (named, named),
    "one file for each half": (pooled, pooled),
    **{f"{n} files for each half": (functools.partial(in_files, n),) * 2 for n in (2, 3, 5, 10)},
    "one half by document, one pooled": (named, pooled),
    "a row for each document": (as_rows, as_rows),
    "a row for each paragraph": (lambda x: as_rows(paragraphs(x)),) * 2,
    "a file for each paragraph": (lambda x: named(paragraphs(x)),) * 2,
}


def halves_of(documents: Documents, size: int, random: np.random.Generator) -> list[Documents]:
    """Deals `size` documents to each half. Every other time they keep their order, by genre."""
    dealt = random.permutation(len(documents))[: 2 * size].reshape(2, size)
    return [
        [documents[x] for x in half] for half in (np.sort(dealt) if random.integers(2) else dealt)
    ]


def significant(corpora: dict[str, Any], top: int = 1, **reading: Any) -> list[str]:
    """What `dtk.compare` lists as significant, without the time that its other figures take."""
    given, _ = read_corpora(corpora, Options(**reading), None, None, None)
    found = marking_constructions(given, dtk.SparseEncoder(), top, np.random.default_rng(0))
    return [x.brackets for listed in found.values() for x in listed if x.significant]


def print_threshold(corpora: dict[str, Documents], trials: int) -> None:
    print(f"\nOf {trials} pairs of random halves, those with a significant construction")
    print("with the words dropped, and then kept")
    random = np.random.default_rng(0)

    def count(name: str, documents: Documents, size: int, filings: tuple[Filing, Filing]) -> None:
        passed = np.zeros(2, int)
        for _ in range(trials):
            halves = zip("ab", filings, halves_of(documents, size, random), strict=True)
            trees = {half: dtk.read(filed(own)) for half, filed, own in halves}
            passed += [bool(significant(trees, drop_words=drop)) for drop in (True, False)]
        print(f"{name:48}", *passed, flush=True)

    for corpus, documents in corpora.items():
        for size in (1, 2, 3, 5, 10, 20):
            count(f"{corpus}, pooled, {size} in each half", documents, size, (pooled, pooled))
        for name, filings in FILINGS.items():
            count(f"{corpus}, {name}", documents, len(documents) // 2, filings)
        sentences = [[tree] for tree in pooled(documents)]
        count(f"{corpus}, sentences dealt", sentences, len(sentences) // 2, (pooled, pooled))


def print_power(data: Path, gum: Documents, trials: int) -> None:
    random, files = np.random.default_rng(0), sorted((data / "gum").iterdir())
    genres = [file.name.split("_")[1] for file in files]
    for filed in (named, pooled):
        corpora = {
            genre: filed([x for x, own in zip(gum, genres, strict=True) if own == genre])
            for genre in dict.fromkeys(genres)
        }
        counts = [len(significant(corpora, 100, drop_words=drop)) for drop in (True, False)]
        print(f"\n{filed.__name__}: GUM's genres have", *counts, "without words and with them")
        first = 0
        for _ in range(trials):
            a, b = halves_of(gum, len(gum) // 2, random)
            a = [
                [f"{x[:-2]} {PLANTED}))" if random.random() < 0.1 else x for x in own] for own in a
            ]
            found = significant({"a": filed(a), "b": filed(b)}, drop_words=True)
            first += any(x.startswith("(PRN , (S") for x in found)
        print(f"A construction planted in a tenth of one half came first and passed in {first}")


def print_coverage(gum: Documents, trials: int) -> None:
    """Documents are drawn with replacement, so that GUM is the population."""
    random = np.random.default_rng(0)
    truth = dtk.compare({"all": pooled(gum)}, drop_words=True).similarity[0, 0]
    print("\nHow often an interval holds GUM's own value")
    for filed, size in itertools.product((named, pooled), (5, 10, 20, 80)):
        held = np.zeros(2)
        for _ in range(trials):
            drawn = {x: filed([gum[i] for i in random.integers(len(gum), size=size)]) for x in "ab"}
            found = dtk.compare(drawn, drop_words=True, top=0)
            ends = np.array(
                [found.similarity_interval[0, 1], 1 - found.diversity_interval[0, ::-1]]
            )
            held += (ends[:, 0] <= truth) & (truth <= ends[:, 1])
        shares = "similarity {:.0%}, diversity {:.0%}".format(*held / trials)
        print(f"{size} documents, {filed.__name__}: {shares}", flush=True)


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
    print_long_rows(gum, "sum")
    print_long_rows(gum, "join")
    documents = documents_in(flags.data / "gum")
    ewt = documents_in(flags.data / "ud/en_ewt-ud-dev.conllu")
    print_threshold({"GUM": documents, "EWT": ewt}, flags.trials)
    print_power(flags.data, documents, flags.trials)
    print_coverage(documents, flags.trials)


if __name__ == "__main__":
    main()

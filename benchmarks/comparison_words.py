"""Which words `dtk compare` should keep: none, the function words, or all.

python -m benchmarks.comparison_words DATA PARSES

PARSES is the folder in which `benchmarks.classifier` left spaCy's parses of DATA's texts.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np

import dtk
from benchmarks.comparison import GENRES, documents_in, halves_of, named, pooled, significant

SETTINGS: dict[str, dict[str, Any]] = {
    "no words": {"drop_words": True},
    "function words": {"hide_words": "content"},
    "all words": {},
}
OTHER_GENRES = ("dbpedia-a", "yelp-a")


def genres_recognised(gum: dtk.Treebank, reading: dict[str, Any]) -> int:
    """Counts the documents whose mean vector is nearest to that of the rest of their genre."""
    vectors = dtk.SparseEncoder(normalize=True).encode(dtk.read(gum, **reading))
    files, owners = np.unique(gum.columns["file"], return_inverse=True)
    genres = np.array([Path(file).name.split("_")[1] for file in files])
    members = np.eye(len(files))[owners] / np.bincount(owners)
    means = members.T @ vectors[:, np.unique(vectors.indices)]
    right = 0
    for document, own in enumerate(means):
        others = np.arange(len(files)) != document
        centres = {genre: means[others & (genres == genre)].mean(axis=0) for genre in {*genres}}
        right += genres[document] == min(centres, key=lambda x: np.linalg.norm(centres[x] - own))
    return right


def distance(found: dtk.results.Comparison) -> float:
    """Gives the mean squared distance between two corpora's mean vectors, free of sampling bias."""
    within = 1 - found.diversity
    pairs = itertools.combinations(range(len(within)), 2)
    return float(np.mean([within[a] + within[b] - 2 * found.similarity[a, b] for a, b in pairs]))


def passing(found: dtk.results.Comparison) -> list[str]:
    return [x.brackets for own in found.constructions.values() for x in own if x.significant]


def false_findings(path: Path, reading: dict[str, Any], trials: int) -> int:
    """Counts the random halves with a significant construction, by document and then pooled."""
    documents, random, count = documents_in(path), np.random.default_rng(0), 0
    for filed, _ in itertools.product((named, pooled), range(trials)):
        a, b = halves_of(documents, len(documents) // 2, random)
        count += bool(significant({"a": filed(a), "b": filed(b)}, **reading))
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parses", type=Path)
    parser.add_argument("--trials", type=int, default=100)
    flags = parser.parse_args()
    gum, news = dtk.read(flags.data / "gum"), dtk.read(flags.parses / "ag_news.csv.tsv")
    texts = {"news": news} | {x: dtk.read(flags.parses / f"{x}.csv.tsv") for x in OTHER_GENRES}
    for name, reading in SETTINGS.items():
        print(f"\n{name}\nGUM's documents nearest to their genre:", genres_recognised(gum, reading))
        genres = dtk.compare(gum, top=100, **GENRES, **reading)
        print("significant constructions of its genres:", len(passing(genres)))
        for genre, own in genres.constructions.items():
            print(f"  {genre}:", *(x.brackets for x in own[:4] if x.significant))
        topics = dtk.compare(news, split_by="label", **reading)
        ratio = distance(topics) / distance(dtk.compare(texts, top=0, **reading))
        print(f"distance of the news' topics, to that of news, abstracts and reviews: {ratio:.2f}")
        print("  the topics' constructions:", *passing(topics))
        for path in ("gum", "ud/en_ewt-ud-dev.conllu"):
            count = false_findings(flags.data / path, reading, flags.trials)
            print(f"false findings in {2 * flags.trials} halvings of {path}: {count}", flush=True)


if __name__ == "__main__":
    main()

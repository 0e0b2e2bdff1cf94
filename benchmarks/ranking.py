"""How often a tree's ten nearest share its class, beside n-grams and a sentence embedding.

python -m benchmarks.ranking DATA

DATA has blimp.tsv, gum/, trec/train.tsv and texts/dbpedia-a.csv. Each corpus is shuffled, so that
ties favour no class. The rows of its second half are the queries, and each searches all rows of
other documents. The recommended setting is chosen on BLiMP's first half alone. Each kind of n-gram
gets its best variant for each corpus, judged on the very queries that are scored.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import dtk
from benchmarks.corpora import rows_in
from dtk.apps.search.index import WEIGHTINGS
from dtk.base.settings import KERNELS

K = 10
EMBEDDING = "sentence-transformers/all-MiniLM-L6-v2"
WORDS: list[dict[str, Any]] = [{}, {"hide_words": "content"}, {"drop_words": True}]
N_GRAMS = {
    "word n-grams": [["words"]],
    "tag n-grams": [["tags"]],
    "mixed n-grams": [
        ["function words"],
        ["function words", "parents"],
        ["words", "tags", "parents"],
        ["words", "tags", "parents", "function words"],
    ],
}


class Corpus(NamedTuple):
    trees: dtk.Treebank
    texts: Any
    classes: Any
    documents: Any

    def part(self, rows: Any) -> "Corpus":
        return Corpus._make(field[rows] for field in self)

    @property
    def queries(self) -> slice:
        return slice(len(self.trees) // 2, None)

    def precision(self, ranked: Any, queries: slice) -> float:
        """`ranked` has enough rows for each query that K are of other documents."""
        is_own = self.documents[ranked] == self.documents[queries, None]
        nearest = np.take_along_axis(ranked, np.argsort(is_own, kind="stable")[:, :K], axis=1)
        return float(100 * (self.classes[nearest] == self.classes[queries, None]).mean())

    def by_index(self, settings: dict[str, Any], queries: slice) -> float:
        k = K + np.unique(self.documents, return_counts=True)[1].max()
        _, ranked = dtk.Index(self.trees, **settings).search(self.trees[queries], k)
        return self.precision(ranked, queries)

    def by_cosines(self, cosines: Any) -> float:
        return self.precision(np.argsort(-cosines, kind="stable"), self.queries)


def shuffled(trees: dtk.Treebank, texts: Any, classes: Any, documents: Any = None) -> Corpus:
    documents = np.unique(documents or range(len(trees)), return_inverse=True)[1]
    corpus = Corpus(trees, np.array(texts, object), np.array(classes), documents)
    return corpus.part(np.random.default_rng(0).permutation(len(trees)))


def read_corpora(data: Path, cache: Path) -> dict[str, Corpus]:
    blimp, gum = dtk.read(data / "blimp.tsv"), dtk.read(data / "gum")
    lines = (data / "trec/train.tsv").read_text("utf-8").splitlines()
    coarse, fine, questions, trec = zip(*(line.split("\t") for line in lines), strict=True)
    abstracts = rows_in(data / "texts/dbpedia-a.csv", cache)
    trees, texts, labels = ([row[x] for row in abstracts] for x in ("tree", "text", "label"))
    genres = [Path(file).name.split("_")[1] for file in gum.columns["file"]]
    return {
        "BLiMP": shuffled(blimp, blimp.columns["text"], blimp.columns["label"]),
        "TREC": shuffled(dtk.read(trec), questions, np.char.add(coarse, fine)),
        "DBpedia": shuffled(dtk.read(trees), texts, labels),
        "GUM": shuffled(gum, [" ".join(x.words) for x in gum], genres, gum.columns["file"]),
    }


def recommended(blimp: Corpus) -> dict[str, Any]:
    """Picks the best of all kernels, weightings and choices of words, at the default decay."""
    half = blimp.part(slice(blimp.queries.start))
    choices = itertools.product(KERNELS, WEIGHTINGS, WORDS)
    grid = [{"kernel": kernel, "weighting": x, **words} for kernel, x, words in choices]
    return max(grid, key=lambda settings: half.by_index(settings, slice(None)))


def sequences(corpus: Corpus) -> dict[str, list[str]]:
    """Gives each row as its words, their tags, the labels above those, and its function words."""

    def above_words(tree: dtk.Tree, parent: str = "") -> Iterator[tuple[str, str]]:
        for child in tree.children:
            yield from above_words(child, tree.label) if child.children else [(tree.label, parent)]

    labels = [list(above_words(tree)) for tree in corpus.trees]
    hidden = dtk.read(corpus.trees, hide_words="content")
    return {
        "words": [" ".join(tree.words).lower() for tree in corpus.trees],
        "tags": [" ".join(tag for tag, _ in row) for row in labels],
        "parents": [" ".join(parent or tag for tag, parent in row) for row in labels],
        "function words": [" ".join(tree.words) for tree in hidden],
    }


def by_n_grams(corpus: Corpus) -> dict[str, float]:
    views, best = sequences(corpus), dict.fromkeys(N_GRAMS, 0.0)
    for longest, use_idf in itertools.product((1, 2, 3, 5), (False, True)):
        vectorizer = TfidfVectorizer(
            token_pattern=r"\S+",
            lowercase=False,
            ngram_range=(1, longest),
            use_idf=use_idf,
            sublinear_tf=True,
        )
        vectors = {name: vectorizer.fit_transform(rows) for name, rows in views.items()}
        for kind, mixes in N_GRAMS.items():
            for mix in mixes:
                rows = normalize(hstack([vectors[name] for name in mix], "csr"))
                cosines = (rows[corpus.queries] @ rows.T).toarray()
                best[kind] = max(best[kind], corpus.by_cosines(cosines))
    return best


def by_embedding(corpus: Corpus) -> float:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = (x.from_pretrained(EMBEDDING) for x in (AutoTokenizer, AutoModel))
    vectors = np.empty((len(corpus.texts), model.config.hidden_size))
    by_length = np.argsort(list(map(len, corpus.texts)))
    for rows in np.array_split(by_length, len(by_length) // 32):
        texts = corpus.texts[rows].tolist()
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        with torch.no_grad():
            states = model(**tokens).last_hidden_state
        vectors[rows] = (states * tokens["attention_mask"][..., None]).sum(1).numpy()
    vectors = normalize(vectors)
    return corpus.by_cosines(vectors[corpus.queries] @ vectors.T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default="build/classifier", help="for the parses")
    flags = parser.parse_args()
    flags.cache.mkdir(parents=True, exist_ok=True)
    corpora = read_corpora(flags.data, flags.cache)

    def show(name: object, figures: Any) -> None:
        print(*(f"{x:7.1f}" for x in figures), name, flush=True)

    print(*(f"{name:>7}" for name in corpora))
    chosen = recommended(corpora["BLiMP"])
    grid = [{"weighting": x, **words} for words, x in itertools.product(WORDS, WEIGHTINGS)]
    for settings in [*grid, chosen]:
        show(settings, (x.by_index(settings, x.queries) for x in corpora.values()))
    other_half = corpora["BLiMP"].part(corpora["BLiMP"].queries)
    show("the same, with only the other half to search", [other_half.by_index(chosen, slice(None))])
    n_grams = list(map(by_n_grams, corpora.values()))
    for kind in N_GRAMS:
        show(kind, (best[kind] for best in n_grams))
    show(EMBEDDING, map(by_embedding, corpora.values()))


if __name__ == "__main__":
    main()

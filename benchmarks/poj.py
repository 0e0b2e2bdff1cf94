"""MAP@R on POJ-104: do a program's nearest neighbours solve the same problem?

python -m benchmarks.poj FOLDER [--test]

FOLDER has `codexglue/66` to `codexglue/80` and `codexglue__test/81` to `104`, each a problem's 500
programs. Every method chooses its settings on the first, and --test then scores the second.
"""

import argparse
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer

import dtk
from dtk.trees.forests import word_lists

DEVELOPMENT = [f"codexglue/{problem}" for problem in range(66, 81)]
TEST = [f"codexglue__test/{problem}" for problem in range(81, 105)]
DEFAULT = {"hide_words": "content", "weighting": "idf", "kernel": "kermit", "decay": 0.4}
TUNING_STEP = 10  # every tenth program is a query while settings are chosen

Rows = NDArray[np.int64]
Settings = dict[str, Any]


class Programs(NamedTuple):
    trees: dtk.Treebank
    problems: Rows

    @classmethod
    def read(cls, folder: Path, names: list[str]) -> "Programs":
        files = sorted(str(file) for name in names for file in (folder / name).iterdir())
        # They are in no order of problem, so that ties favour no method.
        files = np.random.default_rng(0).permutation(files).tolist()
        trees = dtk.read(files, format="code", unit="file", language="cpp")
        assert len(trees) == len(files)
        problems = [Path(file).parent.name for file in trees.columns["file"]]
        return cls(trees, np.unique(problems, return_inverse=True)[1])


def by_fragments(programs: Programs, queries: Rows, k: int, **settings: Any) -> Rows:
    index = dtk.Index(programs.trees, **settings)
    return index.search(programs.trees[queries.tolist()], k)[1]


def by_tokens(programs: Programs, queries: Rows, k: int, hide_words: Any, **settings: Any) -> Rows:
    """Ranks by n-grams of the same tokens as the trees have, with the same names hidden."""
    return _by_tfidf(_tokens(programs, hide_words), queries, k, token_pattern="[^ ]+", **settings)


def by_characters(programs: Programs, queries: Rows, k: int, text: str, **settings: Any) -> Rows:
    """Ranks by n-grams of the source, of its tokens alone, or of those with the names hidden."""
    if text == "source":
        texts = programs.trees.columns["source"]
    else:
        tokens = _tokens(programs, "content" if text == "names hidden" else None)
        texts = [re.sub(r"\b\w*identifier\b", "_", x).replace(" ", "") for x in tokens]
    return _by_tfidf(texts, queries, k, analyzer="char", **settings)


def _tokens(programs: Programs, hide_words: str | None) -> list[str]:
    """Gives each program's tokens, with spaces between them."""
    words = word_lists(dtk.read(programs.trees, hide_words=hide_words)._forest)
    return [" ".join(x).replace("-LRB-", "(").replace("-RRB-", ")") for x in words]


def _by_tfidf(
    texts: Any, queries: Rows, k: int, counts: str, n: tuple[int, int], **kind: Any
) -> Rows:
    scaling = {"binary": counts == "binary", "sublinear_tf": counts == "log"}
    vectorizer = TfidfVectorizer(
        ngram_range=n, lowercase=False, dtype=np.float32, **scaling, **kind
    )
    vectors = vectorizer.fit_transform(texts)
    columns, nearest = vectors.T.tocsr(), []
    for some in np.array_split(queries, 1 + len(queries) // 500):
        scores = (vectors[some] @ columns).toarray()
        nearest.append(np.argsort(-scores, kind="stable")[:, :k])
    return np.concatenate(nearest)


# Each method's choices. The first of each is where its tuning starts.
COUNTS = ["binary", "log", "raw"]
METHODS: dict[str, tuple[Callable[..., Rows], dict[str, list[Any]]]] = {
    "fragments": (
        by_fragments,
        {
            "hide_words": ["content", None],
            "weighting": ["idf", "presence"],
            "kernel": ["kermit", "paper", "subset-tree", "subtree", "partial-tree"],
            "decay": [0.4, 0.1, 0.2, 0.3, 0.6, 0.8],
        },
    ),
    "token n-grams": (
        by_tokens,
        {
            "hide_words": ["content", None],
            "counts": COUNTS,
            "n": [(1, 3), (1, 1), (1, 2), (1, 4), (1, 5), (1, 7), (3, 3), (3, 5)],
        },
    ),
    "character n-grams": (
        by_characters,
        {
            "text": ["names hidden", "tokens", "source"],
            "counts": COUNTS,
            "n": [(1, 4), (1, 2), (1, 3), (1, 5), (1, 7), (3, 3), (3, 5), (5, 5)],
        },
    ),
}


def precisions(rank: Callable[..., Rows], programs: Programs, settings: Settings, step: int) -> Any:
    """Gives each problem's MAP@R in percent, as CodeXGLUE defines it, from every `step`th query."""
    problems, queries = programs.problems, np.arange(0, len(programs.problems), step)
    others = np.bincount(problems) - 1
    averages = []
    for query, rows in zip(
        queries, rank(programs, queries, others.max() + 1, **settings), strict=True
    ):
        r = others[problems[query]]
        is_right = problems[rows[rows != query][:r]] == problems[query]
        averages.append((is_right * is_right.cumsum() / np.arange(1, r + 1)).sum() / r)
    return 100 * np.bincount(problems[queries], averages) / np.bincount(problems[queries])


def tuned(name: str, programs: Programs) -> Settings:
    """Improves one setting at a time, until no single change helps."""
    (rank, choices), scores = METHODS[name], dict[tuple[Any, ...], float]()

    def score(settings: Settings) -> float:
        if (key := tuple(settings.values())) not in scores:
            scores[key] = precisions(rank, programs, settings, TUNING_STEP).mean()
            print(f"{scores[key]:5.1f}  {name}  {settings}", flush=True)
        return scores[key]

    best, settled = {key: values[0] for key, values in choices.items()}, 0
    for key in itertools.cycle(choices):
        better = max((best | {key: value} for value in choices[key]), key=score)
        best, settled = better, settled + 1 if better == best else 1
        if settled == len(choices):
            break
    return best


def with_interval(by_problem: Any) -> str:
    """Gives the mean, and a 95% bootstrap interval over problems."""
    means = np.random.default_rng(0).choice(by_problem, (10_000, len(by_problem))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{by_problem.mean():.1f} ({low:.1f} to {high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--test", action="store_true", help="score the test problems at the end")
    flags = parser.parse_args()
    programs = Programs.read(flags.folder, DEVELOPMENT)
    chosen = [("fragments, as in dtk duplicates", by_fragments, DEFAULT)]
    chosen += [(name, METHODS[name][0], tuned(name, programs)) for name in METHODS]
    if flags.test:
        programs = Programs.read(flags.folder, TEST)
    print(f"\n{len(programs.trees):,} {'test' if flags.test else 'development'} programs\n")
    print("| method | settings | MAP@R | less the first row's |\n| --- | --- | --- | --- |")
    results = []
    for name, rank, settings in chosen:
        results.append(precisions(rank, programs, settings, step=1))
        figures = with_interval(results[-1]), with_interval(results[-1] - results[0])
        print(f"| {name} | {settings} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()

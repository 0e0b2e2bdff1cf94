"""`dtk.Index` against SciPy and the exact scan; its growth, its memory, and the kernel's recall.

python -m benchmarks.search gum/ en_ewt-ud-dev.conllu [--parts scipy scan growth memory recall]
"""

import argparse
import functools
import itertools
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dtk
from benchmarks.contenders import even_sample, machine
from benchmarks.corpora import megabytes
from benchmarks.recombined import recombined
from dtk.apps.bench.timing import Contender, laps, ratio
from dtk.apps.search.index import WEIGHTINGS
from dtk.base.settings import KERNELS
from dtk.sklearn import FragmentVectorizer

K = 10
PARTS = ("scipy", "scan", "growth", "memory", "recall")


def rates_of(rounds: int, **works: Callable[[], object]) -> dict[str, list[float]]:
    """Runs them in turns. Gives each one's runs a second in each round."""
    contenders = [Contender(name, 1, 1, work) for name, work in works.items()]
    return {name: rates for (name, _), rates in laps(contenders, rounds, 0.2).items()}


def milliseconds(rates: list[float], calls: int = 1) -> str:
    return f"{1e3 / calls / statistics.median(rates):,.1f} ms"


def by_scipy(vectors: Any, transposed: Any) -> Any:
    """Gives each row's best scores. Small dense blocks are the fastest way that we found."""
    best, step = [], 1 + 2**18 // vectors.shape[0]
    for first in range(0, vectors.shape[0], step):
        products = (vectors[first : first + step] @ transposed).toarray()
        rows = np.argpartition(products, -K)[:, -K:]
        best.append(-np.sort(-np.take_along_axis(products, rows, 1)))
    return np.vstack(best)


def print_against_scipy(trees: dtk.Treebank, weighting: str, kernel: str) -> None:
    """SciPy is given its vectors and their transpose, and dtk its index. Each has one thread."""
    vectorizer = FragmentVectorizer(kernel=kernel, binary=True, use_idf=weighting == "idf")
    vectors = vectorizer.fit_transform(trees)
    index = dtk.Index(trees, kernel=kernel, weighting=weighting, threads=1)
    theirs = functools.partial(by_scipy, vectors, vectors.T.tocsr())
    np.testing.assert_allclose(index.search(trees, K)[0], theirs(), atol=1e-4)  # SciPy sums floats
    rates = rates_of(3, ours=lambda: index.search(trees, K), scipy=theirs)
    print(
        f"{len(trees):,} trees against themselves, {weighting}, {kernel}: "
        f"{milliseconds(rates['ours'])} against SciPy's {milliseconds(rates['scipy'])}, "
        f"{ratio(rates['ours'], rates['scipy']):.1f}×"
    )


def print_against_scan(trees: dtk.Treebank, queries: dtk.Treebank) -> None:
    """On one thread: one query, and then all of them in one call."""
    indexes = {x: dtk.Index(trees, weighting=x, threads=1) for x in WEIGHTINGS}
    scan = functools.partial(dtk.tree_kernel, b=trees, normalize=True, threads=1)
    for calls in (queries[::25], [queries]):
        ways = {"scan": scan} | {name: index.search for name, index in indexes.items()}
        rates = rates_of(3, **{x: lambda f=f, c=calls: list(map(f, c)) for x, f in ways.items()})
        shown = (
            f"{name} {milliseconds(own, len(calls))}, {ratio(own, rates['scan']):.1f}×"
            for name, own in rates.items()
        )
        asked = "one query" if len(calls) > 1 else f"{len(queries)} queries"
        print(f"{len(trees):,} trees, {asked}:", "; ".join(shown))
    print(f"the kernel's recall: {recall(indexes['kernel'], queries, scan(queries))[0]:.4f}")


def print_growth(source: dtk.Treebank) -> None:
    """Indexes 20 rows and lists the hits of two, with ten times the sentences at each step."""
    sentences = list(recombined(source, 20 * 3000))

    def search(rows: dtk.Treebank, settings: dict[str, str]) -> None:
        dtk.Index(rows, threads=1, **settings).hits(rows[:2])

    for lengths in ((1, 10, 100, 1000), (3, 30, 300, 3000)):
        corpora = {n: dtk.read([sentences[i * n :][:n] for i in range(20)]) for n in lengths}
        for weighting, kernel in itertools.product(WEIGHTINGS, ("kermit", "partial-tree")):
            settings = {"weighting": weighting, "kernel": kernel}
            works = {str(n): functools.partial(search, x, settings) for n, x in corpora.items()}
            rates = list(rates_of(3, **works).values())
            steps = " ".join(f"{ratio(*pair):.1f}×" for pair in itertools.pairwise(rates))
            print(f"{weighting}, {kernel}, {lengths}: {steps}, to {milliseconds(rates[-1])}")


def print_memory(source: dtk.Treebank, rows: int, folder: Path) -> None:
    corpus, index = folder / "large.mrg", folder / "large"
    with open(corpus, "w", encoding="utf-8") as file:
        file.writelines(f"{tree}\n" for tree in recombined(source, rows))
    print(f"{rows:,} trees, through the command")
    for flags in (["--kernel", "partial-tree"], ["--weighting", "idf"], []):
        saving = measured("search", corpus, *flags, "--save", index, "--overwrite")
        size = sum(file.stat().st_size for file in index.iterdir())
        print(f"{flags}: read, indexed and saved in {saving}; {size / 1e9:.2f} GB on disk")
    print(f"a query of the saved index: {measured('search', index, source[0])}")


def measured(*arguments: object) -> str:
    start = time.perf_counter()
    peak = megabytes(*arguments) * 2**20 / 1e9
    return f"{time.perf_counter() - start:.1f} s, with a peak of {peak:.2f} GB"


def recall(index: dtk.Index, queries: dtk.Treebank, exact: Any) -> tuple[float, float]:
    """A hit counts if it is as good as the exact tenth. Also the largest error of a score."""
    scores, rows = index.search(queries, K)
    true = np.take_along_axis(exact, rows, axis=1)
    tenth = np.sort(exact, axis=1)[:, [-K]]
    return float((true >= tenth - 1e-12).mean()), float(abs(scores - true).max())


def print_recall(name: str, corpus: dtk.Treebank) -> None:
    """At decay 0.4 and 0.8, with words and then without; and the largest error of a score."""
    for kernel in KERNELS:
        found = []
        for drop_words, decay in itertools.product((False, True), (0.4, 0.8)):
            trees = dtk.read(corpus, drop_words=drop_words)
            step = max(2, len(trees) // 300)
            queries, others = trees[::step], trees[np.arange(len(trees)) % step > 0]
            exact = dtk.tree_kernel(queries, others, decay, kernel, normalize=True)
            index = dtk.Index(others, decay, kernel, weighting="kernel")
            found.append(recall(index, queries, exact))
        recalls, errors = zip(*found, strict=True)
        shown = " ".join(f"{x:.4f}" for x in recalls)
        print(f"{name:24} {kernel:13} {shown}  ", *(f"{x:.0e}" for x in errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", nargs="+", help="the first is also made into the large ones")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, default=200_000, help="against the scan")
    parser.add_argument("--rows-for-memory", type=int, default=1_000_000)
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", "the exact kernel would take too long")
    print(machine())
    source = dtk.read(flags.treebanks[0])
    if "scipy" in flags.parts:
        for weighting, kernel in itertools.product(WEIGHTINGS[:2], ("kermit", "partial-tree")):
            print_against_scipy(source, weighting, kernel)
        print_against_scipy(dtk.read(list(recombined(source, 20_000))), "presence", "kermit")
    if "scan" in flags.parts:
        print_against_scan(source, even_sample(source, 500)[:500])
        is_query = np.arange(len(source)) % (len(source) // 100) == 0  # none is made into a row
        large = dtk.read(list(recombined(source[~is_query], flags.rows)))
        print_against_scan(large, source[is_query][:100])
    if "growth" in flags.parts:
        print_growth(source)
    if "memory" in flags.parts:
        with tempfile.TemporaryDirectory() as folder:
            print_memory(source, flags.rows_for_memory, Path(folder))
    if "recall" in flags.parts:
        for path in flags.treebanks:
            print_recall(Path(path).name, dtk.read(path))
        texts = [source[first : first + 50] for first in range(0, len(source) - 50, 50)]
        print_recall("rows of 50 sentences", dtk.read([list(text) for text in texts]))


if __name__ == "__main__":
    main()

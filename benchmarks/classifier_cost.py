"""The time and memory of `dtk train` and of `dtk predict`, as whole commands."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dtk
from benchmarks import contenders, corpora
from dtk.apps.classify.sparse_classifier import Ngrams, RowWords

SPARSE = ["--method", "sparse", "--overwrite"]
COARSE = ["--label-column", "0"]  # of TREC's two columns of classes


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def time_of_training(trec: Path, work: Path, rounds: int) -> None:
    ours = corpora.command("train", trec, *COARSE, "-o", work / "model", "--threads", 1, *SPARSE)
    theirs = [sys.executable, "-m", "benchmarks.baselines.tfidf", str(trec), "0", "2"]
    laps = [(seconds(ours), seconds(theirs)) for _ in range(rounds + 1)][1:]
    sparse, baseline = map(statistics.median, zip(*laps, strict=True))
    ratio = statistics.median(a / b for a, b in laps)
    print(f"TREC: sparse {sparse:.2f} s, TF-IDF {baseline:.2f} s, {ratio:.2f} times (at most 3)")


def memory_of_training(rows: list[corpora.Row], work: Path) -> None:
    """The stored numbers are those of the rows' sparse vectors and of their n-grams."""
    idle = corpora.megabytes("train", "--sample", "-o", work / "model", *SPARSE)
    print(f"training on the sample: {idle:.0f} MB")
    random.Random(0).shuffle(rows)
    for size in (len(rows) // 10, len(rows)):
        file = corpora.write(rows[:size], work / "rows.jsonl")
        peak = corpora.megabytes("train", file, "-o", work / "model", *SPARSE)
        took = json.loads((work / "model" / "metrics.json").read_bytes())["seconds"]
        trees = dtk.read(file)
        words = RowWords.of_trees(trees._forest)
        stored = dtk.SparseEncoder().encode(trees).nnz + Ngrams.of(words).matrix(words).nnz
        print(
            f"DBpedia, {size:,} rows: {stored:,} stored numbers, {took} s, {peak:.0f} MB, "
            f"{(peak - idle) * 2**20 / stored:.0f} more bytes for each number"
        )


def memory_of_predicting(trec: Path, work: Path) -> None:
    longer = work / "longer.tsv"
    longer.write_bytes(trec.read_bytes() * 10)
    for name, flags in {
        "sparse": SPARSE,
        "dense": ["--method", "convolution", "--epochs", "1", "--overwrite"],
    }.items():
        corpora.run("train", trec, *COARSE, "-o", work / "model", *flags)
        once, tenfold = (
            corpora.megabytes(
                "predict", work / "model", file, "-o", work / "out.tsv", "--overwrite"
            )
            for file in (trec, longer)
        )
        print(
            f"predicting TREC, {name}: {once:.0f} MB, and for ten times the rows {tenfold:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with trec/ and texts/")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cache", type=Path, default=Path("build/classifier"), help="of parses")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", dtk.InputWarning)
    trec = flags.data / "trec" / "train.tsv"
    print(contenders.machine())
    with tempfile.TemporaryDirectory() as name:
        time_of_training(trec, Path(name), flags.rounds)
        memory_of_training(corpora.rows_of("DBpedia", flags.data, flags.cache), Path(name))
        memory_of_predicting(trec, Path(name))


if __name__ == "__main__":
    main()

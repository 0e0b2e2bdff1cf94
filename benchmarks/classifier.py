"""The accuracy of `dtk train` beside a tuned TF-IDF baseline, by five-fold cross-validation.

Each fold goes through `dtk train` and `dtk predict`, with no flags but the row's.
"""

import argparse
import json
import statistics
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.model_selection import StratifiedKFold

import dtk
from benchmarks import corpora
from benchmarks.baselines import tfidf
from benchmarks.corpora import Row

FLAGS = {
    "sparse": [],
    "fragments": ["--no-ngrams"],
    "ngrams": ["--no-syntax"],
    "dense": ["--method", "spectral"],
}
MODELS = ["tfidf", *FLAGS]


def accuracy(model: str, rows: list[Row], splits: Sequence[Any]) -> float:
    if model == "tfidf":
        return tfidf.best_accuracy([x["text"] for x in rows], [x["label"] for x in rows], splits)
    right = []
    for known, held in splits:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            train = corpora.write((rows[row] for row in known), folder / "train.jsonl")
            test = corpora.write((rows[row] for row in held), folder / "test.jsonl")
            corpora.run("train", train, "-o", folder / "model", *FLAGS[model])
            corpora.run("predict", folder / "model", test, "-o", folder / "out.jsonl")
            with open(folder / "out.jsonl", encoding="utf-8") as lines:
                right += [row["prediction"] == row["label"] for row in map(json.loads, lines)]
    return 100 * statistics.mean(right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with trec/, texts/ and senteval/")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--cache", type=Path, default=Path("build/classifier"), help="of parses")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", dtk.InputWarning)  # CR has blank lines
    tasks = {name: corpora.rows_of(name, flags.data, flags.cache) for name in corpora.FILES}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    splits = {n: list(folds.split(rows, [x["label"] for x in rows])) for n, rows in tasks.items()}
    print(f"{'':16}", *(f"{name:>8}" for name in [*tasks, "mean"]))
    print(f"{'rows':16}", *(f"{len(rows):8,}" for rows in tasks.values()))

    def show(name: str, values: list[float]) -> None:
        print(f"{name:16}", *(f"{x:8.2f}" for x in [*values, statistics.mean(values)]), flush=True)

    scores = {}
    for model in flags.models:
        scores[model] = [accuracy(model, rows, splits[name]) for name, rows in tasks.items()]
        show(model, scores[model])
    if {"sparse", "tfidf"} <= scores.keys():
        gains = [a - b for a, b in zip(scores["sparse"], scores["tfidf"], strict=True)]
        show("sparse - tfidf", gains)
        is_met = min(gains) >= -0.5 and statistics.mean(gains) >= 0.5
        print("each at least -0.5, and the mean at least 0.5:", "met" if is_met else "MISSED")


if __name__ == "__main__":
    main()

"""The experiments of "Neural Language Priors", cut to what two cores do in two hours.

Each is some runs of `dtk senteval`, whose cache lets it resume.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

import dtk
from dtk import cli
from dtk.apps.senteval import encoders, protocol, sweep, tasks
from dtk.apps.senteval.logistic import Logistic
from dtk.words.vectors import WordVectors

Records = list[dict[str, Any]]

DTK, DTK_WORDS = "dtk:method=convolution", "dtk-words:method=convolution"
# The encoder and its dim, then its seeds on all tasks and on TREC.
TABLE = [
    ("boe", 300, 5, 5),
    ("borep", 4096, 5, 5),
    ("randlstm", 4096, 1, 5),
    (DTK, 4096, 5, 5),
    (DTK_WORDS, 4096, 5, 5),
    ("esn", 4096, 1, 5),
    ("cnn", 4096, 1, 5),
    ("cnn:window=4", 4096, 1, 5),
    ("attention", 1024, 1, 1),
    ("treelstm", 1024, 1, 1),
    ("attention", 4096, 0, 2),
    ("treelstm", 4096, 0, 2),
]
FIGURE = f"boe,borep,randlstm,esn,cnn,attention,attention:positions=no,treelstm,{DTK},{DTK_WORDS}"


def senteval(flags: argparse.Namespace, *arguments: object) -> Records:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        output = Path(folder) / "records.json"
        given = ["--word-vectors", flags.word_vectors, "--trees", *flags.trees, "--parser", "spacy"]
        command = ["senteval", flags.folder, *given, "--combine", "join", "-o", output]
        command += arguments
        if status := cli.main(list(map(str, command))):
            raise SystemExit(status)
        return json.loads(output.read_text())


def table(flags: argparse.Namespace) -> None:
    for name, dim, seeds, on_trec in TABLE:
        common = ["--encoders", name, "--dim", dim, "--seeds"]
        records = senteval(flags, *common, seeds) if seeds else []
        records = [record for record in records if record["task"] != "TREC"]
        records += senteval(flags, *common, on_trec, "--tasks", "TREC")
        (row,) = sweep.accuracies(records).values()
        cells = [sweep.mean_and_deviation(row[x]) if x in row else "" for x in tasks.TASKS]
        print(f"| {name} | {dim} | {seeds}, {on_trec} | {' | '.join(cells)} |", flush=True)


def figure(flags: argparse.Namespace) -> None:
    cells = ["--encoders", FIGURE, "--dim", "64,256,1024", "--tasks", "CR,TREC,SICK-E"]
    records = senteval(flags, *cells, "--seeds", 2, "--plot", flags.plot, "--overwrite")
    print(sweep.table(records))


def trec(flags: argparse.Namespace) -> None:
    """Each choice goes by the folds of the training set at seed 0. Only the last is tested."""

    def best(names: Sequence[str]) -> str:
        records = senteval(flags, "--tasks", "TREC", "--seeds", 1, "--encoders", ",".join(names))
        merits = {record["encoder"]: record["validation_accuracy"] for record in records}
        print(*(f"{merit:.2f} {name}" for name, merit in merits.items()), sep="\n", flush=True)
        return max(merits, key=merits.__getitem__)

    kernels = ("kermit", "paper", "subset-tree", "subtree")
    syntax = best([f"{DTK_WORDS}:kernel={kernel}" for kernel in kernels])
    syntax = best([f"{syntax}:decay={decay}" for decay in (0.2, 0.4, 0.6)])
    syntax = best([f"{syntax}:dim={dim}" for dim in (4096, 16384)])
    partners = ["borep:dim=4096", "cnn:window=2:dim=4096", "randlstm:dim=4096"]
    partners.append(syntax.replace("dtk-words", "dtk"))
    chosen = best([syntax, *(f"{syntax}+{partner}" for partner in partners)])
    records = senteval(flags, "--tasks", "TREC", "--seeds", 5, "--encoders", chosen)
    print(sweep.table(records), [record["accuracy"] for record in records], sep="\n")


def speed(flags: argparse.Namespace) -> None:
    """On the same 2,000 trees, with neither parsing nor the drawing of weights counted."""
    trees, vectors = dtk.read(flags.trees[0])[:2000], WordVectors.of(flags.word_vectors)
    for name in dict.fromkeys([*(row[0] for row in TABLE), "dtk:method=spectral"]):
        (part,), seconds = encoders.parts_of(name, 4096, None, vectors), []
        while len(seconds) < 5 and sum(seconds) < 5:
            prior, started = part.make(0), time.perf_counter()
            prior.encode(trees)
            seconds.append(time.perf_counter() - started)
        print(f"{name}: {len(trees) / min(seconds):,.0f} sentences/s", flush=True)


def classifier(flags: argparse.Namespace) -> None:
    """Nested 5-fold scores on the same features, with the same six penalties on offer."""
    (task,) = tasks.read_folder(Path(flags.folder), ["CR"])
    vectors = dtk.priors.BOREP(flags.word_vectors)(task.words)
    labels = np.array(task.labels, int)
    features = protocol.dense_features([vectors], task.examples, len(labels), 1)

    def ours() -> float:
        model = Logistic(protocol.Features(features), torch.from_numpy(labels), 2)
        model.penalties = Logistic.penalties[:6]
        trials = protocol.make_trials(labels, task.splits, 5, 0)
        return protocol.evaluate(model, torch.from_numpy(labels), trials).accuracy

    def scikit_learn() -> float:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        grid = {"C": [1 / penalty for penalty in Logistic.penalties[:6]]}
        search = GridSearchCV(LogisticRegression(), grid, cv=folds)
        return 100 * cross_val_score(search, features.numpy(), labels, cv=folds).mean()

    for contender in (ours, scikit_learn):
        started = time.perf_counter()
        print(f"{contender.__name__}: {contender():.1f}% in {time.perf_counter() - started:.1f} s")


def main() -> None:
    experiments = {x.__name__: x for x in (table, figure, trec, speed, classifier)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("folder", help="in SentEval's layout")
    parser.add_argument("--trees", nargs="+", required=True, help="TREC's, the training set first")
    parser.add_argument("--word-vectors", default="en_core_web_lg")
    parser.add_argument("--plot", default="docs/images/priors.png")
    flags = parser.parse_args()
    experiments[flags.experiment](flags)


if __name__ == "__main__":
    main()

"""Trials of why three of the priors paper's encoders score otherwise on TREC than dtk's do.

Each trial changes one detail that the paper leaves open. With --senteval, the same vectors also go
to SentEval's own classifier, which must be importable.
"""

import argparse
import importlib
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dtk.apps.priors.prior import Sentences
from dtk.apps.priors.tree_source import Cache, TreeSource
from dtk.apps.senteval import protocol
from dtk.apps.senteval.logistic import Logistic
from dtk.apps.senteval.sweep import mean_and_deviation
from dtk.apps.senteval.tasks import Task, read_folder
from dtk.io.options import Options
from dtk.io.reading import read_inputs
from dtk.priors import BOREP, CNN, Prior, SelfAttention, TreeLSTM
from dtk.words.vectors import WordVectors

FOLDS = 10
Make = Callable[[WordVectors, int, int], Prior]  # from the word vectors, the dim and the seed


def plain(kind: type[Prior], **options: object) -> Make:
    return lambda words, dim, seed: kind(words, dim, seed=seed, **options)


def tree_lstm_bounded_by_words(words: WordVectors, dim: int, seed: int) -> Prior:
    """Every weight is uniform up to 1/√d, where d is the word vectors' width."""
    prior = TreeLSTM(words, dim, seed=seed)
    for name, weights in prior.named_buffers():
        own_width = dim // 2 if name in ("input_weights", "recurrent_weights", "bias") else dim
        weights *= math.sqrt(own_width / words.matrix.shape[1])
    return prior


TRIALS: dict[str, Make] = {
    "borep": plain(BOREP),
    "cnn": plain(CNN),
    "cnn:padding=1": plain(CNN, padding=1),
    "cnn:padding=2": plain(CNN, padding=2),
    "cnn:window=4": plain(CNN, window=4),
    "cnn:window=4:padding=3": plain(CNN, window=4, padding=3),
    "treelstm": plain(TreeLSTM),
    "treelstm:clean=no": plain(TreeLSTM, clean=False),
    "treelstm:binarize=left": plain(TreeLSTM, binarize="left"),
    "treelstm,bounded-by-words": tree_lstm_bounded_by_words,
    "attention": plain(SelfAttention),
    "attention:positions=no": plain(SelfAttention, positions=False),
    "attention:scale_words=yes": plain(SelfAttention, scale_words=True),
}


def own_score(task: Task, vectors: Tensor, labels: Tensor, seed: int) -> protocol.Score:
    trained, labels = task.splits.count("train"), labels.to(vectors.device)
    features = protocol.Features(protocol.dense_features([vectors], task.examples, trained, 1))
    model = Logistic(features, labels[:trained], int(labels.max()) + 1)
    trials = protocol.make_trials(labels.cpu().numpy(), task.splits, FOLDS, seed)
    return protocol.evaluate(model, labels, trials)


def sentevals_accuracy(task: Task, vectors: Tensor, labels: Tensor, seed: int) -> float:
    """Its default: logistic regression under Adam, on vectors that are not centred or scaled."""
    features, trained = vectors.cpu().numpy()[np.ravel(task.examples)], task.splits.count("train")
    train, test = (
        {"X": features[rows], "y": labels.numpy()[rows]}
        for rows in (slice(trained), slice(trained, None))
    )
    settings = {"nclasses": int(labels.max()) + 1, "seed": seed, "kfold": FOLDS}
    settings |= {"usepytorch": True, "classifier": {"nhid": 0}}
    validation = importlib.import_module("senteval.tools.validation")
    return validation.KFoldClassifier(train, test, settings).run()[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="in SentEval's layout")
    parser.add_argument("--trees", nargs="+", required=True, help="TREC's")
    parser.add_argument("--word-vectors", default="en_core_web_lg")
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS), metavar="NAME")
    parser.add_argument("--dim", type=int, default=4096)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--senteval", type=int, default=0, metavar="SEEDS")
    parser.add_argument("--device", default="cpu")
    flags = parser.parse_args()

    (task,) = read_folder(flags.folder, ["TREC"])
    labels = torch.from_numpy(np.unique(task.labels, return_inverse=True)[1])
    source = TreeSource(read_inputs(flags.trees, Options()), Options(), Cache(None))
    sentences = Sentences(task.words, source.forest(task.sentences))
    words = WordVectors.of(flags.word_vectors)
    print("| Trial | Folds | Test | Test, under SentEval's classifier |")
    for name in flags.trials:
        cells: list[list[float]] = [[], [], []]
        for seed in range(flags.seeds):
            vectors = TRIALS[name](words, flags.dim, seed).to(flags.device)(sentences)
            score = own_score(task, vectors, labels, seed)
            cells[0].append(score.validation)
            cells[1].append(score.accuracy)
            if seed < flags.senteval:
                cells[2].append(sentevals_accuracy(task, vectors, labels, seed))
        print(
            "|", " | ".join([name, *map(mean_and_deviation, filter(None, cells))]), "|", flush=True
        )


if __name__ == "__main__":
    main()

"""Count the words whose heat changes sign between two dense models that differ in their seed."""

import argparse
import subprocess
import sys
import tempfile

import numpy as np

import dtk
from dtk.apps.explain.fragments import CLEAR
from dtk.nn import Kermit


def word_scores(training: str, test: str, rows: int, seed: int):
    """Each test word's score and noise, under a dense model with that seed."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["dtk", "train", training, "-o", f"{folder}/model", "--seed", str(seed)]
        command += ["--method", "convolution", "--combine", "join"]
        subprocess.run([sys.executable, "-m", *command], check=True)
        model = Kermit.load(f"{folder}/model")
    scores, noise = [], []
    for tree in dtk.read(test, **model.reading)[:rows]:
        heat = model.explain(tree, label=model.classes[-1])
        parents = [node["parent"] for node in heat.to_dict(0)["nodes"]]
        words = np.setdiff1d(np.arange(len(parents)), parents)
        scores.append(heat.scores[words])
        noise.append(heat._shares.noise()[words])
    return np.concatenate(scores), np.concatenate(noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", help="a table of labels and trees")
    parser.add_argument("test", help="the trees to explain")
    parser.add_argument("--rows", type=int, default=300)
    flags = parser.parse_args()
    runs = [word_scores(flags.training, flags.test, flags.rows, seed) for seed in (0, 1)]
    scores, noise = map(np.array, zip(*runs, strict=True))
    changes = np.sign(scores[0]) != np.sign(scores[1])
    differences = (scores[0] - scores[1]) / np.hypot(*noise)
    print(f"{len(changes):,} words; {changes.mean():.1%} change sign")
    print(f"the seeds differ by {differences.std():.2f} times the noise that is predicted")
    for deviations in sorted({1, 1.5, CLEAR, 3}):
        coloured = np.abs(scores) >= deviations * noise
        among_coloured = (coloured & changes).sum() / coloured.sum()
        print(
            f"at {deviations} standard deviations: {1 - coloured.mean():.1%} are neutral; "
            f"{among_coloured:.1%} of the rest change sign; "
            f"{(coloured.all(axis=0) & changes).sum()} have both colours"
        )


if __name__ == "__main__":
    main()

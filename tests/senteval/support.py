"""What the tests of `dtk senteval` share."""

import itertools
import json

FILLERS = ["the", "film", "plot", "café", "was", "is"]
CLASSES = ["ABBR", "DESC", "HUM"]
QUICK = ["--dim", 32, "--seeds", 1, "--folds", 3, "--word-vectors", "vectors.txt"]


def saying(word):
    return [f"{a} {b} {word}" for a, b in itertools.permutations(FILLERS, 2)]


def records_in(path):
    return json.loads(path.read_text())

"""The sample as rows, and tables made from them."""

import csv
import json
import re
from pathlib import Path

from tests.support import SAMPLE

HEADER = ["label", "text", "tree"]
ROWS = [line.split("\t") for line in SAMPLE.read_text("utf-8").splitlines()[1:]]
LABELS, TEXTS, TREES = map(list, zip(*ROWS, strict=True))
SPARSE = ["--method", "sparse"]
QUICK_DENSE = ["--dim", 64, "--epochs", 2, "--method", "spectral"]


def metrics(folder="model"):
    return json.loads(Path(folder, "metrics.json").read_bytes())


def table(rows, header=None):
    return "".join("\t".join(row) + "\n" for row in ([header] if header else []) + list(rows))


def relabelled(labels):
    return table(zip(labels, TREES, strict=False), ["label", "tree"])


def rows_in(printed):
    return list(csv.DictReader(printed.splitlines(), delimiter="\t"))


def accuracy_in(text):
    return float(re.search(r"accuracy ([\d.]+)", text)[1])

"""The five corpora of the classifier's benchmarks, parsed once, and a way to run commands."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import dtk

Row = dict[str, str]  # label, text and tree

FILES = {
    "TREC": ["trec/train.tsv", "trec/test.tsv"],
    "AG News": ["texts/ag_news.csv"],
    "DBpedia": ["texts/dbpedia-a.csv", "texts/dbpedia-b.csv"],
    "Yelp": ["texts/yelp-a.csv", "texts/yelp-b.csv"],
    "CR": ["senteval/CR/custrev.pos", "senteval/CR/custrev.neg"],
}
_PEAK = r"""
import re, sys
from dtk.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
"""


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "dtk", *map(str, arguments)]


def run(*arguments: object) -> None:
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def megabytes(*arguments: object) -> float:
    """The peak memory of a command, in MiB."""
    command = [sys.executable, "-c", _PEAK, *map(str, arguments)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]) / 1024


def rows_of(name: str, data: Path, cache: Path) -> list[Row]:
    """TREC has the Stanford Parser's trees. spaCy parses the others into `cache`."""
    return [row for file in FILES[name] for row in rows_in(data / file, cache)]


def rows_in(file: Path, cache: Path) -> list[Row]:
    if file.suffix == ".tsv":
        lines = (line.split("\t") for line in file.read_text("utf-8").splitlines())
        return [{"label": label, "text": text, "tree": tree} for label, _, text, tree in lines]
    parsed = cache / f"{file.name}.tsv"
    if not parsed.exists():
        format = "text" if file.suffix != ".csv" else "csv" if "yelp" in file.name else "zhang"
        run("parse", file, "-o", parsed, "--format", format)
    trees = dtk.read(parsed)
    columns = trees.columns
    labels = columns.get("label") or [file.suffix[1:]] * len(trees)
    parts = (columns[name] for name in ("title", "text", "sentence") if name in columns)
    texts = map(" ".join, zip(*parts, strict=True))
    return [
        {"label": label, "text": text, "tree": str(tree)}
        for label, text, tree in zip(labels, texts, trees, strict=True)
    ]


def write(rows: Iterable[Row], file: Path) -> Path:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file

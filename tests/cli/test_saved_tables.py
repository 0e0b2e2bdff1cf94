"""Every command gets the same rows from a table, however it was saved."""

import json
from pathlib import Path

import pandas as pd

import dtk
from tests.io.test_tables import SAVED
from tests.support import SAMPLE

FRAME = pd.read_csv(SAMPLE, sep="\t", quoting=3).set_axis(["label", "text", "tree"], axis=1)
FRAME["label"] = FRAME["label"].factorize()[0].astype(str)


def results(name, run, write, spacy_model):
    write(name, SAVED[name](FRAME))
    write(f"raw-{name}", SAVED[name](FRAME.drop(columns="tree")))
    scoring = ["--encoders", "dtk", "--seeds", 1, "--folds", 3, "--cache", f"cache-{name}"]
    for command in (
        ["encode", name, "--dim", 64, "-o", "out.npy"],
        ["parse", f"raw-{name}", "--parser-model", spacy_model, "-o", "parsed.tsv"],
        ["train", name, "--dim", 64, "--epochs", 2, "-o", "model"],
        ["predict", "model", name, "-o", "predicted.tsv"],
        ["search", name, FRAME["tree"][0], "-o", "hits.jsonl"],
        ["compare", name, "--split-by", "label", "-o", "compared.json"],
        ["senteval", name, "--dim", 64, *scoring, "-o", "scores.json"],
    ):
        status, _, errors = run(*command, "--overwrite")
        assert status == 0, errors
    (cell,) = json.loads(Path("scores.json").read_bytes())
    files = ["parsed.tsv", "model/weights.safetensors", "predicted.tsv"]
    vectors = dtk.load("out.npy").vectors.tobytes()
    hits = map(json.loads, Path("hits.jsonl").read_bytes().splitlines())
    found = [(hit["row"], hit["score"]) for hit in hits]
    similarity = json.loads(Path("compared.json").read_bytes())["similarity"]
    return (
        vectors,
        cell["accuracy"],
        found,
        similarity,
        *(Path(file).read_bytes() for file in files),
    )


def test_all_commands_agree(run, write, spacy_model):
    expected = results("plain.csv", run, write, spacy_model)
    assert expected[-1].count(b"\n") == len(FRAME) + 1
    for name in SAVED:
        assert results(name, run, write, spacy_model) == expected, name

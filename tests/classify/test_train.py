"""`dtk train`, `dtk predict` and `dtk explain`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import dtk
from dtk.apps.classify import training
from dtk.apps.classify.transformer import _PROBE, SentenceState
from dtk.nn import Kermit
from tests.classify.support import ROWS, accuracy_in, metrics, table
from tests.models import tiny_spacy, tiny_transformer
from tests.support import CASES, SAMPLE, SENTENCE, python

MODEL = CASES / "model-1"


@pytest.mark.parametrize("mlp", ["none", "funnel"])
def test_the_defaults_learn_from_forty_examples(run, write, mlp):
    write("train.tsv", table((r for i, r in enumerate(ROWS) if i % 4), ["label", "text", "tree"]))
    write("test.tsv", table(ROWS[::4], ["label", "text", "tree"]))
    flags = ["--method", "spectral", "--mlp", mlp, "--test", "test.tsv"]
    assert run("train", "train.tsv", "-o", "model", *flags)[::2] == (0, "")
    status, out, err = run("predict", "model", "test.tsv")
    predicted = list(csv.DictReader(out.splitlines(), delimiter="\t"))
    right = [row["prediction"] == row["label"] for row in predicted]
    assert [row["text"] for row in predicted] == [row[1] for row in ROWS[::4]]
    assert (status, len(right)) == (0, 15)
    assert metrics()["test_accuracy"]["mean"] == pytest.approx(100 * sum(right) / 15)
    assert accuracy_in(err) == round(100 * sum(right) / 15, 1) >= 80


def test_the_sample_needs_nothing_and_a_run_repeats(run):
    assert run("train", "--sample", "--dim", 64)[0] == 0
    assert run("train", "--sample", "--dim", 64, "-o", "again")[0] == 0
    first, second = (
        Path(name, "weights.safetensors").read_bytes() for name in ("sample-model", "again")
    )
    assert first == second
    assert "--overwrite" in run("train", "--sample")[2]


def test_it_stops_early_and_keeps_the_best_epoch_of_the_best_seed(run):
    flags = [
        "--dim",
        16,
        "--validation",
        0.3,
        "--patience",
        2,
        "--seeds",
        3,
        "--learning-rate",
        0.5,
    ]
    assert " ± " in run("train", "--sample", "-o", "model", *flags)[1]
    runs = metrics()["runs"]
    assert [len(r["epochs"]) - r["best_epoch"] for r in runs] == [2, 2, 2]
    best = max(epoch["validation_accuracy"] for r in runs for epoch in r["epochs"])
    model = Kermit.load("model")
    targets = torch.tensor([model.classes.index(row[0]) for row in ROWS])
    held = training.hold_out(targets.numpy(), np.arange(len(ROWS)), 0.3, 0)[1]
    right = model([ROWS[i][2] for i in held]).argmax(1) == targets[held]
    assert 100 * right.double().mean().item() == best


@pytest.mark.parametrize(
    ("flags", "method", "combine"),
    [
        ("", "sparse", "sum"),
        ("--normalize --decay 0.8 --seed 1 --no-ngrams --combine join", "sparse", "join"),
        ("--epochs 1", "spectral", "sum"),
        ("--mlp funnel", "spectral", "sum"),
        ("--no-normalize", "spectral", "sum"),
        ("--word-vectors words.txt", "spectral", "sum"),
        ("--dim 64 --decay 0.8", "convolution", "sum"),
        ("--preset paper --method spectral --combine sum", "spectral", "sum"),
    ],
)
def test_the_model_is_sparse_unless_a_flag_needs_a_dense_one(run, write, flags, method, combine):
    write(
        "words.txt", "".join(f"{word} {len(word)} 1\n" for row in ROWS for word in row[1].split())
    )
    status, out, _ = run("train", "--sample", "-o", "model", *flags.split())
    saved = json.loads(Path("model/model.json").read_bytes())
    assert (status, saved["encoder"]["method"]) == (0, method)
    assert saved["input"]["reading"]["combine"] == combine
    assert ("a sparse model" in out) == (method == "sparse")


@pytest.mark.parametrize("combine", ["sum", "join"])
@pytest.mark.parametrize("flags", [[], ["--dim", 64]])
def test_a_model_combines_loose_trees_as_it_did_in_training(run, flags, combine):
    assert run("train", "--sample", "-o", "model", "--combine", combine, *flags)[0] == 0
    if flags:
        scores = Kermit.load("model").requires_grad_(False)
    else:
        scores = dtk.SparseClassifier.load("model").decision_function
    rows = [[ROWS[0][2], ROWS[1][2]]]
    assert scores(rows).tolist() == scores(dtk.read(rows, combine=combine)).tolist()


def test_the_papers_preset(run):
    assert run("train", "--sample", "-o", "model", "--preset", "paper")[0] == 0
    encoder, recipe = Kermit.load("model").encoder, metrics()["recipe"]
    assert encoder == dtk.Encoder(4000, 0.4, "kermit-2020", "convolution", seed=0)
    assert Kermit.load("model").reading["combine"] == "join"
    assert (recipe["batch_size"], recipe["epochs"], recipe["learning_rate"]) == (125, 50, 3e-5)
    assert len(metrics()["runs"][0]["epochs"]) == 50


def test_features_on_disk_give_the_same_model(run, monkeypatch):
    run("train", "--sample", "--dim", 64, "-o", "a")
    monkeypatch.setattr(training, "_IN_MEMORY_BYTES", 0)
    run("train", "--sample", "--dim", 64, "-o", "b")
    assert Path("a/weights.safetensors").read_bytes() == Path("b/weights.safetensors").read_bytes()


@pytest.mark.slow
def test_features_that_the_disk_cannot_hold_are_an_error(tmp_path):
    code = """
        import resource, sys
        from dtk.apps.classify import training
        from dtk.cli import main
        training._IN_MEMORY_BYTES, sys.stderr = 0, sys.stdout
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        main(["train", "--sample", "--method", "spectral", "--dim", "4000", "-o", sys.argv[1]])
    """
    printed = python(code, tmp_path / "model", TMPDIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
    assert f"error: the trees' vectors need 960,000 bytes in {tmp_path} (File too" in printed


def test_prediction_reads_trees_as_training_did(run, write):
    run("train", "--sample", "-o", "model", "--dim", 256, "--lowercase", "--strip-function-tags")
    write("new.mrg", "(S (VP (VB go)))\n(S-1 (VP-X (VB GO)))\n")
    _, first, second = run("predict", "model", "new.mrg")[1].splitlines()
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--no-syntax"], ["--trained-layers", 1]])
def test_with_a_transformer(run, tmp_path, monkeypatch, capsys, flags):
    name, read, inputs = tiny_transformer("bert", tmp_path / "bert"), [], SentenceState.inputs
    monkeypatch.setattr(SentenceState, "inputs", lambda self, t: read.extend(t) or inputs(self, t))
    common = ["--dim", 256, "--transformer", name, "--seeds", 2, "--max-tokens", 7, "--epochs", 9]
    status, _, err = run("train", SAMPLE, "-o", "model", "--test", SAMPLE, *common, *flags)
    assert (status, "only the first 7 tokens" in err) == (0, True)
    read = [text for text in read if text != _PROBE]
    assert set(read) - set(training._PROBES) == {row[1] for row in ROWS}
    assert (len(read) == 2 * len(ROWS)) == ("--trained-layers" not in flags)  # training and test
    kept = metrics()["runs"][metrics()["kept_seed"]]
    assert accuracy_in(run("predict", "model", SAMPLE)[2]) == round(kept["test_accuracy"], 1)
    status, out, err = run("explain", "model", SENTENCE, "--text", "the chef")
    assert "no heat trees" in err if "--no-syntax" in flags else "transformer" in out


@pytest.mark.slow
def test_from_raw_text_in_zhangs_layout_to_an_explanation(run, write, tmp_path):
    model = tiny_spacy(tmp_path / "spacy")
    numbers = {"statement": "1", "question": "2", "command": "3"}
    write("zhang.csv", "".join(f'"{numbers[label]}","Title","{text}"\n' for label, text, _ in ROWS))
    assert "--parser" in run("train", "zhang.csv", "-o", "model")[2]
    flags = ["--parser", "spacy", "--parser-model", model, "--dim", 1024, "--validation", 0]
    flags += ["--format", "zhang"]
    assert run("train", "zhang.csv", "-o", "model", *flags)[::2] == (0, "")
    assert accuracy_in(run("predict", "model", "zhang.csv", "--format", "zhang")[2]) > 95
    status, _, error = run("predict", "model", "zhang.csv")  # it would lose the titles
    assert (status, "--format zhang" in error) == (1, True)
    assert run("explain", "model", "(Really) is it hot?", "-o", "heat.json")[0] == 0
    assert "-LRB-" in json.loads(Path("heat.json").read_bytes())[0]["tree"]
    assert "is the parser the same" in run("predict", "model", SAMPLE)[2]


@pytest.mark.slow
def test_the_columns_of_raw_text_are_chosen_once_and_never_from_the_labels(run, write, tmp_path):
    flags = ["--parser", "spacy", "--parser-model", tiny_spacy(tmp_path / "spacy"), "--dim", 512]
    numbers = {"statement": "1.0", "question": "2", "command": "3"}
    rows = [[numbers[label], text] for label, text, _ in ROWS]
    rows[0][1] = "As shown (see (Smith 2000))."
    write("train.tsv", table(rows, ["review", "comment"]))
    assert run("train", "train.tsv", "-o", "model", "--label-column", 0, *flags)[::2] == (0, "")
    assert Kermit.load("model").classes == ("1", "2", "3")
    write("new.tsv", table(([*row, "x " * 99] for row in rows), ["review", "comment", "text"]))
    write("new.txt", table(row[1:] for row in rows))
    results = [run("predict", "model", name) for name in ("new.tsv", "new.txt")]
    first, second = ([line.split("\t")[-2:] for line in out.splitlines()] for _, out, _ in results)
    assert first == second
    assert accuracy_in(results[0][2]) > 80
    both = ["--label-column", "review", "--text-column", "review"]
    assert "both the labels and" in run("train", "train.tsv", "-o", "m", *both, *flags)[2]


def test_explanations_in_each_form_agree(run):
    for suffix in ("json", "csv", "html"):
        assert (
            run("explain", MODEL, SAMPLE, "--limit", 3, "--label", "command", "-o", f"x.{suffix}")[
                0
            ]
            == 0
        )
    model = Kermit.load(MODEL)
    rows = zip(dtk.read(SAMPLE, **model.reading)[:3], ROWS, strict=False)
    expected = [model.explain(tree, row[1], label="command") for tree, row in rows]
    assert json.loads(Path("x.json").read_bytes()) == json.loads(
        json.dumps([h.to_dict() for h in expected])
    )
    scores = [float(row["score"]) for row in csv.DictReader(Path("x.csv").read_text().splitlines())]
    assert scores == [score for heat in expected for score in heat.scores]
    assert all(heat.to_svg() in Path("x.html").read_text("utf-8") for heat in expected)
    flags = ["--text", ROWS[0][1], "--label", "command", "-o", "x.svg"]
    assert run("explain", MODEL, ROWS[0][2], *flags)[0] == 0
    assert Path("x.svg").read_text("utf-8") == expected[0].to_svg()


def test_a_formula_stays_text_in_csv(run, write):
    write("in.tsv", "note\ttree\n=1+1\t(S (NN @SUM) (NN -5) (NN +x))\n")
    run("explain", MODEL, "in.tsv", "-o", "heat.csv")
    labels = [row["label"] for row in csv.DictReader(Path("heat.csv").read_text().splitlines())]
    assert labels[2::2] == ["'@sum", "-5", "'+x"]
    run("predict", MODEL, "in.tsv", "-o", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "one.tsv", "-o", "m"], "every example has the label 'a'"),
        (["train", "gap.tsv", "-o", "m"], "gap.tsv, line 3: it has no label"),
        (["train", "bad.tsv", "-o", "m"], "bad.tsv, line 3"),
        (["train", "bare.mrg", "-o", "m"], "no column for the labels"),
        (["train", SAMPLE, "-o", "m", "--label-column", "text"], "too many to be classes"),
        (["train", SAMPLE, "-o", "m", "--label-column", "y"], "no column 'y'"),
        (["train", SAMPLE, "-o", "one.tsv"], "is a file"),
        (["train", "--sample", "--validation", 1], "--validation"),
        (["train", "--sample", "--epochs", 0], "--epochs"),
        (["train", "--sample", "--no-syntax", "--dim", 64], "--transformer"),
        (["predict", ".", SAMPLE], "no model.json"),
        (["predict", MODEL, "one.tsv", "-o", "one.tsv", "--overwrite"], "is an input"),
        (["explain", MODEL, "Plain text."], "give --parser"),
        (["explain", MODEL, "missing.tsv"], "no such file"),
        (["explain", MODEL, "(S (NP a)"], "line 1"),
        (["explain", MODEL, SENTENCE, "--label", "x"], "command, question, statement"),
        (["explain", MODEL, SAMPLE, "-o", "x.svg"], "holds one tree"),
    ],
)
def test_bad_input_is_one_line(run, write, arguments, message):
    for name, rows in {"one": "a\t(B b)", "gap": "\t(B b)", "bad": "b\t(B b"}.items():
        write(f"{name}.tsv", f"label\ttree\na\t(A (B a))\n{rows}\n")
    write("bare.mrg", "(A a)\n")
    status, _, err = run(*arguments)
    assert (status, err.count("\n")) == (1, 1), err
    assert message in err


def test_trec_through_the_commands_alone(run, data):
    assert run("train", data / "trec" / "train.tsv", "-o", "model", "--label-column", 0)[0] == 0
    out = run("predict", "model", data / "trec" / "test.tsv", "-o", "out.tsv")[1]
    print(out)
    assert accuracy_in(out) >= 91

"""Where labels come from, which are one class, and the warnings about them."""

import json
import shutil
from pathlib import Path

import pytest

import dtk
from dtk.apps.labels import Classes
from tests.classify.support import (
    LABELS,
    QUICK_DENSE,
    ROWS,
    SPARSE,
    TREES,
    accuracy_in,
    metrics,
    relabelled,
    rows_in,
    table,
)
from tests.support import CASES, SAMPLE


@pytest.mark.parametrize(
    "spellings",
    [
        ["caf\xe9", "cafe\u0301"],
        ["\ud55c", "\u1112\u1161\u11ab"],
        ["pos", "POS", "Pos", "pos\u200b", "\ufeffpos", "pos\xa0"],
        ["very good", "Very  Good"],
        ["\xe9t\xe9", "E\u0301TE\u0301"],
        ["1", "1.00", "01", "+1", "1e0", "1.", "1,0", "１"],
        ["-0.5", "-.50", "−0.5", "-0,5"],
    ],
)
def test_spellings_of_one_label_are_one_class(spellings):
    with pytest.warns(dtk.InputWarning, match="spellings of one class"):
        classes = Classes.of(["x", *reversed(spellings), spellings[0]], "numbers")
    assert {*classes.names} == {spellings[0], "x"}
    assert {classes.spelling(label) for label in spellings} == {spellings[0]}


def test_other_labels_stay_apart_with_no_warning():
    labels = ["1", "10", "1.5", "1,000", "-1", "1,2", "1,20", "e1", "pos", "positive", "Nan Goldin"]
    labels += [str(2**70), str(2**70 + 1)]
    assert sorted(Classes.of(labels).names) == sorted(labels)


def test_a_released_model_keeps_two_names_of_one_number():
    assert [Classes(["1", "01"]).index(label) for label in ("1", "01", "2")] == [0, 1, -1]


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ("ｐｏｓ", "'pos' (30 rows) and 'ｐｏｓ' (6 rows)"),
        ("p\u200bos", "'p\\u200bos' (6 rows)"),
        *((x, f"{x!r} (6 rows); remove") for x in ("NA", "n/a", "#REF!", "NaN", "None", "-", "?")),
    ],
)
def test_a_suspect_label_is_named(run, write, odd, said):
    write("in.tsv", relabelled(["pos"] * 30 + ["neg"] * 24 + [odd] * 6))
    status, _, err = run("train", "in.tsv", "-o", "model", *SPARSE)
    assert (status, said in err, err.count("\n")) == (0, True, 1), err
    assert metrics()["classes"] == {"pos": 30, "neg": 24, odd: 6}


@pytest.mark.parametrize("flags", [SPARSE, QUICK_DENSE])
def test_training_testing_and_predicting_agree_on_spellings(run, write, flags):
    names = {"statement": ["1", "01", "1.00"], "question": ["\xe9", "e\u0301", "e\u0301"]}
    for file, column in {"a": lambda i: i % 7 == 0, "b": lambda i: 2}.items():
        labels = [names.get(x, ["x"] * 3)[column(i)] for i, x in enumerate(LABELS)]
        write(f"{file}.tsv", relabelled(labels))
    flags = ["--labels-as", "numbers", *flags]
    assert "lacks" not in run("train", "a.tsv", "--test", "b.tsv", "-o", "model", *flags)[2]
    assert metrics()["classes"] == {"1": 20, "x": 20, "\xe9": 20}
    assert run("predict", "model", "a.tsv")[2] == run("predict", "model", "b.tsv")[2]
    assert run("explain", "model", TREES[0], "--label", "e\u0301")[1].startswith("0: \xe9")


def test_a_released_model_keeps_two_cases_of_one_word(run, write):
    file = shutil.copytree(CASES / "model-3", Path("model")) / "model.json"
    before = run("predict", "model", SAMPLE)[2]
    for each in (file, file.with_name("features.json"), write("in.tsv", SAMPLE.read_text("utf-8"))):
        text = Path(each).read_text("utf-8")
        Path(each).write_text(text.replace("statement", "COMMAND"), "utf-8")
    assert run("predict", "model", "in.tsv")[2] == before
    for label in ("command", "COMMAND"):
        assert run("explain", "model", TREES[0], "--label", label)[1].startswith(f"0: {label}")


@pytest.mark.parametrize("flags", [SPARSE, QUICK_DENSE])
def test_case_and_padding_make_no_class(run, write, flags):
    forms = (str, str, str.upper, "{} ".format, str.title)
    write("a.tsv", relabelled(forms[i % 5](label) for i, label in enumerate(LABELS)))
    write("b.tsv", relabelled(f" {label.upper()}" for label in LABELS))
    assert run("train", "a.tsv", "--test", "b.tsv", "-o", "model", *flags)[0] == 0
    assert metrics()["classes"] == dict.fromkeys(LABELS, 20)
    plain = run("predict", "model", SAMPLE)[2]
    assert run("predict", "model", "b.tsv")[2] == plain
    assert round(metrics()["scores"]["test"]["model"]["accuracy"], 1) == accuracy_in(plain)
    assert run("explain", "model", TREES[0], "--label", "Question ")[1].startswith("0: question")
    model = (dtk.SparseClassifier if flags is SPARSE else dtk.nn.Kermit).load("model")
    assert model.explain(TREES[0], label="QUESTION").prediction["label"] == "question"


@pytest.mark.parametrize(("short", "long"), [("1.1", "1.10"), ("250", "250.0"), ("1", "01")])
def test_two_spellings_of_a_number_need_a_flag(run, write, short, long):
    names = dict(zip(dict.fromkeys(LABELS), (short, long, "7"), strict=True))
    write("in.tsv", relabelled(labels := [names[label] for label in LABELS]))
    status, _, err = run("train", "in.tsv", "-o", "model")
    assert (status, err.count("\n")) == (1, 1)
    assert f"in.tsv, line {labels.index(long) + 2}: the label '{long}'" in err
    assert all(x in err for x in (f"'{short}' at in.tsv, line 2", "--labels-as"))
    for flag, sizes in {"numbers": {short: 40}, "text": {short: 20, long: 20}}.items():
        assert run("train", "in.tsv", "--test", "in.tsv", "-o", flag, "--labels-as", flag)[0] == 0
        assert metrics(flag)["classes"] == sizes | {"7": 20}
        assert run("predict", flag, "in.tsv")[2].endswith("accuracy 100.0, macro-F1 100.0\n")
    write("new.tsv", relabelled(label.replace("7", "7.0") for label in labels))
    assert accuracy_in(run("predict", "numbers", "new.tsv")[2]) == 100
    assert accuracy_in(run("predict", "text", "new.tsv")[2]) == 66.7


def test_a_test_files_floats_match_a_models_integers(run, write):
    numbers = [str(sorted({*LABELS}).index(label)) for label in LABELS]
    write("in.tsv", relabelled(numbers))
    write("floats.tsv", relabelled(f"{x}.0" for x in numbers))
    write("both.tsv", relabelled(x + ".0" * (i < 30) for i, x in enumerate(numbers)))
    assert run("train", "in.tsv", "--test", "floats.tsv", "-o", "model")[::2] == (0, "")
    assert metrics()["scores"]["test"]["model"]["accuracy"] == 100
    assert run("predict", "model", "floats.tsv")[2] == run("predict", "model", "in.tsv")[2]
    assert "both.tsv, line 32" in run("train", "in.tsv", "--test", "both.tsv", "-o", "other")[2]
    assert "scored both" in run("predict", "model", "both.tsv")[2]


def test_groups_that_spell_one_number_stay_apart(write):
    ids = ["1.1", "1.10", "250", "250.0"]
    trees = dtk.read(write("in.tsv", table(zip(ids, TREES, strict=False), ["id", "tree"])))
    assert trees._groups("id") == ids
    with pytest.warns(dtk.InputWarning, match="one number, but count as different corpora"):
        assert list(dtk.compare(trees, split_by="id").names) == ids


@pytest.mark.parametrize(
    "names", [("category", "sentiment"), ("label", "Class"), ("label", "Label"), ("kind", "mood")]
)
def test_two_likely_columns_need_a_flag(run, write, names):
    rows = ([str(i), row[0], "ab"[i % 2], *row[1:]] for i, row in enumerate(ROWS))
    write("in.tsv", table(rows, ["id", *names, "text", "tree"]))
    status, _, err = run("train", "in.tsv", "-o", "model")
    assert (status, err.count("\n")) == (1, 1)
    assert f"in {names[0]!r} or {names[1]!r}; say which with --label-column" in err
    assert run("train", "in.tsv", "-o", "model", "--label-column", names[1])[0] == 0
    assert metrics()["classes"] == {"a": 30, "b": 30}


def test_the_only_column_that_could_hold_classes_has_the_labels(run, write):
    rows = ([str(i), "en", str(i % 7), *row] for i, row in enumerate(ROWS))
    write("in.tsv", table(rows, ["id", "language", "author", "kind", "words", "tree"]))
    assert "from 'kind'" in run("train", "in.tsv", "-o", "model", "--group-by", "author")[2]
    assert metrics()["classes"] == dict.fromkeys(LABELS, 20)


def test_new_rows_have_their_labels_in_the_column_with_the_models_classes(run, write):
    write("in.tsv", table(([x, "x", t] for x, _, t in ROWS), ["sentiment", "category", "tree"]))
    assert "by the labels in 'sentiment'" in run("predict", CASES / "model-3", "in.tsv")[2]
    write("in.tsv", table(([x, x, t] for x, _, t in ROWS), ["sentiment", "category", "tree"]))
    assert "--label-column" in run("predict", CASES / "model-3", "in.tsv")[2]


def test_snlis_label_is_gold_label(run, write):
    rows = [
        {"annotator_labels": [label], "captionID": str(i), "gold_label": label, "parse": tree}
        for i, (label, _, tree) in enumerate(ROWS)
    ]
    write("snli.jsonl", "\n".join(map(json.dumps, rows)))
    assert run("train", "snli.jsonl", "-o", "model", *SPARSE)[::2] == (0, "")
    assert list(metrics()["classes"]) == sorted(set(LABELS))


@pytest.mark.parametrize("method", [SPARSE, QUICK_DENSE])
@pytest.mark.parametrize(
    ("name", "flags", "label"),
    [
        ("{}.mrg", ["file"], "{}"),
        ("trees.{}", ["file"], "trees.{}"),
        ("{}/all.mrg", ["folder"], "{}"),
        ("GUM_{}_a.PTB", ["file", "--label-pattern", "GUM_([a-z]+)"], "{}"),
    ],
)
def test_labels_from_names(run, write, method, name, flags, label):
    for kind in set(LABELS):
        write("in/" + name.format(kind), "\n".join(row[2] for row in ROWS if row[0] == kind))
    assert "--label-from" in run("train", "in", "-o", "model", *method)[2]
    assert run("train", "in", "-o", "model", "--label-from", *flags, *method)[::2] == (0, "")
    assert metrics()["classes"] == {label.format(kind): 20 for kind in LABELS}
    assert json.loads(Path("model/model.json").read_bytes())["format_version"] == 4
    write("new.tsv", relabelled(label.format(kind) for kind in LABELS))
    by_name, by_column = (run("predict", "model", x)[2] for x in ("in", "new.tsv"))
    assert accuracy_in(by_name) == accuracy_in(by_column)
    assert "no score" in run("predict", "model", write("new.mrg", TREES[0]))[2]
    _, out, err = run("predict", "model", "in", "new.mrg")
    assert (accuracy_in(err), rows_in(out)[-1]["file"]) == (accuracy_in(by_name), "new.mrg")
    run("train", "in", "--test", "new.tsv", "-o", "tested", "--label-from", *flags, *method)
    assert round(metrics("tested")["scores"]["test"]["model"]["accuracy"], 1) == accuracy_in(
        by_name
    )


def test_files_may_write_the_column_in_different_cases(run, write):
    files = [
        write(f"{i}.tsv", table(ROWS[i::2], [x, "text", "tree"]))
        for i, x in enumerate(["label", "Label"])
    ]
    assert run("train", *files, "-o", "model", *SPARSE)[::2] == (0, "")
    assert set(metrics()["classes"].values()) == {20}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label-from", "file"], "every example has the label 'sample' in the file names"),
        (["--label-from", "file", "--label-pattern", "x(y)"], "finds nothing in 'sample'"),
        (["--label-from", "file", "--label-pattern", "("], "--label-pattern '('"),
        (["--label-pattern", "x"], "needs --label-from"),
        (["--label-from", "file", "--label-column", "label"], "either"),
        (["--group-by", "document"], "no column 'document'"),
    ],
)
def test_bad_flags_are_named(run, flags, message):
    status, _, err = run("train", SAMPLE, "-o", "model", *SPARSE, *flags)
    assert (status, message in err) == (1, True), err


@pytest.mark.parametrize("shape", ["({} {})", "(TOP ({} {}))", "(ROOT (S1 ({} {})))"])
@pytest.mark.parametrize("marks", ["024", "ABC"])
@pytest.mark.parametrize("method", [SPARSE, QUICK_DENSE])
def test_trees_that_hold_the_answer_get_a_loud_warning(run, write, shape, marks, method):
    mark = dict(zip(sorted(set(LABELS)), marks, strict=True))
    write("in.tsv", table(([x, shape.format(mark[x], t)] for x, _, t in ROWS), ["label", "tree"]))
    _, out, err = run("train", "in.tsv", "-o", "model", *method)
    for text in (out.splitlines()[-1], err, metrics()["warning"]):
        assert "WARNING" in text
        assert "--hide-labels" in text
    assert "WARNING" not in str(run("train", "in.tsv", "-o", "hidden", "--hide-labels", *method))


def test_one_common_class_is_no_leak(run, write):
    rows = [["rare" if i < 3 else "common", TREES[i % 60]] for i in range(300)]
    write("in.tsv", table(rows, ["label", "tree"]))
    assert run("train", "in.tsv", "-o", "model", *SPARSE)[::2] == (0, "")


def test_sst_gives_its_answers_away(run, write, data):
    trees = dtk.read(min((data / "sst").glob("*dev*")))
    write("in.tsv", table(([str(int(t.label) > 2), str(t)] for t in trees), ["label", "tree"]))
    assert "WARNING" in run("train", "in.tsv", "-o", "model", *SPARSE)[2]

"""What `dtk train` prints, against scikit-learn's metrics."""

import re
import sys

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score

from tests.classify.support import (
    HEADER,
    QUICK_DENSE,
    ROWS,
    SPARSE,
    metrics,
    relabelled,
    rows_in,
    table,
)


@pytest.mark.parametrize("method", [[*SPARSE, "--no-ngrams"], [*QUICK_DENSE, "--validation", 0]])
def test_the_scores_are_those_of_the_predictions(run, write, method):
    known = [row for i, row in enumerate(ROWS[:40]) if i < 25 or row[0] == "question"]
    write("train.tsv", table(known, HEADER))
    new = [[label if i % 4 else "command", *rest] for i, (label, *rest) in enumerate(ROWS[30:])]
    write("test.tsv", table(new, ["LABEL", "text", "tree"]))
    out = run("train", "train.tsv", "--test", "test.tsv", "-o", "model", *method)[1]
    run("train", "train.tsv", "-o", "ngrams", "--no-syntax", *SPARSE)
    answers, labels = np.array([row[0] for row in new]), [row[0] for row in known]
    ours, theirs = (
        np.array([row["prediction"] for row in rows_in(run("predict", name, "test.tsv")[1])])
        for name in ("model", "ngrams")
    )
    majority = [max(labels, key=labels.count)] * len(new)
    classes, rest = out.split("test, 30 rows")
    for name, found in {
        "this model": ours,
        "word n-grams": theirs,
        "majority class": majority,
    }.items():
        scores = accuracy_score(answers, found), f1_score(answers, found, average="macro")
        assert re.search(rf"{name} +{100 * scores[0]:.1f} +{100 * scores[1]:.1f}\n", rest)
    for name, row in zip(sorted({*labels}), confusion_matrix(answers, ours), strict=True):
        assert re.search(rf"\n{name} +{labels.count(name)}\n", classes)
        assert re.search(rf"\n{name} +{' +'.join(map(str, row))}\n", rest)
    wins, differing = (
        ((ours == answers) > (theirs == answers)).sum(),
        (ours == answers) != (theirs == answers),
    )
    p = binomtest(wins, differing.sum()).pvalue if differing.any() else 1
    assert metrics()["scores"]["test"]["sign_test_p"] == pytest.approx(p)


def test_a_dense_run_is_compared_on_its_validation_rows(run):
    out = run("train", "--sample", "-o", "model", "--validation", 0.3, *QUICK_DENSE)[1]
    scores = metrics()["scores"]["validation"]
    assert scores["model"]["accuracy"] == pytest.approx(metrics()["validation_accuracy"]["mean"])
    assert scores["majority"]["accuracy"] == pytest.approx(100 / 3)
    assert "validation, 18 rows" in out
    assert "no score" in run("train", "--sample", "--validation", 0, *QUICK_DENSE)[1]


@pytest.mark.parametrize(("method", "extra"), [(SPARSE, "sklearn"), (QUICK_DENSE, "torch")])
def test_training_without_scikit_learn_names_the_extra(run, monkeypatch, method, extra):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    status, _, err = run("train", "--sample", *method)
    assert (status, f"needs sklearn, from dtk's extra {extra!r}" in err) == (1, True)


@pytest.mark.parametrize(("classes", "shown"), [(6, "#6"), (30, "taken for")])
def test_many_or_long_classes_fit_a_terminal(run, write, classes, shown):
    write("in.tsv", relabelled(f"a class with the long name {i % classes}" for i in range(60)))
    out = run("train", "in.tsv", "-o", "model", *SPARSE)[1]
    assert shown in out
    assert max(map(len, out.splitlines())) <= 120
    confusion = metrics()["scores"]["cross-validation"]["confusion"]
    assert [sum(row.values()) for row in confusion.values()] == [60 // classes] * classes


def test_with_no_words_the_baseline_is_of_tags(run):
    assert "tag n-grams" in run("train", "--sample", "--drop-words", *SPARSE)[1]


def test_validation_groups_that_lack_a_class_get_a_note(run, write):
    rows = [[x, str(i % 8 if x == "command" else x), tree] for i, (x, _, tree) in enumerate(ROWS)]
    write("in.tsv", table(rows, ["label", "document", "tree"]))
    err = run("train", "in.tsv", "-o", "model", "--group-by", "document", *QUICK_DENSE)[2]
    assert "lack 2 of the classes, such as 'question'" in err

"""The tutorials run on the sample and on real corpora. tests/nn/test_trainer.py has the fourth."""

import re
from pathlib import Path

import pytest
import scipy.sparse

import dtk
from tests.support import SAMPLE

pytestmark = pytest.mark.slow


def percentages(pattern, printed):
    return [float(x) for x in re.findall(rf"{pattern} ([\d.]+)%", printed)]


def test_the_first_saves_vectors_that_estimate_the_kernel(tutorial, sample):
    printed, _ = tutorial(1)
    sparse, dense = map(float, re.findall(r"(?:sparse|dense) +([\d.]+)\n", printed))
    assert sparse < 0.001 < dense < 0.02
    saved = scipy.sparse.load_npz("tutorial-output/vectors.npz")
    exact = dtk.tree_kernel(sample, normalize=True)
    assert (saved @ saved.T).toarray() == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("classes", [None, ("command", "question"), ("question", "statement")])
def test_the_second_explains_the_score_of_the_predicted_class(tutorial, write, sample, classes):
    rows = zip(sample.columns["label"], sample, strict=True)
    table = "".join(f"{label}\t{tree}\n" for label, tree in rows if label in (classes or ()))
    printed, names = tutorial(2, *([write("two.tsv", f"label\ttree\n{table}")] if classes else []))
    accuracy, guess = percentages(":", printed)
    assert accuracy > guess + 25
    svm, row = names["svm"], names["row"]
    decision = svm.decision_function(names["vectors"][[row]])[0]
    shares = decision - svm.intercept_
    expected = shares[0] * (1 if decision > 0 else -1) if classes else shares[decision.argmax()]
    assert names["heat"].total == pytest.approx(expected, rel=1e-4)
    assert "<svg" in Path("tutorial-output/heat.html").read_text("utf-8")


def test_the_third_finds_its_query_and_what_marks_a_question(tutorial):
    printed, _ = tutorial(3)
    assert "1.000  The baker opens her shop at dawn." in printed
    assert "(ROOT (SBARQ))" in printed.partition("What marks question")[2]
    assert "<svg" in Path("tutorial-output/comparison.html").read_text("utf-8")


def test_the_fifth_beats_guessing_on_sentences_and_on_code(tutorial):
    printed, _ = tutorial(5, "--limit", 300)
    for task in printed.split("\nCode:"):
        (guess,), scores = percentages("class is", task), percentages("accuracy", task)
        assert len(scores) == 3
        assert min(scores) > guess + 10


def test_the_sixth_finds_copies_in_its_own_source_and_splits_without_leaks(tutorial):
    pytest.importorskip("tree_sitter_python")
    printed, names = tutorial(6, "--threshold", 0.5)
    assert "Leaks in a split by groups: 0\n" in printed
    assert dtk.read("tutorial-output/kept.jsonl") == names["trees"][names["found"].keep]
    assert "<mark>" in Path("tutorial-output/duplicates.html").read_text("utf-8")


def test_the_sixth_leaves_out_the_copies_in_a_table(tutorial, write):
    lines = SAMPLE.read_text("utf-8").splitlines(keepends=True)
    printed, _ = tutorial(6, write("t.tsv", "".join(lines + lines[2:5])))
    assert "Leaks in a split by rows: 3\nLeaks in a split by groups: 0\n" in printed
    assert Path("tutorial-output/kept-t.tsv").read_text("utf-8") == "".join(lines)


@pytest.mark.parametrize("number", [2, 5])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("yes\t(S a)\nno\t(S b)\n", "the corpus has ['column_0']"),
        ("label\ttree\nyes\t(S a)\n\t(S b)\n", "line 3: the row has no class"),
        ("label\ttree\nyes\t(S a)\nno\t(S b)\n", " need"),
    ],
)
def test_a_table_that_cannot_be_learned_from_is_refused(
    tutorial, write, capsys, number, table, message
):
    with pytest.raises(SystemExit):
        tutorial(number, write("table.tsv", table))
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_the_fifth_takes_folders_of_code_and_names_a_file_that_it_skips(tutorial, write):
    for i in range(10):
        write(f"loops/{i}.py", f"def f{i}(x):\n    for y in x:\n        print(y)\n")
        write(f"sums/{i}.py", f"def f{i}(x):\n    return x + {i}\n")
    write("sums/old.py", "print 'Python 2'\n")
    code = tutorial(5, "--code", "loops", "sums")[0].partition("Code:")[2]
    assert "skipped sums/old.py" in code
    assert percentages("accuracy", code) == [100] * 3


@pytest.mark.parametrize(
    ("number", "corpus", "flags", "expected"),
    [
        (1, "gum", [], "Read 4,636 trees"),
        (1, "ud/en_ewt-ud-dev.conllu", [], "Read 2,001 trees"),
        (2, "trec/train.tsv", ["--label-column", "column_0"], r"1,363 held-out rows: [89]\d"),
        (3, "gum", ["--split-by", "file", "--split-pattern", "GUM_([a-z]+)"], "What marks news"),
        (3, "ud/en_ewt-ud-dev.conllu", [], "first half, second half"),
        (5, "trec/train.tsv", ["--label-column", "column_0", "--limit", 300], "300 of 5,452"),
    ],
)
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_tutorial_takes_a_real_corpus(tutorial, data, number, corpus, flags, expected):
    printed, _ = tutorial(number, data / corpus, *flags)
    assert re.search(expected, printed)

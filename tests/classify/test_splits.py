"""Held-out rows and folds."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtk.apps.classify.svm import folds_of
from dtk.apps.classify.training import hold_out
from tests.classify.support import QUICK_DENSE, SPARSE, metrics, table

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1, max_size=60)


def test_the_split_is_stratified_and_keeps_a_rare_class():
    targets = np.array([0] * 80 + [1] * 20 + [2])
    train, held = hold_out(targets, np.arange(101), 0.25, 0)
    assert sorted([*train, *held]) == list(range(101))
    assert np.bincount(targets[held], minlength=3).tolist() == [20, 5, 0]


def test_the_split_is_the_first_releases():
    assert hold_out(np.arange(45) % 3, np.arange(45), 0.1, 7)[1].tolist() == [8, 9, 30, 32, 37]


@given(ROWS, st.floats(0, 0.9), st.integers(0, 9))
def test_no_group_is_parted(rows, share, seed):
    targets, groups = np.array(rows).T
    train, held = hold_out(targets, groups, share, seed)
    assert sorted([*train, *held]) == list(range(len(rows)))
    assert len(train)
    assert not {*groups[train]} & {*groups[held]}
    folds = folds_of(targets, groups, seed)
    assert len({*zip(groups, folds, strict=True)}) == len({*groups})
    assert sorted({*folds}) == list(range(min(5, len({*groups}), np.bincount(targets).max())))


def test_some_group_is_held_out_although_all_are_large():
    groups = np.arange(400) // 100
    assert len(hold_out(groups % 2, groups, 0.05, 0)[1]) == 100


@given(ROWS)
def test_the_folds_are_even_in_each_class(rows):
    targets = np.array(rows)[:, 0]
    folds = folds_of(targets, np.arange(len(rows)), 0)
    for some in (folds, *(folds[targets == target] for target in {*targets})):
        assert np.ptp(np.bincount(some, minlength=folds.max() + 1)) <= 1


@pytest.mark.parametrize("group", ["document", "file", "folder", "newdoc id"])
@pytest.mark.parametrize("method", [SPARSE, ["--method", "spectral", "--validation", 0.5]])
def test_groups_stop_a_model_from_scoring_by_a_documents_own_words(run, write, group, method):
    for document in range(40):
        label, tree = "ab"[document % 2], f"(S (NN w{document}) (VB is))"
        rows = [[label, str(document), "" if row else f"d{document}", tree] for row in range(6)]
        write(f"in/{document}/all.tsv", table(rows, ["label", "document", "newdoc id", "tree"]))
    for name, flags in {"apart": [], "together": ["--group-by", group]}.items():
        assert run("train", "in", "-o", name, *method, *flags)[::2] == (0, "")
    [apart], [together] = (metrics(name)["scores"].values() for name in ("apart", "together"))
    assert apart["model"]["accuracy"] > 90
    assert together["ngrams"]["accuracy"] == 50
    assert together["model"]["accuracy"] < 80


def test_a_sentence_takes_no_label_from_a_document_whose_others_have_their_own(run, write):
    heads = ["# newdoc id = d\n# label = a\n", "# label = b\n", ""]
    write("in.conllu", "".join(f"{head}1\tw\t_\tX\t_\t_\t0\troot\t_\t_\n\n" for head in heads))
    assert (
        "it has no label" in run("train", "in.conllu", "-o", "model", "--label-column", "label")[2]
    )


def test_a_row_with_no_group_is_named(run, write):
    write("in.tsv", "label\tdocument\ttree\na\t1\t(A a)\nb\t\t(B b)\n")
    error = run("train", "in.tsv", "-o", "model", "--group-by", "document", *SPARSE)[2]
    assert "in.tsv, line 3: it has no value in the column 'document'" in error


@pytest.mark.parametrize("method", [SPARSE, [*QUICK_DENSE, "--validation", 0.5]])
def test_what_starts_a_conllu_document_holds_for_all_its_sentences(run, write, monkeypatch, method):
    for name, repeats in {"once": False, "everywhere": True}.items():
        lines = []
        for document, row in itertools.product(range(12), range(4)):
            lines += [f"# newdoc id = d{document}"] * (row == 0)
            if repeats or row == 0:
                lines += [f"# genre = g{document // 2}", f"# label = {'ab'[document % 2]}"]
            lines += [f"1\tw{document // 2}x{document % 2}\t_\tX\t_\t_\t2\tdep\t_\t_"]
            lines += [f"2\tv{row}\t_\tX\t_\t_\t0\troot\t_\t_", ""]
        file = write(f"{name}.conllu", "\n".join(lines) + "\n")
        assert run("train", file, "-o", name, "--group-by", "genre", *method)[::2] == (0, "")
    assert metrics("once")["classes"] == {"a": 24, "b": 24}
    assert metrics("once")["scores"] == metrics("everywhere")["scores"]
    [scores] = metrics("once")["scores"].values()
    assert scores["ngrams"]["accuracy"] == 50  # no held-out genre's words were seen
    monkeypatch.setattr("dtk.apps.classify.classifier._BATCH_ROWS", 3)  # within a document
    monkeypatch.setattr("dtk.io.batches._BATCH_ROWS", 3)
    verdicts = [run("predict", "once", f"{name}.conllu")[2] for name in ("once", "everywhere")]
    assert verdicts[0] == verdicts[1]

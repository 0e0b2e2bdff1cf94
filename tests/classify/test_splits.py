"""Held-out rows and folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtk.apps.classify.splits import folds_of, hold_out
from tests.classify.support import SPARSE, metrics, table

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
    assert sorted({*folds}) == list(range(min(5, len({*groups}))))


def test_some_group_is_held_out_although_all_are_large():
    groups = np.arange(400) // 100
    assert len(hold_out(groups % 2, groups, 0.05, 0)[1]) == 100


@given(ROWS)
def test_the_folds_are_even_in_each_class(rows):
    targets = np.array(rows)[:, 0]
    folds = folds_of(targets, np.arange(len(rows)), 0)
    for some in (folds, *(folds[targets == target] for target in {*targets})):
        assert np.ptp(np.bincount(some, minlength=5)) <= 1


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


def test_a_row_with_no_group_is_named(run, write):
    write("in.tsv", "label\tdocument\ttree\na\t1\t(A a)\nb\t\t(B b)\n")
    error = run("train", "in.tsv", "-o", "model", "--group-by", "document", *SPARSE)[2]
    assert "in.tsv, line 3: it has no group" in error

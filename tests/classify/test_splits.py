"""Held-out rows and folds."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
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
    most = min(5, len({*groups}), np.bincount(targets).max())
    assert sorted({*folds}) == list(range(folds.max() + 1))
    assert min(2, most) <= folds.max() + 1 <= most


@pytest.mark.parametrize("seed", range(20))
def test_a_class_of_two_groups_lies_in_two_of_the_five_folds(seed):
    groups = np.repeat(np.arange(12), np.random.default_rng(seed).integers(5, 30, 12))
    folds = folds_of(groups // 2, groups, seed)
    assert (len({*zip(groups // 2, folds, strict=True)}), len({*folds})) == (12, 5)


def test_each_class_gives_a_group_although_all_are_large():
    groups = np.arange(400) // 100
    assert np.bincount(groups[hold_out(groups % 2, groups, 0.05, 0)[1]] % 2).tolist() == [100, 100]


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
        label, tree = "ab"[document % 2], f"(S (NN w{document}) (VB v{{}}))".format
        rows = [[label, str(document), "" if x else f"d{document}", tree(x)] for x in range(6)]
        write(f"in/{document}/all.tsv", table(rows, ["label", "document", "newdoc id", "tree"]))
    for name, flags in {"apart": "none", "together": group}.items():
        assert run("train", "in", "-o", name, *method, "--group-by", flags)[::2] == (0, "")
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
    monkeypatch.setattr("dtk.io.streams._BLOCK_BYTES", 40)
    verdicts = [run("predict", "once", f"{name}.conllu")[2] for name in ("once", "everywhere")]
    assert verdicts[0] == verdicts[1]
    assert verdicts[0].startswith("48 predictions, accuracy")
    assert "with a label" not in verdicts[0]


def documents(labels, sentences=4, bad=()):
    """Each document has words of its own, and its label above its first sentence."""
    text = ""
    for (document, label), row in itertools.product(enumerate(labels), range(sentences)):
        text += f"# newdoc id = d{document}\n# label = {label}\n" * (row == 0)
        head = 9 if (document, row) in bad else 0
        text += f"1\tw{document}\t_\tX\t_\t_\t2\tdep\t_\t_\n"
        text += f"2\tv{row}\t_\tX\t_\t_\t{head}\troot\t_\t_\n\n"
    return text


def test_labels_of_documents_are_scored_on_unseen_documents(run, write):
    write("in.conllu", documents("ab" * 10))
    assert run("train", "in.conllu", "--label-column", "label", "-o", "model")[0] == 0
    [scores] = metrics("model")["scores"].values()
    assert scores["ngrams"]["accuracy"] == 50
    assert run("train", "in.conllu", "--group-by", "newdoc id", "-o", "named")[0] == 0
    assert metrics("named")["scores"] == metrics("model")["scores"]


def test_a_document_keeps_its_label_if_its_first_sentence_is_skipped(run, write, monkeypatch):
    write("in.conllu", documents("abab", bad=[(1, 0)]))
    assert run("train", "in.conllu", "--on-error", "skip", "-o", "model")[0] == 0
    assert metrics("model")["classes"] == {"a": 8, "b": 7}
    monkeypatch.setattr("dtk.apps.classify.classifier._BATCH_ROWS", 3)
    monkeypatch.setattr("dtk.io.streams._BLOCK_BYTES", 150)
    assert (
        "accuracy 100.0, macro-F1 100.0\n"
        in run("predict", "model", "in.conllu", "--on-error", "skip")[2]
    )


@pytest.mark.parametrize("copy", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("rows", [[0, 1, 2, 4, 5, 3], [5, 4, 3, 2, 1, 0], [0, 4, 5, 1]])
def test_picked_rows_keep_their_documents_comments(write, rows, copy):
    trees = dtk.read(write("in.conllu", documents("ab", 3)))
    for picked in (copy(trees[rows]), copy(trees)[rows], copy(trees[rows[:2]]) + trees[rows[2:]]):
        assert picked._groups("label") == ["aaabbb"[row] for row in rows]


def test_a_documents_comments_end_with_its_file(write):
    first = write("a.conllu", documents("a", 2))
    second = write("b.conllu", "1\tw\t_\tX\t_\t_\t0\troot\t_\t_\n\n")
    trees, old = dtk.read([first, second]), dtk.Treebank.__new__(dtk.Treebank)
    old.__setstate__({k: v for k, v in trees.__getstate__().items() if k != "inherited"})
    for bank in (trees, old):
        assert bank._groups("label", allows_blanks=True) == ["a", "a", ""]

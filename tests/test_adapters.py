"""dtk.sklearn and dtk.compat."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import dtk
from dtk.compat import DT, Tree, TreeKernel, fast_shuffled_convolution
from dtk.encoding import reference
from dtk.sklearn import TreeVectorizer
from tests import fragments, support
from tests.support import SAMPLE, SENTENCE, assert_close, cases, python


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(SAMPLE, sep="\t", quoting=3)


def test_the_vectorizer_has_the_encoders_settings_and_vectors(sample):
    assert dtk.Encoder(**TreeVectorizer().get_params()) == dtk.Encoder()
    assert TreeVectorizer().get_params().keys() == dataclasses.asdict(dtk.Encoder()).keys()
    vectorizer = TreeVectorizer(64).fit(sample).set_params(dim=32, seed=3)
    assert np.array_equal(vectorizer.transform(sample), dtk.Encoder(32, seed=3).encode(sample))
    with pytest.raises(dtk.InputError, match="sequence of trees"):
        vectorizer.transform(SENTENCE)
    with pytest.raises(dtk.InputError, match="decay"):
        TreeVectorizer(decay=2).fit(sample)


def test_a_grid_search_finds_the_dim_that_can_learn(sample, table):
    pipeline = make_pipeline(TreeVectorizer(normalize=True), LogisticRegression(C=100))
    search = GridSearchCV(pipeline, {"treevectorizer__dim": [2, 2048]}, cv=3)
    search = pickle.loads(pickle.dumps(search.fit(sample, table.label)))
    assert search.best_params_ == {"treevectorizer__dim": 2048}
    assert search.best_score_ > 0.8
    assert search.score(table.tree, table.label) == 1


@pytest.mark.parametrize("column", ["tree", ["tree"]])
def test_it_takes_a_column_of_a_frame(sample, table, column):
    transformer = make_column_transformer((TreeVectorizer(16), column))
    frame = transformer.set_output(transform="pandas").fit_transform(table)
    assert np.array_equal(frame, dtk.Encoder(16).encode(sample))


@pytest.mark.parametrize("frames", ["pandas", "polars"])
def test_scikit_learns_choice_of_frames_changes_no_value(run, sample, frames):
    pytest.importorskip(frames)
    assert run("train", SAMPLE, "-o", "plain")[0] == 0
    with sklearn.config_context(transform_output=frames):
        frame = TreeVectorizer(16).fit_transform(sample)
        assert run("train", SAMPLE, "-o", "framed")[0] == 0
    assert type(frame).__module__.startswith(frames)
    assert np.array_equal(frame.to_numpy(), dtk.Encoder(16).encode(sample))
    assert run("predict", "framed", SAMPLE) == run("predict", "plain", SAMPLE)


@pytest.mark.parametrize(("module", "extra"), [("nn", "torch"), ("sklearn", "sklearn")])
def test_a_missing_extra_is_named(module, extra):
    printed = python(f"""
        import sys, dtk
        sys.modules[{extra!r}] = None
        try:
            dtk.{module}
        except ImportError as error:
            print(error)
    """)
    assert f"extra '{extra}'" in printed


def test_dt_gives_kermits_vectors():
    checked = 0
    for case in cases("kermit-vectors.jsonl"):
        if case["kernel"] in ("kermit", "kermit-2020"):
            encoder = DT(case["decay"], case["dim"], weighting=case["kernel"])
            vector = encoder.dt(Tree(string=case["tree"]))
            expected = [case["norm"], *case["first"]]
            assert_close([np.linalg.norm(vector), *vector[:6]], expected, 1e-9)
            checked += 1
    assert checked > 10


def test_dtf_is_the_vector_of_one_fragment():
    binding, encoder = reference.Convolution(33), DT(0.3, 33)
    x, bind = binding.label, binding.bind
    inner = bind(bind(x("DT"), x("separator")), x("the"))
    expected = bind(bind(bind(x("NP"), x("separator")), inner), x("NN"))
    assert_close(encoder.dtf(Tree(string="(NP (DT the) (NN))")), expected, 1e-12)
    assert_close(encoder.dtf(Tree(root="NN")), x("NN"), 1e-12)
    assert_close(fast_shuffled_convolution(list(x("a")), x("b")), bind(x("a"), x("b")), 1e-12)


@given(support.trees(), support.trees())
def test_the_exact_kernel_counts_fragments_with_no_decay_for_the_first_production(a, b):
    expected = fragments.counted_kernel(a, b, "subset-tree", 0.3) / 0.3
    actual = TreeKernel(LAMBDA=0.3).evaluate(Tree(string=str(a)), Tree(string=str(b)))
    assert actual == pytest.approx(expected)


def test_trees_and_settings_can_be_changed():
    tree, encoder = Tree(string="(NP (DT the) (NN chef))"), DT(dimension=64)
    assert [node.root for node in tree.allNodes()] == ["NP", "DT", "the", "NN", "chef"]
    assert [node.isPreTerminal() for node in tree.allNodes()] == [False, True, False, True, False]
    tree.children[1].children = [Tree(root="soup")]
    encoder.LAMBDA = 0.5
    assert tree == Tree.fromstring("(NP (DT the) (NN soup))")
    assert tree.sentence == "the soup"
    vector = dtk.Encoder(64, 0.5, method="convolution", dtype="float64").encode(str(tree))
    assert np.array_equal(encoder.dt(tree), vector)
    assert encoder.kernel(tree, tree) == vector @ vector
    with pytest.raises(dtk.InputError, match="operation"):
        DT(operation=np.multiply)
    with pytest.raises(dtk.InputError, match="line 1"):
        Tree(string="(S (NP")

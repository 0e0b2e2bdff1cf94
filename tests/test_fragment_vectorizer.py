"""`dtk.sklearn.FragmentVectorizer`, against scikit-learn's own vectorizers over the fragments."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import dtk
from dtk.sklearn import FragmentVectorizer
from tests.support import KERNELS, SENTENCE, assert_same_rows


def weights(trees, **settings):
    encoder = dtk.SparseEncoder(**settings)
    return [{x.brackets: x.weight for x in encoder.fragments(tree)} for tree in trees]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("scaling", [{}, {"use_idf": False}, {"norm": None}], ids=str)
def test_it_is_tfidf_of_the_fragments_weights(sample, kernel, scaling):
    settings = {"kernel": kernel, "decay": 0.6, "detail": 5}
    seen, unseen = sample[:40], sample[40:]
    ours = FragmentVectorizer(**settings, **scaling, dtype="float64")
    theirs = make_pipeline(DictVectorizer(), TfidfTransformer(**scaling))
    pairs = [
        (ours.fit_transform(iter(seen)), theirs.fit_transform(weights(seen, **settings))),
        (ours.transform(unseen), theirs.transform(weights(unseen, **settings))),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found.toarray(), expected.toarray(), rtol=1e-12)
    assert ours.vocabulary_ == theirs[0].vocabulary_
    assert ours.get_feature_names_out().tolist() == theirs[0].feature_names_
    assert hasattr(ours, "idf_") == ours.use_idf


@pytest.mark.parametrize("limits", [{"min_df": 3}, {"min_df": 0.1, "max_df": 0.5}, {"max_df": 2}])
def test_limits_on_frequency_are_tfidfs(sample, limits):
    ours = FragmentVectorizer(**limits).fit(sample)
    theirs = TfidfVectorizer(analyzer=list, **limits).fit(weights(sample))
    assert ours.vocabulary_ == theirs.vocabulary_
    np.testing.assert_allclose(ours.idf_, theirs.idf_)


def test_max_features_keeps_those_in_the_most_trees_in_any_order_of_trees(sample):
    everything, some = FragmentVectorizer().fit(sample), FragmentVectorizer(max_features=50)
    assert sorted(some.fit(sample).idf_) == sorted(everything.idf_)[:50]
    assert clone(some).fit(sample[::-1]).vocabulary_ == some.vocabulary_


def test_rows_lead_back_to_their_fragments_and_idf_can_be_replaced(sample):
    vectorizer = FragmentVectorizer().fit(sample)
    rows = vectorizer.transform(sample)
    for same in (rows, rows.toarray()):
        assert list(map(set, vectorizer.inverse_transform(same))) == list(map(set, weights(sample)))
    vectorizer.idf_ = np.ones(rows.shape[1])
    plain = FragmentVectorizer(use_idf=False).fit_transform(sample)
    assert_same_rows(pickle.loads(pickle.dumps(vectorizer)).transform(sample), plain)
    with pytest.raises(dtk.InputError, match="idf_ must be"):
        vectorizer.idf_ = [1]


def test_known_fragments_survive_beside_an_unknown_one_that_is_beyond_float64():
    vectorizer = FragmentVectorizer(decay=1, use_idf=False).fit(["(NN chef)"])
    assert vectorizer.transform([f"(S {SENTENCE * 400})", "(A b)"]).toarray().tolist() == [[1], [0]]
    with pytest.raises(dtk.RangeError, match="set norm='l2'"):
        vectorizer.set_params(norm=None).fit_transform([f"(S {SENTENCE * 400})"])


def test_it_is_tuned_pickled_and_inspected_in_a_pipeline(sample):
    is_question = ["?" in str(tree) for tree in sample]
    pipeline = make_pipeline(FragmentVectorizer(), LinearSVC())
    search = GridSearchCV(pipeline, {"fragmentvectorizer__min_df": [1, 2]}, cv=3)
    vectorizer, model = search.fit(sample, is_question).best_estimator_
    assert vectorizer.get_feature_names_out()[model.coef_.argmax()] == "(. ?)"
    twin = pickle.loads(pickle.dumps(vectorizer))
    assert_same_rows(twin.transform(sample), vectorizer.transform(sample))
    with pytest.raises(NotFittedError):
        pickle.loads(pickle.dumps(clone(vectorizer))).transform(sample)


@pytest.mark.parametrize("frames", ["pandas", "polars"])
def test_it_stays_sparse_where_frames_are_asked_for(sample, frames):
    pytest.importorskip(frames)
    expected = TfidfTransformer().fit_transform(DictVectorizer().fit_transform(weights(sample)))
    pipeline = make_pipeline(FragmentVectorizer(), LinearSVC())
    is_question = ["?" in str(tree) for tree in sample]
    with config_context(transform_output=frames):
        assert TfidfVectorizer().fit_transform(["a text"]).format == "csr"
        found = [FragmentVectorizer().fit_transform(sample)]
        assert pipeline.fit(sample, is_question).predict(sample).tolist() == is_question
    found.append(pipeline.set_output(transform=frames)[0].transform(sample))
    for vectors in found:
        np.testing.assert_allclose(vectors.toarray(), expected.toarray(), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "trees", "message"),
    [
        ({"min_df": 3}, [SENTENCE], "at least 3 and at most 1 of the 1 tree; lower min_df"),
        ({"min_df": 1.5}, [SENTENCE], "min_df must be"),
        ({"max_df": True}, [SENTENCE], "max_df must be"),
        ({"max_features": 0}, [SENTENCE], "max_features must be"),
        ({"norm": "l1"}, [SENTENCE], "norm must be"),
        ({"detail": 0}, [SENTENCE], "detail must be"),
        ({"threads": 0}, [SENTENCE], "threads must be"),
        ({}, [], "no fragments in the 0 trees"),
        ({}, SENTENCE, "not a single tree"),
        ({}, ["The chef cooks."], "tree 0, line 1: text outside any tree"),
    ],
)
def test_a_mistake_is_named(settings, trees, message):
    with pytest.raises(dtk.InputError, match=message):
        FragmentVectorizer(**settings).fit(trees)

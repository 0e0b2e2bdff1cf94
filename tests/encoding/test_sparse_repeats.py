"""`binary` and `sublinear_tf`, against enumerated fragments and scikit-learn."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import dtk
from dtk.sklearn import FragmentVectorizer
from tests import fragments
from tests.encoding.test_sparse import DECAYS, named, weights_by_brackets
from tests.support import KERNELS, SAMPLE, like_parts, trees


def sublinear(weights):
    return max(weights) * (1 + math.log(sum(weights) / max(weights)))


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=60)
@given(tree=trees(max_leaves=8), decay=DECAYS, detail=st.integers(1, 6))
def test_a_binary_vector_has_each_fragment_once(kernel, tree, decay, detail):
    """Fragments that share one of its few columns are still counted apart."""
    encoder = dtk.SparseEncoder(7, decay, kernel, dtype="float64", detail=detail, binary=True)
    expected = named(fragments.listed(tree, kernel, decay, detail, total=max))
    assert weights_by_brackets(encoder, tree) == pytest.approx(expected, rel=1e-8)
    vector = np.zeros(7)
    for fragment in encoder.fragments(tree):
        vector[fragment.column] += fragment.sign * fragment.weight
    np.testing.assert_allclose(encoder.encode(tree).toarray(), vector, atol=1e-12)
    assert dtk.heat(encoder, tree, np.arange(7.0)).total == pytest.approx(vector @ np.arange(7))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("keyword", "total"), [("binary", max), ("sublinear_tf", sublinear)])
@settings(max_examples=40)
@given(tree=trees(max_leaves=8), decay=DECAYS)
def test_the_vectorizers_weights_are_those_of_the_definition(kernel, keyword, total, tree, decay):
    plain = {"use_idf": False, "norm": None, "dtype": "float64", keyword: True}
    found = FragmentVectorizer(decay=decay, kernel=kernel, **plain).fit_transform([tree]).data
    expected = fragments.listed(tree, kernel, decay, 6, total=total).values()
    assert sorted(found) == pytest.approx(sorted(expected), rel=1e-8)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("sublinear_tf", [False, True])
def test_complete_subtrees_at_decay_one_are_scikit_learns_terms(sample, binary, sublinear_tf):
    def subtrees(tree):
        below = [text for child in tree.children for text in subtrees(child)]
        return [str(tree), *below] if tree.children else []

    keywords, wordless = {"binary": binary, "sublinear_tf": sublinear_tf}, {"drop_words": True}
    rows = [[sample[i], sample[i + 1], sample[i]] for i in range(50)]
    ours = FragmentVectorizer(decay=1, kernel="subtree", dtype="float64", **keywords)
    theirs = TfidfVectorizer(analyzer=list, **keywords)
    terms = [[x for tree in dtk.read(row, **wordless) for x in subtrees(tree)] for row in rows]
    found, expected = ours.fit_transform(dtk.read(rows, **wordless)), theirs.fit_transform(terms)
    np.testing.assert_allclose(found.toarray(), expected.toarray(), rtol=1e-12)


def test_heat_is_spread_over_a_fragments_places():
    encoder, tree = dtk.SparseEncoder(binary=True, kernel="subtree"), [["(A a)", "(A a)"]]
    direction = encoder.encode("(A a)").toarray()
    assert dtk.heat(encoder, dtk.read(tree)[0], direction).scores == pytest.approx([0.2] * 4)


def test_like_parts_are_no_flaw_of_a_binary_vector():
    encoder = dtk.SparseEncoder(kernel="partial-tree", normalize=True, binary=True)
    assert np.linalg.norm(encoder.encode(like_parts(40)).data) == pytest.approx(1)


def test_the_command_writes_binary_vectors_and_records_that(run, sample):
    assert run("encode", SAMPLE, "-o", "x.npz", "--binary")[0] == 0
    stored, encoder = dtk.load("x.npz"), dtk.SparseEncoder(binary=True)
    assert stored.encoder == encoder
    assert (stored.vectors != encoder.encode(sample)).nnz == 0
    assert "--binary is for" in run("encode", SAMPLE, "-o", "x.npy", "--binary")[2]


def test_the_keywords_must_be_flags(sample):
    with pytest.raises(dtk.InputError, match=r"^binary must be"):
        dtk.SparseEncoder(binary="yes")
    with pytest.raises(dtk.InputError, match=r"^sublinear_tf must be"):
        FragmentVectorizer(sublinear_tf="no").fit(sample)

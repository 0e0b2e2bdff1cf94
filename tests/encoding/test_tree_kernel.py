"""dtk.tree_kernel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

import dtk
from tests.fragments import counted_kernel
from tests.support import KERNELS, SENTENCE, trees


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=60)
@given(
    some=st.lists(trees(st.sampled_from("AB")), min_size=2, max_size=4),
    decay=st.sampled_from([1e-9, 0.4, 1.0]),
)
def test_it_equals_counting_shared_fragments(kernel, some, decay):
    expected = np.array([[counted_kernel(a, b, kernel, decay) for b in some] for a in some])
    norms = np.sqrt(expected.diagonal())
    for normalize, right in ((False, expected), (True, expected / np.outer(norms, norms))):
        square = dtk.tree_kernel(some, None, decay, kernel, normalize)
        np.testing.assert_allclose(square, right, rtol=1e-12)
        oblong = dtk.tree_kernel(some[:1], some[1:], decay, kernel, normalize)
        np.testing.assert_allclose(oblong, right[:1, 1:], rtol=1e-12)


def test_a_single_tree_has_no_axis(sample):
    assert dtk.tree_kernel(SENTENCE).shape == ()
    assert dtk.tree_kernel(SENTENCE, sample).shape == (len(sample),)
    assert dtk.tree_kernel(sample, SENTENCE).shape == (len(sample),)
    assert dtk.tree_kernel([], sample).shape == (0, len(sample))


def test_threads_and_symmetry_change_nothing(sample):
    many = list(sample) * 10
    square = dtk.tree_kernel(many, threads=3)
    np.testing.assert_array_equal(square, dtk.tree_kernel(many, threads=1))
    np.testing.assert_allclose(square, np.tile(dtk.tree_kernel(sample), (10, 10)), rtol=1e-14)
    np.testing.assert_allclose(square, dtk.tree_kernel(many, many), rtol=1e-14)


def test_a_tree_with_no_fragments_gives_zero():
    gram = dtk.tree_kernel(["(S)", "(())", SENTENCE], normalize=True)
    np.testing.assert_allclose(gram, np.diag([0, 0, 1]))


def test_a_deep_chain_matches_its_closed_form():
    depth = 100_000
    chain = "".join(f"(n{i} " for i in range(depth)) + "w" + ")" * depth
    # The node i levels above the word heads i fragments.
    assert dtk.tree_kernel(chain, decay=1) == depth * (depth + 1) / 2


def test_a_kernel_beyond_float64_is_an_error_that_normalize_avoids():
    def wide(last):
        return "(S" + "".join(f"(t{i} w)" for i in range(2000)) + f"(T {last}))"

    with pytest.raises(dtk.RangeError, match=r"tree 1 against tree 1.*1e602.*normalize=True"):
        dtk.tree_kernel([SENTENCE, wide("a")], decay=1)
    # Half of the root's 2^2001 fragments include the last word.
    assert dtk.tree_kernel(wide("a"), wide("b"), decay=1, normalize=True) == pytest.approx(0.5)
    with pytest.raises(dtk.RangeError, match="1e-796"):
        dtk.tree_kernel("(S" + " w" * 2000 + ")", kernel="kermit-2020")


@pytest.mark.parametrize("words", [None, {"the": [1, 0.3], "a": [0.9, 0.4], "baker": [-1, 2]}])
@pytest.mark.parametrize("decay", [1e-200, 0.4, 0.7, 1])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.filterwarnings("ignore:.*have a vector:dtk.InputWarning")
def test_equal_trees_score_exactly_one_and_none_score_more(sample, kernel, decay, words):
    settings = {"decay": decay, "kernel": kernel, "normalize": True, "word_vectors": words}
    huge = dtk.read([f"(S {' '.join(map(str, sample + sample))})"])
    trees, backwards = sample + huge, dtk.read(list(sample + huge)[::-1])
    for gram in (
        dtk.tree_kernel(trees, **settings),
        dtk.tree_kernel(trees, backwards, **settings)[:, ::-1],
        dtk.tree_kernel(trees + trees, **settings)[len(trees) :],
    ):
        assert (gram.diagonal() == 1).all()
        assert gram.max() == 1


def test_distances_suit_dbscan_and_scores_follow(sample):
    distances = 1 - dtk.tree_kernel(sample + sample, normalize=True)
    clusters = DBSCAN(1e-9, min_samples=2, metric="precomputed").fit_predict(distances)
    assert clusters.tolist() == [*range(60)] * 2
    assert (dtk.Index(sample).search(sample, k=1)[0] == 1).all()
    for tree in sample[:10]:
        found = dtk.compare({"a": [tree] * 7, "b": [tree] * 9})
        assert (found.similarity == 1).all()
        assert (found.diversity == 0).all()


@pytest.mark.parametrize(
    "reading",
    [
        {"drop_words": True},
        {"lowercase": True},
        {"hide_labels": True, "drop_words": True},
        {"strip_function_tags": True, "drop_traces": True},
        {"drop_labels": ["DT"]},
        {"combine": "join"},
    ],
    ids=str,
)
def test_label_options_equal_reading_with_them_first(reading):
    a = ["(S (NP-SBJ (DT The) (NN chef)) (VP (VB ran) (-NONE- *)))", ["(NP (NN a))", "(X (Y b))"]]
    b = ["(S (NP (DT the) (NN soup)) (VP (VB ran)))", "(S (NP (NN a)) (X (Y c)))"]
    read_a, read_b = dtk.read(a, **reading), dtk.read(b, **reading)
    expected = dtk.tree_kernel(read_a, read_b)
    assert not np.allclose(expected, dtk.tree_kernel(a, b))
    np.testing.assert_array_equal(dtk.tree_kernel(a, b, **reading), expected)
    np.testing.assert_array_equal(dtk.tree_kernel(a, **reading), dtk.tree_kernel(read_a))
    single = dtk.tree_kernel(a[0], dtk.read(b), **reading)
    np.testing.assert_array_equal(single, dtk.tree_kernel(read_a[0], read_b), strict=True)


def test_label_options_leave_a_treebank_as_it_is():
    texts = ["(root (nsubj (NOUN Owls)) (VERB nap))", "(root (nsubj (NOUN Cats)) (VERB doze))"]
    bank, reading = dtk.read(texts), {"dependencies": "words", "lowercase": True}
    settings = {"kernel": "partial-tree", "word_vectors": {"nap": [1, 0], "doze": [0.6, 0.8]}}
    expected = dtk.tree_kernel(dtk.read(texts, **reading), **settings)
    np.testing.assert_array_equal(dtk.tree_kernel(bank, **settings, **reading), expected)
    assert list(map(str, bank)) == texts


@pytest.mark.parametrize("keyword", ["drop_word", "format", "on_error"])
def test_a_keyword_that_changes_no_tree_is_refused(keyword):
    with pytest.raises(TypeError, match=f"unexpected keyword '{keyword}'"):
        dtk.tree_kernel(SENTENCE, **{keyword: True})

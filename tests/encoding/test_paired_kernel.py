"""dtk.tree_kernel with paired=True."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dtk
from tests.fragments import counted_kernel
from tests.support import KERNELS, SENTENCE, corpus, random_sentences, trees

SMALL = trees(st.sampled_from("AB"), max_leaves=4)
WORDS = {f"nn{i}": [1, i - 2] for i in range(5)}


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=20)
@given(pairs=st.lists(st.tuples(SMALL, SMALL), min_size=1, max_size=3))
def test_it_equals_counting_shared_fragments(kernel, pairs):
    a, b = map(list, zip(*pairs, strict=True))

    def counted(left, right):
        return np.array([counted_kernel(*x, kernel, 0.7) for x in zip(left, right, strict=True)])

    assert_allclose(dtk.tree_kernel(a, b, 0.7, kernel, paired=True), counted(a, b), rtol=1e-12)
    cosines = counted(a, b) / np.sqrt(counted(a, a) * counted(b, b))
    assert_allclose(dtk.tree_kernel(a, b, 0.7, kernel, True, paired=True), cosines, rtol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{}, {"normalize": True, "word_vectors": WORDS}, {"hide_words": "content", "combine": "join"}],
    ids=["plain", "word vectors", "label options"],
)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.filterwarnings("ignore:.*have a vector:dtk.InputWarning")
def test_it_is_the_diagonal_of_the_gram_matrix(kernel, options):
    """The rows fill several of the stretches that threads take, and some are empty or plural."""
    a, b = (random_sentences(900, random.Random(seed)) for seed in (0, 1))
    a[5], b[9], a[700] = "(())", "(S)", [a[1], a[2]]
    options = {"kernel": kernel, **options}
    found = dtk.tree_kernel(a, b, paired=True, threads=3, **options)
    parts = [dtk.tree_kernel(a[i : i + 90], b[i : i + 90], **options) for i in range(0, 900, 90)]
    assert_allclose(found, np.concatenate([gram.diagonal() for gram in parts]), rtol=1e-12)
    assert_array_equal(found, dtk.tree_kernel(a, b, paired=True, threads=1, **options))


def test_it_scores_more_rows_than_a_matrix_could_hold():
    rows = dtk.read(corpus(200_000))
    assert (dtk.tree_kernel(rows, rows, normalize=True, paired=True) == 1).all()


def test_without_b_each_row_meets_itself(sample):
    assert_allclose(dtk.tree_kernel(sample, paired=True), dtk.tree_kernel(sample).diagonal())


def test_shapes():
    assert dtk.tree_kernel(SENTENCE, SENTENCE, paired=True).shape == ()
    assert dtk.tree_kernel(SENTENCE, paired=True) == dtk.tree_kernel(SENTENCE)
    assert dtk.tree_kernel(SENTENCE, [SENTENCE], paired=True).shape == (1,)
    assert dtk.tree_kernel([], [], paired=True).shape == (0,)


@pytest.mark.parametrize("a", [SENTENCE, [SENTENCE]])
def test_unequal_lengths_are_refused(a, sample):
    with pytest.raises(dtk.InputError, match="a has 1 and b has 60"):
        dtk.tree_kernel(a, sample, paired=True)


def test_the_first_pair_beyond_float64_is_named():
    wide = "(S" + "".join(f"(t{i} w)" for i in range(2001)) + ")"
    rows = [SENTENCE] * 3000 + [wide] * 40
    with pytest.raises(dtk.RangeError, match=r"tree 3000 against tree 3000.*1e602.*normalize"):
        dtk.tree_kernel(rows, rows, decay=1, paired=True, threads=3)
    assert (dtk.tree_kernel(rows, rows, decay=1, normalize=True, paired=True) == 1).all()

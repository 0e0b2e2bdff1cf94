"""`tree_kernel(word_vectors=...)`, and the encoders that estimate it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from tests.fragments import smoothed_kernel
from tests.support import KERNELS, corpus

# "A" has a vector only where it is a word, "nil" has no direction, and "odd" has no vector.
VECTORS = {"cat": [3, 4, 0], "dog": [4, 3, 1], "not": [-3, -4, 1], "A": [0, 1, 1], "nil": [0, 0, 0]}
WORDS = st.builds(dtk.Tree, st.sampled_from([*VECTORS, "odd"]))


def inner(children):
    return st.builds(dtk.Tree, st.sampled_from("AB"), st.lists(children, min_size=1, max_size=2))


TREES = inner(st.recursive(WORDS, inner, max_leaves=3))


def marked(tree):
    """Each word that has a vector starts with a $."""
    has_vector = not tree.children and any(VECTORS.get(tree.label, ()))
    return dtk.Tree("$" * has_vector + tree.label, list(map(marked, tree.children)))


def similarity(x, y):
    if not (x.startswith("$") and y.startswith("$")):
        return x == y
    u, v = np.array(VECTORS[x[1:]]), np.array(VECTORS[y[1:]])
    return u @ v / np.sqrt((u @ u) * (v @ v))


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=40)
@given(some=st.lists(TREES, min_size=2, max_size=3))
def test_it_equals_matching_every_pair_of_fragments(kernel, some):
    expected = np.array(
        [
            [smoothed_kernel(marked(a), marked(b), kernel, 0.7, similarity) for b in some]
            for a in some
        ]
    )
    options = {"decay": 0.7, "kernel": kernel, "word_vectors": VECTORS}
    np.testing.assert_allclose(dtk.tree_kernel(some, **options), expected, atol=1e-12)
    cosines = expected / np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    oblong = dtk.tree_kernel(some[:1], some[1:], normalize=True, **options)
    np.testing.assert_allclose(oblong, cosines[:1, 1:], atol=1e-12)


@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
def test_orthogonal_words_give_the_plain_kernel_on_any_threads(kernel):
    trees = dtk.read(corpus(600).splitlines())
    words = sorted({word for tree in trees for word in tree.words})
    vectors = (words, 3 * np.eye(len(words)))  # more pairs than a thread remembers
    smoothed = dtk.tree_kernel(trees, kernel=kernel, word_vectors=vectors, threads=3)
    np.testing.assert_allclose(smoothed, dtk.tree_kernel(trees, kernel=kernel), rtol=1e-12)


def test_opposite_words_give_a_negative_kernel():
    opposites = {"up": [1, 2], "down": [-2, -4]}
    value = dtk.tree_kernel("(A up)", "(A down)", word_vectors=opposites)
    assert value == pytest.approx(-0.4)


@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
def test_an_encoder_with_word_vectors_estimates_it(sample, method, kernel):
    trees = sample[::2]
    words = sorted({word for tree in trees for word in tree.words})
    vectors = (words, np.random.default_rng(0).normal(0.7, size=(len(words), 20)))
    options = {"kernel": kernel, "decay": 0.3, "normalize": True}
    encoded = dtk.Encoder(8192, method=method, seed=1, word_vectors=vectors, **options).encode(
        trees
    )

    def error(exact):
        return np.sqrt(np.mean((encoded @ encoded.T - exact) ** 2) * 8192)

    assert error(dtk.tree_kernel(trees, word_vectors=vectors, **options)) < 1.5
    assert error(dtk.tree_kernel(trees, **options)) > 2

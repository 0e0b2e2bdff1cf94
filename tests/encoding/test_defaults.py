"""With no method named, a dense encoder picks a space in which its cosines are right."""

import ast
import pickle
from pathlib import Path

import numpy as np
import pytest

import dtk
from tests.support import ALLOWS_UNRELIABLE, SENTENCE, assert_close, flat


@pytest.mark.parametrize(
    ("settings", "method", "seed"),
    [
        ({}, "spectral", 0),
        ({"decay": 0.5, "kernel": "paper", "dim": 16, "seed": 3}, "spectral", 3),
        ({"decay": 0.51}, "convolution", 2**32),
        ({"decay": 0.8, "seed": 1}, "convolution", 1),
        ({"kernel": "subset-tree"}, "convolution", 2**32),
        ({"kernel": "partial-tree"}, "convolution", 2**32),
        ({"dim": 1000}, "convolution", 2**32),
        ({"method": "convolution"}, "convolution", 0),
        ({"method": "spectral", "decay": 0.8}, "spectral", 0),
    ],
)
def test_the_pick_shows_and_names_the_same_vectors(settings, method, seed):
    encoder = dtk.Encoder(**settings)
    assert f"method={method!r}, seed={seed}," in repr(encoder)
    named = dtk.Encoder(**settings | {"method": method, "seed": seed})
    assert encoder == named == pickle.loads(pickle.dumps(encoder))
    expected = named.encode([SENTENCE])
    assert np.array_equal(encoder.encode([SENTENCE]), expected)
    assert np.array_equal(dtk.sklearn.TreeVectorizer(**settings).transform([SENTENCE]), expected)


def test_the_trees_of_a_row_are_summed(sample):
    encoder, row = dtk.Encoder(), list(sample[:5])
    assert_close(encoder.encode([row])[0], encoder.encode(row).sum(axis=0), 1e-5)
    assert dtk.tree_kernel([row])[0, 0] == pytest.approx(dtk.tree_kernel(row).sum())


def assert_cosines_are_right(trees, decay):
    vectors = dtk.Encoder(decay=decay, normalize=True).encode(trees)
    exact = dtk.tree_kernel(trees, decay=decay, normalize=True)
    assert np.abs(vectors @ vectors.T - exact).max() < 0.15


# Only at the default decay is there never a warning.
each_decay = pytest.mark.parametrize("decay", [0.4, pytest.param(0.8, marks=ALLOWS_UNRELIABLE)])


@each_decay
def test_flat_nodes(decay):
    assert_cosines_are_right([flat(x, width) for width in range(10, 101, 5) for x in "ab"], decay)


@pytest.mark.slow
@each_decay
def test_python_modules(decay):
    files = sorted(Path(dtk.__file__).parent.glob("io/[a-z]*.py"))
    assert_cosines_are_right(dtk.read([ast.parse(file.read_bytes()) for file in files]), decay)


@each_decay
def test_sentences_and_texts_of_forty(data, decay):
    gum = dtk.read(data / "gum")
    assert_cosines_are_right(gum[::4], decay)
    assert_cosines_are_right(dtk.read([list(gum[i : i + 40]) for i in range(0, 4600, 200)]), decay)

"""Word vectors that the GPU projects, against those that the host does."""

from dataclasses import replace

import numpy as np
import pytest

import dtk
from dtk.io.reading import as_forest
from tests.cuda.test_encoding import TOLERANCE, assert_matches
from tests.support import SENTENCE, assert_close


def random_vectors(words, width):
    matrix = np.random.default_rng(width).normal(size=(words, width))
    return {f"w{i}": vector for i, vector in enumerate(matrix)}


def a_tree_for_each(words):
    return [f"(A {word})" for word in words]


def test_word_vectors(method, cupy):
    vectors = {"chef": [1, 2, 3], "the": [0, 1, -1]}
    expected = assert_matches([SENTENCE, "(A b)"], 64, method=method, word_vectors=vectors)
    encoder = dtk.Encoder(64, method=method, device="cuda", word_vectors=vectors)
    with cupy.cuda.Stream(non_blocking=True):
        out = encoder.encode([SENTENCE, "(A b)"], out=cupy.empty((2, 64), "float32"))
        assert np.array_equal(out.get(), expected)
    assert_matches(["(A b)"], 64, method=method, word_vectors=vectors)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("words", "width", "dim"), [(1, 1, 7), (6, 300, 65), (131, 5, 64), (5, 9, 1030), (40, 1, 2)]
)
def test_the_projections_are_the_hosts(cupy, words, width, dim, dtype):
    vectors = random_vectors(words, width)
    vectors |= {"huge": 1e37 * vectors["w0"], "tiny": 1e-37 * vectors["w0"], "zero": [0] * width}
    encoder = dtk.Encoder(
        dim, seed=words, dtype=dtype, device="cuda", word_vectors=vectors, method="convolution"
    )
    forest, _ = as_forest(a_tree_for_each([*vectors, "unknown"]))
    table, rows = encoder._word_table(forest, lambda count: cupy.empty((count, dim), dtype))
    expected, expected_rows = replace(encoder, device="cpu")._word_table(forest)
    assert np.array_equal(rows, expected_rows)
    assert_close(table.get(), expected, TOLERANCE[dtype] / 10)


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_word_with_no_direction_is_hashed(seed):
    """At dim 3 a quarter of the rows of signs are constant, and centring leaves nothing of them."""
    vectors = {f"w{i}": row for i, row in enumerate(np.eye(5, 4))}
    assert_matches(a_tree_for_each(vectors), 3, seed=seed, dtype="float64", word_vectors=vectors)


def test_only_the_words_own_numbers_are_sent(controls, cupy):
    vectors = random_vectors(8, 4)
    encoder = dtk.Encoder(4096, method="spectral", device="cuda", word_vectors=vectors)
    trees, out = a_tree_for_each(vectors), cupy.empty((8, 4096), "float32")
    encoder.encode(trees, out=out)
    before = controls.copied_bytes
    encoder.encode(trees, out=out)
    assert controls.copied_bytes - before < 4 * 4096


def test_a_small_budget_splits_the_words(monkeypatch):
    vectors = random_vectors(400, 3)
    trees = a_tree_for_each(vectors)
    whole = assert_matches(trees, 256, method="spectral", word_vectors=vectors)
    monkeypatch.setenv("DTK_CUDA_MB", "1")
    split = assert_matches(trees, 256, method="spectral", word_vectors=vectors)
    assert np.array_equal(whole, split)


def test_the_words_keep_to_the_budget(controls, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "1")
    vectors = random_vectors(1500, 3)
    controls.peak_bytes = before = controls.bytes
    encoder = dtk.Encoder(256, method="spectral", device="cuda", word_vectors=vectors)
    encoder.encode(a_tree_for_each(vectors))
    assert controls.peak_bytes - before <= 1 << 20

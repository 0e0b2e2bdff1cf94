"""How near the sparse encoder's defaults come to the exact kernel, on real treebanks."""

import numpy as np
import pytest
from scipy.sparse.linalg import norm

import dtk
from tests.support import KERNELS

CORPORA = {"gum": "gum", "ewt": "ud/en_ewt-ud-dev.conllu", "sst": "sst/dev.txt"}


def cosines(data, corpus, **settings):
    """The estimated and the exact ones among some 400 trees, and the vectors."""
    trees = dtk.read(data / CORPORA[corpus], hide_labels=corpus == "sst")
    trees = trees[:: len(trees) // 400]
    vectors = dtk.SparseEncoder(normalize=True, **settings).encode(trees)
    exact = dtk.tree_kernel(trees, normalize=True, **settings)
    return (vectors @ vectors.T).toarray(), exact, vectors


@pytest.mark.parametrize(
    ("corpus", "kernel", "decay", "most"),
    [
        *((corpus, "kermit", 0.4, 0.003) for corpus in CORPORA),
        *((corpus, kernel, 0.4, 0.005) for corpus in ("gum", "ewt") for kernel in KERNELS[1:]),
        ("gum", "kermit", 0.8, 0.005),
    ],
)
def test_the_error_of_the_cosine(data, corpus, kernel, decay, most):
    found, exact, _ = cosines(data, corpus, kernel=kernel, decay=decay)
    assert np.sqrt(np.mean((found - exact)[np.triu_indices(len(exact), 1)] ** 2)) <= most


def test_small_vectors_find_the_nearest_neighbours(data):
    found, exact, vectors = cosines(data, "gum")
    assert vectors.nnz <= 160 * len(exact)
    for matrix in (found, exact):
        np.fill_diagonal(matrix, -1)
    chosen = np.take_along_axis(exact, np.argsort(-found)[:, :10], axis=1)
    assert np.mean(chosen >= np.sort(exact)[:, [-10]] - 1e-12) >= 0.98


@pytest.mark.parametrize("decay", [0.2, 0.4, 0.6, 0.8, 1])
def test_every_norm_is_within_five_percent(data, decay):
    gum = dtk.read(data / "gum")
    joined = dtk.read([list(gum[start : start + 10]) for start in range(0, len(gum), 10)])
    for trees in (gum, joined):
        vectors = dtk.SparseEncoder(decay=decay, dtype="float64").encode(trees)
        exact = np.sqrt([dtk.tree_kernel(tree, decay=decay, threads=1) for tree in trees])
        np.testing.assert_allclose(norm(vectors, axis=1), exact, rtol=0.05)

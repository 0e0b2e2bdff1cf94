"""Dot products estimate the kernel as well as the docs say."""

import functools
import itertools

import numpy as np
import pytest

import dtk
from tests.support import KERNELS


def rms_error(trees, exact, **settings):
    vectors = dtk.Encoder(**settings).encode(trees).astype(float)
    errors = (vectors @ vectors.T - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    return np.sqrt(np.mean(errors[np.triu_indices(len(trees), 1)] ** 2))


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_error_on_the_sample_is_about_one_over_root_dim(sample, method, kernel):
    exact = dtk.tree_kernel(sample, decay=0.2, kernel=kernel)
    settings = {"dim": 2048, "decay": 0.2, "kernel": kernel, "method": method}
    errors = [rms_error(sample, exact, seed=seed, **settings) for seed in range(5)]
    assert np.median(errors) < 1.4 / np.sqrt(2048)


@pytest.mark.parametrize("decay", [0.2, 0.4])
@pytest.mark.parametrize("dim", [1024, 4000, 8192])
def test_the_error_on_real_trees_is_about_one_over_root_dim(data, method, dim, decay):
    trees = dtk.read(data / "gum")[::30]
    exact = dtk.tree_kernel(trees, decay=decay)
    errors = [
        rms_error(trees, exact, dim=dim, decay=decay, method=method, seed=s) for s in range(12)
    ]
    assert np.median(errors) <= 1.15 / np.sqrt(dim)
    assert max(errors) <= 2 / np.sqrt(dim)


@functools.cache
def shapes(nodes):
    """Every ordered tree of that many nodes, as a tuple of its children's shapes."""
    if nodes == 1:
        return [()]
    return [
        (first, *rest)
        for size in range(1, nodes)
        for first in shapes(size)
        for rest in shapes(nodes - size)
    ]


def labelled(shape, labels):
    return dtk.Tree(next(labels), [labelled(child, labels) for child in shape])


def lookalikes():
    """All shapes up to 6 nodes: with one label, with two, and with distinct ones in many orders."""
    for nodes in range(2, 7):
        orders = list(itertools.permutations("abcdef"[:nodes]))
        mixed = list(itertools.product("ab", repeat=nodes))
        for labels in {*orders[:: 1 if nodes < 5 else 37], *mixed[:: 1 if nodes < 6 else 7]}:
            yield from (labelled(shape, iter(labels)) for shape in shapes(nodes))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dim", [1024, 4000])
def test_spectral_fragments_of_the_same_labels_are_nearly_orthogonal(dim, seed):
    assert [len(shapes(n)) for n in range(1, 7)] == [1, 1, 2, 5, 14, 42]
    trees = list(set(lookalikes()))
    # Under "subtree" at decay 1, a tree's vector less its children's is its one whole fragment.
    encode = dtk.Encoder(dim, 1, "subtree", "spectral", seed).encode
    below = [[child for child in tree.children if child.children] for tree in trees]
    vectors = encode(trees) - np.array([encode(children).sum(axis=0) for children in below])
    cosines = vectors @ vectors.T
    np.testing.assert_allclose(cosines.diagonal(), 1, atol=1e-4)
    assert np.abs(cosines - np.eye(len(trees))).max() < 6 / np.sqrt(dim)

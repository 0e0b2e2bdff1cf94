"""Sparse partial-tree vectors that are too short get a warning. The exact kernel is the oracle."""

import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import norm

import dtk
from tests import support
from tests.support import SENTENCE, flat, like_parts


def lengths(trees, decay=0.4, gap=0.4, detail=6):
    """Each vector's length over its exact one, and the amount of each row that is reported."""
    trees, kernel = dtk.read(trees), {"kernel": "partial-tree", "decay": decay, "gap": gap}
    encoder = dtk.SparseEncoder(2**30, dtype="float64", detail=detail, **kernel)
    exact = np.sqrt([dtk.tree_kernel(tree, **kernel) for tree in trees])
    rows, _, unreliable = encoder._encode_forest(trees._forest)
    found = np.array([np.linalg.norm(rows[[row]].data) for row in range(len(trees))])
    return found / exact, {x.row: x.amount for x in unreliable}


def test_a_class_of_like_methods_gets_a_warning():
    body = "".join(f"        self.v{i} = compute(x, self.w)\n" for i in range(8))
    methods = "".join(f"    def get{i}(self, x):\n{body}" for i in range(20))
    trees = [SENTENCE, ast.parse(f"class A:\n{methods}")]
    for encoder in (dtk.SparseEncoder, dtk.priors.SparseDTK):
        with pytest.warns(dtk.InputWarning, match="1 tree with an unreliable.*like sib.*tree 1"):
            encoder(kernel="partial-tree").encode(trees)


@pytest.mark.parametrize(("decay", "gap"), [(0.4, 0.4), (0.8, 0.4), (0.4, 0.8)])
def test_the_rows_that_are_far_too_short_are_reported_and_no_others(decay, gap):
    trees = [like_parts(parts, size) for parts in (1, 2, 5, 10, 20) for size in (1, 3, 6, 12)]
    trees += [flat("a", width) for width in (5, 50, 150)]
    ratios, reported = lengths(trees, decay, gap)
    assert set(np.flatnonzero(ratios < 0.6)) <= set(reported) != set()
    for row, amount in reported.items():
        assert ratios[row] * (1 - 1e-6) <= amount < 0.5**0.5


@settings(max_examples=200)
@given(support.trees(st.sampled_from("AB"), max_leaves=40), st.sampled_from([0.7, 1]))
def test_the_bound_is_never_above_the_exact_length(tree, gap):
    (ratio,), reported = lengths([tree], 1, gap, detail=1)
    assert reported.get(0, np.inf) >= ratio * (1 - 1e-6)


@pytest.mark.parametrize("width", [30, 700])
def test_the_bound_is_nearly_exact_for_a_flat_node(width):
    """The wider one has children that are too far apart to be paired."""
    (ratio,), reported = lengths([f"(A{' b' * width})"], 0.4, 0.7)
    assert ratio * (1 - 1e-6) <= reported[0] <= ratio * 1.1


@pytest.mark.slow
def test_a_length_beyond_float64_is_still_judged():
    encoder = dtk.SparseEncoder(decay=1, gap=1, kernel="partial-tree", normalize=True)
    with pytest.warns(dtk.InputWarning, match="like siblings"):
        encoder.encode([f"(A{' (B c)' * 2000})"])
    chain = "(A " * 100_000 + "a" + ")" * 100_000
    assert norm(encoder.encode([chain, chain])) == pytest.approx(2**0.5)


def test_no_treebank_gets_the_warning(data):
    for path in ("gum", "ud/en_ewt-ud-dev.conllu"):
        ratios, reported = lengths(dtk.read(data / path)[::3])
        assert (ratios.min() > 0.95, reported) == (True, {})

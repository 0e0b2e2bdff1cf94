"""`dtk.heat` under a sparse encoder."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from tests.support import KERNELS, SENTENCE, trees

DIM = 97
DIRECTION = np.cos(np.arange(DIM))


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=60)
@given(tree=trees(max_leaves=8), detail=st.integers(1, 6), normalize=st.booleans())
def test_scores_are_sums_of_the_listed_shares(kernel, tree, detail, normalize):
    encoder = dtk.SparseEncoder(DIM, 0.5, kernel, 0, normalize, "float64", detail=detail)
    heat = dtk.heat(encoder, tree, DIRECTION)
    shares, expected = heat.fragments(10**6), np.zeros(len(heat.labels))
    for share in shares:
        expected[list(share.nodes)] += share.score
        labels = share.brackets.replace("(", " ").replace(")", " ").split()
        assert [heat.labels[node] for node in share.nodes] == labels
    np.testing.assert_allclose(heat.scores, expected, atol=1e-12)
    assert heat.total == pytest.approx(encoder.encode(tree) @ DIRECTION, abs=1e-12)
    for fragment in encoder.fragments(tree):
        total = sum(share.score for share in shares if share.brackets == fragment.brackets)
        assert total == pytest.approx(fragment.sign * fragment.weight * DIRECTION[fragment.column])


def test_another_trees_vector_heats_only_what_they_share():
    encoder = dtk.SparseEncoder()
    row = encoder.encode(["(NN chef)"])
    for direction in (encoder.encode("(NN chef)"), row, row.toarray()):
        heat = dtk.heat(encoder, SENTENCE, direction)
        assert [heat.labels[node] for node in np.flatnonzero(heat.scores)] == ["NN", "chef"]
        assert heat.fragments(1) == [("(NN chef)", pytest.approx(0.4), (4, 5))]
    assert isinstance(heat, dtk.Heat)
    assert "(NN chef)" in heat.to_html()
    assert json.loads(json.dumps(heat.to_dict())) == json.loads(
        json.dumps(pickle.loads(pickle.dumps(heat)).to_dict())
    )


def test_the_papers_rule_has_no_weights():
    encoder = dtk.SparseEncoder(normalize=True)
    direction = np.sign(encoder.encode("(A (B c))").toarray())
    heat = dtk.heat(encoder, "(A (B c))", direction, rule="paper")
    assert (heat.scores.tolist(), heat.total) == ([2, 3, 2], 3)


def test_huge_trees_and_trees_with_no_fragments():
    encoder = dtk.SparseEncoder(DIM, 1, normalize=True, dtype="float64")
    for tree in ("(A " * 100_000 + "w" + ")" * 100_000, f"(S {SENTENCE * 200})"):
        heat = dtk.heat(encoder, tree, DIRECTION)
        assert heat.total == pytest.approx(encoder.encode(tree) @ DIRECTION)
        assert len(heat.fragments(3)) == 3
    with pytest.raises(dtk.RangeError, match="default rule"):
        dtk.heat(encoder, f"(S {SENTENCE * 400})", DIRECTION, rule="paper")
    for tree, scores in {"(word)": [0], "(())": []}.items():
        heat = dtk.heat(encoder, tree, DIRECTION)
        assert (heat.scores.tolist(), heat.total, heat.fragments()) == (scores, 0, [])

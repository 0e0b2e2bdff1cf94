"""`dtk.heat` under a sparse encoder."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.apps.explain.fragments import Fragment
from dtk.apps.explain.heat import heat_of_shares
from dtk.encoding.sparse import occurrences_in
from dtk.io.reading import as_forest
from tests.support import KERNELS, SENTENCE, trees

DIM = 97
DIRECTION = np.cos(np.arange(DIM))


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=60)
@given(tree=trees(max_leaves=8), detail=st.integers(1, 6), normalize=st.booleans())
def test_scores_are_sums_of_the_listed_shares(kernel, tree, detail, normalize):
    encoder = dtk.SparseEncoder(DIM, 0.5, kernel, 0, normalize, "float64", detail=detail)
    heat = dtk.heat(encoder, tree, DIRECTION)
    assert heat.total == pytest.approx(encoder.encode(tree) @ DIRECTION, abs=1e-12)
    shares = heat.fragments(10**6)
    for share in shares:
        labels = share.brackets.replace("(", " ").replace(")", " ").split()
        assert [heat.labels[node] for node in share.nodes] == labels
    expected = {
        f.brackets: f.sign * f.weight * DIRECTION[f.column] for f in encoder.fragments(tree)
    }
    assert len(shares) == len(expected)
    assert {share.brackets: share.score for share in shares} == pytest.approx(expected)
    forest = as_forest(tree)[0]
    found, sizes = occurrences_in(encoder, forest), forest.nodes(0)[1]
    scores = np.zeros(len(heat.labels))
    for holder, node in zip(found.holders, found.held, strict=True):
        end = node + (sizes[node] if found.is_rest[holder] else 1)
        scores[node:end] += found.values[holder] * DIRECTION[found.columns[holder]]
    np.testing.assert_allclose(heat.scores, scores, atol=1e-12)


def test_a_models_shares_are_spread_over_their_places():
    encoder, forest = dtk.SparseEncoder(), as_forest("(S (A a) (B b) (A a) (B b))")[0]
    (key,) = occurrences_in(encoder, as_forest("(A a)")[0]).hashes.tolist()
    ngrams = [Fragment('"a b"', -0.25, (6, 8)), Fragment('"a b"', -0.25, (2, 4))]
    heat = heat_of_shares(encoder, forest, {key: 3.0}, ngrams)
    assert heat.fragments() == [("(A a)", 3, (1, 2)), ('"a b"', -0.5, (2, 4))]
    assert heat.scores.tolist() == [0, *[1.5, 1.25, 0, -0.25] * 2]
    assert heat.total == 2.5
    parts = {"syntax": 3, "ngrams": -0.5, "transformer": 0, "bias": 1}
    heat.prediction = {"label": "x", "probability": 0.9, "logit": 3.5, **parts}
    assert "syntax +3.00, ngrams -0.50, bias +1.00" in repr(heat)
    for tree in ("()", "(word)", SENTENCE):
        empty = heat_of_shares(encoder, as_forest(tree)[0], {}, [])
        assert (empty.total, empty.fragments(), empty.scores.any()) == (0, [], False)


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

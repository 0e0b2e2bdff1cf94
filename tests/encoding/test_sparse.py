"""`SparseEncoder` gives the right vectors and fragments."""

import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import dtk
from dtk.encoding import reference
from tests import fragments
from tests.support import KERNELS, SENTENCE, cases, trees

DECAYS = st.sampled_from([0.1, 0.4, 1.0])
LIFTED = {"dim": 2**30, "dtype": "float64", "detail": 32}


def weights_by_brackets(encoder, tree):
    """Words are put in brackets, as the oracle has them."""
    found = {re.sub(r" ([^ ()]+)", r" (\1)", x.brackets): x.weight for x in encoder.fragments(tree)}
    assert len(found) == len(encoder.fragments(tree))
    return found


def named(features):
    return {fragments.brackets(fragment): value for fragment, value in features.items() if value}


def is_within_detail_32(tree, kernel):
    return len(str(tree).split()) <= (11 if kernel == "partial-tree" else 30)


def assert_row(row, expected, tolerance=1e-12):
    found = dict(zip(row.indices.tolist(), row.data.tolist(), strict=True))
    slack = tolerance * max(map(abs, expected.values()))
    for column in {*found, *expected}:
        assert found.get(column, 0) == pytest.approx(expected.get(column, 0), abs=slack)


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=100)
@given(a=trees(), b=trees(), decay=DECAYS)
def test_with_floor_and_cap_lifted_it_is_the_kernel(kernel, a, b, decay):
    assume(is_within_detail_32(a, kernel) and is_within_detail_32(b, kernel))
    encoder = dtk.SparseEncoder(decay=decay, kernel=kernel, **LIFTED)
    expected = named(fragments.features(a, kernel, decay))
    assert weights_by_brackets(encoder, a) == pytest.approx(expected, rel=1e-12)
    rows = encoder.encode([a, b])
    dots = [rows[[0]].multiply(rows[[other]]).data.sum() for other in (0, 1)]
    assert dots == pytest.approx(dtk.tree_kernel(a, [a, b], decay, kernel), rel=1e-12)
    assert dots[1] == pytest.approx(fragments.counted_kernel(a, b, kernel, decay), rel=1e-12)


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=150)
@given(tree=trees(max_leaves=8), decay=DECAYS, detail=st.integers(1, 6), seed=st.integers(0, 9))
def test_it_lists_what_the_definition_does(kernel, tree, decay, detail, seed):
    encoder = dtk.SparseEncoder(1000, decay, kernel, seed, dtype="float64", detail=detail)
    expected = named(fragments.listed(tree, kernel, decay, detail))
    assert weights_by_brackets(encoder, tree) == pytest.approx(expected, rel=1e-8)
    by_reference = reference.encode_sparse(tree, 1000, decay, kernel, seed, detail)
    assert_row(encoder.encode(tree), by_reference, 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("tags", "detail"), [(1, 2), (7, 3), (8, 3), (8, 4), (11, 4), (11, 6)])
def test_the_cap_drops_whole_sizes_at_a_flat_node(kernel, tags, detail):
    tree = dtk.Tree.parse(f"(R (S {' '.join(f'(T{i} w)' for i in range(tags))}) (U (V w)))")
    encoder = dtk.SparseEncoder(kernel=kernel, dtype="float64", detail=detail)
    expected = named(fragments.listed(tree, kernel, 0.4, detail))
    assert weights_by_brackets(encoder, tree) == pytest.approx(expected, rel=1e-9)
    assert_row(encoder.encode(tree), reference.encode_sparse(tree, kernel=kernel, detail=detail))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "tags", "detail"),
    [("kermit", 12, 14), ("subset-tree", 13, 7), ("subset-tree", 12, 15)],
)
def test_the_nodes_above_a_capped_one_keep_their_weight(kernel, tags, detail):
    flat = f"(S {' '.join(f'(T{i} w)' for i in range(tags))})"
    for tree in map(dtk.Tree.parse, (f"(R {flat})", f"(R {flat} (U (V (W w))))")):
        encoder = dtk.SparseEncoder(decay=1, kernel=kernel, dtype="float64", detail=detail)
        found = weights_by_brackets(encoder, tree)
        assert found == pytest.approx(named(fragments.listed(tree, kernel, 1, detail)))
        squares = sum(weight**2 for weight in found.values())
        assert squares == pytest.approx(dtk.tree_kernel(tree, decay=1, kernel=kernel))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-7)])
@pytest.mark.parametrize("case", cases("golden-sparse.jsonl"))
def test_vectors_match_the_pinned_ones(case, dtype, tolerance):
    vector = dtk.SparseEncoder(**case["settings"], dtype=dtype).encode(case["tree"])
    assert (vector.dtype, vector.indices.tolist()) == (dtype, case["columns"])
    np.testing.assert_allclose(vector.data, case["values"], rtol=tolerance)


@pytest.mark.parametrize("dim", [2, 3, 129, 2**20, 2**30])
def test_the_result_is_a_canonical_csr_array(sample, dim):
    rows = dtk.SparseEncoder(dim).encode(sample)
    assert (type(rows), rows.shape, rows.dtype) == (csr_array, (60, dim), "float32")
    unmarked = csr_array((rows.data, rows.indices, rows.indptr), rows.shape)
    unmarked.check_format()
    assert unmarked.has_canonical_format
    assert rows.data.all()
    assert rows.indices.dtype == np.int32  # as liblinear needs


@pytest.mark.parametrize("normalize", [False, True])
def test_the_fragments_add_up_to_the_vector(normalize):
    encoder = dtk.SparseEncoder(50, normalize=normalize, dtype="float64")
    found, vector = encoder.fragments(SENTENCE), np.zeros(50)
    for fragment in found:
        vector[fragment.column] += fragment.sign * fragment.weight
    np.testing.assert_allclose(vector, encoder.encode(SENTENCE).toarray(), atol=1e-14)
    assert [x.weight for x in found] == sorted((x.weight for x in found), reverse=True)
    assert {"(NP (DT) (NN chef))", SENTENCE} <= {x.brackets for x in found}


def test_shapes_and_rows_with_no_fragments():
    encoder = dtk.SparseEncoder(64, normalize=True)
    assert encoder.encode(SENTENCE).shape == (64,)
    assert encoder.encode([]).shape == (0, 64)
    with pytest.warns(dtk.InputWarning, match="2 trees with no fragments.*tree 1"):
        rows = encoder.encode([SENTENCE, "(())", "(word)"])
    assert rows.indptr.tolist() == [0, *[rows.nnz] * 3]
    with pytest.warns(dtk.InputWarning, match="no fragments"):
        assert encoder.fragments("(word)") == []
    with pytest.raises(dtk.InputError, match="one tree"):
        encoder.fragments([SENTENCE])


def test_the_dense_encoder_points_to_this_one():
    with pytest.raises(dtk.InputError, match=r"dtk\.SparseEncoder"):
        dtk.Encoder(method="sparse")


def test_a_summed_example_is_the_sum_of_its_trees(sample):
    encoder, some = dtk.SparseEncoder(4096, dtype="float64"), list(sample[:3])
    summed = encoder.encode(dtk.read([some], combine="sum")).toarray()[0]
    np.testing.assert_allclose(summed, encoder.encode(some).sum(axis=0), atol=1e-14)


@pytest.mark.parametrize(
    "setting",
    [
        {"dim": 1},
        {"dim": 2**30 + 1},
        {"decay": 0},
        {"kernel": "x"},
        {"seed": -1},
        {"normalize": "yes"},
        {"dtype": "float16"},
        {"threads": 0},
        {"detail": 0},
        {"detail": 33},
        {"detail": 6.0},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(dtk.InputError, match=f"^{next(iter(setting))} must be"):
        dtk.SparseEncoder(**setting)

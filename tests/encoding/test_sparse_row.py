"""A single tree's sparse vector skips SciPy's constructor, and is like one that went through it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import dtk
from tests.support import KERNELS, SENTENCE


def assert_same_state(row, expected):
    assert type(row) is type(expected)
    assert vars(row).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        assert type(vars(row)[name]) is type(value)
        assert_array_equal(vars(row)[name], value, strict=True)


def built_by_scipy(encoder, tree):
    rows = encoder.encode([tree])
    row = csr_array((rows.data, rows.indices, rows.indptr), shape=(encoder.dim,))
    assert row.has_canonical_format
    return row


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dim", [2, 2**20, 2**30])
def test_it_has_the_state_that_scipy_gives(kernel, dtype, dim):
    encoder = dtk.SparseEncoder(dim, kernel=kernel, dtype=dtype)
    row, expected = encoder.encode(SENTENCE), built_by_scipy(encoder, SENTENCE)
    assert_same_state(row, expected)
    assert_same_state(pickle.loads(pickle.dumps(row)), expected)
    row.check_format(full_check=True)


def test_an_empty_one_warns_and_has_that_state_too():
    encoder = dtk.SparseEncoder()
    with pytest.warns(dtk.InputWarning, match="no fragments"):
        row = encoder.encode("()")
    with pytest.warns(dtk.InputWarning, match="no fragments"):
        assert_same_state(row, built_by_scipy(encoder, "()"))


def test_it_computes_as_its_dense_copy_does():
    encoder = dtk.SparseEncoder(64, dtype="float64")
    row, dense = encoder.encode(SENTENCE), encoder.encode([SENTENCE]).toarray()[0]
    assert_array_equal((row + 2 * row).toarray(), dense + 2 * dense)
    assert_array_equal(row[5:40].toarray(), dense[5:40])
    assert_array_equal(row.reshape(8, 8).toarray(), dense.reshape(8, 8))
    assert_array_equal(row @ np.eye(64), dense)
    assert row @ row == pytest.approx(dense @ dense)


def test_changing_one_changes_no_other():
    encoder = dtk.SparseEncoder(64)
    changed = encoder.encode(SENTENCE)
    changed *= 0
    changed.eliminate_zeros()
    changed.resize((8,))
    changed.has_canonical_format = False
    assert_same_state(encoder.encode(SENTENCE), built_by_scipy(encoder, SENTENCE))

"""The sparse prior, against the exact kernel and scikit-learn's IDF, alone and joined."""

import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

import dtk
from dtk import priors
from tests.priors.test_priors import TREES, VECTORS


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "partial-tree", "gap": 0.7, "decay": 0.3}], ids=["default", "gap"]
)
def test_its_dot_products_are_the_normalised_kernel(settings):
    rows = priors.SparseDTK(detail=12, **settings).encode(TREES)
    assert (type(rows), rows.shape, rows.dtype) == (csr_array, (len(TREES), 2**20), np.float32)
    expected = dtk.tree_kernel(TREES, normalize=True, **settings)
    np.testing.assert_allclose((rows @ rows.T).toarray(), expected, atol=3e-3)


def test_idf_is_scikit_learns_and_counts_only_the_trees_it_was_given():
    plain = priors.SparseDTK(dim=4096, seed=3).encode(TREES)
    counted = csr_array(plain[:3].toarray())
    expected = TfidfTransformer().fit(counted).transform(csr_array(plain.toarray())).toarray()
    prior = priors.SparseDTK(dim=4096, seed=3, idf_from=TREES[:3])
    np.testing.assert_allclose(prior.encode(TREES).toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(prior.encode(TREES[4]).toarray(), expected[4], atol=1e-6)


@pytest.mark.parametrize("idf_from", [None, TREES])
def test_an_empty_sentence_gives_zeros_and_a_bare_word_a_warning_too(idf_from):
    prior = priors.SparseDTK(idf_from=idf_from)
    assert np.diff(prior.encode(["", TREES[1], "()", []]).indptr).nonzero()[0].tolist() == [1]
    assert prior.encode([]).shape == (0, 2**20)
    with pytest.warns(dtk.InputWarning, match="tree 1"):
        assert prior.encode(["", "(soup)"]).nnz == 0


def test_it_is_a_module_whose_call_gives_a_sparse_tensor():
    prior = priors.SparseDTK(dim=512, idf_from=TREES)
    assert not list(prior.parameters())
    for twin in (copy.deepcopy(prior), pickle.loads(pickle.dumps(prior))):
        for given in (TREES, TREES[0]):
            assert twin(given).layout == torch.sparse_coo
            assert np.array_equal(twin(given).to_dense(), prior.encode(given).toarray())
    assert prior.double()(TREES).dtype == torch.float64
    assert prior.encode(TREES).dtype == np.float64


def test_a_concatenation_with_a_sparse_part_is_sparse():
    sparse, dense = priors.SparseDTK(), priors.BOREP(VECTORS, 16)
    inner = priors.Concatenation(sparse, dense, weights=[3, 0.5])
    joined = priors.Concatenation(dense, inner)
    assert (joined.dim, joined.is_sparse, joined.needs_trees) == (2**20 + 32, True, True)
    rows = joined.encode(TREES)
    assert np.array_equal(rows[:, :16].toarray(), dense.encode(TREES))
    assert (rows[:, 16:-16] != 3 * sparse.encode(TREES)).nnz == 0
    assert np.array_equal(rows[:, -16:].toarray(), 0.5 * dense.encode(TREES))
    assert np.array_equal(joined(TREES).values(), rows.data)
    assert joined.encode(TREES[0]).shape == (joined.dim,)


def test_the_batcher_gives_senteval_the_dense_arrays_that_it_needs():
    prior = priors.SparseDTK(dim=256)
    vectors = priors.batcher(prior, trees=TREES)({}, [["a", "chef"], [], ["the", "soup"]])
    assert np.array_equal(vectors, prior.encode([TREES[4], "", TREES[3]]).toarray())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: priors.SparseDTK(gap=0.7), "gap is for the kernel partial-tree"),
        (lambda: priors.SparseDTK().encode(["the soup"]), "sentence 0 is text"),
        (lambda: priors.SparseDTK(idf_from=[TREES[0], "a soup"]), "idf_from.* sentence 1 is text"),
        (lambda: priors.SparseDTK(idf_from=[]), "idf_from holds no tree"),
        (lambda: priors.batcher(priors.SparseDTK(), trees=TREES), "1,048,576 is too wide"),
        (lambda: priors.Concatenation(priors.SparseDTK(), weights=[1e40]).encode(TREES), "overfl"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(dtk.InputError, match=message):
        call()


def test_a_state_dict_holds_the_idf(tmp_path):
    fitted, other = priors.SparseDTK(idf_from=TREES[:3]), priors.SparseDTK()
    torch.save(fitted.state_dict(), tmp_path / "state")
    assert (fitted.encode(TREES) != other.encode(TREES)).nnz > 0
    other.load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    assert (fitted.encode(TREES) != other.encode(TREES)).nnz == 0

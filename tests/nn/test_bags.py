"""Sparse vectors under torch.nn.EmbeddingBag."""

import numpy as np
import pytest
import torch

import dtk

DIM = 512


@pytest.fixture
def vectors(sample):
    with pytest.warns(dtk.InputWarning):
        return dtk.SparseEncoder(DIM).encode(["(())", *sample, "(())"])


def test_a_bag_multiplies_the_vectors_by_its_weight(vectors):
    layer = torch.nn.EmbeddingBag(DIM, 3, mode="sum")
    out = layer(*dtk.nn.bags(vectors))
    np.testing.assert_allclose(out.detach(), vectors @ layer.weight.detach().numpy(), atol=1e-5)
    out.sum().backward()
    np.testing.assert_allclose(layer.weight.grad[:, 0], vectors.sum(axis=0), atol=1e-5)
    for same in (vectors[1], vectors[[1]].tocoo()):
        torch.testing.assert_close(layer(*dtk.nn.bags(same)), out[1:2])
    in_float64 = layer.double()(**dtk.nn.bags(vectors).to(torch.float64)._asdict())
    torch.testing.assert_close(in_float64.float(), out)


def test_a_loader_collates_rows_into_bags(vectors):
    examples = list(zip(vectors, range(62), strict=True))
    for batch, rows in torch.utils.data.DataLoader(examples, 25, True, collate_fn=dtk.nn.collate):
        torch.testing.assert_close(batch, dtk.nn.bags(vectors[rows.numpy()]))


def test_what_is_not_sparse_rows_is_refused(vectors):
    with pytest.raises(dtk.InputError, match="must be one row"):
        dtk.nn.collate([vectors[:2], vectors[2:4]])
    with pytest.raises(dtk.InputError, match=r"SciPy sparse array.*not ndarray"):
        dtk.nn.bags(np.ones((2, 2)))

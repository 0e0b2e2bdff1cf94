"""Sparse features and the classifiers on them, against dense arithmetic, scikit-learn and torch."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import TfidfTransformer

from dtk.apps.senteval import logistic, mlp, protocol
from dtk.apps.senteval.logistic import Logistic
from dtk.apps.senteval.mlp import SparseLayer
from dtk.apps.senteval.protocol import Features, sparse_features
from tests.senteval.test_protocol import splits_of, theirs


def mostly_zeros(rows, width, share=0.2):
    random = np.random.RandomState(0)
    return np.float32(random.randn(rows, width) + 1) * (random.rand(rows, width) < share)


def without_dense_columns(rows):
    return Features(torch.empty(len(rows), 0), csr_array(rows))


@pytest.mark.parametrize("uses_idf", [False, True])
def test_pair_features_are_weighted_and_scaled_by_the_trained_rows_alone(uses_idf):
    vectors, pairs = mostly_zeros(6, 30, share=0.5), [[0, 1], [2, 1], [3, 4], [2, 0], [5, 3]]
    trained = np.array([True, True, False, True])  # these hold sentences 0, 1 and 2
    ours = sparse_features([(csr_array(vectors), uses_idf)], np.array(pairs), trained, 2)
    if uses_idf:
        vectors = TfidfTransformer().fit(vectors[:3]).transform(vectors).toarray()
    plain = np.array(
        [[*abs(vectors[u] - vectors[v]), *(vectors[u] * vectors[v])] for u, v in pairs]
    )
    plain /= np.sqrt(2 * plain[[0, 1, 3]].var(axis=0).sum())
    np.testing.assert_allclose(ours.toarray(), plain, atol=1e-5)


@pytest.mark.parametrize(("classes", "dense_columns"), [(2, 0), (4, 0), (3, 10)])
def test_each_fit_has_scikit_learns_probabilities(classes, dense_columns, monkeypatch):
    monkeypatch.setattr(logistic, "_SPARSE_RANK", 16)
    random = np.random.RandomState(1)
    sparse, dense = mostly_zeros(120, 200) / 9, np.float32(random.randn(120, dense_columns) / 4)
    x = np.hstack([dense, sparse]).astype(np.float64)
    y = (x @ random.randn(x.shape[1], classes)).argmax(axis=1)[:100]
    features = Features(torch.tensor(dense), csr_array(sparse))
    ours, space = Logistic(features, torch.tensor(y), classes), logistic.ByRows(*features, 100)
    masks, penalties = random.rand(3, 100) < 0.8, [10, 0.3, 0.01]
    start = torch.zeros(3, 1 if classes == 2 else classes, len(space.axes) + 1)
    weights = ours.fit(torch.tensor(masks), torch.tensor(penalties), start, 1e-5)
    logits = space.logits(weights, of_all=True)
    chances = logits.sigmoid() if classes == 2 else logits.softmax(dim=1)
    for fit, mask, penalty in zip(chances, masks, penalties, strict=True):
        expected = theirs(x[:100][mask], y[mask], penalty).predict_proba(x)
        np.testing.assert_allclose(fit.T, expected[:, -len(fit) :], atol=0.01)


@pytest.mark.parametrize("value", [0, 1])
def test_equal_rows_give_the_most_common_label(value):
    features = without_dense_columns(np.full((6, 3), value, np.float32))
    classifier = Logistic(features, torch.tensor([0, 2, 2, 2, 0, 2]), 3)
    predicted = classifier.predict(torch.ones(1, 6, dtype=torch.bool), torch.tensor([1e-4]), False)
    assert predicted.tolist() == [[2] * 6]


def test_the_sparse_layer_learns_as_torchs_sparse_adam():
    rows, decays = torch.tensor(mostly_zeros(12, 20)), torch.tensor([0.1, 0.001])
    wanted = torch.tensor(np.random.RandomState(1).randn(2, 3, 12)).float()
    layer = SparseLayer(csr_array(rows.numpy()), 3, decays)
    weights = torch.zeros(20, 2, 3, requires_grad=True)
    optimizer = torch.optim.SparseAdam([weights])
    for batch in torch.arange(12).repeat(3).split(4):
        (layer.sums(batch) - wanted[..., batch]).square().sum().backward()
        layer.step()
        sums = torch.einsum("rc,cnh->nhr", rows[batch], weights)
        (gradient,) = torch.autograd.grad((sums - wanted[..., batch]).square().sum(), weights)
        is_used = rows[batch].any(dim=0)[:, None, None]
        weights.grad = (is_used * (gradient + decays[:, None] * weights.detach())).to_sparse(1)
        optimizer.step()
    expected = torch.einsum("rc,cnh->nhr", rows, weights)
    torch.testing.assert_close(layer.sums(torch.arange(12)), expected, atol=1e-6, rtol=1e-4)


@pytest.mark.slow
def test_the_mlp_learns_what_no_line_can(monkeypatch):
    monkeypatch.setattr(mlp.MLP, "penalties", (1e-5,))
    bits = np.random.RandomState(0).randint(2, size=(300, 2))
    marks = np.float32(np.hstack([bits, 1 - bits]).repeat(50, axis=1)) / 7
    rows = hstack([csr_array(marks), csr_array(mostly_zeros(300, 500, 0.01) / 9)], format="csr")
    features, y = Features(torch.empty(300, 0), rows), torch.tensor(bits.sum(axis=1) % 2)
    trials = protocol.make_trials(y.numpy(), splits_of(200, 50, 50), 3, 0)
    assert protocol.evaluate(mlp.MLP(features, y[:200], 2, 20, 0), y, trials).accuracy > 95

"""`dtk.heat` on a trained TreeEncoder, against the recursion in plain torch."""

import dataclasses
import itertools
import pickle

import numpy as np
import pytest
import torch

import dtk
from tests import plain_torch
from tests.support import BINDINGS, KERNELS

TREE = dtk.Tree.parse("(S (NP (D a) (N a)) (NP (D a) (N S)))")
DIM = 32
DIRECTION = torch.randn(DIM, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def trained_layer(**settings):
    torch.manual_seed(1)
    encoder = dtk.Encoder(DIM, dtype="float64", **settings)
    layer = dtk.nn.TreeEncoder(encoder, learn_labels=["S", "D"], learn_decay=True)
    with torch.no_grad():
        layer.label_vectors.normal_(std=DIM**-0.5)
        layer.decay_logit.fill_(0.5)
    return layer


def expected_scores(layer, words):
    """A fragment is linear in each of its nodes' vectors, so a node's score is a derivative."""
    learned = plain_torch.learned_vectors(layer, layer.label_vectors.detach())
    words, vectors = iter(() if words is None else words), {}
    numbers, binding = itertools.count(), BINDINGS[layer.encoder.method](DIM, 0)

    def numbered(node):
        hashed = torch.from_numpy(binding.label(node.label))
        own, name = learned.get(node.label, hashed), f"n{next(numbers)}"
        vectors[name] = (own if node.children else next(words, own)).clone().requires_grad_()
        return dtk.Tree(name, list(map(numbered, node.children)))

    plain = dataclasses.replace(layer.encoder, normalize=False)
    (vector,) = plain_torch.encode(plain, [numbered(TREE)], vectors, decay=layer.decay)
    total = vector @ DIRECTION / (vector.detach().norm() if layer.encoder.normalize else 1)
    gradients = torch.autograd.grad(total, [*vectors.values()], materialize_grads=True)
    return [(x @ gradient).item() for x, gradient in zip(vectors.values(), gradients, strict=True)]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("has_words", [False, True])
def test_the_scores_are_those_of_what_was_learned(method, kernel, has_words):
    layer = trained_layer(method=method, kernel=kernel, normalize=has_words)
    words = torch.randn(4, DIM, dtype=torch.float64) / DIM**0.5 if has_words else None
    heat = dtk.heat(layer, TREE, DIRECTION, words=words)
    np.testing.assert_allclose(heat.scores, expected_scores(layer, words), atol=1e-9)
    total = (layer(TREE, words) @ DIRECTION).item()
    assert heat.total == pytest.approx(total)
    fragments = heat.fragments(top=10**4, candidates=10**4)
    assert sum(fragment.score for fragment in fragments) == pytest.approx(total)


def test_a_heat_tree_is_not_changed_by_later_training():
    layer, words = trained_layer().float(), torch.randn(1, 4, DIM, requires_grad=True)
    heat = dtk.heat(layer, TREE, DIRECTION, words=words)
    before = heat.to_html()
    with torch.no_grad():
        layer.label_vectors.zero_()
        words.zero_()
    assert heat.to_html() == pickle.loads(pickle.dumps(heat)).to_html() == before


def test_words_must_fit():
    with pytest.raises(dtk.InputError, match="a vector for each word"):
        dtk.heat(trained_layer(), TREE, DIRECTION, words=torch.ones(5, DIM))
    with pytest.raises(dtk.InputError, match="inf or NaN"):
        dtk.heat(trained_layer(), TREE, DIRECTION, words=torch.full((4, DIM), torch.nan))
    with pytest.raises(dtk.InputError, match=r"words is for a dtk\.nn\.TreeEncoder"):
        dtk.heat(dtk.Encoder(DIM), TREE, DIRECTION, words=torch.ones(4, DIM))

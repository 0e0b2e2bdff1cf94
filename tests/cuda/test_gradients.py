"""The torch layer and op on the GPU, against the CPU back end."""

import math

import pytest

import dtk
from dtk.base import core
from tests.support import KERNELS, SENTENCE, assert_close, corpus

TREES = ["(S (A a) b (A a) (B (A S) (C c d)))", "(A a)", SENTENCE, SENTENCE]


@pytest.fixture
def compare(on_gpu):
    import torch

    def compare(encoder, trees, with_words=False, tolerance=1e-5, **options):
        torch.manual_seed(0)
        options = {"learn_labels": ["A", "S", "a", "NP", "NN"], "learn_decay": True} | options
        layer = dtk.nn.TreeEncoder(encoder, **options)
        count = sum(not token.startswith("(") for token in " ".join(trees).split())
        words = torch.randn(count, encoder.dim).div(encoder.dim**0.5).requires_grad_()
        direction = torch.randn(len(trees), encoder.dim)

        def run(layer, words, direction):
            given = [words] if with_words else []
            out = layer(trees, *given)
            inputs = [*layer.parameters(), *given]
            return out, *(torch.autograd.grad(out, inputs, direction.to(out)) if inputs else ())

        with on_gpu() as move:
            actual = run(*map(move, (layer, words, direction)))
        expected = run(layer.double(), words, direction)
        for a, b in zip(actual, expected, strict=True):
            # The decay's gradient is one sum of terms of either sign, each about this large.
            size = b.norm() if b.ndim else max(b.abs(), expected[0].norm())
            assert (a.cpu() - b).norm() <= tolerance * size

    return compare


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("with_words", [False, True])
def test_every_kernel(compare, method, kernel, normalize, with_words):
    dim = {"convolution": 45, "spectral": 48}[method]
    compare(dtk.Encoder(dim, 0.5, kernel, method, normalize=normalize), TREES, with_words)


def test_float64_and_several_tiles(compare, method):
    compare(dtk.Encoder(1040, method=method, dtype="float64", seed=2), TREES[:2], tolerance=1e-12)


@pytest.mark.parametrize("wanted", ["labels", "decay", "words", "nothing"])
def test_each_gradient_alone(compare, method, wanted):
    options = {"learn_labels": ["A", "b"] * (wanted == "labels"), "learn_decay": wanted == "decay"}
    compare(dtk.Encoder(32, kernel="paper", method=method), TREES, wanted == "words", **options)


@pytest.mark.parametrize("trees", [TREES, ["(A unknown)"]])
def test_with_word_vectors(compare, method, trees):
    vectors = {"a": [1, 2], "the": [2, 1], "b": [0, 0]}
    compare(dtk.Encoder(32, method=method, word_vectors=vectors), trees)


def test_the_layer_projects_no_word_on_the_host(on_gpu, monkeypatch):
    encoder = dtk.Encoder(32, word_vectors={"a": [1, 2], "the": [2, 1]}, method="convolution")
    expected = encoder.encode(TREES)
    monkeypatch.delattr(core, "Projection")
    with on_gpu() as move:
        out = move(dtk.nn.TreeEncoder(encoder, learn_decay=True))(TREES)
    assert_close(out.detach().cpu().numpy(), expected, 1e-5)


def test_empty_deep_and_wide_trees(compare, method):
    encoder = dtk.Encoder(64, method=method, seed=1, normalize=True)
    deep, wide = (
        "(A " * 400 + "a" + ")" * 400,
        "(S" + "".join(f" (A w{i})" for i in range(60)) + ")",
    )
    with pytest.warns(dtk.InputWarning):
        compare(encoder, [deep, "()", wide])
    compare(encoder, [])


@pytest.mark.parametrize("megabytes", ["0", "1"])
def test_a_small_budget_splits_the_work(compare, method, megabytes, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", megabytes)
    trees = corpus(6 if megabytes == "0" else 40).splitlines()
    compare(dtk.Encoder(208, method=method, normalize=True), trees, with_words=True)


def test_numbers_that_are_not_finite(on_gpu, method):
    import torch

    with on_gpu() as move:
        layer = move(dtk.nn.TreeEncoder(dtk.Encoder(32, 1, method=method), learn_labels=["A"]))
        with pytest.raises(dtk.InputError, match=r"tree 1: .* inf or NaN"):
            layer(["(B a)", "(A a)"], move(torch.tensor([[1], [math.inf]]).repeat(1, 32)))
        out = layer(TREES[:1] * 8)
        with pytest.raises(dtk.RangeError, match="gradient overflows"):
            out.backward(torch.full_like(out, 3e38), retain_graph=True)
        out.backward(torch.full_like(out, math.inf))
        assert layer.label_vectors.grad.isnan().all()


def test_a_nan_from_above_counts_in_a_row_with_no_fragments(on_gpu, method):
    import torch

    with on_gpu() as move:
        layer = move(dtk.nn.TreeEncoder(dtk.Encoder(32, method=method), learn_labels=["A"]))
        with pytest.warns(dtk.InputWarning):
            out = layer(["(A b)", "()"])
        out.backward(move(torch.tensor([[1], [math.nan]]).repeat(1, 32)))
        assert layer.label_vectors.grad.isnan().all()


def test_inf_and_zeros_stay_in_their_rows_of_a_convolution(on_gpu):
    import torch

    u = torch.tensor([[math.inf], [1], [1], [0]]).repeat(1, 7)
    with on_gpu() as move:
        out = dtk.nn.shuffled_convolution(move(u), move(torch.ones(7))).cpu()
    assert out[0].isnan().all()
    assert not out[3].any()
    torch.testing.assert_close(out[1:3], torch.full((2, 7), 7.0))


def test_torch_is_asked_for_its_spare_memory(on_gpu, controls, monkeypatch):
    import torch

    def give_back():
        controls.memory_limit = 2**62

    monkeypatch.setattr(torch.cuda, "empty_cache", give_back)
    layer = dtk.nn.TreeEncoder(dtk.Encoder(32, method="convolution"), learn_labels=["A"])
    with on_gpu() as move:
        moved = move(layer)
        out = moved(TREES)
        controls.memory_limit = controls.bytes
        out.sum().backward()
    layer(TREES).sum().backward()
    assert controls.memory_limit == 2**62
    torch.testing.assert_close(moved.label_vectors.grad, layer.label_vectors.grad)


def test_a_label_that_many_trees_share(compare, method):
    compare(dtk.Encoder(16, kernel="paper", method=method), [f"(A w{i})" for i in range(300)])


def test_gradients_add_up_over_the_pieces_of_a_large_batch(compare):
    encoder = dtk.Encoder(16, method="spectral", threads=3)
    compare(encoder, corpus(1500).splitlines(), with_words=True)


def test_the_convolution_op(on_gpu):
    import torch

    inputs = [torch.randn(s, dtype=torch.float64).requires_grad_() for s in [(2, 1, 7), (3, 7)]]
    expected = dtk.nn.shuffled_convolution(*inputs)
    with on_gpu() as move:
        inputs = list(map(move, inputs))
        torch.testing.assert_close(dtk.nn.shuffled_convolution(*inputs).cpu(), expected)
        assert torch.autograd.gradgradcheck(dtk.nn.shuffled_convolution, inputs, fast_mode=True)
        assert torch.autograd.gradcheck(dtk.nn.shuffled_convolution, inputs)

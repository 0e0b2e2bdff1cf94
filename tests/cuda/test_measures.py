"""What the forward pass measures of each row, against NumPy on the CPU's vectors."""

from dataclasses import replace

import numpy as np
import pytest

import dtk
from dtk.encoding.backend import Supplied
from dtk.io.reading import as_forest
from tests.support import ALLOWS_UNRELIABLE, SENTENCE, corpus, flat

FLAT = "(A" + "".join(f" (NN w{i})" for i in range(25)) + ")"


def measured(encoder, trees, measures=None):
    forest, _ = as_forest(trees)
    out = np.empty((len(trees), encoder.dim), encoder.dtype)
    measures = np.full((len(trees), 2), np.nan) if measures is None else measures
    encoder._passes.forward(forest, Supplied(encoder._weights), out, threads=2, measures=measures)
    return measures


def assert_measures(encoder, trees, tolerance):
    vectors = replace(encoder, device="cpu", dtype="float64", normalize=False).encode(trees)
    norms = np.linalg.norm(vectors, axis=1)
    shares = (vectors.sum(axis=1) / norms) ** 2 / encoder.dim
    expected = np.stack([np.log10(norms), shares], axis=1)
    np.testing.assert_allclose(measured(encoder, trees), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("kernel", ["kermit", "paper", "partial-tree"])
@pytest.mark.parametrize(
    ("dtype", "normalize", "tolerance"), [("float32", True, 1e-5), ("float64", False, 1e-12)]
)
def test_each_rows_norm_and_constant_share(method, kernel, dtype, normalize, tolerance):
    encoder = dtk.Encoder(272, 0.4, kernel, method, dtype=dtype, normalize=normalize, device="cuda")
    assert_measures(encoder, [SENTENCE, FLAT, "(A b)", SENTENCE], tolerance)


@ALLOWS_UNRELIABLE
def test_a_norm_beyond_the_dtype(method):
    encoder = dtk.Encoder(64, 1, method=method, seed=1, device="cuda")
    assert_measures(encoder, ["(ROOT" + f" {SENTENCE}" * 90 + ")"], 1e-4)


def test_rows_in_several_pieces(method, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "0")
    assert_measures(dtk.Encoder(32, method=method, device="cuda"), corpus(5).splitlines(), 1e-5)


def test_a_zero_vector(method):
    encoder = dtk.Encoder(32, method=method, device="cuda", normalize=True)
    assert measured(encoder, ["()", "(A b)", "(word)"])[::2].tolist() == [[-np.inf, 0]] * 2


@pytest.mark.parametrize(
    "measures", [np.empty((2, 2), "float32"), np.empty((1, 2)), np.empty((2, 2), order="F")]
)
def test_a_wrong_array_is_refused(measures):
    with pytest.raises((TypeError, ValueError), match="measures"):
        measured(dtk.Encoder(32, device="cuda", method="convolution"), ["(A b)", "(A c)"], measures)


def test_an_unreliable_vector_gives_the_warning_of_the_cpu():
    messages = []
    for device in ("cpu", "cuda"):
        with pytest.warns(dtk.InputWarning, match="unreliable") as caught:
            dtk.Encoder(device=device, method="convolution").encode(["(A b)", flat("a")])
        messages += [str(warning.message) for warning in caught]
    assert messages == messages[:1] * 2

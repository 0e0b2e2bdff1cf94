"""Vectors from the GPU, against the CPU back end."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from tests.support import ALLOWS_UNRELIABLE, KERNELS, SAMPLE, SENTENCE, assert_close, corpus, trees

TOLERANCE = {"float32": 1e-5, "float64": 1e-12}


def assert_matches(trees, dim, tolerance=None, method="convolution", **settings):
    encoder = dtk.Encoder(dim, method=method, device="cuda", **settings)
    expected = replace(encoder, device="cpu", dtype="float64").encode(trees)
    vectors = encoder.encode(trees)
    assert vectors.dtype == encoder.dtype
    assert_close(vectors, expected, tolerance or TOLERANCE[encoder.dtype])
    return vectors


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("dtype", "seed", "normalize"), [("float32", 0, 0), ("float64", 3, 1)])
def test_every_kernel(method, kernel, dtype, seed, normalize, sample):
    settings = {"kernel": kernel, "dtype": dtype, "seed": seed, "normalize": bool(normalize)}
    assert_matches(sample[::6], 48, method=method, **settings)


@pytest.mark.parametrize("dim", [2, 3, 31, 315, 1024, 1025, 2050, 4000])
def test_convolution_at_any_dim(dim):
    assert_matches([SENTENCE, "(A b)"], dim, dtype="float64" if dim < 9 else "float32")


@pytest.mark.parametrize("dim", [16, 1024, 1040, 4000])
def test_spectral_at_any_dim(dim):
    assert_matches([SENTENCE, "(A b)"], dim, method="spectral")


def test_empty_rows_and_summed_rows(method):
    trees = ["()", "(word)", dtk.read([["(A b)", SENTENCE, "(A b)"]], combine="sum")[0], "()"]
    with pytest.warns(dtk.InputWarning):
        assert_matches(trees, 32, method=method, normalize=True)
    with pytest.warns(dtk.InputWarning):
        assert_matches(trees[:2], 32, method=method)
    assert_matches([], 32, method=method)


@settings(max_examples=10)
@given(some=st.lists(trees(max_leaves=10), min_size=1, max_size=6), gap=st.floats(0.01, 1))
def test_partial_trees_of_any_shape(method, some, gap):
    assert_matches(some, 32, method=method, kernel="partial-tree", gap=gap, dtype="float64")


@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
def test_deep_and_wide_trees(method, kernel):
    deep = "(A " * 1500 + "w" + ")" * 1500
    wide = "(A" + "".join(f" (B w{i})" for i in range(200)) + ")"
    assert_matches([deep, wide], 64, method=method, kernel=kernel, seed=1, normalize=True)


@ALLOWS_UNRELIABLE
def test_sizes_beyond_the_dtype_are_errors_unless_normalised(method):
    large, small = "(ROOT" + f" {SENTENCE}" * 90 + ")", "(A" + " w" * 300 + ")"
    for tree, options, verb in [
        (large, {"decay": 1}, "overflows"),
        (small, {"kernel": "kermit-2020"}, "underflows"),
    ]:
        options |= {"method": method, "seed": 1}
        assert_matches([tree], 256, normalize=True, **options)
        messages = []
        for device in ("cpu", "cuda"):
            with pytest.raises(dtk.RangeError, match=f"tree 1: .* {verb}") as caught:
                dtk.Encoder(256, device=device, **options).encode(["(A b)", tree])
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


@pytest.mark.parametrize("megabytes", ["0", "1"])
def test_a_small_budget_splits_the_work(method, megabytes, monkeypatch):
    trees = corpus(12 if megabytes == "0" else 150).splitlines()
    whole = assert_matches(trees, 208, method=method)
    monkeypatch.setenv("DTK_CUDA_MB", megabytes)
    split = assert_matches(trees, 208, method=method)
    assert method == "convolution" or np.array_equal(whole, split)


def test_a_call_is_the_same_bits_each_time_and_on_any_thread(method, sample):
    encoder = dtk.Encoder(64, method=method, device="cuda")
    first = encoder.encode(sample[:9])
    encoder.encode(sample[9:30])
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(
            lambda e: e.encode(sample[:9]), [encoder] * 3 + [pickle.loads(pickle.dumps(encoder))]
        )
    assert all(np.array_equal(first, result) for result in results)


def test_out_may_be_a_cupy_array(method, cupy):
    encoder = dtk.Encoder(64, method=method, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        out = cupy.asarray(np.ones(64, "float32"))
        assert encoder.encode(SENTENCE, out=out) is out
        assert_close(out.get(), replace(encoder, device="cpu").encode(SENTENCE), 1e-5)
    with pytest.raises(dtk.InputError, match=r"float32 of shape \(1, 64\)"):
        encoder.encode([SENTENCE], out=out)
    with pytest.raises(dtk.InputError, match="device is cpu"):
        dtk.Encoder(64, method="convolution").encode(SENTENCE, out=out)


@pytest.mark.parametrize("dim", [2, 7, 1030])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_shuffled_convolution_on_cupy_arrays(cupy, dim, dtype):
    u, v = (
        np.random.default_rng(dim).normal(size=s).astype(dtype) for s in [(4, 1, dim), (3, dim)]
    )
    u[1] *= 1e30
    u[2] = 0
    with cupy.cuda.Stream(non_blocking=True):
        out = dtk.shuffled_convolution(cupy.asarray(u), cupy.asarray(v), seed=2)
        assert isinstance(out, cupy.ndarray)
        assert_close(out.get(), dtk.shuffled_convolution(u, v, seed=2), TOLERANCE[dtype])


def test_shuffled_convolution_refuses_what_the_cpu_refuses(cupy):
    ones = np.ones((2, 8), "float32")
    for factor, message in [(1e30, "overflows"), (1e-30, "underflows"), (np.inf, "inf or NaN")]:
        u = cupy.asarray(ones * np.float32([[factor], [1]]))
        with pytest.raises(dtk.InputError, match=message) as caught:
            dtk.shuffled_convolution(u, u)
        assert "at index (0,)" in str(caught.value)
    with pytest.raises(dtk.InputError, match="different devices"):
        dtk.shuffled_convolution(u, ones)


def test_the_command(run, sample, method):
    flags = ["--device", "cuda:0", "--dim", 32, "--method", method, "--batch-rows", 7]
    assert run("encode", SAMPLE, "-o", "out.npy", *flags)[0] == 0
    assert_close(dtk.load("out.npy").vectors, dtk.Encoder(32, method=method).encode(sample), 1e-5)
    assert "cuda:0 (" in run("info")[1]

"""The vectors are the right ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.encoding import reference
from tests.fragments import summed_vector
from tests.support import BINDINGS, KERNELS, SENTENCE, assert_close, cases, trees

PRECISIONS = [("float64", 1e-10), ("float32", 1e-5)]


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("case", cases("kermit-vectors.jsonl") + cases("golden-vectors.jsonl"))
def test_vectors_match_kermits_and_the_pinned_ones(case, dtype, tolerance):
    names = {"dim", "decay", "kernel", "method", "seed", "gap"} & set(case)
    settings = {"method": "convolution"} | {name: case[name] for name in names}
    vector = dtk.Encoder(**settings, dtype=dtype).encode(case["tree"])
    assert vector.dtype == dtype
    found = [np.linalg.norm(vector.astype(float)), *vector[:6], *vector[-2:]]
    expected = [case["norm"], *case["first"], *case["last"]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * case["norm"])


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=40)
@given(tree=trees(), decay=st.sampled_from([0.1, 0.4, 1.0]), seed=st.sampled_from([0, 7]))
def test_a_vector_is_the_weighted_sum_over_fragments(method, kernel, tree, decay, seed):
    binding = BINDINGS[method](48, seed)
    expected = summed_vector(tree, kernel, decay, binding)
    encoder = dtk.Encoder(48, decay, kernel, method, seed, dtype="float64")
    assert_close(encoder.encode(tree), expected, 1e-11)
    assert_close(reference.encode(tree, binding, decay, kernel), expected, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("seed", [0, 2**64 - 1])
@pytest.mark.parametrize(
    ("method", "dim"),
    [("convolution", dim) for dim in (2, 3, 4, 5, 6, 18, 34, 63, 66, 97, 257, 1000, 1009, 4000)]
    + [("spectral", dim) for dim in (16, 32, 48, 80, 1008, 4000)],
)
def test_every_kind_of_dim_matches_the_reference(sample, method, dim, seed, dtype, tolerance):
    some = [*sample[:4], dtk.Tree.parse("(VP eat (NP 東京 a-label-of-many-bytes🙂) now)")]
    expected = [reference.encode(tree, BINDINGS[method](dim, seed)) for tree in some]
    encoder = dtk.Encoder(dim, method=method, seed=seed, dtype=dtype)
    assert_close(encoder.encode(some), expected, tolerance)


def test_the_stream_is_splitmix64():
    # The generator's well-known first outputs from state 0.
    assert reference.stream(0, 2).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_labels_at_other_seeds_have_mean_zero_and_norm_one():
    # At decay 1, "paper" adds the root's own label to what "kermit" gives.
    paper, kermit = (
        dtk.Encoder(1000, 1, kernel, seed=3, dtype="float64").encode("(NP tea)")
        for kernel in ("paper", "kermit")
    )
    assert np.linalg.norm(paper - kermit) == pytest.approx(1, abs=1e-12)
    assert (paper - kermit).sum() == pytest.approx(0, abs=1e-12)


def test_seeds_give_independent_spaces(method):
    vectors = [
        dtk.Encoder(method=method, seed=s, normalize=True).encode(SENTENCE) for s in range(6)
    ]
    cosines = np.array(vectors) @ np.array(vectors).T
    assert np.abs(cosines - np.eye(6)).max() < 5 / np.sqrt(4000)


def test_normalize_only_rescales(sample, method):
    plain = dtk.Encoder(256, method=method).encode(sample)
    unit = dtk.Encoder(256, method=method, normalize=True).encode(sample)
    assert_close(unit, plain / np.linalg.norm(plain, axis=1, keepdims=True), 1e-6)


def test_a_summed_example_is_the_sum_of_its_trees(sample, method):
    encoder = dtk.Encoder(256, method=method, dtype="float64")
    example = dtk.read([" ".join(map(str, sample[:5]))], combine="sum")
    for given_as in (example, [example[0]]):
        assert_close(encoder.encode(given_as)[0], encoder.encode(sample[:5]).sum(axis=0), 1e-13)
    gram = dtk.tree_kernel(sample[:5])
    assert dtk.tree_kernel(example)[0, 0] == pytest.approx(gram.sum())


def test_real_trees_match_the_reference(data, method):
    gum = dtk.read(data / "gum")
    assert len(gum) == 4636
    vectors = dtk.Encoder(512, method=method).encode(gum)
    expected = [reference.encode(tree, BINDINGS[method](512)) for tree in gum[::40]]
    assert_close(vectors[::40], expected, 1e-5)

"""The encoder's settings, and what it takes."""

from pathlib import Path

import numpy as np
import pytest

import dtk
from tests.support import SENTENCE, texts

BAD_SETTINGS = {
    "dim": [1, 0, -4, 2**20 + 1, 10**30, 4000.0, "4000", True, None],
    "decay": [0, -0.1, 1.01, 10**400, float("nan"), "0.4", True, None],
    "kernel": ["Kermit", None, ["kermit"]],
    "method": ["fft", 0],
    "seed": [-1, 2**64, 0.5, None],
    "normalize": ["no", 2, None],
    "dtype": ["float16", "int32", "nonsense", None, ">f4"],
    "device": ["cuda:999", "cuda:", "tpu", None],
    "threads": [0, -1, 1.5],
}


@pytest.mark.parametrize(("name", "value"), [(n, v) for n, vs in BAD_SETTINGS.items() for v in vs])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(dtk.InputError, match=f"^{name} "):
        dtk.Encoder(**{name: value})
    if name in ("decay", "kernel", "normalize", "threads"):
        with pytest.raises(dtk.InputError, match=f"^{name} "):
            dtk.tree_kernel(SENTENCE, **{name: value})


@pytest.mark.parametrize(("dim", "nearest"), [(1000, "992 or 1008"), (3, "is 16$")])
def test_the_spectral_method_names_the_nearest_dim(dim, nearest):
    with pytest.raises(dtk.InputError, match=nearest):
        dtk.Encoder(dim, method="spectral")


def test_settings_are_values_that_cannot_change():
    encoder = dtk.Encoder(np.int64(64), np.float64(0.5), dtype=np.float64)
    assert {encoder} == {dtk.Encoder(64, 0.5, dtype="float64")}
    with pytest.raises(AttributeError):
        encoder.dim = 128


def test_every_way_to_give_trees_gives_the_same(sample):
    encode = dtk.Encoder(64).encode
    expected = encode(sample)
    for trees in (list(sample), texts(sample), iter(sample), np.array(texts(sample))):
        np.testing.assert_array_equal(encode(trees), expected)
    for tree in (sample[0], str(sample[0])):
        np.testing.assert_array_equal(encode(tree), expected[0], strict=True)
    assert encode([]).shape == (0, 64)


@pytest.mark.parametrize(
    ("trees", "message"),
    [
        ([SENTENCE, "(S\n(V go)))"], "tree 1, line 2: a closing bracket"),
        ([SENTENCE, 7], "tree 1.*not int"),
        (["(S \ud800)"], "tree 0.*not valid Unicode"),
        ("(S a) (S b)", "a second tree.*dtk.read"),
        ("trees.mrg", "outside any tree.*dtk.read"),
        ("second.mrg", "outside any tree.*dtk.read takes files"),
        (Path("trees.mrg"), "dtk.read"),
        (b"(S a)", "not bytes"),
        ({SENTENCE}, "not set"),
        (None, "not NoneType"),
    ],
)
def test_what_is_not_a_tree_is_refused(trees, message):
    with pytest.raises(dtk.InputError, match=message):
        dtk.Encoder(64).encode(trees)


@pytest.mark.parametrize(
    "out",
    [np.empty((2, 8)), np.empty((3, 8), "f"), np.empty((2, 16), "f")[:, ::2], [[0] * 8] * 2],
)
def test_an_unfit_out_is_refused(out):
    with pytest.raises(dtk.InputError, match=r"^out must"):
        dtk.Encoder(8).encode([SENTENCE] * 2, out=out)


@pytest.mark.parametrize("kind", [dtk.Encoder, dtk.SparseEncoder])
def test_both_encoders_take_a_forest_alike_and_report_nothing(kind):
    wide = "(S" + "".join(f"(t{i} w)" for i in range(400)) + ")"
    with pytest.warns(dtk.InputWarning, match="no fragments"):
        trees = dtk.read(["(A (B b) (C c))", wide, "(S)"])
    encoder = kind(64, decay=1)
    buffer = np.full((5, 64), 7, np.float32)
    vectors, [(row, log10_norm)], _ = encoder._encode_forest(trees._forest, buffer)
    assert (row, log10_norm > 38) == (1, True)
    assert vectors.shape == (3, 64)
    assert np.shares_memory(vectors, buffer)
    assert (buffer[3:] == 7).all()
    assert not vectors[1:].any()
    for rows in (encoder._encode_forest(trees._forest).vectors, encoder.encode(trees[:1])):
        dense = rows.toarray() if kind is dtk.SparseEncoder else rows
        assert np.array_equal(dense, vectors[: len(dense)])


def test_a_used_encoder_pickles_as_a_new_one(method):
    used, new = (dtk.Encoder(64, method=method, word_vectors={"b": [1, 2]}) for _ in range(2))
    used.encode("(A b)")
    assert used.__getstate__() == new.__getstate__()

"""The spectral method's walk, against the CPU back end: which rows take it, and what it gives."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.encoding.backend import Gradients, Supplied
from dtk.io.reading import as_forest
from tests.cuda.test_runtime import growth
from tests.support import (
    ALLOWS_UNRELIABLE,
    KERNELS,
    SENTENCE,
    assert_close,
    corpus,
    random_sentences,
    trees,
)

pytestmark = ALLOWS_UNRELIABLE

WHOLE_PRODUCTIONS = [kernel for kernel in KERNELS if kernel != "partial-tree"]
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}


def spectral(dim=64, **options):
    return dtk.Encoder(dim, method="spectral", device="cuda", **options)


def planned_rows(encoder):
    return encoder._passes.planned_rows()


def unit_vectors(count, dim, seed):
    return np.random.default_rng(seed).normal(size=(count, dim)) / math.sqrt(dim)


def left_branching(depth):
    return "(A " * depth + "w" + " w)" * depth


def right_branching(depth):
    return "(A w " * depth + "w" + ")" * depth


def run_passes(encoder, move, forest, labels, words, directions):
    """The vectors, and the gradients of the labels, the words and the four weights."""

    def table(given):
        return given and (move(given[0].astype(encoder.dtype)), given[1])

    def zeros(given):
        return given and move(np.zeros(given[0].shape, encoder.dtype))

    supplied = Supplied(encoder._weights, table(labels), table(words))
    out = np.empty(directions.shape, encoder.dtype)
    assert not encoder._passes.forward(forest, supplied, out, threads=1)
    wanted = Gradients(zeros(labels), zeros(words), np.zeros((max(1, forest.node_count()), 4)))
    if encoder.device == "cpu":
        wanted = wanted._replace(terms=wanted.terms[: forest.node_count()])
    along = move(directions.astype(encoder.dtype))
    assert encoder._passes.backward(forest, supplied, along, wanted, threads=1)
    of_tables = [x if x is None or isinstance(x, np.ndarray) else x.get() for x in wanted[:2]]
    return out, *of_tables, wanted.terms.sum(axis=0)


@pytest.fixture
def check(cupy):
    """Compares both passes with the CPU's in float64, and gives the GPU's results."""

    def check(encoder, rows, learned="AB", words=None, directions=None, tolerance=None):
        """`words` is their vectors, or True for random ones."""
        forest, _ = as_forest(rows)
        dim, tolerance = encoder.dim, tolerance or TOLERANCE[encoder.dtype]
        label_rows = forest.label_rows({label: row for row, label in enumerate(learned)})
        labels = (unit_vectors(len(learned), dim, 1), label_rows) if learned else None
        if words is not None:
            nodes, _ = forest.words()
            word_rows = np.full(forest.node_count(), -1)
            word_rows[nodes] = np.arange(len(nodes))
            words = unit_vectors(len(nodes), dim, 2) if words is True else words, word_rows
        directions = unit_vectors(len(forest), dim, 3) if directions is None else directions
        inputs = forest, labels, words, directions
        actual = run_passes(encoder, cupy.asarray, *inputs)
        expected = run_passes(replace(encoder, device="cpu", dtype="float64"), np.asarray, *inputs)

        assert_close(actual[0], expected[0], tolerance)
        for a, b in zip(actual[1:3], expected[1:3], strict=True):
            assert b is None or np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b)
        # A weight's derivative is a sum of terms of either sign, each about this large.
        size = np.linalg.norm(expected[0], axis=1) @ np.linalg.norm(directions, axis=1)
        np.testing.assert_allclose(actual[3], expected[3], rtol=tolerance, atol=tolerance * size)
        return actual, expected

    return check


@pytest.mark.parametrize("kernel", WHOLE_PRODUCTIONS)
@settings(max_examples=25)
@given(
    rows=st.lists(st.lists(trees(max_leaves=12), min_size=1, max_size=3), min_size=1, max_size=4),
    dim=st.sampled_from([64, 80, 144]),
    decay=st.floats(0.1, 1),
    dtype=st.sampled_from(["float32", "float64"]),
    normalize=st.booleans(),
    learned=st.sampled_from(["", "A", "CAB"]),
    words=st.sampled_from([None, True]),
)
def test_trees_of_any_shape(check, kernel, rows, dim, decay, dtype, normalize, learned, words):
    encoder = spectral(dim, kernel=kernel, decay=decay, dtype=dtype, normalize=normalize, seed=dim)
    summed = dtk.read([list(map(str, row)) for row in rows], combine="sum")
    check(encoder, summed, learned, words)
    assert kernel == "subtree" or planned_rows(encoder) == 0  # its vectors can be tiny


@pytest.mark.parametrize("kernel", WHOLE_PRODUCTIONS)
@settings(max_examples=8)
@given(rows=st.lists(trees(max_leaves=12), min_size=1, max_size=4), normalize=st.booleans())
def test_word_vectors_in_trees_of_any_shape(kernel, rows, normalize):
    vectors = {"A": [1, 2, 3], "B": [0, 1, -1]}
    encoder = spectral(kernel=kernel, normalize=normalize, word_vectors=vectors)
    expected = replace(encoder, device="cpu", dtype="float64").encode(rows)
    assert_close(encoder.encode(rows), expected, 1e-5)
    assert planned_rows(encoder) == 0


def test_words_at_inner_nodes(check, write):
    heads = [2, 0, 4, 2, 6, 4]
    lines = [f"{i}\tw{i}\t_\tNOUN\t_\t_\t{head}\tdep\t_\t_\n" for i, head in enumerate(heads, 1)]
    centred = dtk.read(write("a.conllu", "".join(lines)), dependencies="words")
    encoder = spectral(kernel="paper")
    check(encoder, centred, ["NOUN", "dep", "w2"], words=True)
    assert planned_rows(encoder) == 0


@pytest.mark.parametrize(
    ("dim", "dtype"), [(16, "float32"), (1040, "float32"), (2064, "float64"), (4112, "float32")]
)
def test_any_dim(check, dim, dtype):
    """The last two have no room for the total in shared memory."""
    encoder = spectral(dim, dtype=dtype, normalize=True)
    check(encoder, [SENTENCE, "(A b)"], ["NP", "NN", "A"], words=True)
    assert planned_rows(encoder) == 0


@pytest.mark.parametrize(
    ("tree", "planned"),
    [
        (right_branching(150), 0),
        (left_branching(100), 0),
        ("(A " * 300 + "w" + ")" * 300, 0),
        ("(A" + " w" * 300 + ")", 0),
        (right_branching(400), 1),  # its tape is too long
        ("(A" + " w" * 500 + ")", 1),
        (left_branching(400), 2),  # too many of its products wait at once
    ],
    ids=lambda value: str(value)[-12:],
)
def test_deep_and_wide_trees_among_others(check, tree, planned):
    encoder = spectral(272)
    check(encoder, [SENTENCE, tree, "(A b)"], ["A", "NP"], tolerance=3e-5)
    assert planned_rows(encoder) == planned


def test_a_long_sum_takes_the_walk_and_keeps_its_precision(check):
    encoder = spectral(32)
    actual, expected = check(encoder, dtk.read([[SENTENCE] * 2000], combine="sum"), ["NP"])
    assert_close(actual[3], expected[3], 1e-5)
    assert planned_rows(encoder) == 0


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("rows", [["()", "(A b)", "(word)", "()"], ["()"]])
def test_rows_with_no_fragments(check, rows, normalize):
    encoder = spectral(normalize=normalize)
    check(encoder, rows)
    assert planned_rows(encoder) == 0


@pytest.mark.parametrize(
    "scales",
    [
        [1e30, 1e30, 1e-30, 1e-30],  # underflows on the way, and would come back as zeros
        [1e-30, 1e-30, 1e30, 1e30],  # overflows on the way
        [1e9] * 6 + [1e-9] * 6,
        [1e25, 1, 1, 1],
        [1e-25, 1, 1, 1],
    ],
)
def test_words_of_extreme_sizes_go_to_the_planner(check, scales):
    encoder, rows = spectral(), ["(A b)", f"(S (A{' w' * len(scales)}) (B c))", "(B c)"]
    sizes = np.array([1, *scales, 1, 1])[:, None]
    check(encoder, rows, words=sizes * unit_vectors(len(sizes), 64, 2))
    assert planned_rows(encoder) == (0 if scales[0] == 1e-25 else 2)


def test_words_of_zeros_take_the_walk(check):
    encoder, words = spectral(), unit_vectors(7, 64, 2)
    words[[1, 4]] = 0
    check(encoder, [SENTENCE], ["NP"], words)
    assert planned_rows(encoder) == 0


@pytest.mark.parametrize(
    ("kernel", "decay", "extreme"),
    [
        ("kermit", 1, "(R" + f" {SENTENCE}" * 20 + ")"),
        ("kermit-2020", 0.3, "(A" + " w" * 200 + ")"),
    ],
    ids=["overflows", "underflows"],
)
def test_a_tree_out_of_range_among_others(check, kernel, decay, extreme):
    encoder = spectral(256, kernel=kernel, decay=decay, normalize=True)
    check(encoder, ["(A b)", extreme, SENTENCE, extreme], ["A", "NP"], tolerance=1e-4)
    assert planned_rows(encoder) == 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_labels_gradient_is_exact_beside_far_larger_ones(check, dtype):
    directions = unit_vectors(4, 64, 3) * [[1e25], [1e-25], [1], [0]]
    rows = ["(A (B w))", "(C (D w))", "(E (A w))", "(F w)"]
    encoder = spectral(dtype=dtype)
    actual, expected = check(encoder, rows, "ABCDEF", directions=directions)
    assert_close(actual[1], expected[1], TOLERANCE[dtype])
    assert planned_rows(encoder) == 0


@pytest.mark.parametrize("coordinate", [0, 500, 1000, 1039])
def test_a_direction_with_one_large_number(check, coordinate):
    """The units of a label's sum come from a sample of the bins, which may miss it."""
    directions = unit_vectors(1, 1040, 3) * 1e-9
    directions[0, coordinate] = 1
    actual, expected = check(spectral(1040), ["(A (B w) v)"], words=True, directions=directions)
    assert_close(actual[1], expected[1], 1e-5)


def test_a_term_that_the_sample_missed_costs_two_launches(controls, cupy):
    forest, _ = as_forest(["(A w)"])
    labels = unit_vectors(1, 1040, 1), forest.label_rows({"A": 0})
    inputs = spectral(1040), cupy.asarray, forest, labels, None, np.eye(1, 1040)
    assert growth(controls, "kernels", lambda: run_passes(*inputs)) == 1 + 4 + 2


def test_gradients_do_not_depend_on_the_order_of_the_rows(cupy):
    """Blocks end in any order on a card. The emulator has one, so this reverses the rows."""
    rows = random_sentences(40, random.Random(0))
    tags, directions = {"NP": 0, "VP": 1, "NN": 2}, unit_vectors(40, 64, 3)
    results = []
    for step in (1, -1):
        forest, _ = as_forest(rows[::step])
        labels = unit_vectors(3, 64, 1), forest.label_rows(tags)
        results.append(
            run_passes(spectral(), cupy.asarray, forest, labels, None, directions[::step])
        )
    assert np.array_equal(results[0][0], results[1][0][::-1])
    assert np.array_equal(results[0][1], results[1][1])


def test_pieces_with_planned_rows_between(check, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "1")
    rows = corpus(200).splitlines()
    rows[3::70] = [left_branching(400)] * 3
    encoder = spectral(512)
    check(encoder, rows, ["NP", "NN", "A"], words=True, tolerance=3e-5)
    assert planned_rows(encoder) == 6


def test_labels_whose_sums_exceed_the_budget_go_to_the_planner(check, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "1")
    encoder, words = spectral(1024), [f"w{i}" for i in range(40)]
    check(encoder, [f"(A {word})" for word in words], words)
    assert planned_rows(encoder) == 40  # in the backward pass alone


def test_launches(controls, cupy):
    rows = random_sentences(30, random.Random(0))
    forest, _ = as_forest(rows)
    with_vectors = spectral(normalize=True, word_vectors={"nn1": [1, 2]})
    assert growth(controls, "kernels", lambda: spectral().encode(rows)) == 1
    assert growth(controls, "kernels", lambda: with_vectors.encode(rows)) == 2
    labels = unit_vectors(2, 64, 1), forest.label_rows({"NP": 0, "S": 1})
    inputs = spectral(normalize=True), cupy.asarray, forest, labels, None, unit_vectors(30, 64, 3)
    assert growth(controls, "kernels", lambda: run_passes(*inputs)) == 1 + 4


def test_nearly_all_of_a_treebank_takes_the_walk(data, check):
    treebank, encoder = dtk.read(data / "gum"), spectral(16)
    check(encoder, treebank, ["NP", "VP", "NN"], tolerance=1e-3)  # few bins, so norms can cancel
    assert planned_rows(encoder) < 0.01 * len(treebank)

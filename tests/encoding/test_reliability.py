"""The warning for vectors that estimate the kernel badly, against NumPy and the exact kernel."""

import math
import re
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
from dtk import _core
from dtk.encoding.backend import Supplied
from tests import support
from tests.support import KERNELS, SENTENCE, flat


def unreliable(encoder, trees):
    """Each flawed row with its flaw and amount, and all the vectors."""
    trees = dtk.read(trees)
    encoded = encoder._encode_forest(trees._forest)
    return encoded.unreliable, encoded.vectors


def joined(sample, first, count=12):
    return f"(S {' '.join(map(str, sample[first : first + count]))})"


def test_unrelated_flat_trees_that_look_alike_give_one_warning(write):
    path = write("flat.mrg", "\n".join([SENTENCE, flat("a"), SENTENCE, flat("b")]))
    with pytest.warns(dtk.InputWarning) as caught:
        vectors = dtk.Encoder(normalize=True, method="convolution").encode(dtk.read(path))
    assert vectors[1] @ vectors[3] > 0.9
    (warning,) = caught
    assert warning.filename == __file__
    pattern = r"2 trees with an unreliable.*tree 1 \(.*flat.mrg, line 2\).*any seed but 0"
    assert re.match(pattern, str(warning.message))


@pytest.mark.parametrize(
    "remedy",
    [dtk.Encoder(seed=1, method="convolution"), dtk.Encoder(), dtk.SparseEncoder()],
    ids=repr,
)
def test_the_remedies_for_flat_trees_work_with_no_warning(remedy):
    trees = [flat("a"), flat("b")]
    vectors = remedy.encode(trees)
    exact = dtk.tree_kernel(trees, trees)
    assert abs((vectors @ vectors.T)[0, 1] - exact[0, 1]) < 0.1 * exact[0, 0]


@pytest.mark.parametrize("words", [None, {"a0": [1.0, 2.0], "a1": [2.0, -1.0]}])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("kernel", ["kermit", "subset-tree"])
def test_the_constant_share_is_numpys(kernel, normalize, words):
    encoder = dtk.Encoder(
        kernel=kernel, normalize=normalize, word_vectors=words, method="convolution"
    )
    found, vectors = unreliable(encoder, [flat("b", width) for width in range(1, 40)])
    vectors = vectors.astype(np.float64)
    shares = vectors.sum(axis=1) ** 2 / (encoder.dim * (vectors**2).sum(axis=1))
    constant = {row: amount for row, flaw, amount in found if flaw == "constant-direction"}
    assert list(constant) == np.flatnonzero(shares > 0.25).tolist()
    assert list(constant.values()) == pytest.approx(shares[list(constant)], rel=1e-4)
    assert constant


def test_joined_sentences_that_lose_their_norm_are_told_of(sample):
    trees = [SENTENCE, *(joined(sample, first) for first in range(0, 48, 4))]
    encoder = dtk.Encoder(kernel="subset-tree", method="spectral", dtype="float64")
    found, vectors = unreliable(encoder, trees)
    exact = np.sqrt(np.diag(dtk.tree_kernel(trees, trees, kernel="subset-tree")))
    left = np.linalg.norm(vectors, axis=1) / exact
    assert set(np.flatnonzero(left < 0.5)) <= {row for row, _, _ in found}
    assert found
    for row, flaw, amount in found:
        assert flaw == "collapsed-norm"
        assert left[row] * (1 - 1e-9) <= amount < math.sqrt(0.5)
    with pytest.warns(dtk.InputWarning, match=rf"^{len(found)} trees.*tree {found[0].row};.*decay"):
        encoder.encode(trees)


def test_sentences_that_are_summed_give_no_warning(sample):
    examples = [support.texts(sample[first : first + 12]) for first in range(0, 48, 4)]
    encoder = dtk.Encoder(kernel="subset-tree", method="spectral")
    assert unreliable(encoder, dtk.read(examples, combine="join"))[0]
    assert not unreliable(encoder, examples)[0]


def test_both_flaws_share_one_warning(sample):
    with pytest.warns(dtk.InputWarning) as caught:
        dtk.Encoder(decay=1, normalize=True, method="convolution").encode(
            [joined(sample, 0, 30), flat("a")]
        )
    (warning,) = caught
    assert re.search(r"lost over half.*tree 0.*Also.*unrelated.*tree 1", str(warning.message))


def least_norm(tree, kernel, decay):
    """The bound, as it shows when the core is told of a vector whose norm is tiny."""
    settings = dtk.Encoder(kernel=kernel, decay=decay, method="convolution")._settings
    measures = np.array([[-40.0, 0.0]])
    ((_, _, ratio),) = _core.unreliable_rows(dtk.read([tree])._forest, settings, measures, 1)
    return 1e-40 / ratio


@given(support.trees(), st.sampled_from(KERNELS), st.sampled_from([0.1, 0.4, 1]))
def test_the_bound_is_the_exact_norm_unless_fragments_repeat(tree, kernel, decay):
    numbers = iter(range(1000))
    distinct = re.sub(r"[ABC]", lambda _: f"L{next(numbers)}", str(tree))
    own, repeating = (
        math.sqrt(dtk.tree_kernel(x, x, kernel=kernel, decay=decay)) for x in (distinct, tree)
    )
    assert least_norm(tree, kernel, decay) == pytest.approx(own)
    assert own <= repeating * (1 + 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_row_is_measured_as_numpy_would(sample, method, kernel):
    encoder = dtk.Encoder(256, kernel=kernel, method=method)
    vectors, measures = np.empty((len(sample), 256), np.float32), np.empty((len(sample), 2))
    supplied = Supplied(encoder._weights)
    encoder._passes.forward(sample._forest, supplied, vectors, threads=2, measures=measures)
    norms = np.linalg.norm(vectors, axis=1)
    assert measures[:, 0] == pytest.approx(np.log10(norms), abs=1e-5)
    assert measures[:, 1] == pytest.approx((vectors.sum(axis=1) / norms) ** 2 / 256, abs=1e-5)


def test_a_norm_beyond_float64_is_still_judged():
    encoder = dtk.Encoder(decay=1, method="spectral", normalize=True)
    assert [flaw for _, flaw, _ in unreliable(encoder, [flat("a", 3000)])[0]] == ["collapsed-norm"]
    chain = "(A " * 3000 + "a" + ")" * 3000  # every product of signs keeps its norm exactly
    tiny = dtk.Encoder(decay=1e-320, kernel="subtree", method="spectral", normalize=True)
    assert not unreliable(tiny, [chain])[0]


@pytest.mark.parametrize("dim", [16, 32, 64, 256])
def test_the_noise_of_a_small_dim_is_no_flaw(sample, method, dim):
    for seed in range(1, 6):
        assert not unreliable(dtk.Encoder(dim, method=method, seed=seed), sample)[0]


def test_a_failed_parse_gives_only_its_own_warning(method):
    with pytest.warns(dtk.InputWarning, match="no fragments") as caught:
        dtk.Encoder(method=method).encode(["()", "(word)"])
    assert len(caught) == 1


def test_threads_find_the_same_rows():
    trees = [flat(f"w{row}", 40 if row % 7 == 3 else 20) for row in range(3000)]
    one, many = (
        unreliable(dtk.Encoder(256, 0.8, threads=n, method="convolution"), trees)[0] for n in (1, 5)
    )
    assert one == many != []


@pytest.mark.parametrize(
    "corpus", ["gum", "ud/en_ewt-ud-dev.conllu", "trec/train.tsv", "trec/test.tsv"]
)
def test_no_warning_on_real_corpora_at_the_defaults(data, corpus, method):
    trees = dtk.read(data / corpus)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(dtk.Encoder(method=method).encode(trees)) == len(trees)

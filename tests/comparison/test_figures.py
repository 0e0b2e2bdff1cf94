"""Similarity, diversity and their intervals, against the exact Gram matrix."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import dtk
from dtk.trees import forests
from tests.support import KERNELS, SENTENCE, random_sentences


def sentences(count, seed, depth=3):
    return random_sentences(count, random.Random(seed), depth)


def assert_exact_means(found, trees_of, tolerance=0.002, **settings):
    for i, a in enumerate(found.names):
        for j, b in enumerate(found.names[: i + 1]):
            gram = dtk.tree_kernel(trees_of[a], trees_of[b], normalize=True, **settings)
            assert found.similarity[i, j] == pytest.approx(gram.mean(), abs=tolerance)
        distinct = gram[~np.eye(len(gram), dtype=bool)]
        assert found.diversity[i] == pytest.approx(1 - distinct.mean(), abs=tolerance)
    np.testing.assert_allclose(found.similarity, found.similarity.T)


@pytest.mark.parametrize("decay", [0.4, 1])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_figures_are_the_exact_means(kernel, decay):
    """The last corpus follows one pattern, so that the sparse vectors alone would miss much."""
    patterned = [
        SENTENCE.replace("soup", f"w{i % 40}").replace("chef", f"v{i}") for i in range(120)
    ]
    corpora = {"long": sentences(300, 0), "short": sentences(5, 1, 1), "patterned": patterned}
    found = dtk.compare(corpora, decay, kernel, top=0)
    assert_exact_means(found, corpora, decay=decay, kernel=kernel)


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("gum", {"split_by": "file", "split_pattern": "GUM_([a-z]+)"}),
        ("ud/en_ewt-ud-dev.conllu", {"split_by": "sent_id", "split_pattern": "[a-z]+"}),
    ],
)
def test_on_real_treebanks(data, path, split):
    found = dtk.compare(dtk.read(data / path), drop_words=True, **split)
    compared = dtk.read(data / path, drop_words=True)
    assert_exact_means(found, {name: compared[x.rows] for name, x in found.corpora.items()})
    assert sum(x.documents for x in found.corpora.values()) == (108 if path == "gum" else 318)


def test_batches_and_threads_change_nothing(monkeypatch):
    corpora = {"a": sentences(300, 0), "b": sentences(100, 1, 1)}
    expected = dtk.compare(corpora, threads=1)
    monkeypatch.setattr(forests, "_BATCH_NODES", 1000)
    found = dtk.compare(corpora, threads=2)
    np.testing.assert_allclose(found.similarity_interval, expected.similarity_interval)
    assert found.constructions == expected.constructions


def documents(count, seed):
    """Each has one depth, so its sentences are not independent."""
    rows = [(x, tree) for x in range(count) for tree in sentences(6, seed + x, depth=x % 2 * 4)]
    return pd.DataFrame(rows, columns=["doc_id", "tree"])


@pytest.mark.parametrize(("count", "by"), [(40, None), (32, "none"), (300, None)])
def test_intervals_are_as_wide_as_a_plain_bootstrap_of_the_exact_kernel(count, by):
    a, b, chooser = documents(count, 0), documents(count, 1000), np.random.default_rng(5)
    across, within = (dtk.tree_kernel(a, x, normalize=True) for x in (b, a))
    units = a["doc_id"].to_numpy()  # 32 runs are just those documents
    size, replicates = units.max() + 1, []
    np.fill_diagonal(within, 0)
    for _ in range(600):
        u, v = (np.bincount(chooser.integers(size, size=size), minlength=size)[units] for _ in "uv")
        pairs = u.sum() ** 2 - u @ u
        replicates.append([u @ across @ v / u.sum() / v.sum(), 1 - u @ within @ u / pairs])
    expected = np.percentile(replicates, [2.5, 97.5], axis=0).T
    found = dtk.compare({"a": a, "b": b}, documents=by, top=0)
    assert found.corpora["a"].documents == (None if by else count)
    for ends, plain in zip(
        [found.similarity_interval[0, 1], found.diversity_interval[0]], expected, strict=True
    ):
        np.testing.assert_allclose(ends, plain, atol=0.2 * np.ptp(plain))


def test_eight_long_texts_get_as_wide_an_interval_without_their_names():
    trees = [tree for x in range(8) for tree in sentences(40, x, depth=x % 2 * 4)]
    frame = pd.DataFrame({"doc": np.arange(320) // 40, "tree": trees})
    named, pooled = (dtk.compare({"a": frame, "b": frame}, documents=x) for x in (None, "none"))
    for ends, wanted in [
        (pooled.similarity_interval[0, 1], named.similarity_interval[0, 1]),
        (pooled.diversity_interval[0], named.diversity_interval[0]),
    ]:
        np.testing.assert_allclose(ends, wanted, atol=0.2 * np.ptp(wanted))


def test_equal_length_removes_a_difference_that_is_only_length():
    pool = dtk.read(sentences(3000, 0))
    lengths = np.array([len(tree.words) for tree in pool])
    is_long = np.random.default_rng(0).random(len(pool)) < np.where(lengths > 7, 0.85, 0.15)
    corpora = {"long": pool[is_long], "short": pool[~is_long]}
    plain, equal = (dtk.compare(corpora, drop_words=True, equal_length=x) for x in (False, True))
    assert "lengths differ enough" in plain.notes[0]
    assert np.ptp(plain.diversity) > 4 * np.ptp(equal.diversity)
    assert plain.constructions["long"][0].significant
    assert not any(x.significant for listed in equal.constructions.values() for x in listed)
    kept = {name: corpora[name][x.rows] for name, x in equal.corpora.items()}
    a, b = (Counter(min(len(tree.words), 11) for tree in trees) for trees in kept.values())
    assert a == b
    assert f"each corpus gave {a.total():,} sentences" in equal.notes[0]
    assert_exact_means(equal, {name: dtk.read(x, drop_words=True) for name, x in kept.items()})


def test_like_lengths_get_no_note():
    assert (
        dtk.compare({"a": sentences(500, 0), "b": sentences(500, 1)}, documents="none").notes == []
    )


def test_failed_parses_are_left_out_and_counted():
    with pytest.warns(dtk.InputWarning, match="Left out 2 trees.*tree 1, of 'a'"):
        found = dtk.compare({"a": [SENTENCE, "()", SENTENCE, None]})
    assert found.corpora["a"][:4] == (2, None, 7, 2)
    assert found.corpora["a"].rows.tolist() == [0, 2]
    assert [found.similarity[0, 0], found.diversity[0]] == pytest.approx([1, 0])


def test_one_tree_has_no_diversity_and_no_interval():
    found = dtk.compare({"one": SENTENCE, "two": [SENTENCE, "(S (NN x))"]})
    np.testing.assert_allclose(found.similarity, [[1, 0.5], [0.5, 0.5]])
    np.testing.assert_allclose(found.diversity, [np.nan, 1])
    assert np.isnan(found.similarity_interval[0]).all()
    assert found.to_dict()["corpora"][0]["diversity"] is None
    assert "nan" not in found.to_html() + str(found)

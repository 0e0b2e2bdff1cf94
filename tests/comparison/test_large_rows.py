"""The exact kernel is quadratic in a tree's size, so its share of the work has a bound."""

import random

import numpy as np
import pytest

import dtk
from dtk.apps.comparison import means
from tests.comparison.test_figures import assert_exact_means
from tests.support import SENTENCE, like_parts, random_sentences

TOO_LARGE = "rest on sparse vectors alone for {} of over 6,144 nodes"


def documents(rows, sentences, seed):
    some = random_sentences(300, chooser := random.Random(seed))
    return dtk.read([chooser.choices(some, k=sentences) for _ in range(rows)], combine="join")


@pytest.fixture
def rounds(monkeypatch):
    """Counts the nodes that the exact kernel gets each time. Its work is about their square."""
    nodes = []

    def counting(encoder, forest):
        nodes.append(forest.node_count())
        return exact_cosines(encoder, forest)

    exact_cosines = means.exact_cosines
    monkeypatch.setattr(means, "exact_cosines", counting)
    return nodes


@pytest.mark.parametrize("sentences", [10, 100])
def test_a_round_has_a_budget_of_nodes_and_the_figures_stay_exact(rounds, sentences):
    corpora = {name: documents(700 // sentences, sentences, name) for name in "ab"}
    found = dtk.compare(corpora, top=0)
    assert (
        0 < max(rounds) < 1.1 * 2 * 96 * 128 < sum(x._forest.node_count() for x in corpora.values())
    )
    assert_exact_means(found, corpora)


def test_many_corpora_of_large_rows_get_fewer_rounds(rounds, monkeypatch):
    monkeypatch.setattr(means, "_STANDARD_ERROR", 0)  # never reached
    monkeypatch.setattr(means, "_TREES_IN_A_ROUND", 12)
    dtk.compare({name: documents(5, 24, name) for name in "abc"}, top=0)
    assert len(rounds) < 200
    assert np.square(rounds).sum() < 1.5 * 400 * (12 * 128) ** 2


def test_huge_rows_never_reach_the_exact_kernel_and_a_note_says_so(rounds):
    corpora = {name: documents(3, 400, name) for name in "ab"}
    with pytest.warns(dtk.InputWarning, match=TOO_LARGE.format("6 trees")):
        found = dtk.compare(corpora, top=0)
    assert not rounds
    assert_exact_means(found, corpora)


def test_sentences_beside_huge_rows_are_still_corrected(rounds):
    """Sentences of one pattern share much that the vectors miss, but only with each other."""
    patterned = [SENTENCE.replace("soup", f"w{i % 4}").replace("chef", f"v{i}") for i in range(12)]
    corpora = {"mixed": dtk.read(patterned) + documents(4, 400, 0), "huge": documents(2, 400, 1)}
    with pytest.warns(dtk.InputWarning, match=TOO_LARGE.format("6 trees")):
        found = dtk.compare(corpora, decay=1, top=0)
    assert rounds == [dtk.read(patterned)._forest.node_count()]
    assert_exact_means(found, corpora, 1e-6, decay=1)


def test_modules_of_like_parts_are_corrected_at_any_size():
    a, b = [like_parts(50), like_parts(52)], [like_parts(60, 9), like_parts(62, 9)]
    found = dtk.compare({"a": a, "b": b}, kernel="partial-tree", top=0)
    exact = dtk.tree_kernel(a, b, kernel="partial-tree", normalize=True).mean()
    assert found.similarity[0, 1] == pytest.approx(exact, abs=1e-9)

"""In a tree that is centred on words, their vectors go to inner nodes."""

import numpy as np
import pytest

import dtk
from dtk.words.vectors import WordVectors, look_up
from tests.support import assert_close


def vectors_by_node(table, trees):
    """The first number of each node's vector, in preorder."""
    matrix, rows = look_up(WordVectors.of(table), trees._forest)
    return [matrix[row, 0] if row >= 0 else None for row in rows]


def test_tags_and_relations_are_no_words():
    table = {"nap": [1, 0], "root": [2, 0], "V": [3, 0]}
    trees = dtk.read(["(nap (root N obj) V root)"], dependencies="words") + dtk.read(["(nap root)"])
    assert vectors_by_node(table, trees) == [1, 2, None, None, None, None, None, 2]


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize(
    ("word", "expected"),
    [("be::v", 1), ("be::n", 2), ("be", 2), (":::p", 3), ("go::v", None)],
)
def test_kelps_words_are_found_with_their_tag_or_without(word, expected, lowercase):
    table = {"be::v": [1, 0], "be": [2, 0], ":": [3, 0]}
    text = f"(SYNT##root (POS##V LEX##{word}))"
    trees = dtk.read([text], dependencies="words", lowercase=lowercase) + dtk.read([text])
    assert vectors_by_node(table, trees) == [expected, *[None] * 5]


def test_words_with_one_vector_give_one_tree_vector(method):
    table = {"owls": [1, 2, 0], "nap": [0, 1, 3], "doze": [0, 1, 3], "fly": [3, -1, 0]}
    trees = [f"({verb} (owls N nsubj) V root)" for verb in ("nap", "doze", "fly")]
    encoder = dtk.Encoder(256, kernel="partial-tree", method=method, word_vectors=table)
    nap, doze, fly = encoder.encode(dtk.read(trees, dependencies="words"))
    assert_close(nap, doze, 1e-6)
    assert np.linalg.norm(nap - fly) > 0.1 * np.linalg.norm(nap)


def test_the_smoothed_kernel_is_what_an_encoder_estimates_and_heat_splits(method):
    """At decay and gap 1, each shared fragment counts as the product of its words' cosines."""
    table = {"nap": [1, 0], "doze": [0.6, 0.8], "V": [1, 0], "root": [1, 0]}
    nap, doze = dtk.read(["(nap V root)", "(doze V root)"], dependencies="words")
    settings = {"decay": 1, "gap": 1, "kernel": "partial-tree", "word_vectors": table}
    expected = 4 * 0.6 + 2  # the verb with any of its two leaves, and each leaf alone
    assert dtk.tree_kernel(nap, doze, **settings) == pytest.approx(expected)
    encoder = dtk.Encoder(2**15, method=method, **settings)
    assert encoder.encode(nap) @ encoder.encode(doze) == pytest.approx(expected, abs=0.15)
    heat = dtk.heat(encoder, nap, encoder.encode(doze))
    assert heat.scores == pytest.approx([4 * 0.6, 2 * 0.6 + 1, 2 * 0.6 + 1], abs=0.15)
    assert heat.tree.words == ["nap"]

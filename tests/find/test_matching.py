"""`dtk.find`, against a plain recursive matcher."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from tests.support import KERNELS, SENTENCE, corpus, trees

TWO_LABELS = st.sampled_from("AB")


def nodes(tree):
    return [tree, *(node for child in tree.children for node in nodes(child))]


def ways(fragment, node, kernel):
    if fragment.label != node.label:
        return 0
    if not fragment.children:
        return int(kernel != "subtree" or not node.children)
    wanted = len(fragment.children)
    if kernel != "partial-tree" and wanted != len(node.children):
        return 0
    return sum(
        math.prod(ways(*pair, kernel) for pair in zip(fragment.children, some, strict=True))
        for some in itertools.combinations(node.children, wanted)
    )


def occurrences(fragment, tree, kernel):
    is_lone_tag = kernel == "paper" and not fragment.children
    return sum(ways(fragment, x, kernel) for x in nodes(tree) if x.children or not is_lone_tag)


@st.composite
def cut_from(draw, tree, skips):
    """A fragment of the tree, which random fragments seldom are."""
    kept = [x for x in tree.children if not skips or draw(st.integers(0, 3))]
    stops = draw(st.integers(0, 3)) == 3
    return dtk.Tree(tree.label, [] if stops else [draw(cut_from(x, skips)) for x in kept])


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=150)
@given(some=st.lists(trees(TWO_LABELS, 12), min_size=1, max_size=4), data=st.data())
def test_counts_equal_a_recursive_matchers(kernel, some, data):
    root = data.draw(st.sampled_from(nodes(some[0])))
    for fragment in data.draw(cut_from(root, False)), data.draw(cut_from(root, True)):
        expected = [occurrences(fragment, tree, kernel) for tree in some]
        assert dtk.find(some, fragment, kernel).tolist() == expected


def test_shapes():
    assert dtk.find(SENTENCE, "(NP)").shape == ()
    counts = dtk.find([SENTENCE, "()", f"{SENTENCE} {SENTENCE}"], "(NP)")
    assert (counts.tolist(), counts.dtype) == ([2, 0, 4], np.int64)
    assert dtk.find([], "(NP)").shape == (0,)
    assert pickle.loads(pickle.dumps(dtk.find)) is dtk.find


@pytest.mark.parametrize("fragment", ["(NP DT NN)", "(NP (DT) (NN))", " ( NP\n(DT The)(NN) ) "])
def test_a_childless_node_may_be_bare_or_in_brackets(fragment):
    assert dtk.find(SENTENCE, fragment) == 1


def test_label_options_change_the_trees_and_not_the_fragment():
    assert dtk.find(SENTENCE, "(DT the)", lowercase=True) == 2
    assert dtk.find(SENTENCE, "(DT The)", lowercase=True) == 0
    assert dtk.find(SENTENCE, "(NP DT NN)", "subtree", drop_words=True) == 1
    assert dtk.find("( a ( b c ) )", "(X b c)", unlabelled=True) == 1
    assert dtk.find("(NN caf\u00e9)", "(NN cafe\u0301)") == 1


def test_threads_change_nothing():
    many = dtk.read(corpus(100_000) * 3)
    expected = np.tile(np.arange(100_000) % 97 == 5, 3)
    for kernel, threads in itertools.product(["kermit", "partial-tree"], [1, 3]):
        assert (dtk.find(many, "(VP (VB v5) NP)", kernel, threads=threads) == expected).all()


@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
def test_deep_trees_and_fragments(kernel):
    chain = "(A " * 100_000 + "b" + ")" * 100_000
    assert dtk.find(chain, "(A (A A))", kernel) == 99_998
    assert dtk.find(f"(S {chain})", f"(S {chain})", kernel) == 1


def test_a_count_is_exact_or_refused():
    def flat(width, end=""):
        return f"(A{' b' * width}{end})"

    assert dtk.find(flat(66), flat(33), "partial-tree") == math.comb(66, 33)
    assert dtk.find(flat(200), flat(199), "partial-tree") == 200  # past sums that overflow
    assert dtk.find("(A c" + flat(200)[2:], flat(100, " c"), "partial-tree") == 0
    with pytest.raises(dtk.RangeError, match=r"tree 1: .* too many occurrences"):
        dtk.find([flat(1), flat(67)], flat(33), "partial-tree")


@pytest.mark.parametrize(
    ("fragment", "message"),
    [
        (" ", "the fragment is empty"),
        ("()", "character 1 .*no label"),
        ("( (S a))", "character 1 .*no label"),
        ("(S (NP a) (VP b", r"character 11 \('\(VP b'\): this bracket is never closed"),
        ("(S a))", "character 6 .*closes none"),
        ("(S a) (S b)", "character 7 .*one fragment at a time"),
        ("(S a) b", "character 7 .*one fragment at a time"),
        ("the chef", "'the chef' is not a fragment"),
        ('"the chef"', "a word n-gram"),
        ("\u00a0(S a)", "character 1 .*before its first bracket"),
        ("(S \udc80)", "not valid Unicode"),
        ([SENTENCE], "follows the trees, must be text, not list"),
    ],
)
def test_a_bad_fragment(fragment, message):
    with pytest.raises(dtk.InputError, match=message):
        dtk.find(SENTENCE, fragment)


@pytest.mark.parametrize("fragment", ["(PP-TMP IN (NP CD))", "(PP-TMP (IN) (NP (CD)))"])
def test_gum(data, fragment):
    counts = dtk.find(dtk.read(data / "gum"), fragment)
    assert (counts.sum(), np.count_nonzero(counts)) == (221, 196)

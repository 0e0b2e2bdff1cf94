"""Tree and Treebank."""

import itertools
import pickle

import nltk
import numpy as np
import pytest
from hypothesis import given

import dtk
from tests.support import nested, texts, trees


def test_a_tree_has_labels_and_children():
    tree = dtk.Tree.parse("(NP\n (DT the)(NN chef) )")
    assert nested(tree) == ["NP", ["DT", "the"], ["NN", "chef"]]
    assert str(tree) == "(NP (DT the) (NN chef))"
    assert tree.children[0].children[0].children == ()
    assert tree != dtk.Tree.parse("(NP (NN chef) (DT the))")


@pytest.mark.parametrize("text", ["", "tea", "(A b", "(A b))", "(A b) (A c)", "(A ())", None])
def test_parse_takes_exactly_one_tree(text):
    with pytest.raises(dtk.InputError):
        dtk.Tree.parse(text)


@pytest.mark.parametrize(("label", "children"), [(3, []), ("A", "word"), ("A", [""]), ("A", [1])])
def test_a_tree_is_made_of_strings_and_trees(label, children):
    with pytest.raises(dtk.InputError):
        dtk.Tree(label, children)


def test_words_are_the_leaves(sample):
    for tree in sample:
        assert tree.words == nltk.Tree.fromstring(str(tree)).leaves()
    assert dtk.Tree.parse("(())").words == []
    assert dtk.Tree("go").words == ["go"]
    assert dtk.read([["(A b c)", "(A d)"]], combine="sum")[0].words == ["b", "c", "d"]


def from_lists(root):
    return dtk.Tree.from_object(
        root,
        label=lambda node: node[0] if isinstance(node, list) else node,
        children=lambda node: node[1:] if isinstance(node, list) else None,
    )


@given(trees())
def test_any_tree_converts(tree):
    assert from_lists(nested(tree)) == tree


def test_a_converted_tree_is_as_if_it_were_parsed():
    shared = ["a b", "("]
    assert str(from_lists([0, shared, shared])) == "(0 (a\xa0b -LRB-) (a\xa0b -LRB-))"
    assert str(from_lists(["", ["A", 1.5]])) == "(A 1.5)"


@pytest.mark.slow
def test_a_deep_tree_converts_and_gives_its_words():
    tree = dtk.Tree.from_object(0, label=str, children=lambda i: [i + 1] if i < 100_000 else [])
    assert tree.words == ["100000"]


@pytest.mark.parametrize(
    ("label", "children", "message"),
    [
        ("name", list, "must be functions"),
        (lambda node: None, lambda node: [], "a string or a number, not NoneType"),
        (str, lambda node: "word", "children of 'top' must be nodes in order, not str"),
        (str, lambda node: {1, 2}, "not set"),
        (str, lambda node: 3, "not int"),
        (str, {"top": [""]}.get, "a child of 'top' has an empty label"),
        (lambda node: "x" * 70_000, lambda node: [], "longer than the limit"),
        (lambda node: "\ud800", lambda node: [], "not valid Unicode"),
        (str, lambda node: ["TOP".lower()], "cycle: 'top' is its own descendant"),
        (str, lambda node: [int("1000")], "cycle: '1000' is its own descendant"),
    ],
)
def test_a_bad_conversion_says_why(label, children, message):
    with pytest.raises(dtk.InputError, match=message):
        dtk.Tree.from_object("top", label=label, children=children)


@pytest.mark.parametrize(
    "children", [lambda node: [object()], lambda node: itertools.count(1) if node == 0 else []]
)
def test_an_endless_tree_stops_at_the_limit(children, monkeypatch):
    monkeypatch.setattr("dtk.trees.tree.MAX_NODES", 1000)
    with pytest.raises(dtk.InputError, match="more than the limit of 1000 nodes, or has a cycle"):
        dtk.Tree.from_object(0, label=lambda node: "a", children=children)


def test_a_treebank_indexes_as_a_list_does(sample):
    every = texts(sample)
    assert str(sample[-1]) == str(sample[np.int64(len(every) - 1)]) == every[-1]
    assert texts(sample[50:5:-7]) == every[50:5:-7]
    assert texts(sample[[3, 3, -1]]) == [every[3], every[3], every[-1]]
    assert texts(sample[np.arange(len(every)) < 2]) == every[:2]
    assert pickle.loads(pickle.dumps(sample[2:4])) == sample[2:4] != sample[1:3]
    for index in (len(every), [0, 99], [True, False]):
        with pytest.raises(IndexError):
            sample[index]

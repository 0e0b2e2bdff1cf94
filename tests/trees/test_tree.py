"""Tree and Treebank."""

import pickle

import numpy as np
import pytest

import dtk
from tests.support import nested, texts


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

"""The torch layer on trees that are centred on words."""

import conllu
import pytest
import torch

import dtk
from dtk.nn import TreeEncoder, collate
from tests.io.test_centred import NAP, ROWS, WORDS, centred, talk
from tests.io.test_objects import conll
from tests.support import assert_close

ENCODER = dtk.Encoder(64, kernel="partial-tree", dtype="float64")


def test_tags_and_relations_are_learned_and_words_are_not():
    layer = TreeEncoder(ENCODER, learn_labels=centred([NAP]))
    assert layer.labels == ("N", "V", "nsubj", "root")


def test_word_states_go_to_the_words_in_the_sentences_order():
    """The oracle learns the same vectors as labels, in trees that know nothing of their words."""
    trees = centred(conllu.parse(conll("1 Go V _ 0 root") + "\n" + conll(*ROWS)))
    oracle = TreeEncoder(ENCODER, learn_labels=["Go", *WORDS])
    table = torch.randn(6, 64, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    oracle.label_vectors.data = table = torch.nn.functional.normalize(table)
    expected = oracle(list(map(str, trees))).detach()
    words = table[[oracle.labels.index(word) for word in ["Go", *WORDS]]]
    ragged = [words[:1], words[1:]]
    for given in (words, ragged, torch.nn.utils.rnn.pad_sequence(ragged, batch_first=True)):
        assert_close(TreeEncoder(ENCODER)(collate(list(trees)), given), expected, 1e-12)


def test_word_states_need_one_vector_a_word_and_a_known_order():
    layer = TreeEncoder(ENCODER)
    with pytest.raises(dtk.InputError, match=r"shape \(5, 64\)"):
        layer(talk(), torch.ones(10, 64))
    with pytest.warns(dtk.InputWarning, match="tree 0: .* do not show the words' order"):
        layer(centred([NAP]), torch.ones(2, 64))

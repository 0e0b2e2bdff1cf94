"""Composed and decomposed accents are one word, whichever way it comes in."""

import json
import unicodedata

import nltk
import numpy as np
import pandas as pd
import pytest

import dtk
from tests.support import texts

WORDS = ["th\u00e9", "\ud55c\uad6d", "Vi\u1ec7t", "\u304c"]


def nfd(text):
    return unicodedata.normalize("NFD", text)


def tree(word):
    return f"(root (NOUN {word}))"


SAVED = {
    "t.mrg": lambda words: "\n".join(map(tree, words)),
    "t.tsv": lambda words: "id\ttree\n" + "".join(f"1\t{tree(x)}\n" for x in words),
    "t.jsonl": lambda words: "\n".join(json.dumps({"tree": tree(x)}) for x in words),
    "t.conllu": lambda words: "".join(f"1\t{x}\t_\tNOUN\t_\t_\t0\troot\t_\t_\n\n" for x in words),
    "t.parquet": lambda words: pd.DataFrame({"tree": list(map(tree, words))}).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_in_a_file(write, name):
    path = write(name, SAVED[name]([*map(nfd, WORDS), *WORDS]))
    trees = dtk.read(path)
    assert texts(trees) == list(map(tree, WORDS)) * 2
    assert np.diag(dtk.tree_kernel(trees, normalize=True), len(WORDS)).tolist() == [1] * len(WORDS)
    assert [x.words for x in dtk.read(path, dependencies="words")] == [[x] for x in WORDS] * 2


@pytest.mark.parametrize(
    "make",
    [
        tree,
        lambda x: dtk.Tree("root", [dtk.Tree("NOUN", [x])]),
        lambda x: nltk.Tree.fromstring(tree(x)),
    ],
)
def test_in_python(make):
    encoder = dtk.Encoder(64)
    for word in WORDS:
        assert texts(dtk.read([make(nfd(word))])) == [tree(word)]
        assert (encoder.encode(make(nfd(word))) == encoder.encode(tree(word))).all()


def test_lower_case_is_composed_too():
    assert dtk.read([tree("J\u030c")], lowercase=True)[0].words == ["\u01f0"]


def test_the_parser_gets_composed_text_and_the_cells_stay(write, parsed):
    trees = dtk.read(write("t.csv", nfd("label,text\n\u00e9,un th\u00e9\n")), parser="spacy")
    assert parsed == ["un th\u00e9"]
    assert trees.columns["text"] == ["un the\u0301"]


def test_a_decomposed_word_has_its_word_vector():
    vectors = [
        dtk.Encoder(64, word_vectors={key: [1.0, 2.0]}).encode(tree(WORDS[0]))
        for key in (WORDS[0], nfd(WORDS[0]), "other")
    ]
    assert (vectors[0] == vectors[1]).all()
    assert (vectors[0] != vectors[2]).any()

"""Other libraries' trees and columns."""

import nltk
import pandas as pd
import pyarrow as pa
import pytest

import dtk
from tests.support import SENTENCE, texts

A, B = "(S (V go))", "(S (V wait))"


def test_nltk_trees():
    wrapped = nltk.Tree.fromstring(f"( {SENTENCE} )")
    awkward = nltk.ParentedTree("NP", [nltk.ParentedTree("a b", ["(", ":)"])])
    expected = [SENTENCE, "(NP (a\xa0b -LRB- :-RRB-))"]
    assert texts(dtk.read([wrapped, awkward])) == expected
    encode = dtk.Encoder(64).encode
    assert encode(wrapped).tolist() == encode(SENTENCE).tolist()
    with pytest.raises(dtk.InputError, match=r"tree 0.*a leaf must be a string"):
        dtk.read([nltk.Tree("NP", [("the", "DT")])])


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: pd.Series(cells, index=[7, 3, 5]),
        lambda cells: pd.Series(cells, dtype="string"),
        lambda cells: pd.DataFrame({"y": [1, 2, 3], "parse": cells}),
        pa.array,
        lambda cells: pa.chunked_array([cells[:1], cells[1:]]),
        lambda cells: pa.table({"text": ["a", "b", "c"], "parse": cells}),
    ],
)
def test_columns_keep_their_missing_values_as_rows(make):
    with pytest.warns(dtk.InputWarning, match="tree 1"):
        assert texts(dtk.read(make([A, None, B]))) == [A, "()", B]


def test_a_list_within_a_list_is_one_example():
    examples = [[A, nltk.Tree.fromstring(B)], (dtk.Tree.parse(A),)]
    assert texts(dtk.read(examples)) == [f"(S {A} {B})", A]
    assert texts(dtk.read(examples, combine="sum")) == [f"{A} {B}", A]


@pytest.mark.slow
def test_spacy_documents_convert_as_conllu_does():
    spacy = pytest.importorskip("spacy")
    vocabulary = spacy.vocab.Vocab()
    document = spacy.tokens.Doc(
        vocabulary,
        words=["Cats", "nap", ":)", "Go"],
        pos=["NOUN", "VERB", "SYM", "VERB"],
        heads=[1, 1, 1, 3],
        deps=["nsubj", "ROOT", "punct", "ROOT"],
    )
    first, second = "(ROOT (nsubj (NOUN Cats)) (VERB nap) (punct (SYM :-RRB-)))", "(ROOT (VERB Go))"
    assert texts(dtk.read(document.sents)) == [first, second]
    assert texts(dtk.read(document)) == [f"(S {first} {second})"]
    assert dtk.Encoder(64).encode(document).shape == (64,)
    with pytest.raises(dtk.InputError, match="no dependency parse"):
        dtk.read(spacy.tokens.Doc(vocabulary, words=["Go"]))


@pytest.mark.slow
def test_stanza_trees_and_documents():
    stanza = pytest.importorskip("stanza")
    from stanza.models.constituency.tree_reader import read_trees

    (tree,) = read_trees(f"(ROOT {SENTENCE})")
    assert texts(dtk.read([tree])) == [f"(ROOT {SENTENCE})"]
    word = {"id": 1, "text": "Go", "upos": "VERB", "head": 0, "deprel": "root"}
    document = stanza.Document([[word]])
    assert texts(dtk.read(document)) == ["(root (VERB Go))"]
    document.sentences[0].constituency = tree
    assert texts(dtk.read(document.sentences)) == [f"(ROOT {SENTENCE})"]

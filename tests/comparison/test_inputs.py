"""How rows become corpora and documents, and what is said about them."""

import numpy as np
import pandas as pd
import pytest

import dtk
from tests.support import SENTENCE

WORD = "1\tGo\tgo\tVERB\t_\t_\t0\troot\t_\t_\n\n"


def rows_of(found):
    return {name: (x.rows.tolist(), x.documents) for name, x in found.corpora.items()}


def test_what_conllu_says_at_a_documents_start_holds_for_all_of_it(write):
    heads = {0: "news", 2: "blog", 3: "news"}
    starts = {row: f"# newdoc id = d{row}\n# meta::genre = {x}\n" for row, x in heads.items()}
    trees = dtk.read(write("a.conllu", "".join(starts.get(row, "") + WORD for row in range(5))))
    found = dtk.compare(trees, split_by="meta::genre")
    assert rows_of(found) == {"news": ([0, 1, 3, 4], 2), "blog": ([2], None)}
    assert "'news' has only 2 documents, so it gets no intervals" in found.notes[0]
    assert np.isnan(found.diversity_interval).all()
    assert "No separate documents were found in 'blog', so" in found.notes[1]


def test_files_and_folders(write, tmp_path):
    for name in ("x/a.mrg", "x/b.mrg", "y/a.mrg"):
        write(name, f"{SENTENCE}\n" * 2)
    trees = dtk.read(tmp_path)
    assert rows_of(dtk.compare(trees, split_by="folder")) == {
        "x": ([0, 1, 2, 3], 2),
        "y": ([4, 5], None),
    }
    assert dtk.compare(trees[:4], split_by="file").names == ["a", "b"]
    assert len(dtk.compare(trees, split_by="file").names) == 3
    assert dtk.compare({"all": trees}, documents="folder").corpora["all"].documents == 2


def test_a_frame_by_a_column_of_numbers():
    frame = pd.DataFrame({"Year": [2.0, 1.0, 2.0], "author": list("abc"), "tree": [SENTENCE] * 3})
    found = dtk.compare(frame, split_by="year", documents="author")
    assert rows_of(found) == {"2": ([0, 2], 2), "1": ([1], None)}


def test_spellings_of_one_name_are_merged():
    frame = pd.DataFrame({"by": ["Zoë", "Zoe\u0308", "Zoë", "ZOË"], "tree": [SENTENCE] * 4})
    with pytest.warns(dtk.InputWarning, match="spellings of one corpus") as seen:
        found = dtk.compare(frame, split_by="by")
    assert (rows_of(found), len(seen)) == ({"Zoë": ([0, 1, 2, 3], None)}, 1)


UD = "(root (nsubj (NOUN owls)) (VERB nap) (obl (case (ADP in)) (NOUN barns)) (punct (PUNCT .)))"
SPACY = (
    "(ROOT (nsubj (NOUN owls)) (VERB nap) (prep (ADP in) (pobj (NOUN barns))) (punct (PUNCT .)))"
)


@pytest.mark.parametrize("reading", [{}, {"drop_words": True}, {"dependencies": "words"}], ids=str)
def test_two_schemes_are_pointed_out_though_most_tags_agree(reading):
    with pytest.warns(dtk.InputWarning, match=r"30% of the nodes of 'ud'.*lacks .*pobj"):
        found = dtk.compare({"ud": [UD] * 20, "spacy": [SPACY] * 20}, **reading)
    assert "The tag sets differ" in found.to_html()


def test_single_trees_of_two_schemes_and_function_tags_are_pointed_out():
    with pytest.warns(dtk.InputWarning, match="100% of the nodes"):
        dtk.compare({"ud": [UD], "penn": [SENTENCE]})
    corpora = {"plain": [SENTENCE] * 20, "tagged": [SENTENCE.replace("NP", "NP-SBJ", 1)] * 20}
    with pytest.warns(dtk.InputWarning, match=r"\(NP-SBJ\). --strip-function-tags"):
        dtk.compare(corpora)
    assert dtk.compare(corpora, strip_function_tags=True, documents="none").notes == []


def test_if_one_corpus_is_centred_all_are():
    found = dtk.compare({"plain": [UD], "centred": dtk.read([UD], dependencies="words")})
    np.testing.assert_allclose(found.similarity, 1)


def test_words_that_are_gone_already_are_pointed_out(sample):
    with pytest.warns(dtk.InputWarning, match="leaves of 'a' look like tags.*--keep-words"):
        dtk.compare({"a": dtk.read(sample, drop_words=True)}, drop_words=True)


def test_genres_that_only_lack_some_tags_are_not(sample):
    assert not any("tag" in note for note in dtk.compare(sample, split_by="label").notes)


FRAME = pd.DataFrame({"genre": ["a", pd.NA], "id": ["x1", "2"], "tree": [SENTENCE] * 2})


@pytest.mark.parametrize(
    ("corpora", "settings", "message"),
    [
        ({}, {}, "give a dict"),
        ([SENTENCE], {}, "give a dict"),
        ({"a": [SENTENCE], "b": []}, {}, "the corpus 'b' has no trees"),
        ({"a": ["()"]}, {}, "the corpus 'a' has no fragments in its 1 tree"),
        ({"a": ["(NN dog)"]}, {"drop_words": True}, "the reading options left nothing"),
        ({"a": [SENTENCE, "(A (b"]}, {}, "the corpus 'a': tree 1"),
        ({"a": "a.mrg"}, {}, "dtk.read takes files"),
        ({1: SENTENCE, "1": SENTENCE}, {}, "the same name"),
        ({"a": SENTENCE}, {"split_by": "file"}, "not a dict"),
        ({"a": SENTENCE}, {"split_pattern": "x"}, "needs --split-by"),
        ({"a": SENTENCE}, {"documents": "doc"}, "corpus 'a': tree 0: there is no column 'doc'"),
        ({"a": SENTENCE}, {"documents": [1]}, "documents must be text"),
        ({"a": SENTENCE, "b": "(S (NN x))"}, {"equal_length": True}, "no sentence length occurs"),
        (dict.fromkeys(range(201), SENTENCE), {}, "201 corpora"),
        ([], {"split_by": "file"}, "no trees to split"),
        (FRAME, {"split_by": "file"}, "tree 0 was not read from a file"),
        (FRAME, {"split_by": "genre"}, "tree 1: it has no value in the column 'genre'"),
        (FRAME, {"split_by": "id", "split_pattern": "[a-z]"}, "finds nothing in '2'"),
        (FRAME, {"split_by": "id", "split_pattern": "("}, "--split-pattern '\\('"),
    ],
)
def test_bad_input(corpora, settings, message):
    with pytest.raises(dtk.InputError, match=message):
        dtk.compare(corpora, **settings)

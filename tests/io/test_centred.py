"""Dependency trees that are centred on their words, from every source that has them."""

import copy
import json
import pickle
import re

import conllu
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.apps.priors.tree_source import Cache, TreeSource, without_trees
from dtk.io.options import Options
from dtk.trees.treebank import Treebank
from tests.io.test_objects import conll, from_libraries, from_stanza, spacy_document
from tests.support import SENTENCE, nested, texts

# Not projective: "on it" depends on "talk", across "starts".
ROWS = [
    "1 A DET _ 2 det",
    "2 talk NOUN _ 3 nsubj",
    "3 starts VERB _ 0 root",
    "4 on ADP _ 5 case",
    "5 it PRON _ 2 nmod",
]
WORDS = ["A", "talk", "starts", "on", "it"]
TALK = "(starts (talk (A DET det) (it (on ADP case) PRON nmod) NOUN nsubj) VERB root)"
NAP_RELATIONS, NAP = "(root (nsubj (N Owls)) (V nap))", "(nap (Owls N nsubj) V root)"
REFUSAL = "only a dependency tree can be centred on its words"


def centred(source, **options):
    return dtk.read(source, dependencies="words", **options)


def talk(**options):
    return centred(conllu.parse(conll(*ROWS)), **options)


def escaped(form):
    return form.replace("(", "-LRB-").replace(")", "-RRB-").replace(" ", "\xa0")


def by_conllu(node):
    if node.token["id"] == 0:  # above several roots
        return ["ROOT", *map(by_conllu, node.children)]
    token = node.token
    return [escaped(token["form"]), *map(by_conllu, node.children), token["upos"], token["deprel"]]


def assert_as_conllu_reads(trees, text):
    assert list(map(nested, trees)) == list(map(by_conllu, conllu.parse_tree(text)))
    assert [tree.words for tree in trees] == [
        [escaped(token["form"]) for token in sentence if isinstance(token["id"], int)]
        for sentence in conllu.parse(text)
    ]


@st.composite
def sentences(draw):
    """In CoNLL-U, with crossing arcs and several roots. Words may be spelled as tags are."""
    order = draw(st.permutations(range(1, draw(st.integers(1, 7)) + 1)))
    heads = {word: draw(st.sampled_from([0, *order[:i]])) for i, word in enumerate(order)}
    forms = st.sampled_from(["a", "B", "N", "S", "ROOT", "(", "dep"])
    tags, relations = st.sampled_from("NVP"), st.sampled_from(["dep", "obj", "punct"])
    return conll(
        *(f"{i} {draw(forms)} {draw(tags)} _ {heads[i]} {draw(relations)}" for i in sorted(heads))
    )


@settings(max_examples=40)
@given(st.lists(sentences(), min_size=1, max_size=3).map("\n".join))
def test_files_objects_and_brackets_agree_with_conllu(write, text):
    path = write("t.conllu", text)
    assert_as_conllu_reads(trees := centred(path), text)
    assert_as_conllu_reads(centred(conllu.parse(text)), text)
    plain = dtk.read(path)
    for source in (plain, texts(plain), "\n".join(texts(plain))):
        converted, given = centred(source), dtk.read(source)
        assert texts(converted) == texts(trees)
        # Bare brackets have only the order of their leaves.
        assert [tree.words for tree in converted] == [tree.words for tree in given]
    again = centred(texts(trees))
    assert texts(again) == texts(trees)
    assert [sorted(tree.words) for tree in again] == [sorted(tree.words) for tree in trees]


@pytest.mark.parametrize("name", ["en_ewt", "zh_gsdsimp"])
def test_universal_dependencies(data, name):
    path = data / "ud" / f"{name}-ud-dev.conllu"
    assert_as_conllu_reads(trees := centred(path), path.read_text("utf-8"))
    assert texts(centred(texts(dtk.read(path)))) == texts(centred(texts(trees))) == texts(trees)


def test_kelps_own_conversion(data):
    path = data / "trec" / "kelp-test-100.klp"
    marked, converted = (centred(path, column=view) for view in ("lct", "grct"))
    assert texts(converted) == texts(marked) == texts(dtk.read(path, column="lct"))
    for tree in marked:
        assert tree.words == re.findall(r"LEX##[^ ()]+", str(tree))
    for view in ("loct", "clct"):
        with pytest.warns(dtk.InputWarning):
            assert set(texts(centred(path, column=view, on_error="zero"))) == {"()"}


@from_libraries()
def test_every_library_keeps_the_order_of_crossing_words(load):
    (tree,) = centred(load(conll(*ROWS)))
    assert (str(tree), tree.words) == (TALK, WORDS)


@pytest.mark.slow
def test_a_spacy_document_has_its_sentences_words_in_order():
    rows = [("Cats", 1, "nsubj"), ("nap", 1, "ROOT"), ("Do", 3, "aux"), ("go", 3, "ROOT")]
    first, second = "(nap (Cats T nsubj) T ROOT)", "(go (Do T aux) T ROOT)"
    for combine, text in {"join": f"(S {first} {second})", "sum": f"{first} {second}"}.items():
        (tree,) = centred(spacy_document(*rows), combine=combine)
        assert (str(tree), tree.words) == (text, ["Cats", "nap", "Do", "go"])


@pytest.mark.slow
def test_stanza_gives_its_dependencies_though_it_has_constituents():
    document = from_stanza(f"# constituency = (ROOT {SENTENCE})\n{conll(*ROWS)}")
    assert texts(dtk.read(document)) == [f"(ROOT {SENTENCE})"]
    assert texts(centred(document)) == [TALK]


def test_corenlp_gives_its_dependencies_though_it_has_constituents(write):
    cells = [row.split() for row in ROWS]
    sentence = {
        "parse": SENTENCE,
        "tokens": [{"word": row[1], "pos": row[2]} for row in cells],
        "basicDependencies": [
            {"dependent": int(row[0]), "governor": int(row[4]), "dep": row[5]} for row in cells
        ],
    }
    path = write("t.json", json.dumps({"sentences": [sentence, {"parse": SENTENCE}]}))
    with pytest.warns(dtk.InputWarning, match="constituents, but no dependencies"):
        trees = centred(path, on_error="zero")
    assert (texts(trees), trees[0].words) == ([TALK, "()"], WORDS)


def test_constituents_do_not_stand_in_for_missing_relations(write):
    text = f"# constituency = {SENTENCE}\n" + conll("1 Owls N _ 0 _", "2 nap V _ 1 _")
    for source in (write("t.conllu", text), conllu.parse(text)):
        with pytest.raises(dtk.InputError, match="constituents, but no dependencies"):
            centred(source)


FILES = {
    "t.mrg": "{}\n{}\n{}\n",
    "t.tsv": "a\t{}\nb\t{}\nc\t{}\n",
    "t.jsonl": '{{"tree": "{}"}}\n{{"tree": "{}"}}\n{{"tree": "{}"}}\n',
    "t.klp": "a |BT:lct| {} |ET|\nb |BT:lct| {} |ET|\nc |BT:lct| {} |ET|\n",
}


@pytest.mark.parametrize("name", FILES)
def test_brackets_of_either_shape_are_centred_and_others_are_bad_trees(write, name):
    sound = centred(write(name, FILES[name].format(NAP_RELATIONS, NAP, NAP_RELATIONS)))
    assert texts(sound) == [NAP] * 3
    assert [tree.words for tree in sound[:2]] == [["Owls", "nap"], ["nap", "Owls"]]
    path = write(name, FILES[name].format(NAP_RELATIONS, SENTENCE, NAP))
    with pytest.raises(dtk.InputError, match=f"{name}, line 2: {REFUSAL}"):
        centred(path)
    for on_error, expected in {"zero": [NAP, "()", NAP], "skip": [NAP, NAP]}.items():
        with pytest.warns(dtk.InputWarning, match=f"line 2: {REFUSAL}"):
            trees = centred(path, on_error=on_error)
        assert (texts(trees), list(trees.errors)) == (expected, [1])


@pytest.mark.parametrize("make", [list, pd.Series, dtk.read, lambda x: list(dtk.read(x))])
def test_objects_that_are_no_dependency_trees_are_bad_trees(make):
    cells = [NAP_RELATIONS, SENTENCE, NAP]
    source = make(cells)
    with pytest.raises(dtk.InputError, match=f"tree 1(, line 1)?: {REFUSAL}"):
        centred(source)
    with pytest.warns(dtk.InputWarning, match="skipped 1 bad tree"):
        trees = centred(source, on_error="skip")
    assert (texts(trees), list(trees.errors), texts(source)) == ([NAP, NAP], [1], cells)


@pytest.mark.parametrize(
    "text",
    [
        "(S (NP (PRP We)) (VP (VBD ate)) (. .))",
        "(ROOT (NP (NN Soup)))",
        "(S (NP the dog) (VP chased it))",
        "(NP The dog)",
        "(3 (2 good) (2 soup))",
        "(nap (Owls N) V root)",
        "(nap V root (Owls N nsubj))",
        "(LEX##be::v (LEX##it::p) (LEX##far::r))",
        "(LEX##be::v (LEX##far::r (LEX##how::w)))",
    ],
)
def test_trees_that_only_look_like_dependencies_are_refused(text):
    with pytest.raises(dtk.InputError, match=REFUSAL):
        centred([text])


def test_a_word_may_be_spelled_as_a_constituents_label():
    assert centred(["(NP PROPN root)"])[0].words == ["NP"]


def test_bad_settings():
    with pytest.raises(dtk.InputError, match="dependencies must be one of relations, words"):
        dtk.read([NAP], dependencies="lct")
    with pytest.raises(dtk.InputError, match="unlabelled brackets have no dependencies"):
        centred([NAP], unlabelled=True)


@pytest.mark.parametrize("threads", [1, 4])
def test_threads_keep_the_rows_and_their_errors(write, monkeypatch, threads):
    monkeypatch.setattr("dtk.io.streams._BLOCK_BYTES", 200)
    lines = [SENTENCE if i % 90 == 50 else f"(root (dep (N a{i})) (V b))" for i in range(300)]
    path = write("t.mrg", "\n".join(lines))
    with pytest.warns(dtk.InputWarning, match="3 bad trees; the first is .*line 51"):
        trees = centred(path, on_error="zero", threads=threads)
    assert [x.words for x in trees] == [[] if i % 90 == 50 else [f"a{i}", "b"] for i in range(300)]
    with pytest.raises(dtk.InputError, match="line 51"):
        centred(path, threads=threads)


def test_the_words_survive_copies_and_mixing():
    both = dtk.read(["(S (V go))"]) + talk() + dtk.read(["(S (V wait))"])
    for trees in (
        both,
        both[::-1][::-1],
        pickle.loads(pickle.dumps(both)),
        pickle.loads(pickle.dumps(list(both))),
        copy.deepcopy(both),
        dtk.read(list(both)),
        dtk.read(both, drop_traces=True),
    ):
        assert [tree.words for tree in trees] == [["go"], WORDS, ["wait"]]
    assert both[1].children[0].words == ["A", "talk", "on", "it"]
    assert both[1].children[-1].words == []


def test_a_sentence_finds_its_tree_by_the_words():
    source = TreeSource(talk(), Options(), Cache(None))
    (tree,) = Treebank(source.forest(without_trees("", {0: " ".join(WORDS)})))
    assert (str(tree), tree.words) == (TALK, WORDS)


@pytest.mark.parametrize("combine", ["join", "sum"])
def test_an_example_of_several_sentences(combine):
    (tree,) = centred([[NAP_RELATIONS, None, talk()[0], "(root (V Go))"]], combine=combine)
    assert tree.words == ["Owls", "nap", *WORDS, "Go"]
    with pytest.raises(dtk.InputError, match="mixes trees that are centred on words with others"):
        dtk.read([[talk()[0], SENTENCE]], combine=combine)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"lowercase": True}, TALK.replace("(A ", "(a ")),
        ({"drop_words": True}, "(VERB (NOUN (DET det) (PRON (ADP case) nmod) nsubj) root)"),
        ({"hide_labels": True}, "(starts (talk (A X X) (it (on X X) X X) X X) X X)"),
        ({"drop_labels": ["nmod"]}, "(starts (talk (A DET det) NOUN nsubj) VERB root)"),
        (
            {"drop_labels": ["NOUN", "ADP", "starts"]},
            "(starts (A DET det) (it PRON nmod) VERB root)",
        ),
        ({"drop_labels": ["VERB", "NOUN"]}, "(ROOT (A DET det) (it (on ADP case) PRON nmod))"),
    ],
    ids=str,
)
def test_label_options(options, expected):
    assert texts(talk(**options)) == [expected]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
@settings(max_examples=40)
@given(sentences(), st.lists(st.sampled_from(["N", "V", "punct", "a"]), max_size=2), st.booleans())
def test_label_options_keep_the_words_that_they_keep_in_the_other_shape(text, labels, drop_words):
    options = {"drop_labels": labels, "drop_words": drop_words, "lowercase": True}
    (one,), (other,) = (read(conllu.parse(text), **options) for read in (centred, dtk.read))
    assert sorted(one.words) == sorted(other.words)


def test_a_deep_tree():
    depth = 100_000
    (tree,) = centred(["(dep (N a) " * depth + ")" * depth], lowercase=True)
    assert str(tree) == "(a " * depth + " ".join(["N dep)"] * depth)
    assert len(tree.words) == depth

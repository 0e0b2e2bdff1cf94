"""A text's sentences and words, as pages and terminals show them."""

import html
import re

import numpy as np
import pytest

import dtk
from dtk.apps.explain import reports
from dtk.apps.explain.heat import attach_text
from dtk.nn import Kermit

OWLS, WHY = "(S (NP Owls) (VP nap) (. .))", "(SQ (WRB Why) (. ?))"
DEPENDENCIES = ["(root (nsubj (NOUN Owls)) (VERB nap))", "(root (VERB Ask) (obj (PRON them)))"]


def heat_of(tree, text=None):
    heat = dtk.heat(dtk.SparseEncoder(64), tree, np.cos(np.arange(64)))
    attach_text(heat, text)
    return heat


def paragraphs(heat):
    """The whole text, and then each sentence if there are several."""
    found = re.findall('<p class="text".*?>(.*?)</p>', heat._repr_html_(), re.DOTALL)
    return [html.unescape(re.sub("<.*?>", "", text)) for text in found]


def flat(words):
    return dtk.Tree("S", [dtk.Tree("X", [word]) for word in words.split(" ")])


@pytest.mark.parametrize("combine", ["join", "sum"])
@pytest.mark.parametrize(
    ("trees", "dependencies", "sentences"),
    [
        ([OWLS, WHY], "relations", ["Owls nap .", "Why ?"]),
        (["(ROOT (NP Owls))", f"(ROOT {WHY})"], "relations", ["Owls", "Why ?"]),
        (DEPENDENCIES, "relations", ["Owls nap", "Ask them"]),
        (DEPENDENCIES, "words", ["Owls nap", "Ask them"]),
    ],
)
def test_each_sentence_has_its_own_tree(combine, trees, dependencies, sentences):
    heat = heat_of(dtk.read([trees], combine=combine, dependencies=dependencies)[0])
    numbered = [f"{number}. {text}" for number, text in enumerate(sentences, 1)]
    assert paragraphs(heat) == [" ".join(sentences), *numbered]
    for shown in (heat.to_html(), heat.to_svg()):
        assert shown.count('class="node"') == len(heat.labels)
        assert shown.count('class="legend"') == 1
    assert f"Sentence 2: {sentences[1]}" in heat.to_svg()


@pytest.mark.parametrize(
    "tree",
    [
        OWLS,
        "(S (NP (NNP Yahoo) (. !)) (VP (VBD rose) (. .)))",
        "(S (S (NP I) (VP came)) (S (NP I) (VP saw)))",
        f"(S {OWLS} (CC And) {WHY})",
        f"(ROOT {OWLS} {WHY})",
        "(S a b)",
        "(word)",
        "()",
    ],
)
def test_one_sentence_is_not_taken_for_several(tree):
    assert len(paragraphs(heat_of(tree))) == 1


@pytest.mark.parametrize("combine", ["join", "sum"])
def test_the_text_follows_the_words_order_and_the_tree_keeps_each_word_in_place(
    combine, monkeypatch
):
    """The core is made to give the order of a sentence whose arcs cross."""
    crossing = "(root (nsubj (DET A) (NOUN man) (acl (PRON who) (VERB sang))) (VERB came))"
    heat = heat_of(dtk.read([[crossing, DEPENDENCIES[0]]], combine=combine)[0])
    boxes = re.findall('<g class="node".*</g>', heat.to_svg())
    nodes, starts = heat._shares.forest.words()
    monkeypatch.setattr(dtk._core.Forest, "words", lambda _: (nodes[[0, 1, 4, 2, 3, 5, 6]], starts))
    assert paragraphs(heat) == [
        "A man came who sang Owls nap",
        "1. A man came who sang",
        "2. Owls nap",
    ]
    assert "Sentence 1: A man came who sang" in heat.to_svg()
    assert re.findall('<g class="node".*</g>', heat.to_svg()) == boxes
    attach_text(heat, text := "a man came who sang owls nap")
    assert paragraphs(heat)[0] == text
    assert re.findall('<g class="node".*</g>', heat.to_svg().lower()) == list(map(str.lower, boxes))


def test_a_centred_sentence_whose_head_is_the_word_s_is_one():
    tree = dtk.read(["(root (det (DET an)) (NOUN S))"], dependencies="words")[0]
    assert paragraphs(heat_of(tree)) == ["an S"]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("i do n't -lrb- really -rrb- .", "I DON'T (really)."),
        ("`` a\\/b '' -LSB- 1\u00a01\\/2 -RSB- -LCB-", '"a/b" [1 1/2] {'),
        ("` it 's '", "\u2018It\u2019s\u2019"),
        ("straße οδος i̇z", "STRAßE ΟΔΟΣ İz"),
        ("a hearing on it is set", "A hearing is set on it"),
        ("one \u00a0 two", "One\ntwo"),
    ],
)
def test_the_text_gives_its_spelling_and_spacing(words, text):
    assert [x.replace(" \n", "\n") for x in paragraphs(heat_of(flat(words), text))] == [text]


@pytest.mark.parametrize("text", [None, "", "Other words", "“a/b (", "“ a/b () and more"])
def test_without_a_matching_text_the_trees_words_are_unescaped(text):
    heat = heat_of(flat("`` a\\/b -lrb- -RRB-"), text)
    assert paragraphs(heat) == ["“ a/b ( )"]
    assert "-RRB-" not in heat.to_html(0)
    assert "(X -RRB-)" in heat.to_html(99)
    assert "-RRB-" in heat.labels
    assert "(X -RRB-)" in [fragment.brackets for fragment in heat.fragments(99)]


def test_a_model_shows_the_text_that_it_is_given():
    heat = Kermit(dtk.Encoder(48), 2).explain("(S (NP owls) (VP nap) (. .))", "Owls NAP.")
    assert paragraphs(heat) == ["Owls NAP."]
    assert ">NAP</text>" in heat.to_svg()
    assert heat.labels[4] == "nap"


def test_the_summary_counts_places_and_spells_out_control_characters(capsys):
    heat = heat_of("(S (X \x1b[2J) (X \x1b[2J) (Y -rrb-))")
    parts = {"syntax": 1, "transformer": 0, "bias": 0}
    heat.prediction = {"label": "\x07", "probability": 0.5, "logit": 1, **parts}
    reports.write_heats([heat], None, 99)
    out = capsys.readouterr().out
    assert "(X \\x1b[2J)  2 places\n" in out
    assert "(Y -rrb-)\n" in out
    assert (out + repr(heat)).replace("\n", "").isprintable()

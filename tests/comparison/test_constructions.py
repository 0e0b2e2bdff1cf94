"""What marks a corpus."""

import random

import numpy as np
import pandas as pd
import pytest
from scipy.stats import power_divergence

import dtk
from dtk.apps.comparison import constructions
from tests.support import KERNELS, random_sentences

ASIDE = "(PRN (, ,) (S (NP (PRP one)) (VP (MD might) (VP (VB say)))) (, ,))"
CRY = "(INTJ (UH oh) (UH well))"


def sentences(count, seed):
    return random_sentences(count, random.Random(seed))


def planted(trees, phrase, rows):
    """As the root's last child."""
    return [f"{str(x)[:-1]} {phrase})" if row in rows else str(x) for row, x in enumerate(trees)]


def passing(found):
    return [x.brackets for listed in found.constructions.values() for x in listed if x.significant]


def test_two_planted_constructions_are_each_listed_once_with_their_counts():
    a = planted(planted(sentences(800, 0), ASIDE, range(0, 800, 10)), CRY, range(0, 800, 19))
    b = planted(sentences(600, 1), CRY, [7])
    found = dtk.compare({"a": a, "b": b}, drop_words=True)
    assert passing(found) == ["(PRN , (S (NP PRP) (VP MD (VP VB))) ,)", "(INTJ UH UH)"]
    aside, cry = found.constructions["a"][:2]
    assert "(PRN , (S (NP) (VP MD (VP VB))) ,)" in aside.near_copies
    words = np.array([sum(len(tree.words) for tree in dtk.read(x)) for x in (a, b)])
    assert (cry.occurrences, cry.other_occurrences, cry.sentences) == (43, 1, 43)
    assert [cry.rate, cry.other_rate] == pytest.approx(np.array([43_000, 1000]) / words)
    peer = power_divergence([43, 1], 44 * words / words.sum(), lambda_="log-likelihood")
    assert cry.keyness == pytest.approx(peer.statistic)
    assert len({example.sentence for example in cry.examples}) == 3
    for example in cry.examples:
        assert example.sentence[slice(*example.span)] == "oh well"
        assert example.sentence == " ".join(dtk.Tree.parse(a[example.row]).words)


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_occurrence_counts_under_each_kernel(kernel):
    a = planted(sentences(300, 0), f"{CRY} {CRY}", range(0, 300, 5))
    found = dtk.compare({"a": a, "b": sentences(300, 1)}, kernel=kernel, top=1)
    (best,) = found.constructions["a"]
    assert (best.significant, best.sentences) == (True, 60)
    # Each of those rows has the cry twice, with four UH and four ways to pick one from each.
    own = {"paper": ("(UH)", 240), "partial-tree": ("(S (INTJ (UH)) (INTJ (UH)))", 240)}
    assert (best.brackets, best.occurrences) == own.get(kernel, (CRY, 120))


def test_a_construction_is_shown_whole_though_a_part_of_it_is_a_little_more_key():
    a = planted(sentences(400, 0), ASIDE, range(0, 400, 10))
    a[1] = "(S (NP (PRP one)) (VP (MD might) (VP (VB say))))"
    found = dtk.compare({"a": a, "b": sentences(400, 1)}, drop_words=True)
    assert passing(found) == ["(PRN , (S (NP PRP) (VP MD (VP VB))) ,)"]


def test_candidates_may_come_from_a_sample_but_counts_do_not(monkeypatch):
    monkeypatch.setattr(constructions, "_ROWS_FOR_CANDIDATES", 300)
    a = planted(sentences(800, 0), CRY, range(0, 800, 10))
    assert dtk.compare({"a": a, "b": sentences(800, 1)}).constructions["a"][0].occurrences == 80


@pytest.mark.parametrize("drop_words", [False, True])
def test_an_example_follows_its_sentence_where_arcs_cross(write, drop_words):
    def conllu(*words):
        rows = (f"{i} {w} _ {tag} _ _ {arc} _ _\n" for i, (w, tag, arc) in enumerate(words, 1))
        return "".join(rows).replace(" ", "\t") + "\n"

    start = ("A", "DET", "2 det"), ("man", "NOUN", "3 nsubj"), ("came", "VERB", "0 root")
    crossing = conllu(*start, ("who", "PRON", "5 nsubj"), ("sang", "VERB", "2 acl"))
    # With many different sentences around it, only the clause itself recurs.
    around = [crossing.replace("DET", f"D{i}").replace("NOUN", f"N{i}") for i in range(30)]
    around = [x.replace("det", f"d{i}") for i, x in enumerate(around)]
    corpora = {
        "a": dtk.read(write("a.conllu", "".join(around))),
        "b": dtk.read(write("b.conllu", "".join(x[: x.index("4\twho")] + "\n" for x in around))),
    }
    best = dtk.compare(corpora, drop_words=drop_words).constructions["a"][0]
    (example,) = best.examples
    assert best.brackets.startswith("(acl ")
    assert example.sentence == "A man came who sang"
    assert example.sentence[slice(*example.span)] == "who sang"


@pytest.mark.parametrize("by", [None, "none"])
def test_one_document_cannot_mark_its_corpus(by):
    def corpus(trees):
        return pd.DataFrame({"doc": np.arange(800) // 40, "tree": trees})

    corpora = {
        "a": corpus(planted(sentences(800, 0), CRY, range(40))),
        "b": corpus(sentences(800, 1)),
    }
    found = dtk.compare(corpora, documents=by)
    assert passing(found) == []
    assert found.constructions["a"][0][::9] == (CRY, None if by else 1)


@pytest.mark.parametrize("seed", range(3))
def test_samples_of_one_grammar_have_none(seed):
    assert passing(dtk.compare({x: sentences(500, 3 * seed + x) for x in range(3)})) == []


@pytest.mark.parametrize("by", ["sentence", "document"])
def test_random_halves_of_gum_have_none_until_one_is_planted(data, by):
    gum, chooser = dtk.read(data / "gum"), np.random.default_rng(0)
    names = gum.columns["file"] if by == "document" else range(len(gum))
    units = np.unique(names, return_inverse=True)[1]
    is_first = (chooser.permutation(units.max() + 1) % 2 == 0)[units]
    a, b = gum[is_first], gum[~is_first]
    assert passing(dtk.compare({"a": a, "b": b}, drop_words=True)) == []
    rows = set(chooser.choice(len(a), len(a) // 10, replace=False).tolist())
    a = pd.DataFrame({"doc": a.columns["file"], "tree": planted(a, ASIDE, rows)})
    found = dtk.compare({"a": a, "b": b}, drop_words=True)
    assert passing(found) == ["(PRN , (S (NP PRP) (VP MD (VP VB))) ,)"]

"""The same sentences, however they are cut into rows and files."""

import json
import random

import numpy as np
import pandas as pd
import pytest

import dtk
from dtk.trees import forests
from tests.comparison.test_constructions import CRY, passing, planted, sentences
from tests.support import SENTENCE


def pooled(documents):
    return [tree for trees in documents for tree in trees]


def named(documents):
    rows = [(number, tree) for number, trees in enumerate(documents) for tree in trees]
    return pd.DataFrame(rows, columns=["doc", "tree"])


def pieces(trees, size):
    return [trees[first : first + size] for first in range(0, len(trees), size)]


def as_rows(documents):
    return list(map(" ".join, documents))


FILINGS = {
    "by document": (named, named),
    "pooled": (pooled, pooled),
    "one of each": (named, pooled),
    "three files": (lambda x: named(map(pooled, pieces(x, 1 + len(x) // 3))),) * 2,
    "rows are documents": (as_rows, as_rows),
    "rows are paragraphs": (lambda x: as_rows(pieces(pooled(x), 3)),) * 2,
    "files are paragraphs": (lambda x: named(pieces(pooled(x), 3)),) * 2,
}


def bursty(chooser):
    """A document with four habits out of 40, which fill half of its sentences."""
    habits = chooser.sample(range(40), 4)
    tags = (chooser.choice([chooser.choice(habits), chooser.randrange(40)]) for _ in range(50))
    return [f"(S (NP (N{tag} x)) (VP (V{chooser.randrange(5)} y)))" for tag in tags]


def false_alarms(halves, filing):
    """Counts the pairs of halves between which some construction is significant."""
    pairs = (zip("ab", FILINGS[filing], pair, strict=True) for pair in halves)
    corpora = ({name: filed(half) for name, filed, half in pair} for pair in pairs)
    return sum(bool(passing(dtk.compare(x, drop_words=True, top=1))) for x in corpora)


@pytest.mark.parametrize("filing", FILINGS)
def test_the_habits_of_documents_mark_no_random_half(filing):
    chooser = random.Random(0)
    halves = [[[bursty(chooser) for _ in range(n)] for _ in "ab"] for n in [3, 5, 10, 20] * 2]
    assert false_alarms(halves, filing) == 0


@pytest.mark.parametrize("filing", [x for x in FILINGS if x != "three files"])
def test_a_habit_of_all_documents_marks_its_half(filing):
    chooser = random.Random(0)
    a, b = ([bursty(chooser) for _ in range(32)] for _ in "ab")
    a = [planted(trees, CRY, chooser.sample(range(50), 8)) for trees in a]
    first, second = FILINGS[filing]
    found = dtk.compare({"a": first(a), "b": second(b)}, drop_words=True)
    assert passing(found) == ["(S (NP) (VP) (INTJ UH UH))", "(S (NP) (VP))"]


@pytest.mark.parametrize("filing", ["pooled", "rows are paragraphs", "one of each"])
def test_random_halves_of_gum_have_none_without_their_files(data, filing):
    gum = [list(map(str, dtk.read(file))) for file in sorted((data / "gum").iterdir())]
    dealt = (random.Random(seed).sample(gum, 2 * size) for seed, size in enumerate([5, 5, 20, 54]))
    assert false_alarms([(x[::2], x[1::2]) for x in dealt], filing) == 0


@pytest.mark.parametrize("size", [3, 10, 400])
def test_rows_of_several_trees_give_the_figures_of_their_sentences(size, monkeypatch):
    monkeypatch.setattr(forests, "_BATCH_NODES", 1000)
    a, b = planted(sentences(400, 0), CRY, range(0, 400, 5)), list(map(str, sentences(300, 1)))
    found = dtk.compare({"a": as_rows(pieces(a, size)), "b": as_rows(pieces(b, size))})
    rows = -(-400 // size)
    words = np.mean([len(tree.words) for tree in dtk.read(a)])
    assert found.corpora["a"][:4] == (400, rows if rows > 1 else None, words, 0)
    assert found.corpora["a"].rows.tolist() == list(range(rows))
    across, within = (dtk.tree_kernel(a, x, normalize=True) for x in (b, a))
    assert found.similarity[0, 1] == pytest.approx(across.mean(), abs=0.002)
    assert found.diversity[0] == pytest.approx(1 - (within.sum() - 400) / 400 / 399, abs=0.002)
    best = found.constructions["a"][0]
    assert (best.brackets, best.significant, best.sentences) == (CRY, True, 80)
    for example in best.examples:
        own = dtk.read(pieces(a, size)[example.row])
        assert example.sentence in [" ".join(tree.words) for tree in own]
        assert example.sentence[slice(*example.span)] == "oh well"


def test_an_example_is_cut_out_of_its_paragraphs_text():
    trees = f"(S (N Owls) (V nap) (-NONE- *) (. .)) (S (N Café) {CRY} (. !)) (S (V Go) (. .))"
    a = pd.DataFrame({"text": ["Owls nap. Café Oh WELL! Go."] * 9, "tree": trees})
    found = dtk.compare(
        {"a": a, "b": ["(S (N Owls) (V nap) (-NONE- *) (. .)) (S (V Go) (. .))"] * 9}
    )
    quoted = {x.sentence for listed in found.constructions["a"] for x in listed.examples}
    assert quoted == {"Café Oh WELL!"}


@pytest.mark.parametrize("dependencies", ["relations", "words"])
def test_each_sentence_of_a_row_keeps_its_word_order(dependencies):
    spacy = pytest.importorskip("spacy")
    words, heads = (
        ["Owls", "nap", "A", "man", "came", "who", "sang", "Go"],
        [1, 1, 3, 4, 4, 6, 3, 7],
    )
    arcs = {
        "heads": heads,
        "deps": ["nsubj", "ROOT", "det", "nsubj", "ROOT", "nsubj", "acl", "ROOT"],
    }
    document = spacy.tokens.Doc(spacy.vocab.Vocab(), words, pos=["X"] * 8, **arcs)
    with pytest.warns(dtk.InputWarning, match="zeros for 1 tree"):
        rows = dtk.read([document, None, document], dependencies=dependencies)
    split, owners = forests.split_rows(rows._forest)
    each = ["Owls nap", "A man came who sang", "Go"]
    assert forests.words_of(split) == [*each, "", *each]
    assert owners.tolist() == [0, 0, 0, 1, 2, 2, 2]


def test_files_are_the_documents_of_their_paragraphs_in_a_parsed_table_too(write):
    rows = [{"file": f"{row // 2}.txt", "tree": f"{SENTENCE} {SENTENCE}"} for row in range(6)]
    table = dtk.read(write("parsed.jsonl", "\n".join(map(json.dumps, rows))))
    assert dtk.compare({"a": table}).corpora["a"][:2] == (12, 3)
    assert dtk.compare({"a": table}, documents="none").corpora["a"][:2] == (12, None)


def test_a_row_that_was_asked_to_be_joined_is_one_tree():
    found = dtk.compare({"a": [f"{SENTENCE} {SENTENCE}"] * 2}, combine="join", documents="none")
    assert (found.corpora["a"].sentences, found.corpora["a"].mean_length) == (2, 14)
    assert "counts as a single sentence" in found.notes[0]

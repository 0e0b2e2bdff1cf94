"""What dtk prints of a fragment leads back to its trees, and to the counts that were reported."""

import html
import json
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import dtk
from dtk.apps.explain.reports import Feature, write_classes, write_heats
from dtk.sklearn import FragmentVectorizer
from tests.find.test_matching import occurrences
from tests.support import ALLOWS_UNRELIABLE, CASES, KERNELS, random_sentences, trees

# Words that a printer might respell, cut or take for white space.
ODD = ["-LRB-", "``", "1\u00a01\\/2", '"', "a\x92b\u202e", "\\x1b", "<b>", "a\u3000b", "w" * 400]
ODD_TREES = [f"(S (X {word}) (New\u00a0York (Y y)))" for word in ODD]


def assert_found(fragments, given, *kernel, **reading):
    assert len(fragments)
    assert [x for x in fragments if not dtk.find(given, x, *kernel, **reading).any()] == []


def in_page(page):
    return [html.unescape(x) for x in re.findall(r"<code>(\(.*?)</code>", page)]


def in_text(text):
    return re.findall(r"  (\([^\n]*\))", text)


@ALLOWS_UNRELIABLE
@pytest.mark.parametrize("kernel", KERNELS)
@given(tree=trees())
def test_an_encoders_and_a_heat_trees_fragments(kernel, tree):
    sparse, dense = dtk.SparseEncoder(kernel=kernel), dtk.Encoder(64, kernel=kernel)
    listed = sparse.fragments(tree) + dtk.heat(dense, tree, np.ones(64)).fragments(50)
    assert_found([x.brackets for x in listed], tree, kernel)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_vectorizers_columns(kernel):
    names = (vectorizer := FragmentVectorizer(kernel=kernel).fit(ODD_TREES)).get_feature_names_out()
    found = np.array([dtk.find(ODD_TREES, name, kernel) > 0 for name in names]).T
    assert (found == (vectorizer.transform(ODD_TREES).toarray() != 0)).all()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", [0, 7])
def test_the_summary_of_a_large_subtree(kernel, seed):
    encoder = dtk.SparseEncoder(kernel=kernel, seed=seed)
    large, other = (f"(S {'(A a) ' * 300}(B {word}))" for word in "bc")
    (summary,) = [x for x, *_ in encoder.fragments(large) if "…" in x]
    assert dtk.find([other, f"(T {large} {large})"], summary, kernel).tolist() == [0, 2]


@pytest.mark.parametrize("drop_words", [False, True])
def test_a_hits_fragments_in_centred_trees(drop_words):
    reading = {"dependencies": "words", "drop_words": drop_words}
    parses = dtk.read(CASES / "format-3" / "trees.conllu")
    for hit in dtk.Index(parses, **reading).hits(parses):
        assert_found(hit.fragments, parses[[hit.row]], **reading)


@pytest.mark.parametrize("tree", ODD_TREES, ids=range(len(ODD)))
def test_what_a_search_prints(run, write, tree):
    printed = run("search", write("a.jsonl", json.dumps({"tree": tree})), tree)[1]
    assert_found(re.findall(r"shares (\(.*)", printed), tree)


@pytest.mark.parametrize("tree", ODD_TREES, ids=range(len(ODD)))
def test_explanations_in_each_format(tree, tmp_path, capsys):
    encoder = dtk.SparseEncoder()
    heat = dtk.heat(encoder, tree, encoder.encode(tree))
    classes = {"a": [Feature(x.brackets, "fragment", 1, 1) for x in heat.fragments(99)]}
    write_heats([heat], None, 99)
    write_classes(classes, None)
    write_classes(classes, tmp_path / "classes.html")
    pages = heat.to_html(99) + (tmp_path / "classes.html").read_text("utf-8")
    for fragments in in_text(capsys.readouterr().out), in_page(pages):
        assert len(fragments) == 2 * len(classes["a"])
        assert_found(fragments, tree)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("drop_words", [False, True])
def test_counts_equal_a_comparisons(kernel, drop_words):
    # The listing leaves out some fragments of a node that is this wide.
    wide = f"(S {' '.join(random_sentences(9, random.Random(2), depth=0))} (, ,) (NP (PRP prp1)))"
    a, b = (random_sentences(200, random.Random(seed), depth) for seed, depth in [(0, 3), (1, 0)])
    corpora = {"a": a + [wide] * 20, "b": [*b, wide]}
    found = dtk.compare(corpora, kernel=kernel, drop_words=drop_words, top=20)
    assert found.constructions["a"]
    seen = {name: list(dtk.read(own, drop_words=drop_words)) for name, own in corpora.items()}
    for name, other in ("ab", "ba"):
        for x in found.constructions[name]:
            own, others = (
                dtk.find(corpora[side], x.brackets, kernel, drop_words=drop_words)
                for side in (name, other)
            )
            fragment = dtk.read([f"(X {x.brackets})"])[0].children[0]
            assert own.tolist() == [occurrences(fragment, tree, kernel) for tree in seen[name]]
            counted = own.sum(), np.count_nonzero(own), others.sum()
            assert (x.occurrences, x.sentences, x.other_occurrences) == counted


def test_a_comparison_counts_occurrences_that_skip_many_children():
    near, far = "(S (A a) (B b))", f"(S (A a){' (C c)' * 9} (B b))"
    found = dtk.compare({"a": [near, far] * 30, "b": ["(S (C c))"] * 60}, kernel="partial-tree")
    assert {x.sentences for x in found.constructions["a"] if "C" not in x.brackets} == {60}


@pytest.mark.parametrize("kernel", KERNELS)
def test_counts_equal_a_comparisons_on_gum(data, kernel):
    corpora = {x: dtk.read(data / "gum" / f"GUM_{x}_*") for x in ("bio", "interview")}
    listed = dtk.compare(corpora, kernel=kernel, drop_words=True).constructions["bio"]
    assert len(listed) == 10
    for x in listed:
        counts = dtk.find(corpora["bio"], x.brackets, kernel, drop_words=True)
        assert (x.occurrences, x.sentences) == (counts.sum(), np.count_nonzero(counts))


@pytest.mark.parametrize("flags", [["--keep-words"], ["--kernel", "subtree", "--drop-labels", "Y"]])
@pytest.mark.parametrize("tree", ODD_TREES, ids=range(len(ODD)))
def test_a_comparison_gives_the_command_that_lists_a_construction(run, write, tree, flags):
    rows = [{"name": "a", "tree": f"{tree} {tree}"}, {"name": "b", "tree": "(T (U u)) (T (U u))"}]
    write("t.jsonl", "".join(json.dumps(row) + "\n" for row in rows * 40))
    _, printed, _ = run("compare", "t.jsonl", "--split-by", "name", "-o", "r.html", *flags)
    added = shlex.split(re.search("dtk find CORPUS 'FRAGMENT'(.*)", printed)[1])
    for fragment in in_text(printed)[0], in_page(Path("r.html").read_text("utf-8"))[0]:
        total = run("find", "t.jsonl", fragment, "--count", *added)[1]
        assert total == "80 times in 80 sentences, in 40 rows\n"

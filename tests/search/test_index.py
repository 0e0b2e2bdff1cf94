"""`dtk.Index` against the exact kernel and enumerated fragments."""

import ast
import pickle
import random

import numpy as np
import pytest

import dtk
from dtk.apps.search.shortlist import reranked
from dtk.trees import forests
from tests import fragments
from tests.support import CASES, KERNELS, SENTENCE, random_sentences

CONLLU = CASES / "format-3" / "trees.conllu"


@pytest.fixture(scope="module")
def corpus():
    """It is longer than any first shortlist."""
    return dtk.read(random_sentences(1500, random.Random(0)))


def assert_finds_the_best(index, queries, exact, recall=0.99):
    scores, rows = index.search(queries)
    np.testing.assert_allclose(scores, np.take_along_axis(exact, rows, 1), rtol=0, atol=1e-12)
    assert (np.diff(scores) <= 0).all()
    assert all(len(set(own)) == 10 for own in rows.tolist())
    assert (scores >= np.sort(exact)[:, [-10]] - 1e-12).mean() >= recall


@pytest.mark.parametrize("decay", [0.4, 0.8])
@pytest.mark.parametrize("kernel", KERNELS)
def test_it_finds_the_exact_top_ten_with_their_exact_scores(corpus, kernel, decay):
    queries = random_sentences(12, random.Random(1))
    exact = dtk.tree_kernel(queries, corpus, decay, kernel, normalize=True)
    assert_finds_the_best(dtk.Index(corpus, decay, kernel, weighting="kernel"), queries, exact)


@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
@pytest.mark.parametrize("drop_words", [False, True])
@pytest.mark.parametrize("path", ["gum", "ud/en_ewt-ud-dev.conllu"])
def test_recall_on_real_treebanks(data, path, drop_words, kernel):
    trees, compared = dtk.read(data / path), dtk.read(data / path, drop_words=drop_words)
    exact = dtk.tree_kernel(compared[::50], compared, kernel=kernel, normalize=True)
    assert_finds_the_best(
        dtk.Index(trees, kernel=kernel, weighting="kernel", drop_words=drop_words),
        trees[::50],
        exact,
    )


def test_batches_threads_and_pickling_change_nothing(corpus, monkeypatch):
    expected = dtk.Index(corpus, weighting="kernel", threads=1).search(corpus[:9])
    monkeypatch.setattr(forests, "_BATCH_NODES", 3000)
    index = pickle.loads(pickle.dumps(dtk.Index(corpus, weighting="kernel", threads=3)))
    np.testing.assert_array_equal(index.search(corpus[:9]), expected)


def first_of_5000(length):
    return np.ones(5000)[:length], np.arange(5000)[:length]


def test_the_shortlist_grows_while_hits_lie_near_its_end():
    scores = np.zeros(5000)
    scores[[100, 700, 4000]] = 0.1, 0.2, 0.3
    found = reranked(first_of_5000, lambda _, rows: scores[rows], 2, shortest=128)
    assert [part.tolist() for part in found] == [[0.3, 0.2], [4000, 700]]


def test_equal_scores_come_in_the_order_of_their_rows_from_a_short_list():
    asked = []
    _, rows = reranked(first_of_5000, lambda ones, x: asked.extend(x) or ones, 3, shortest=64)
    assert (rows.tolist(), len(asked)) == ([0, 1, 2], 64)


def test_shapes(sample):
    index = dtk.Index(sample)
    assert [part.shape for part in index.search(SENTENCE, k=3)] == [(3,), (3,)]
    assert index.search([SENTENCE], k=3)[0].shape == (1, 3)
    assert index.search([], k=3)[0].shape == (0, 3)
    assert sorted(index.search(sample[0], k=10**6)[1]) == list(range(len(index)))
    assert index.hits([]) == []


def test_a_hit_tells_its_sentence_place_and_columns(write):
    path = write(
        "t.tsv",
        "id\tlabel\ttext\ttree\n"
        "a\tno\tOther words\t(S (NP (-NONE- *)) (VP (VB Go) (-LRB- -LRB-)))\n"
        "b\tyes\tIt's hot.\t(S (NP (PRP it)) (VP (VBZ 's) (JJ hot)) (. .))\n"
        "c\tno\tNothing\t(X y)\n",
    )
    index = dtk.Index(dtk.read(path))
    best, second = index.hits("(S (NP (PRP it)) (VP (VBZ 's) (JJ hot)) (VB Go))")
    assert best[:2] == (0, 1)
    assert best[3:8] == (1, "It's hot.", str(path), 3, "b")
    assert (best.columns["label"], best.tree.label) == ("yes", "S")
    assert best.fragments == ["(VP (VBZ 's) (JJ hot))", "(NP (PRP it))"]
    assert (second.sentence, second.fragments) == ("Go (", ["(VB Go)"])


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_listed_fragment_is_in_both_trees(kernel):
    query, *trees = map(dtk.Tree.parse, random_sentences(20, random.Random(2), depth=1))

    def all_in(tree):
        return set(map(fragments.brackets, fragments.features(tree, kernel, 0.4, 0.4)))

    hits, in_query = dtk.Index(trees, kernel=kernel).hits(query, k=3, top=50), all_in(query)
    assert len(hits) == 3
    for hit in hits:
        listed = {fragments.brackets(fragments.complete(dtk.Tree.parse(x))) for x in hit.fragments}
        assert len(listed) == len(hit.fragments) > 0
        assert listed <= in_query & all_in(hit.tree)


def test_an_equal_tree_shares_its_whole_self(sample):
    (hit,) = dtk.Index(sample).hits(sample[0], k=1)
    assert (hit.score, hit.fragments) == (pytest.approx(1), [str(sample[0])])


@pytest.mark.parametrize(
    "reading",
    [
        {"drop_words": True},
        {"lowercase": True, "drop_labels": ["PUNCT"]},
        {"dependencies": "words"},
        {"dependencies": "words", "drop_words": True},
        {"hide_labels": True},
    ],
    ids=str,
)
def test_reading_options_apply_to_both_sides_and_hits_keep_their_words(reading):
    given, compared = dtk.read(CONLLU), dtk.read(CONLLU, **reading)
    index = dtk.Index(given, kernel="partial-tree", weighting="kernel", gap=0.7, **reading)
    exact = dtk.tree_kernel(compared, kernel="partial-tree", gap=0.7, normalize=True)
    np.testing.assert_allclose(index.search(list(map(str, given)), 99)[0], -np.sort(-exact))
    (hit,) = index.hits(given[0], k=1)
    assert all(word in hit.sentence for word in given[0].words)
    assert dtk.Index(given, **index.settings).settings == index.settings


def test_queries_are_centred_if_the_corpus_is():
    index = dtk.Index(dtk.read(CONLLU, dependencies="words"))
    assert index.search(str(dtk.read(CONLLU)[1]), k=1)[0] == pytest.approx([1])


def test_it_takes_other_objects():
    code = [ast.parse(text) for text in ("x = 1", "for a in b: f(a)", "while c: pass")]
    assert dtk.Index(code).search(ast.parse("for i in items: print(i)"), k=1)[1] == [1]


def test_failed_parses_keep_their_rows_and_are_never_hits():
    with pytest.warns(dtk.InputWarning, match="2 trees with no fragments.*tree 0"):
        index = dtk.Index(["()", SENTENCE, None])
    assert [hit.row for hit in index.hits(SENTENCE)] == [1]
    with pytest.warns(dtk.InputWarning, match="1 tree with no fragments"):
        scores, rows = index.search("(())")
    assert (scores.tolist(), rows.tolist()) == ([0, 0, 0], [0, 1, 2])


def test_a_query_from_another_parser_is_pointed_out(sample):
    with pytest.warns(dtk.InputWarning, match="such as root, nsubj.*parser"):
        assert dtk.Index(sample).hits("(root (nsubj (NOUN Owls)) (VERB nap))") == []


def test_in_a_large_corpus_a_few_strange_tags_are_enough(corpus):
    with pytest.warns(dtk.InputWarning, match="such as ROOT;"):
        dtk.Index(corpus).search(f"(ROOT {SENTENCE})")


def test_words_that_are_gone_already_are_pointed_out(sample):
    with pytest.warns(dtk.InputWarning, match="leaves of the query look like tags"):
        dtk.Index(sample, drop_words=True).search("(PP IN (NP DT NN))")
    with pytest.warns(dtk.InputWarning, match="leaves of the corpus look like tags"):
        dtk.Index(dtk.read(sample, drop_words=True), drop_words=True)
    dtk.Index(sample, drop_words=True).search(SENTENCE.upper())


def test_a_centred_query_of_a_plain_index_is_pointed_out():
    with pytest.warns(dtk.InputWarning, match="centred on words"):
        dtk.Index(dtk.read(CONLLU)).search(dtk.read(CONLLU, dependencies="words"))


@pytest.mark.parametrize("weighting", ["presence", "idf", "kernel"])
def test_a_deep_tree_at_decay_one_does_not_overflow(weighting):
    deep = "(A (B b) " * 1500 + "w" + ")" * 1500
    (hit,) = dtk.Index([SENTENCE, deep], decay=1, weighting=weighting).hits(deep)
    assert (hit.row, hit.score) == (1, pytest.approx(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dtk.Index([]), "the corpus has no trees"),
        (lambda: dtk.Index(["()", "(S)"]), "no fragments in its 2 trees"),
        (lambda: dtk.Index("wsj/"), "'wsj/' is not a tree in brackets; dtk.read takes files"),
        (lambda: dtk.Index([SENTENCE, "(A (b"]), "tree 1"),
        (lambda: dtk.Index([SENTENCE], kernel="none"), "kernel must be one of"),
        (lambda: dtk.Index([SENTENCE]).search(SENTENCE, k=0), "k must be an integer"),
        (lambda: dtk.Index([SENTENCE]).hits([], k=0), "k must be an integer"),
        (lambda: dtk.Index([SENTENCE]).search("The chef cooks."), "is not a tree in brackets"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(dtk.InputError, match=message):
        call()


def test_an_unknown_keyword_is_named():
    with pytest.raises(TypeError, match="'format'; those for reading are combine"):
        dtk.Index([SENTENCE], format="csv")

"""A dependency tree keeps its sentence's order where arcs cross."""

import json
import pickle

import conllu
import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
from dtk.base import core
from dtk.trees.forests import word_lists
from dtk.trees.tree import Printed, add_printed, from_printed, print_row

WORDS, HEADS = ["A", "man", "came", "who", "sang"], [2, 3, 0, 5, 2]
LEAVES = ["A", "man", "who", "sang", "came"]


def conll(words=WORDS, heads=HEADS):
    """Word number i has the tag Ti and the relation ri."""
    rows = enumerate(zip(words, heads, strict=True), 1)
    return "".join(f"{i}\t{x}\t_\tT{i}\tT{i}\t_\t{h}\tr{i}\t_\t_\n" for i, (x, h) in rows) + "\n"


def words_in(trees):
    """Gives each row's words, which must be the same by way of the forest and of a `Tree`."""
    words = word_lists(trees._forest)
    assert [tree.words for tree in trees] == words
    return words


def from_spacy(write):
    spacy = pytest.importorskip("spacy")
    heads = [head - 1 if head else i for i, head in enumerate(HEADS)]
    return spacy.tokens.Doc(spacy.vocab.Vocab(), words=WORDS, heads=heads, deps=["dep"] * 5)


def from_stanza(write):
    pytest.importorskip("stanza")
    from stanza.utils.conll import CoNLL

    return CoNLL.conll2doc(input_str=conll())


def from_corenlp(write):
    arcs = [{"dep": "dep", "governor": h, "dependent": i} for i, h in enumerate(HEADS, 1)]
    sentence = {"tokens": [{"word": x, "pos": "X"} for x in WORDS], "basicDependencies": arcs}
    return write("a.json", json.dumps({"sentences": [sentence]}))


@pytest.mark.parametrize(
    "source",
    [
        lambda write: write("a.conllu", conll()),
        lambda write: conllu.parse(conll()),
        lambda write: conllu.parse_tree(conll()),
        lambda write: nltk.DependencyGraph(conll(), top_relation_label="r3"),
        from_corenlp,
        pytest.param(from_spacy, marks=pytest.mark.slow),
        pytest.param(from_stanza, marks=pytest.mark.slow),
    ],
)
def test_every_source_gives_the_sentence(source, write):
    trees = dtk.read(source(write))
    assert words_in(trees) == [WORDS]
    assert dtk.Tree.parse(str(trees[0])).words == LEAVES
    assert not trees._forest.centred_rows()
    assert trees._forest.marks(0) is None


@pytest.mark.parametrize(
    "route",
    [
        list,
        lambda trees: (trees[[1]] + trees + trees[[1]])[1:4],
        lambda trees: trees[::-1][::-1],
        lambda trees: pickle.loads(pickle.dumps(trees)),
        lambda trees: pickle.loads(pickle.dumps(list(trees))),
        lambda trees: [dtk.Tree("TOP", [tree]) for tree in trees],
        lambda trees: dtk.read(trees, hide_labels=True, drop_traces=True),
        lambda trees: dtk.read(trees, dependencies="words"),
        lambda trees: dtk.read(list(trees), dependencies="words"),
        lambda trees: dtk.read([[tree] for tree in trees], dependencies="words"),
    ],
)
def test_the_order_survives(route, write):
    trees = dtk.read(write("a.conllu", conll(["Go"], [0]) + conll() + conll(["a", "b"], [0, 1])))
    assert words_in(dtk.read(route(trees))) == [["Go"], WORDS, ["a", "b"]]


@pytest.mark.parametrize("dependencies", [{}, {"dependencies": "words"}])
@pytest.mark.parametrize("combine", ["sum", "join"])
def test_each_sentence_of_a_row_keeps_its_order(combine, dependencies):
    crossing, plain = conllu.parse(conll() + conll(["Go", "on"], [0, 1]))
    row = [plain, crossing, None, "(root (V Stop))", dtk.read(crossing)[0], plain]
    trees = dtk.read([row], combine=combine, **dependencies)
    assert words_in(trees) == [["Go", "on", *WORDS, "Stop", *WORDS, "Go", "on"]]
    assert trees[0].children[3].words == WORDS


@st.composite
def heads_of_parses(draw):
    size = draw(st.integers(1, 9))
    order, heads = [0, *draw(st.permutations(range(1, size + 1)))], [0] * size
    for i, word in enumerate(order[1:]):
        heads[word - 1] = order[draw(st.integers(0, i))]
    return heads


def chain(word, heads):
    """Gives a word's number and those of all the heads above it."""
    return {word} | chain(heads[word - 1], heads) if word else set()


@given(heads_of_parses())
def test_a_subtree_has_its_head_and_dependents_in_order(heads):
    numbers = range(1, len(heads) + 1)
    waiting = list(dtk.read(conllu.parse(conll([f"W{i}" for i in numbers], heads))))
    while waiting:
        tree = waiting.pop()
        waiting += tree.children
        if tree.label.startswith("r"):
            expected = [f"W{i}" for i in numbers if int(tree.label[1:]) in chain(i, heads)]
            assert tree.words == pickle.loads(pickle.dumps(tree)).words == expected
            assert words_in(dtk.read(tree)) == [expected]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
@given(heads_of_parses(), st.integers(1, 9), st.integers(1, 9))
def test_the_words_that_pruning_leaves_are_in_order(heads, tag, relation):
    numbers = range(1, len(heads) + 1)
    trees = dtk.read(conllu.parse(conll([f"W{i}" for i in numbers], heads)))
    left = [i for i in numbers if i != tag and relation not in chain(i, heads)]
    dropped = {"drop_labels": [f"T{tag}", f"r{relation}"]}
    assert words_in(dtk.read(trees, lowercase=True, **dropped)) == [[f"w{i}" for i in left]]
    assert words_in(dtk.read(trees, drop_words=True, **dropped)) == [[f"T{i}" for i in left]]


@given(heads_of_parses())
def test_centring_later_is_centring_at_once(heads):
    parse = conllu.parse(conll([f"W{i}" for i in range(len(heads))], heads))
    at_once, later = (dtk.read(x, dependencies="words")._forest for x in (parse, dtk.read(parse)))
    assert at_once.marks(0).tolist() == later.marks(0).tolist()
    assert later.word_order(0) == []


@pytest.mark.parametrize("encoder", [dtk.Encoder(64), dtk.Encoder(64, kernel="partial-tree")])
def test_the_order_is_no_part_of_a_vector(encoder):
    (tree,) = dtk.read(conllu.parse(conll()))
    assert encoder.encode(tree).tobytes() == encoder.encode(str(tree)).tobytes()


def test_every_sentence_of_ewt_has_its_words_in_order(data):
    file = data / "ud" / "en_ewt-ud-dev.conllu"
    forms = [
        [x["form"].replace("(", "-LRB-").replace(")", "-RRB-") for x in p if type(x["id"]) is int]
        for p in conllu.parse(file.read_text("utf-8"))
    ]
    trees = dtk.read(file)
    assert word_lists(trees._forest) == forms
    assert sum(bool(trees._forest.word_order(row)) for row in range(len(trees))) == 31


def test_old_pickles_that_only_knew_of_crossing_give_the_leaves():
    text = str(dtk.read(conllu.parse(conll()))[0])
    tree, forest = dtk.Tree.__new__(dtk.Tree), core.Forest.__new__(core.Forest)
    tree.__setstate__({"text": text, "marks": None, "is_reordered": True, "dtk_state_version": 1})
    forest.__setstate__((text + "\n", [""], [0], [0], [], [0]))
    assert tree.words == from_printed(text, None, True).words == word_lists(forest)[0] == LEAVES


@pytest.mark.parametrize("places", [[], [1, 0], [0, 0, 1], [1, 2, 3], [-1, 0, 1], [2**70, 0, 1]])
def test_only_a_permutation_is_an_order(places):
    forest = core.Forest()
    assert not add_printed(forest, Printed("(S a b c)", order=[2, 0, 1]), "", 0, core.Combine.sum)
    assert not forest.set_word_order(0, places)
    assert word_lists(forest) == [["b", "c", "a"]]
    assert forest.set_word_order(0, [0, 1, 2])
    assert print_row(forest, 0) == ("(S a b c)", None, [])


def test_a_centred_row_takes_no_order():
    forest = dtk.read(["(root (V Go))"], dependencies="words")._forest
    assert not forest.set_word_order(0, [1, 0])

"""hide_words: its trees against plain recursive rewrites, its errors, and where it is stored."""

import json
import pickle
import random
from pathlib import Path

import conllu
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.storage.cluster import DaskWorkers
from tests.io.test_centred import sentences
from tests.support import SAMPLE, SENTENCE, corpus, nested, random_sentences, texts, trees

HIDDEN = "(S (NP (DT The) NN) (VP VBZ (NP (DT the) JJ NN)) (. .))"
GERMAN = "(S (NP (ART Der) (NN Koch)) (VVFIN kocht))"
ALLOWS_IDLE_TAGS = pytest.mark.filterwarnings("ignore:no word has the tag:dtk.InputWarning")


def hidden(tree, hide_words="content", **options):
    return str(dtk.read([tree], hide_words=hide_words, **options)[0])


def rewritten(tree, tags, dropped, hide_labels):
    """Gives a tree as `nested` does, or None if nothing is left of it."""
    if tree.label in dropped:
        return None
    words = [child for child in tree.children if not child.children]
    children = [
        rewritten(child, tags, dropped, hide_labels) if child.children else child.label.lower()
        for child in tree.children
        if child.children or tree.label not in tags
    ]
    label, left = "X" if hide_labels else tree.label, [x for x in children if x is not None]
    return [label, *left] if left else label if words else None


@pytest.mark.filterwarnings("ignore:zeros for:dtk.InputWarning")
@given(
    st.lists(trees(), min_size=1, max_size=3),
    st.sets(st.sampled_from("ABC"), min_size=1),
    st.sets(st.just("C")),
    st.booleans(),
)
def test_plain_trees_equal_a_recursive_rewrite(some, tags, dropped, hide_labels):
    some = [*some, dtk.Tree.parse("(B (A a) (B b) (C c))")]  # so that the list hides something
    options = {"drop_labels": dropped, "hide_labels": hide_labels, "lowercase": True}
    for tree, found in zip(some, dtk.read(some, hide_words=tags, **options), strict=True):
        expected = rewritten(tree, tags, dropped, hide_labels)
        assert nested(found) == expected if expected else str(found) == "()"
    every = dtk.read(some, hide_words=[*"ABC"], **options)
    assert every == dtk.read(some, drop_words=True, **options)


@ALLOWS_IDLE_TAGS
@pytest.mark.filterwarnings("ignore:zeros for:dtk.InputWarning")
@settings(max_examples=60)
@given(st.lists(sentences(), min_size=1, max_size=3).map("\n".join), st.sets(st.sampled_from("NV")))
def test_dependency_trees_equal_a_recursive_rewrite_and_keep_their_order(text, tags):
    def shown(token):
        return token["upos"] if token["upos"] in tags else token["form"].replace("(", "-LRB-")

    def centred(node):
        token, below = node.token, list(map(centred, node.children))
        if token["id"] == 0:  # above several roots
            return ["ROOT", *below]
        return [shown(token), *below, *{token["upos"]} - tags, token["deprel"]]

    text += "\n1\ta\t_\tN\t_\t_\t2\tdep\t_\t_\n2\tb\t_\tV\t_\t_\t0\troot\t_\t_\n"
    parsed = conllu.parse(text)
    found = dtk.read(parsed, hide_words=tags, dependencies="words")
    assert list(map(nested, found)) == list(map(centred, conllu.parse_tree(text)))
    for some in (found, dtk.read(parsed, hide_words=tags)):
        assert [tree.words for tree in some] == [list(map(shown, tokens)) for tokens in parsed]
    for shape in ("relations", "words"):
        every = dtk.read(parsed, hide_words=[*"NVP"], dependencies=shape)
        assert every == dtk.read(parsed, drop_words=True, dependencies=shape)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        (SENTENCE, HIDDEN),
        (
            "(VP (VBZ Has) (RB n’t) (VBN been) (RB well) (VBN fed))",
            "(VP (VBZ Has) (RB n’t) (VBN been) RB VBN)",
        ),
        ("(S1 (VP (AUX is) (AUXG being) (VBN fed)))", "(S1 (VP (AUX is) (AUXG being) VBN))"),
        (
            "(NP-SBJ (-NONE- *T*-1) (NN-HL x) (IN-TMP at))",
            "(NP-SBJ (-NONE- *T*-1) NN-HL (IN-TMP at))",
        ),
        (
            "(NP (JJ|NN a) (^DT^IN b) (NN be) (-LRB- -LRB-))",
            "(NP JJ|NN (^DT^IN b) NN (-LRB- -LRB-))",
        ),
        ("(root (VERB have) (aux (AUX have)) (a (NUM 2)))", "(root VERB (aux (AUX have)) (a NUM))"),
        ("(ROOT (X (XX not) (XX parsed)))", "(ROOT (X XX XX))"),
    ],
)
def test_content_keeps_function_words(tree, expected):
    assert hidden(tree) == expected


@pytest.mark.parametrize("path", ["gum", "trec/train.tsv", "ud", "blimp.tsv"])
def test_content_knows_the_tags_of_real_treebanks(data, path):
    sizes = [
        dtk.read(data / path, **options)._forest.node_count()
        for options in ({"drop_words": True}, {"hide_words": "content"}, {})
    ]
    assert sizes[0] < sizes[1] < sizes[2]


def test_it_goes_by_the_tags_as_they_were_read():
    assert hidden("(NP (DT The) (NN Chef))", hide_labels=True, lowercase=True) == "(X (X the) X)"
    for tag in ("NN", "NN-HL"):
        assert hidden("(NP (DT a) (NN-HL b))", [tag], strip_function_tags=True) == "(NP (DT a) NN)"


def test_failed_parses_and_dropped_subtrees_need_no_known_tags():
    assert hidden("(S (CODE (ID 12)) (NN a))", drop_labels=["CODE"]) == "(S NN)"
    with pytest.warns(dtk.InputWarning, match="zeros for 2 trees"):
        assert texts(dtk.read(["(())", "(ROOT)", SENTENCE], hide_words="content"))[2] == HIDDEN


@pytest.mark.parametrize("on_error", ["raise", "zero", "skip"])
@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (GERMAN, "'Der' has the tag 'ART'"),
        ("(IP (NP (NN 厨师)) (VP (VV 做)))", "'做' has the tag 'VV'"),
        ("(3 (2 It) (4 shines))", "'It' has the tag '2'"),
        ("(Module (Expr (Name x)))", "'x' has the tag 'Name'"),
        (HIDDEN, "'NN' has the tag 'NP'.*if the words are gone already"),
    ],
)
def test_another_scheme_stops_the_run(write, tree, cause, on_error):
    path = write("a.mrg", f"{SENTENCE}\n{tree}\n")
    with pytest.raises(dtk.InputError, match=f"a.mrg, line 2: {cause}.*a list of the tags"):
        dtk.read(path, hide_words="content", on_error=on_error)


def test_a_centred_tree_whose_words_are_gone_is_refused():
    gone = dtk.read(["(root (nsubj (PRON We)) (VERB nap))"], dependencies="words", drop_words=True)
    with pytest.raises(dtk.InputError, match="if the words are gone already"):
        dtk.read(gone, hide_words="content")


@pytest.mark.parametrize("between", [0, 5000])
def test_the_first_fault_is_named_whatever_the_batches(between):
    rows = [SENTENCE] * 4200 + [GERMAN] + [SENTENCE] * between + ["(S (NN broken)"]
    with pytest.raises(dtk.InputError, match="tree 4200: 'Der'"):
        dtk.read(rows, hide_words="content")


@pytest.mark.parametrize(
    "value", ["Content", "contents", "NN", ["Content"], ["content"], True, [1]]
)
def test_a_value_that_is_neither_form_is_refused(value):
    with pytest.raises(dtk.InputError, match="must be 'content' or a list of tags"):
        dtk.read([SENTENCE], hide_words=value)


@pytest.mark.parametrize("other", ["drop_words", "unlabelled"])
def test_options_that_leave_it_nothing_to_decide_are_refused(other):
    with pytest.raises(dtk.InputError, match=other):
        dtk.read([SENTENCE], hide_words="content", **{other: True})


@pytest.mark.parametrize(
    "use",
    [
        dtk.read,
        lambda rows, **options: dtk.read(dtk.read(rows), **options),
        lambda rows, **options: dtk.tree_kernel(rows[0], rows, **options),
        lambda rows, **options: dtk.compare({"a": rows[:1], "b": rows}, **options),
        dtk.Index,
        lambda rows, **options: dtk.find(rows, "(NP (FW))", **options),
    ],
    ids=["read", "read again", "tree_kernel", "compare", "Index", "find"],
)
def test_a_listed_tag_that_hides_nothing_is_never_silent(use):
    rows = [SENTENCE] * 100 + ["(NP (FW etc))"]
    use(rows, hide_words=["FW", "NN"])
    with pytest.warns(dtk.InputWarning, match="no word has the tag 'NP' or 'VREB'"):
        use(rows, hide_words=["NN", "NP", "VREB"])
    with pytest.raises(dtk.InputError, match="no word has the tag 'NOUN'"):
        use(rows[:3], hide_words=["NOUN"])
    with pytest.raises(dtk.InputError, match=r"tag 'nn'.*spell it 'NN'"):
        use(rows[:3], hide_words=["JJ", "nn"])


def test_an_index_keeps_it_and_a_query_may_lack_a_listed_tag(sample, tmp_path):
    index = dtk.Index(sample, hide_words=["JJ", "NN"])
    index.save(tmp_path / "index")
    queries = [str(sample[0]).replace("(NN ", "(NN other"), "(NP (PRP She))"]
    for each in (index, pickle.loads(pickle.dumps(index)), dtk.Index.load(tmp_path / "index")):
        assert each.search(queries[0], k=1)[0] == pytest.approx(1)
        each.search(queries[1], k=1)


# The commands


@pytest.mark.parametrize(
    ("flags", "stored"),
    [
        (["--hide-words", "content"], "content"),
        (["--hide-words", "NN,JJ"], ["JJ", "NN"]),
        (["--hide-words", "NN VBZ", "--hide-words", "JJ"], ["JJ", "NN", "VBZ"]),
    ],
)
def test_the_flag_leaves_the_inputs_alone_and_is_recorded(run, flags, stored):
    assert run("encode", *flags, SAMPLE, "-o", "out.npy", "--dim", 256)[::2] == (0, "")
    loaded = dtk.load("out.npy")
    assert loaded.manifest["reading"]["hide_words"] == stored
    expected = loaded.encoder.encode(dtk.read(SAMPLE, hide_words=stored))
    np.testing.assert_array_equal(loaded.vectors, expected)
    status, _, error = run("encode", SAMPLE, "-o", "out.npy", "--dim", 256, "--resume")
    assert status == 1
    assert f"hide_words was {stored!r} and is now None" in error


@pytest.mark.parametrize("value", ["Content", "content,NN", "contents", "nn", ","])
@pytest.mark.parametrize(
    "command",
    [
        ["encode", "t.mrg", "-o", "out.npz"],
        ["search", "t.mrg", SENTENCE, "-o", "out.csv"],
        ["find", "t.mrg", "(NP (NN))", "-o", "out.csv"],
        ["duplicates", "t.mrg", "-o", "out.csv"],
    ],
    ids=lambda command: command[0],
)
def test_a_mistyped_flag_writes_nothing(run, write, command, value):
    write("t.mrg", corpus(200))
    status, _, error = run(*command, "--hide-words", value)
    assert (status, "--hide-words" in error, list(Path().glob("out*"))) == (1, True, [])


def test_an_unknown_tag_is_not_offered_to_on_error(run, write):
    write("a.mrg", corpus(300))
    write("b.mrg", GERMAN)
    write("c.csv", f"tree\n{SENTENCE}\n")
    flags = ["-o", "out.npz", "--hide-words", "content", "--batch-rows", 50]
    error = run("encode", "a.mrg", "c.csv", "b.mrg", *flags)[2]
    assert "b.mrg, line 1: 'Der'" in error
    assert error.endswith("continue with --resume\n")


@pytest.mark.parametrize("where", [[], ["--scheduler", "in-this-process"]])
def test_listed_tags_count_over_all_batches_and_resumed_runs(run, write, monkeypatch, where):
    monkeypatch.setattr(DaskWorkers, "start", lambda _, task: task)
    monkeypatch.setattr(DaskWorkers, "threads", lambda _: 1)
    write("a.mrg", "(NP (FW etc))\n" + corpus(300))
    write("b.mrg", "(S (NN broken)\n")
    job = ["encode", "a.mrg", "b.mrg", "-o", "out.npz", "--batch-rows", 50, *where]
    job += ["--hide-words", "FW,JJ,SYM"]
    assert "continue with --resume" in run(*job)[2]
    write("b.mrg", SENTENCE)
    status, _, error = run(*job, "--resume")
    assert (status, error.count("\n")) == (0, 1)
    assert "no word has the tag 'SYM' that" in error


def test_a_model_hides_the_same_words_in_rows_that_may_lack_the_tags(run, write):
    rows = random_sentences(80, random.Random(0))
    write("train.tsv", "label\ttree\n" + "".join(f"{'(PP' in x}\t{x}\n" for x in rows))
    write("test.tsv", "label\ttree\n" + "False\t(S (NP (PRP prp0)) (VP (VBZ vbz0)))\n" * 120)
    done = run("train", "train.tsv", "--test", "test.tsv", "-o", "model", "--hide-words", "NN")
    assert (done[0], "no word has" in done[2], "word and tag n-grams" in done[1]) == (
        0,
        False,
        True,
    )
    assert run("predict", "model", "test.tsv")[2].startswith("120 predictions")
    assert run("explain", "model", "(S (NP (PRP prp0)) (VP (VBZ vbz0)))")[::2] == (0, "")
    for word in ("nn0", "unseen"):
        write(f"{word}.mrg", f"(S (NP (DT dt0) (NN {word})) (VP (VBZ vbz0)))")
    outputs = [run("predict", "model", f"{x}.mrg")[1].replace(x, "") for x in ("nn0", "unseen")]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], (True, None)),
        (["--keep-words"], (False, None)),
        (["--hide-words", "content"], (False, "content")),
    ],
)
def test_in_dtk_compare_it_replaces_dropping_the_words(run, flags, expected):
    printed = run("compare", SAMPLE, "--split-by", "label", "-o", "out.json", *flags)[1]
    assert ("content words hidden" in printed) == (expected[1] == "content")
    found = json.loads(Path("out.json").read_text())["settings"]
    assert (found["drop_words"], found["hide_words"]) == expected

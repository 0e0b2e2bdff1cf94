"""Parses as lists of words, stand-ins for failed parses, tags around CoNLL, and JSON's layouts."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
from tests.support import cases, nested, texts

OWLS = "(root (nsubj (NOUN Owls)) (VERB nap))"
LISTS = {"tokens": ["Owls", "nap"], "upos": ["NOUN", "VERB"], "head": [2, 0]}
LISTS["deprel"] = ["nsubj", "root"]


def conll(*words):
    lines = (
        f"{i}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n"
        for i, (form, tag, head, relation) in enumerate(words, 1)
    )
    return "".join(lines)


SENTENCE = conll(("Owls", "NOUN", 2, "nsubj"), ("nap", "VERB", 0, "root"))


@pytest.mark.parametrize("case", cases("more-output.jsonl"), ids=lambda case: case["name"])
def test_the_reported_cases(case, write):
    path = write("input" + case["suffix"], case["text"])
    if case["name"].startswith("a row for each word"):
        with pytest.raises(dtk.InputError, match=f"line 1: .*each word.*{case['or_error']}"):
            dtk.read(path)
        with pytest.raises(dtk.InputError, match=case["or_error"]):
            dtk.read(path, parser="spacy")
    elif "or_error_at_line" in case:
        with pytest.raises(dtk.InputError, match=f"line {case['or_error_at_line']}:"):
            dtk.read(path)
    elif "trees" in case:
        assert list(map(nested, dtk.read(path))) == case["trees"]
    else:
        with pytest.warns(dtk.InputWarning, match="zeros for 1 "):
            found = texts(dtk.read(path))
        assert [tree == "()" for tree in found] == [
            row in case["zero_rows"] for row in range(case["rows"])
        ]


@pytest.mark.parametrize("parser", [None, "spacy"])
@pytest.mark.parametrize("kind", ["jsonl", "json", "columns", "parquet", "frame"])
def test_parallel_lists_in_any_table(write, parsed, kind, parser):
    joined = {
        "tokens": ["du", "de", "le"],
        "upos": ["_", "ADP", "DET"],
        "deprel": ["_", "root", "det"],
    }
    rows = [LISTS | {"head": ["2", "0"]}, joined | {"head": ["None", "0", "1"]}]
    frame = pd.DataFrame(rows).assign(label=["a", "b"])
    source = {
        "jsonl": lambda: write("t.jsonl", frame.to_json(orient="records", lines=True)),
        "json": lambda: write("t.json", frame.to_json(orient="records", indent=1)),
        "columns": lambda: write("t.json", json.dumps(frame.to_dict("list"))),
        "parquet": lambda: write("t.parquet", frame.to_parquet()),
        "frame": lambda: pd.read_parquet(write("t.parquet", frame.to_parquet())),
    }[kind]()
    trees = dtk.read(source, parser=parser)
    assert texts(trees) == [OWLS, "(root (ADP de) (det (DET le)))"]
    assert (trees.columns["label"], parsed) == (["a", "b"], [])


def test_one_sentence_alone_and_stanzas_sentences_on_lines(write):
    words = [
        dict(zip(["text", *[*LISTS][1:]], x, strict=True))
        for x in zip(*LISTS.values(), strict=True)
    ]
    assert texts(dtk.read(write("t.json", json.dumps(LISTS)))) == [OWLS]
    assert texts(dtk.read(write("t.json", json.dumps(words, indent=1)))) == [OWLS]
    assert texts(dtk.read(write("t.jsonl", f"{json.dumps(words)}\n" * 2))) == [OWLS] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"upos": [0, 16]}, "'upos' holds numbers"),
        ({"head": [None, 0]}, "the head of 'Owls' is ''"),
        ({"head": [2]}, "differ in length"),
        ({"head": [1, 1]}, "count the words from 1"),
        ({"head": [0, 0]}, "count the words from 1"),
        ({"head": [1, -1]}, "not a word's number"),
        ({"head": [3, 0]}, "not a word of this sentence"),
    ],
)
def test_lists_that_are_no_parse(write, change, cause):
    path = write("t.jsonl", f"{json.dumps(LISTS)}\n{json.dumps(LISTS | change)}\n")
    with pytest.raises(dtk.InputError, match=f"line 2: .*{cause}"):
        dtk.read(path)


def test_numbered_tags_give_way_to_named_ones(write):
    row = LISTS | {"upos": [0, 16], "xpos": ["NOUN", "VERB"], "head": [2.0, 0.0]}
    with pytest.warns(dtk.InputWarning, match="took the tags from 'xpos'"):
        assert texts(dtk.read(write("t.jsonl", json.dumps(row)))) == [OWLS]


GOOD, FLAT = "(ROOT (S (V go)))", "(X (NNS Frogs) (VBP leap))"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", f"{GOOD}\n{FLAT}\n"),
        ("t.txt", "(S (V go))\n\n(X\n  (XX Frogs)\n  (XX leap))\n"),
        ("t.csv", f"id,tree\n1,{GOOD}\n2,{FLAT}\n"),
        ("t.json", json.dumps({"sentences": [{"parse": GOOD}, {"parse": FLAT}]})),
    ],
)
def test_corenlps_flat_tree_is_a_failed_parse(write, name, text):
    with pytest.warns(dtk.InputWarning, match="zeros for 1 tree"):
        assert [tree == "()" for tree in texts(dtk.read(write(name, text)))] == [False, True]


def test_other_trees_under_x_stay(write):
    trees = [FLAT, GOOD, "(X (X a) (X b))", "(X (SYM *))", "(X (XX a) (NP (XX b)))"]
    assert texts(dtk.read(write("t.mrg", "\n".join(trees)))) == trees
    assert texts(dtk.read([GOOD, FLAT])) == [GOOD, FLAT]


@pytest.mark.parametrize("name", ["t.conll", "t.vrt"])
@pytest.mark.parametrize(
    "around",
    [
        "<s>\n{}</s>\n",
        "<p>\n<s id='a b'>\n# sent_id = 1\n{}\n</s>\n</p>\n",
        "<sentence>\n<parse>\n{}</parse>\n</sentence>\n\n",
        "<s>\n{}",
        "<doc>\n{}\n</doc>\n",
    ],
)
def test_tags_around_conll(write, name, around):
    sentence = SENTENCE.replace("\n", "\n<g/>\n", 1)
    text = '<?xml version="1.0"?>\n' + around.format(sentence) * 3
    assert texts(dtk.read(write(name, text))) == [OWLS] * 3


def test_an_empty_element_keeps_its_row(write):
    with pytest.warns(dtk.InputWarning, match="zeros for 1 tree"):
        trees = dtk.read(write("t.conll", f"<s>\n</s>\n<s>\n{SENTENCE}</s>\n"))
    assert texts(trees) == ["()", OWLS]


@pytest.mark.parametrize(
    "words",
    [
        [(" ", "SPACE", 3, "dep"), ("Owls", "NOUN", 1, "nsubj"), ("nap", "VERB", 0, "root")],
        [("Owls", "NOUN", 2, "nsubj"), ("nap", "VERB", 3, "dep"), ("  ", "SPACE", 0, "root")],
    ],
)
def test_spacys_white_space_leaves_its_dependents(write, words):
    assert texts(dtk.read(write("t.conllu", conll(*words)))) == [OWLS]


ARRAY = '[ { "tree" : T , "n" : 1 } , { "tree" : T , "n" : 2 } ]'


@pytest.mark.parametrize(
    ("name", "tokens"),
    [("t.json", f'{{ "data" : {ARRAY} }}'), ("t.json", ARRAY), ("t.jsonl", ARRAY)],
)
@given(spaces=st.lists(st.sampled_from(["", "", " ", "\n", "\n\n\t"]), min_size=30, max_size=30))
def test_json_may_break_its_lines_anywhere(write, name, tokens, spaces):
    text = "".join(map("".join, zip(spaces, tokens.split(), strict=False))).replace(
        "T", f'"{GOOD}"'
    )
    assert dtk.read(write(name, text)).columns["n"] == [1, 2]

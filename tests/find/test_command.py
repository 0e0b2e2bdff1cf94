"""`dtk find`: its marks, its outputs and its advice."""

import csv
import json
import random
from pathlib import Path

import pytest

import dtk
from tests.support import SAMPLE, SENTENCE, corpus, random_sentences

TRACED = (
    "(S (NP-SBJ (-NONE- *)) (VP (VB Go) (, ,) (NP (DT a) (NN mile)) (NP (-NONE- *T*)))"
    " (-LRB- -LRB-) (ADVP (-NONE- *)))"
)
CROSSING = "".join(
    f"{i}\t{word}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n"
    for i, (word, tag, head, relation) in enumerate(
        [
            ("A", "DET", 2, "det"),
            ("man", "NOUN", 3, "nsubj"),
            ("came", "VERB", 0, "root"),
            ("who", "PRON", 5, "nsubj"),
            ("sang", "VERB", 2, "acl"),
        ],
        1,
    )
)
PARTIAL, CENTRED = "--kernel partial-tree", "--dependencies words"


def marked(run, *arguments):
    status, printed, error = run("find", *arguments)
    assert (status, error) == (0, "")
    return [line.split("  ", 2)[2] for line in printed.splitlines()[:-1]]


def test_it_lists_places_counts_and_a_total(run, write):
    write("a.mrg", f"(S (VB Go))\n{SENTENCE}\n")
    write("b.tsv", f"id\ttree\nx7\t{SENTENCE} (NP (NN soup))\n")
    assert run("find", "a.mrg", "b.tsv", "(NP)")[1].splitlines() == [
        "a.mrg:2  2  [[The chef]] cooks [[the tasty soup]] .",
        "b.tsv:2 (x7)  3  [[The chef]] cooks [[the tasty soup]] . [[soup]]",
        "5 times in 3 sentences, in 2 rows",
    ]
    assert run("find", "a.mrg", "--count", "(VB)") == (0, "1 time in 1 sentence\n", "")


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize(
    ("fragment", "flags", "expected"),
    [
        ("(NP DT NN)", "", "Go , [[a mile]] ("),
        ("(NP DT NN)", "--drop-words --drop-traces", "Go , [[a mile]] ("),
        ("(NP DT NN)", "--drop-words", "Go , [[a mile]] ("),
        ("(VP VB NP)", "--drop-traces --drop-labels ,", "[[Go , a mile]] ("),
        ("(S VP -LRB-)", "--drop-labels NP ADVP --strip-function-tags", "[[Go , a mile (]]"),
        ("(X X X)", "--hide-labels --drop-words", "Go , [[a mile]] ("),
        ("(go)", "--lowercase", "[[Go]] , a mile ("),
        ("(-NONE-)", "", "[[]]Go , a mile [[]]([[]]"),
        ("(VP VB (NP NN))", PARTIAL, "[[Go]] , a [[mile]] ("),
        ("(VP , NP)", PARTIAL, "Go [[, a mile]] ("),
    ],
)
def test_marks_under_options_and_traces(run, write, has_text, fragment, flags, expected):
    row = {"tree": TRACED} | ({"text": "Go , a mile ("} if has_text else {})
    assert marked(run, write("a.jsonl", json.dumps(row)), fragment, *flags.split()) == [expected]


@pytest.mark.parametrize("text", ["", "# text = A man came who sang\n"])
@pytest.mark.parametrize(
    ("fragment", "flags", "expected"),
    [
        ("(nsubj det NOUN acl)", "", "[[A man]] came [[who sang]]"),
        ("(nsubj det NOUN acl)", "--drop-words", "[[A man]] came [[who sang]]"),
        ("(nsubj)", "--drop-labels det", "A [[man]] came [[[[who]] sang]]"),
        ("(man A sang NOUN nsubj)", CENTRED, "[[A man]] came [[who sang]]"),
        ("(NOUN DET VERB nsubj)", f"{CENTRED} --drop-words", "[[A man]] came [[who sang]]"),
        ("(came (man NOUN))", f"{CENTRED} {PARTIAL}", "A [[man came]] who sang"),
        ("(nsubj)", f"{CENTRED} --drop-labels det", "A [[man]] came [[who]] sang"),
        ("(sang)", f"{CENTRED} --drop-labels NOUN", "A man came [[who sang]]"),
    ],
)
def test_marks_where_arcs_cross(run, write, text, fragment, flags, expected):
    assert marked(run, write("a.conllu", text + CROSSING), fragment, *flags.split()) == [expected]


def test_marks_keep_the_texts_spacing(run, write):
    write("a.csv", "text,tree\nWe can't.,(S (PRP We) (VP (MD ca) (RB n't)) (. .))\n")
    assert marked(run, "a.csv", "(RB)") == ["We ca[[n't]]."]


def test_marks_where_only_some_children_are_words(run, write):
    write("a.jsonl", json.dumps({"tree": "( the ( ( very big ) dog ) )"}))
    flags = "--unlabelled", "--drop-words", "--kernel", "subtree"
    assert marked(run, "a.jsonl", "(X X)", *flags) == ["the [[very big dog]]"]


def test_a_partial_tree_marks_the_children_that_some_occurrence_holds(run, write):
    write("a.mrg", "(S (B 1) (A 2) (C 3) (A 4) (B 5) (C 6) (B 7) (A 8))")
    assert marked(run, "a.mrg", "(S A B)", *PARTIAL.split()) == ["1 [[2]] 3 [[4 5]] 6 [[7]] 8"]


@pytest.mark.parametrize("flags", [[], ["--drop-words"]])
def test_marks_equal_a_recursive_printers(run, write, flags):
    def sentence(tree):
        words = " ".join(map(sentence, tree.children)) or tree.label
        is_match = tree.label == "NP" and [x.label for x in tree.children] == ["NP", "PP"]
        return f"[[{words}]]" if is_match else words

    path = write("a.mrg", "\n".join(random_sentences(200, random.Random(0))))
    expected = [x for x in map(sentence, dtk.read(path)) if "[[" in x]
    assert marked(run, path, "(NP NP PP)", *flags) == expected


def test_a_deep_tree(run, write):
    write("a.mrg", "(A w " * 100_000 + "w" + ")" * 100_000)
    assert marked(run, "a.mrg", "(A w A)") == ["[[w " * 99_999 + "w w" + "]]" * 99_999]


def test_rows_are_numbered_across_batches(run, write):
    write("a.mrg", "(S (bad)\n" + corpus(120_000))
    run("find", "a.mrg", "(VB v5)", "--on-error", "skip", "-o", "hits.jsonl")
    hits = [json.loads(line) for line in Path("hits.jsonl").read_text().splitlines()]
    assert [(x["row"], x["line"]) for x in hits] == [(x, x + 2) for x in range(5, 120_000, 97)]


@pytest.mark.parametrize(("name", "separator"), [("hits.csv", ","), ("hits.tsv", "\t")])
def test_a_table_has_every_files_columns_and_keeps_text_as_text(run, write, name, separator):
    write("a.mrg", "(S (X =1+1) (Y b))")
    write("b.csv", "count,note,tree\n7,@x,(S (Y c))\n")
    printed = run("find", "a.mrg", "b.csv", "(Y)", "-o", name)[1]
    assert printed == f"{name}: 2 times in 2 sentences\n"
    assert list(csv.reader(Path(name).read_text().splitlines(), delimiter=separator)) == [
        [
            "row",
            "count",
            "marked",
            "sentence",
            "file",
            "line",
            "id",
            "tree",
            "corpus_count",
            "note",
        ],
        ["0", "1", "'=1+1 [[b]]", "'=1+1 b", "a.mrg", "1", "", "(S (X =1+1) (Y b))", "", ""],
        ["1", "1", "[[c]]", "c", "b.csv", "2", "", "(S (Y c))", "7", "'@x"],
    ]


def test_a_terminal_gets_no_control_character(run, write):
    write("a.jsonl", json.dumps({"id": "\x07\n", "tree": "(S (X \x1b[2J))"}))
    assert run("find", "a.jsonl", "(X)")[1].startswith("a.jsonl:1 (\\x07 )  1  [[\\x1b[2J]]\n")


def test_a_saved_index_brings_its_settings(run):
    flags = "--lowercase", *PARTIAL.split()
    run("search", SAMPLE, "--save", "index", *flags)
    found = run("find", "index", "(NP (DT the))")
    assert found == run("find", SAMPLE, "(NP (DT the))", *flags)
    assert "[[The]]" in found[1]
    assert "leave out --unlabelled" in run("find", "index", "(NP)", "--unlabelled")[2]
    assert "give it alone" in run("find", "index", SAMPLE, "(NP)")[2]


def test_raw_text(run, write, spacy_model):
    write("a.txt", "The chef cooks the soup.\n")
    flags = "--parser", "spacy", "--parser-model", spacy_model, "--format", "text"
    assert marked(run, "a.txt", "(chef)", *flags) == ["The [[chef]] cooks the soup."]


@pytest.mark.parametrize(
    ("arguments", "notes"),
    [
        (["(NP (ZZ) yy)"], ["no tree has the label 'ZZ' or 'yy'"]),
        (["(S NP VP -LRB- ADVP)"], ["it occurs with --strip-function-tags: see a.mrg, line 2"]),
        (["(VB go)"], ["no tree has the label 'go'", "with --lowercase"]),
        (["(VP VB NP)"], ["with --kernel partial-tree"]),
        (["(VB Go)", "--drop-words"], ["the label 'Go'", "without --drop-words"]),
        (["(VB Go)", "--hide-words", "VB"], ["the label 'Go'", "without --hide-words"]),
        (["(VB)", "--kernel", "subtree"], ["with --drop-words", "--kernel kermit", "partial-tree"]),
        (["(NP NN DT)"], []),
    ],
)
def test_it_says_what_it_knows_when_nothing_is_found(run, write, arguments, notes):
    write("a.mrg", f"(S (NN x))\n{TRACED}\n")
    status, printed, error = run("find", "a.mrg", *arguments)
    assert (status, printed) == (0, "0 times in 0 sentences\n")
    assert all(note in line for note, line in zip(notes, error.splitlines(), strict=True))


def test_it_notes_that_a_fragment_is_of_centred_trees(run, write):
    error = run("find", write("a.conllu", CROSSING), "(who PRON nsubj)")[2]
    assert "it occurs with --dependencies words" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["(NP DT NN)", "a.mrg"], "the fragment comes last"),
        (["a.mrg", "(NP", "DT", "NN)"], "give one fragment, all in quotes"),
        (["a.mrg", "a.mrg"], "'a.mrg' is not a fragment"),
        (["a.mrg", "(NP (DT)"], "never closed"),
        (["b.mrg", "(NP)"], "no such file"),
        (["a.mrg", "(NP)", "-o", "x.html"], "must end in"),
        (["a.mrg", "(NP)", "-o", "old.csv"], "--overwrite"),
        (["a.mrg", "(NP)", "-o", "x.csv", "--count"], "takes no -o"),
    ],
)
def test_mistakes(run, write, arguments, message):
    write("a.mrg", SENTENCE)
    write("old.csv", "")
    status, printed, error = run("find", *arguments)
    assert (status, printed) == (1, "")
    assert message in error


def test_gum(run, data):
    lines = run("find", data / "gum", "(PP-TMP IN (NP CD))")[1].splitlines()
    assert (len(lines), lines[-1]) == (197, "221 times in 196 sentences")

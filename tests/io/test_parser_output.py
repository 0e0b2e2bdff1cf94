"""What parsers and treebanks really write: around their trees, and in place of brackets."""

import json

import nltk
import numpy as np
import pandas as pd
import pytest

import dtk
from tests.support import cases, nested, texts

A, B, C = (
    f"(S (NP (N {n})) (VP (V {v})))"
    for n, v in map(str.split, ["Owls nap", "Bees hum", "Elk roam"])
)

# Where a case allows several outcomes, these are dtk's. All the others read as their `trees`.
ERRORS = {"failed parse marker on the first line": "line 1: .*on_error zero keeps the row"}
NOTICES = {
    "a bracket inside a word": "line 1: a word seems to hold brackets",
    "backslash-escaped brackets in a word": "line 1: a word seems to hold brackets",
    "blank line for a failed parse in a file of one tree a line": "line 3: skipped a blank line",
    "discbracket with index=word leaves": "line 1: the words seem to have indices",
    "nested tuples, one a line": "line 1: .*Python's tuples",
    "tree-sitter parse with ranges": "line 1: .*source range",
}


@pytest.mark.parametrize("case", cases("parser-output.jsonl"), ids=lambda case: case["name"])
def test_the_reported_cases(case, write):
    path, name = write("input" + case["suffix"], case["text"]), case["name"]
    if name in NOTICES:
        assert case["or_notice"]
        with pytest.warns(dtk.InputWarning, match=NOTICES[name]):
            dtk.read(path)
    elif "trees" in case:
        assert [nested(tree) for tree in dtk.read(path, combine="join")] == case["trees"]
    else:
        if name in ERRORS:
            assert ERRORS[name].startswith(f"line {case['or_error_at_line']}:")
            with pytest.raises(dtk.InputError, match=ERRORS[name]):
                dtk.read(path)
        with pytest.warns(dtk.InputWarning, match="zeros for 1 "):
            trees = dtk.read(path, on_error="zero" if name in ERRORS else "raise")
        with pytest.warns(dtk.InputWarning, match="no fragments"):
            vectors = dtk.Encoder(64).encode(trees)
        assert len(vectors) == case["rows"]
        assert np.flatnonzero(~vectors.any(axis=1)).tolist() == case["zero_rows"]


@pytest.mark.parametrize("on_error", ["raise", "zero"])
@pytest.mark.parametrize(
    "around",
    [
        "# {words} (see (a))\n{tree}",
        ";; id 7\n  {tree}\n",
        "% {words}\n// again\n{tree}",
        "/* a comment\n(S (V hidden))\n*/\n{tree}",
        "<!-- (a\nnote) -->\n<s n=1> {tree} </s>",
        "<TITLE>On (some) owls</TITLE>\n<S>\n{tree}\n</S>",
        "{words}.\n{tree}\n",
        "{tree}\n{words}\n",
        "Parsing [sent. 1 len. 2]: {words}\n{tree}\n\nnsubj(nap-2, Owls-1)\nroot(ROOT-0, nap-2')\n",
        "-45.25\n{tree}",
        "-45.25 1e-9 {tree}",
        "{tree} [0.93]",
        "{tree} (logp=-3.5)",
        "{tree} # checked",
    ],
)
def test_text_around_trees_is_no_row(around, on_error, write):
    parts = [around.format(tree=x, words=" ".join(dtk.Tree.parse(x).words)) for x in (A, B, C)]
    assert texts(dtk.read(write("t.txt", "\n".join(parts)), on_error=on_error)) == [A, B, C]


def test_a_sentence_in_brackets_is_no_tree(write):
    tree = "(S (-LRB- -LRB-) (N Applause) (-RRB- -RRB-))"
    assert texts(dtk.read(write("t.txt", f"Owls nap\n{A}\n(Applause)\n{tree}\n"))) == [A, tree]


def test_a_heading_is_passed_over_with_a_notice(write):
    with pytest.warns(dtk.InputWarning, match="line 2: skipped text that is not a tree"):
        assert texts(dtk.read(write("t.txt", f"{A}\nSentence 2\n{B}\n-----\n{C}"))) == [A, B, C]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    "mark", ["null", "Parse failed.", "NO_PARSE", "ERROR: too long (99)", "(())"]
)
@pytest.mark.parametrize("row", ["{}", "  {}", "# a comment\n{}", "-3.5\t{}"])
def test_a_failed_parse_keeps_its_row_wherever_it_stands(row, mark, place, write):
    lines, expected = [row.format(A), row.format(B)], [A, B]
    lines.insert(place, mark)
    expected.insert(place, "()")
    with pytest.warns(dtk.InputWarning, match="zeros for 1 "):
        assert texts(dtk.read(write("t.txt", "\n".join(lines)), on_error="zero")) == expected


def test_a_sentence_with_no_tree_keeps_its_row(write):
    path = write("t.txt", f"Owls nap\n{A}\nMoths flutter by\nBees hum\n{B}\n")
    with pytest.warns(dtk.InputWarning, match="1 bad tree.*line 3"):
        assert texts(dtk.read(path, on_error="zero")) == [A, "()", B]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.mrg", f"{A} checked (twice)\n{B}\n", [A, B]),
        ("t.mrg", f"{A}\nwsj_02: {B}\n{C}", [A, B, C]),
        ("t.mrg", f"{A}\nstray\n  {B}\n{C}", [A, B, C]),
        ("t.mrg", f"{A}\nFAILED\n  {B}\n{C}", [A, "()", B, C]),
        ("t.mrg", f"{A}) {B} {C}\n{A}", ["()", B, C, A]),
        ("t.conllu", "1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n" * 2, ["(root (X a))"] * 2),
        ("t.csv", f"id,tree\n1,{A}\n# checked, twice\nid,tree\n2,{B}\n", [A, B]),
    ],
)
def test_on_error_drops_no_sound_tree_and_adds_no_row(name, text, expected, write):
    assert texts(dtk.read(write(name, text), on_error="zero")) == expected


@pytest.mark.parametrize("name", ["t.txt", "t.csv"])
@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ("(NP (N (s)he) (V go))", "hold brackets"),
        ("(S [45.1] (NP [3.2] (N Owls)))", "score"),
        ("(S (V 0) (N 2) (P 1))", "indices"),
        ("(call function: (name) arguments: (list))", "name of a field"),
        ("(<T S 0 2> (<L NP N N Owls NP>))", "CCGbank"),
        ("('N', 'Owls')", "tuples"),
        ("((S (N Owls)), -21.5)", "tuples"),
        ("(S 0.93 (N Owls))", "score"),
        ("(S (N Owls) /* check */ (V nap))", "comment"),
        ("(1 S (2 N Owls))", "numbers"),
        ("(no parse)", "failed parse"),
    ],
)
def test_foreign_notation_is_pointed_out_wherever_it_stands(name, tree, cause, write):
    cell = f'x,"{tree}"' if name == "t.csv" else tree
    path = write(name, (f"x,{A}\n" if name == "t.csv" else f"{A}\n") * 2000 + cell)
    with pytest.warns(dtk.InputWarning, match=f"line 2001: .*{cause}"):
        dtk.read(path)
    with pytest.warns(dtk.InputWarning, match=f"tree 1.*{cause}"):
        dtk.Encoder(64).encode([A, tree])


@pytest.mark.parametrize("tree", ["(NP(D(a))(N(cup)))", "(NP (SYM \\n) (CD [0.5]) (CD 1=2))"])
def test_ordinary_words_that_resemble_it_are_not(tree):
    assert texts(dtk.read([tree])) == [str(dtk.Tree.parse(tree))]


@pytest.mark.parametrize(
    "write_cell",
    [
        str,
        lambda trees: str(tuple(trees)),
        lambda trees: str([tree.pformat(margin=10) for tree in trees]),
        lambda trees: json.dumps([str(tree) for tree in trees]),
        lambda trees: str(np.array([str(tree) for tree in trees])),
        lambda trees: " ".join(tree.pformat(margin=10).replace("\n", "\\n") for tree in trees),
    ],
)
def test_cells_as_python_prints_them(write_cell, tmp_path):
    awkward = "(S (NP (POS 's) (`` \") (, ,)) (V nap))"
    rows = [[A, awkward], [B]]
    cells = [write_cell(list(map(nltk.Tree.fromstring, row))) for row in rows]
    frame = pd.DataFrame({"label": ["a", "b"], "tree": cells})
    frame.to_csv(tmp_path / "t.csv")
    for source in (tmp_path / "t.csv", frame):
        assert texts(dtk.read(source, combine="sum")) == [f"{A} {awkward}", B]


def test_python_in_a_cell_is_never_run(write, tmp_path):
    cell = f"[Tree('S', [open('{tmp_path}/made', 'w')])]"
    with pytest.raises(dtk.InputError, match=r"line 2: .*more than trees and strings"):
        dtk.read(write("t.tsv", f"id\ttree\n1\t{cell}\n"))
    assert not (tmp_path / "made").exists()


def test_corenlp_json_with_dependencies_alone(write):
    tokens = [{"word": "Owls", "pos": "NNS"}, {"word": "nap", "pos": "VBP"}]
    arcs = [
        {"dep": "ROOT", "governor": 0, "dependent": 2},
        {"dep": "nsubj", "governor": 2, "dependent": 1},
    ]
    document = {
        "docId": "d",
        "sentences": [{"index": 0, "tokens": tokens, "basicDependencies": arcs}],
    }
    for text in (json.dumps(document, indent=1) * 2, (json.dumps(document) + "\n") * 2):
        trees = dtk.read(write("t.json", text))
        assert texts(trees) == ["(ROOT (nsubj (NNS Owls)) (VBP nap))"] * 2
        assert trees.columns["docId"] == ["d", "d"]


@pytest.mark.parametrize("style", [4, 10])
def test_dependencies_as_nltk_writes_them_need_no_suffix(style, write):
    graph = nltk.DependencyGraph("#\tSYM\t2\tdep\n1\tCD\t0\tROOT\n")
    path = write("t", (graph.to_conll(style) + "\n") * 2)
    assert texts(dtk.read(path)) == ["(ROOT (dep (SYM #)) (CD 1))"] * 2


def test_conll_2009_falls_back_on_its_predicted_columns(write):
    line = "1\tGo\t_\tgo\t_\tVB\t_\t_\t_\t0\t_\tROOT\t_\t_\n"
    assert texts(dtk.read(write("t.conll", line))) == ["(ROOT (VB Go))"]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.tsv", f"text\ttree\tlabel\nhi\t{A}\t0\nho\t{B}\t0\n", [A, B]),
        ("t.txt", f"text\ttree\ty\tsplit\nhi\t{A}\t0\ttest\nho\t{B}\t0\ttest\n", [A, B]),
        ("t.txt", f"# a\t{A}\n# b\t{B}\n", [A, B]),
        ("t.tsv", f"id\ttree\n#1\t{A}\n#2\tgarbage\n\xa0\t\n#3\t{B}\n", [A, "()", B]),
        ("t.txt", "(X Yes)\n(S (X Yes) (P -LRB-))", ["(X Yes)", "(S (X Yes) (P -LRB-))"]),
        ("t.txt", f"No. 5\n{A}\n<timeout after 30s>\nSentence 3 failed\n{B}", [A, "()", "()", B]),
        ("t.txt", f"{C}\n/* open\n{A}\n/* closed */\n{B}", [C, "()", A, B]),
        ("t.mrg", f"{A}\n0 (NP (N x)) (VP (V y))\n{B}", [A, "()", B]),
        ("t.txt", "(block (s x) \\n (s y))", ["(block (s x) \\n (s y))"]),
        ("t.tsv", "1\t(' (X y))\n2\tFAILED\n", ["(' (X y))", "()"]),
        ("t.txt", f"[]\n{A}\n#N/A\nNo parse for 'it'\n{B}", ["()", A, "()", "()", B]),
        ("t.csv", f"tree\n{A}\n#N/A\n[]\n", [A, "()", "()"]),
        ("t.txt", f"{A}\nSentence skipped: long\nSENTENCE_SKIPPED_OR_UNPARSABLE\n", [A, "()"]),
        ("t.txt", f"{A}\nMoths flutter by\nParse failed\n1 s3\n-4.5\n{B}", [A, "()", B]),
        ("t.tsv", f"1\t{(A, B)}\n2\t[{A}, {B}]\n", [f"(S {A} {B})"] * 2),
        ("t.conll", "1\tGo\t_\tgo\t_\tVB\t_\t_\t-1\t0\t_\tROOT\t_\t_\n", ["(ROOT (VB Go))"]),
        ("t.json", json.dumps({"tree": A, "data": [{"a": 1}]}), [A]),
    ],
)
def test_what_only_resembles_another_format_keeps_its_rows(name, text, expected, write):
    assert texts(dtk.read(write(name, text), on_error="zero", combine="join")) == expected


def test_quotation_marks_in_unlabelled_trees_are_words():
    assert dtk.read(['( " ( I agree ) " )'], unlabelled=True)[0].words == ['"', "I", "agree", '"']

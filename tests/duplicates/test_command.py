"""`dtk duplicates`: what it prints, its tables, and its report."""

import csv
import html
import json
import os
import random
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import dtk
from dtk.apps.duplicates import join
from tests.support import SAMPLE, SENTENCE, random_sentences

STEW = SENTENCE.replace("soup", "stew")
OTHER = "(S (VP (VB Go) (ADVP (RB home))))"
SUM = """\
def {0}({1}, limit):
    # Adds the <small> ones.
    {2} = 0
    for item in {1}:
        if item < limit:
            {2} += item * 2
{3}    return sorted([{2}, limit, len({1})])
"""


def rows_in(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(map(json.loads, file) if name.endswith("jsonl") else csv.DictReader(file))


def cards(tag="b", name="r.html"):
    """The words that each card has in this element: the differences, or with "mark" the rest."""
    found = re.findall("</header>(.*?)</article>", Path(name).read_text("utf-8"), re.DOTALL)
    return [html.unescape(" ".join(re.findall(f"<{tag}>(.*?)</{tag}>", x))) for x in found]


@pytest.fixture
def code(write):
    pytest.importorskip("tree_sitter_python")
    write("src/a.py", SUM.format("total", "numbers", "result", ""))
    write("src/b.py", "\n" + SUM.format("add_up", "xs", "acc", "    acc = 0\n"))
    return ["src", "--format", "code", "--min-tokens", 5, "--threshold", 0.6]


def test_it_prints_the_largest_groups(run, write):
    write("a.mrg", "\n".join([OTHER, SENTENCE, OTHER, STEW, SENTENCE, "(X (Y z))"]))
    score = dtk.Index(dtk.read("a.mrg"), weighting="idf").search(STEW, 2)[0][1]
    assert run("duplicates", "a.mrg", "--threshold", 0.7, "--top", 1) == (
        0,
        "6 rows: 5 are in 2 groups at a threshold of 0.7. Dropping 3 would leave 3.\n\n"
        "Group 1: 3 rows, 2 to drop\n"
        "  kept           a.mrg:2\n                 The chef cooks the tasty soup .\n"
        f"  dropped {score:.3f}  a.mrg:4\n                 The chef cooks the tasty stew .\n"
        "  dropped 1.000  a.mrg:5\n                 The chef cooks the tasty soup .\n\n"
        "and 1 more group; -o FILE.csv lists them all\n",
        "",
    )


def test_finding_none_is_no_error(run, write):
    write("a.mrg", OTHER)
    assert run("duplicates", SAMPLE) == (0, "60 rows: no duplicates at a threshold of 0.9.\n", "")
    for flags in (["r.html"], ["a.csv"], ["b.csv", "--pairs"], ["c.csv", "--against", "a.mrg"]):
        assert run("duplicates", SAMPLE, "-o", *flags)[0] == 0
    assert (cards(), rows_in("a.csv"), rows_in("b.csv"), rows_in("c.csv")) == ([], [], [], [])
    assert Path("a.csv").read_text("utf-8").startswith("group,kept,score,row,file,line,")


@pytest.mark.parametrize("has_against", [False, True])
def test_the_tables_say_what_the_function_finds(run, write, has_against):
    sentences = random_sentences(300, random.Random(1), depth=1)
    for name, own in {"a": sentences[:200], "b": sentences[200:]}.items():
        write(
            f"{name}.tsv", "score\ttree\n" + "".join(f"{name}{i}\t{x}\n" for i, x in enumerate(own))
        )
    trees, against = dtk.read("a.tsv"), dtk.read("b.tsv") if has_against else None
    found = dtk.duplicates(trees, 0.7, "presence", against, decay=0.5)
    flags = ["a.tsv", "--threshold", 0.7, "--weighting", "presence", "--decay", 0.5]
    flags += ["--against", "b.tsv"] * has_against
    run("duplicates", *flags, "-o", "groups.jsonl")
    run("duplicates", *flags, "-o", "pairs.csv", "--pairs")
    pairs, rows = rows_in("pairs.csv"), rows_in("groups.jsonl")
    assert [[int(x["row"]), int(x["match_row"])] for x in pairs] == found.pairs.tolist()
    assert [float(x["score"]) for x in pairs] == pytest.approx(found.scores, abs=1e-6)
    for x in pairs:
        assert x["match_score"] == ("ab"[has_against] + x["match_row"])
        assert x["match_sentence"].split() == (against or trees)[int(x["match_row"])].words
    assert sorted(x["row"] for x in rows) == [*np.unique(found.pairs[:, : 2 - has_against])]
    assert [x["group"] for x in rows] == sorted(x["group"] for x in rows)
    links = {(x["group"], found.groups[x["row"]]) for x in rows}
    assert len(links) == len(dict(links)) == len({own for _, own in links}) > 5
    for x in rows:
        row = x["row"]
        assert (x["line"], x["corpus_score"]) == (row + 2, f"a{row}")
        assert x.get("kept", False) == found.keep[row]
        assert x["sentence"].split() == trees[row].words
        if found.keep[row]:
            assert x["score"] is x["match_row"] is x["match_file"] is None
        else:
            assert (x["match_row"], x["match_line"] - 2) == (found.matches[row],) * 2
            assert x["score"] == pytest.approx(found.match_scores[row], abs=1e-6)


def test_against_takes_the_inputs_flags_unless_it_has_its_own(run, write):
    cafe = SENTENCE.replace("soup", "café")
    write("a.csv", f"p,q\n{cafe},{OTHER}\n".encode("cp1252"))
    write("b.csv", f"x,y\n{OTHER},{cafe}\n")
    write("c.txt", cafe)
    flags = ["duplicates", "a.csv", "--column", "p", "--encoding", "cp1252", "--against"]
    assert "say which with --against-encoding" in run(*flags, "b.csv")[2]
    flags[-1:-1] = ["--against-encoding", "utf-8"]
    assert "no column 'p'" in run(*flags, "b.csv")[2]
    assert "no matches" in run(*flags, "b.csv", "--against-column", "x")[1]
    assert "against        b.csv:2" in run(*flags, "b.csv", "--against-column", "y")[1]
    assert "against        c.txt:1" in run(*flags, "c.txt", "--against-format", "brackets")[1]


def test_equal_rows_need_no_pairs_and_too_many_pairs_leave_no_output(run, write, monkeypatch):
    write("a.mrg", f"{OTHER}\n" * 5000)
    monkeypatch.setattr(join, "_most_pairs", lambda: 1000)
    status, _, error = run("duplicates", "a.mrg", "--pairs", "-o", "p.csv", "--kept", "k.mrg")
    assert (status, "would not fit in memory" in error, os.listdir()) == (1, True, ["a.mrg"])
    assert "and 4,998 more rows" in run("duplicates", "a.mrg")[1]
    run("duplicates", "a.mrg", "-o", "g.csv", "--kept", "k.mrg")
    assert (len(rows_in("g.csv")), Path("k.mrg").read_text("utf-8")) == (5000, f"{OTHER}\n")
    run("duplicates", "a.mrg", "-o", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert (len(cards()), "4,998 more rows" in page, len(page) < 20_000) == (2, True, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["The soup", "the stew"]),
        (["--lowercase"], ["soup", "stew"]),
        (["--hide-words", "content"], ["The", "the"]),
        (["--hide-words", "DT", "--kernel", "partial-tree"], ["soup", "stew"]),
        (["--drop-labels", "JJ", "--kernel", "subtree", "--lowercase"], ["soup", "stew"]),
        (["--drop-words", "--drop-traces"], ["", ""]),
    ],
)
def test_the_marks_follow_the_options(run, write, flags, expected):
    traced = SENTENCE.replace("(S ", "(S (-NONE- *) ")
    write("a.mrg", f"{traced}\n{STEW.replace('The', 'the')}\n")
    run("duplicates", "a.mrg", "--threshold", 0.1, "-o", "r.html", *flags)
    assert cards() == expected
    for shared in cards("mark"):
        assert ("chef cooks" in shared, "tasty" in shared) == (True, "JJ" not in flags)


def test_the_marks_are_no_text_diff(run, write):
    moved = "(S (PP (IN at) (NN noon)) (NP (DT the) (NN cook)) (VP (VBZ naps)))"
    write("a.mrg", f"{moved}\n(S (NP (DT the) (VB cook)) (VP (VBZ naps)) (PP (IN at) (NN noon)))")
    run("duplicates", "a.mrg", "--threshold", 0.1, "-o", "r.html")
    assert cards() == ["cook", "cook"]


@pytest.mark.parametrize("dependencies", ["relations", "words"])
@pytest.mark.parametrize("flags", [[], ["--hide-words", "content"]])
def test_the_marks_stand_on_the_right_words_where_arcs_cross(run, write, dependencies, flags):
    def sentence(last):
        words = [("A", "DET", 2), ("talk", "NOUN", 3), ("began", "VERB", 0), (last, "ADP", 5)]
        rows = enumerate([*words, ("owls", "NOUN", 2)], 1)
        return "".join(f"{i}\t{x}\t_\t{y}\t_\t_\t{z}\tdep{i}\t_\t_\n" for i, (x, y, z) in rows)

    write("a.conllu", f"{sentence('on')}\n{sentence('about')}\n")
    flags = [*flags, "--threshold", 0.1, "--dependencies", dependencies]
    run("duplicates", "a.conllu", "-o", "r.html", *flags)
    assert (cards(), cards("mark")) == (["on", "about"], ["A talk began owls"] * 2)


def test_in_code_a_renamed_variable_is_shared_and_a_repeated_statement_is_not(run, code):
    assert run("duplicates", *code, "-o", "r.html")[0] == 0
    assert cards() == ["", "acc = 0"]
    page = Path("r.html").read_text("utf-8")
    assert '<div data-line="8" class="differs" style="--hang:8ch">    <b>acc = 0</b></div>' in page
    assert '<div data-line="3" style="--hang:8ch">    # Adds the &lt;small&gt; ones.</div>' in page
    assert "add_up, src/b.py:2-9" in page
    run("duplicates", *code, "-o", "r.html", "--overwrite", "--keep-words", "--threshold", 0.2)
    assert {*cards()[0].split()} == {"total", "numbers", "result"}
    assert "    6              result += item * 2\n" in run("duplicates", *code)[1]
    run("duplicates", *code, "-o", "g.jsonl")
    assert [x["name"] for x in rows_in("g.jsonl")] == ["total", "add_up"]


def test_an_added_argument_stands_out_from_commas_and_a_long_docstring_is_folded(run, write):
    pytest.importorskip("tree_sitter_python")
    source = 'class A:\n  def f(x):\n    """Doc.{}"""\n    return g(x.a, one=x,{} two=x)\n'
    write("a.py", source.format("", "") + source.format("\n    more" * 9, " new=x,"))
    run("duplicates", "a.py", "--min-tokens", 5, "--threshold", 0.3, "-o", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert cards() == ["", "new=x,"]
    assert ("9 lines left out, not compared" in page, "more" in page) == (True, False)
    assert '<div data-line="2" style="--hang:4ch"><mark>def f(x):</mark></div>' in page


def test_a_huge_row_is_cut_around_its_differences(run, write):
    pytest.importorskip("tree_sitter_python")
    body = [f"    x = f{i}(x)\n" for i in range(400)]
    write("a.py", "".join(["def f(x):\n", *body]))
    write("b.py", "".join(["def f(x):\n", *body[:300], "    del x\n", *body[300:]]))
    run("duplicates", "a.py", "b.py", "--format", "code", "--keep-words", "-o", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert cards() == ["", "del x"]
    left_out = re.findall(r"(\d+) lines left out, shared", page)
    assert sum(map(int, left_out)) + page.count('<div data-line="') == 401 + 402
    words = [f"(NN w{i})" for i in range(2000)]
    write("a.mrg", f"(S {' '.join(words)})\n(S {' '.join(words)} (VB end))\n")
    run("duplicates", "a.mrg", "-o", "r.html", "--overwrite")
    left_out = re.findall(r"([\d,]+) words left out", Path("r.html").read_text("utf-8"))
    shown = " ".join(cards("mark")).split()
    assert cards() == ["", "end"]
    assert sum(int(x.replace(",", "")) for x in left_out) + len(shown) == 4000 > 5 * len(shown)


def test_users_text_stays_text(run, write):
    word, name = "<script>\x1b[2J&amp;", '<img src="x">.csv'
    row = f"<i>,=1+1,(S (NN =2+2) (NN {word}))\n"
    write(name, f"id,<u>,tree\n{row * 8}")
    printed = run("duplicates", name)[1]
    assert ("\x1b" in printed, "<script>\\x1b[2J" in printed) == (False, True)
    run("duplicates", name, "-o", "g.csv")
    assert {(x["<u>"], x["sentence"]) for x in rows_in("g.csv")} == {("'=1+1", f"'=2+2 {word}")}
    run("duplicates", name, "-o", "r.html")
    tags, text, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(Path("r.html").read_text("utf-8"))
    assert not tags & {"script", "img", "i", "u"}
    assert {f"{name}:9 (<i>)", "=2+2 <script>\ufffd[2J&amp;"} <= {*text}


@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser_rows_stand_side_by_side_if_there_is_room(browser, run, code, width):
    run("duplicates", *code, "-o", "r.html")
    browser.set_viewport_size({"width": width, "height": 800})
    browser.set_content(Path("r.html").read_text("utf-8"))
    first, second = (x.bounding_box() for x in browser.locator("article").all())
    assert (first["y"] == second["y"]) == (width == 1280)
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bad.mrg --threshold 90", "--threshold must be above 0 and at most 1"),
        ("bad.mrg --threshold nan", "--threshold must be"),
        ("bad.mrg --decay 2", "decay must be"),
        ("bad.mrg --top -1", "--top must be"),
        ("bad.mrg --top 5 -o g.csv", "takes no --top"),
        ("bad.mrg --pairs -o r.html", "--pairs needs a table"),
        ("bad.mrg --keep-words --drop-words", "--keep-words goes with neither"),
        ("bad.mrg --against-column x", "goes with --against"),
        ("bad.mrg -o r.pdf", "must end in .html, .tsv, .csv, .jsonl"),
        ("bad.mrg -o a.tsv", "--overwrite"),
        ("bad.mrg --against a.tsv -o a.tsv --overwrite", "is an input"),
        ("bad.mrg ./bad.mrg", "given twice"),
        (". --against a.tsv", "a.tsv is given twice"),
        ("a.tsv --against none.tsv", "no such file"),
        ("a.tsv --against empty.mrg", "empty.mrg: the input holds no examples"),
    ],
)
def test_mistakes_show_before_the_input_is_read(run, write, arguments, message):
    write("bad.mrg", "(S (NP")
    write("a.tsv", f"tree\n{SENTENCE}\n")
    write("empty.mrg", "")
    status, printed, error = run("duplicates", *arguments.split())
    assert (status, printed) == (1, "")
    assert message in error

"""`dtk search`."""

import csv
import io
import json
from pathlib import Path

import pytest

import dtk
from tests.support import SAMPLE, SENTENCE


def rows_in(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))


def test_the_table(run, write):
    write("a.mrg", "(S (VP (VB Go)))\n\n\n(NP (DT the)\n  (NN chef))\n")
    assert run("search", "a.mrg", "-k", 99, "(NP (DT the) (NN soup))")[:2] == (
        0,
        "query 0: the soup\n"
        "rank  score  sentence\n"
        "   1  0.500  the chef\n"
        "             at a.mrg:4\n"
        "             shares (NP (DT the) (NN))\n",
    )
    assert "No tree shares a fragment" in run("search", "a.mrg", "(NP (VB dog))")[1]


@pytest.mark.parametrize("name", ["hits.csv", "hits.jsonl"])
def test_a_file_of_queries_gives_a_file_of_hits(run, write, sample, name):
    write("q.mrg", f"{SENTENCE}\n{sample[5]}\n")
    flags = "--kernel", "subset-tree", "--decay", 0.6, "--drop-words", "--weighting", "kernel"
    assert run("search", SAMPLE, "q.mrg", "-k", 4, "-o", name, *flags)[:2] == (
        0,
        f"{name}: 8 hits for 2 queries\n",
    )
    sides = (dtk.read(path, drop_words=True) for path in ("q.mrg", SAMPLE))
    exact = dtk.tree_kernel(*sides, 0.6, "subset-tree", normalize=True)
    for hit in rows_in(name):
        query, rank, row = (int(hit[key]) for key in ("query", "rank", "row"))
        assert float(hit["score"]) == pytest.approx(exact[query, row])
        assert float(hit["score"]) == pytest.approx(sorted(exact[query])[-rank])
        assert [hit["sentence"], hit["label"]] == [
            sample.columns[x][row] for x in ("text", "label")
        ]
        assert (hit["file"], int(hit["line"]), hit["tree"]) == (
            str(SAMPLE),
            row + 2,
            str(sample[row]),
        )


def test_a_saved_index_remembers_its_settings(run):
    flags = "--kernel", "partial-tree", "--gap", 0.5, "--drop-words", "--drop-labels", "."
    flags += "--weighting", "idf"
    direct = run("search", SAMPLE, SENTENCE, *flags)
    assert run("search", SAMPLE, "--save", "index", *flags)[1] == "index: an index of 60 trees\n"
    assert run("search", "index", SENTENCE) == run("search", "index", SENTENCE, *flags) == direct
    for flag in (
        ["--decay", 0.9],
        ["--lowercase"],
        ["--dependencies", "words"],
        ["--weighting", "presence"],
    ):
        assert f"{flag[0]} differs from how" in run("search", "index", SENTENCE, *flag)[2]


def test_an_index_inside_its_corpus_is_not_read_as_trees(run, write):
    write("wsj/a.mrg", SENTENCE)
    for _ in range(2):
        assert "of 1 tree\n" in run("search", "wsj", "--save", "wsj/index", "--overwrite")[1]


def test_raw_text_on_either_side(run, write, spacy_model):
    write("texts.csv", "label,text\na,Owls nap.\nb,The chef cooks the soup.\n")
    write("q.txt", "The chef cooks the soup.\n")
    parser = "--parser", "spacy", "--parser-model", spacy_model
    assert run("search", "texts.csv", "--save", "index", *parser)[0] == 0
    for query in (["The chef cooks the soup."], ["q.txt", "--query-format", "text"]):
        assert "1.000  The chef cooks the soup.\n" in run("search", "index", *query, *parser)[1]


def test_raw_text_on_standard_input(run, write, spacy_model, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Owls nap.\n")))
    flags = "--parser", "spacy", "--parser-model", spacy_model, "--format", "text"
    assert "1.000  Owls nap.\n" in run("search", "-", "Owls nap.", *flags)[1]


def test_words_stay_text(run, write):
    row = {"score": "=1+1", "id": "@x\ny", "tree": "(S (X =cmd|'/c') (Y \x1b[2J<b>))"}
    write("t.jsonl", json.dumps(row))
    printed = run("search", "t.jsonl", row["tree"])[1]
    assert "\x1b" not in printed
    assert "=cmd|'/c' \\x1b[2J<b>\n" in printed
    assert "t.jsonl:1 (@x y)" in printed
    run("search", "t.jsonl", row["tree"], "-o", "hits.csv")
    (hit,) = rows_in("hits.csv")
    assert not any(cell.startswith(("=", "@")) for cell in hit.values())
    assert (float(hit["score"]), hit["corpus_score"]) == (pytest.approx(1), "'=1+1")


def test_bad_trees_can_be_passed_over(run, write):
    write("a.mrg", f"(A (b\n{SENTENCE}\n")
    assert run("search", "a.mrg", SENTENCE)[0] == 1
    status, printed, error = run("search", "a.mrg", SENTENCE, "--on-error", "skip")
    assert (status, "at a.mrg:2" in printed, "skipped 1 bad tree" in error) == (0, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty.mrg", SENTENCE], "empty.mrg: the input holds no examples"),
        (["a.mrg", "empty.mrg"], "empty.mrg: the input holds no examples"),
        (["a.mrg"], "give a QUERY"),
        (["a.mrg", " "], "the query is empty"),
        (["a.mrg", "The chef cooks."], "if it is raw text, name a --parser"),
        (["a.mrg", "(S (NP"], "line 1"),
        (["a.mrg", "gone.mrg"], "gone.mrg: there is no such file"),
        (["a.mrg", SENTENCE, "-k", 0], "-k must be"),
        (["a.mrg", SENTENCE, "--gap", 0.9], "gap is for the kernel partial-tree"),
        (["a.mrg", SENTENCE, "--format", "text", "--parser", "spacy"], "a.mrg: it holds trees"),
        (["a.mrg", SENTENCE, "-o", "hits.html"], "must end in"),
        (["a.mrg", "q.csv", "-o", "q.csv", "--overwrite"], "q.csv is an input"),
        (["a.mrg", SENTENCE, "--save", "x.csv", "-o", "x.csv"], "for the index alone"),
        (["a.mrg", "--save", ".", "--overwrite"], "a.mrg is an input"),
    ],
)
def test_mistakes(run, write, arguments, message):
    write("a.mrg", SENTENCE)
    write("q.csv", f"tree\n{SENTENCE}\n")
    write("empty.mrg", "")
    status, printed, error = run("search", *arguments)
    assert (status, printed) == (1, "")
    assert message in error
    assert Path("a.mrg").exists()


def test_the_queries_have_their_own_encoding(run, write):
    trees = "(NP (DT un) (NN thé))\n(NP (DT un) (NN café))\n"
    write("corpus.mrg", trees.encode("cp1252"))
    search = ["search", "corpus.mrg", "q.mrg", "--encoding", "cp1252", "-k", 1, "-o", "hits.jsonl"]
    for encoding, flags in {"utf-8": [], "cp1252": ["--query-encoding", "cp1252"]}.items():
        write("q.mrg", trees.encode(encoding))
        assert run(*search, "--overwrite", *flags)[0] == 0
        hits = list(map(json.loads, Path("hits.jsonl").read_bytes().splitlines()))
        assert [(hit["row"], hit["score"]) for hit in hits] == [(0, 1), (1, 1)]
    assert "with --query-encoding" in run(*search, "--overwrite")[2]

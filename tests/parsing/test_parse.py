"""`dtk parse`, and the parsers behind it."""

import csv
import inspect
import json
import os
import types
import warnings

import pandas as pd
import pytest

import dtk
from dtk.io import parsers
from dtk.io.parsing import parse_texts
from dtk.trees.forests import words_of
from tests.models import tiny_spacy

AWKWARD = ['He said "stop", (twice).', '"Quoted" first\nand a second line', "a\ttab", "=1+1 é 好"]


@pytest.fixture(scope="module")
def spacy_model(tmp_path_factory):
    return tiny_spacy(tmp_path_factory.mktemp("spacy"))


@pytest.fixture
def parse(run, spacy_model):
    return lambda *arguments: run("parse", *arguments, "--parser-model", spacy_model)


def letters(text):
    return sorted("".join(text.split()))


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        if path.endswith("jsonl"):
            return list(map(json.loads, file))
        return list(csv.DictReader(file, delimiter="," if path.endswith("csv") else "\t"))


@pytest.mark.parametrize(
    ("source", "target"), [("csv", "tsv"), ("tsv", "csv"), ("jsonl", "jsonl"), ("parquet", "tsv")]
)
def test_every_row_keeps_its_columns_and_its_words(parse, source, target):
    frame = pd.DataFrame({"id": list("abcd"), "Review": AWKWARD, "note": ["", "x,y", "", "-"]})
    {
        "csv": lambda name: frame.to_csv(name, index=False),
        "tsv": lambda name: frame.to_csv(name, index=False, sep="\t"),
        "jsonl": lambda name: frame.to_json(name, orient="records", lines=True),
        "parquet": frame.to_parquet,
    }[source](f"in.{source}")
    assert parse(f"in.{source}", "-o", f"out.{target}")[::2] == (0, "")
    rows = rows_of(f"out.{target}")
    if target != "jsonl":  # a spreadsheet would run these
        frame.loc[3, ["Review", "note"]] = ["'=1+1 é 好", "'-"]
    assert [
        {k: v for k, v in row.items() if k not in ("tree", "tree_word_order")} for row in rows
    ] == frame.to_dict("records")
    trees = dtk.read(f"out.{target}")
    assert list(map(letters, words_of(trees._forest))) == list(map(letters, AWKWARD))


def test_zhangs_layout(parse, write):
    write("in.csv", '"3","A title","One\\nTwo\\three ""q"""\n"1","Next","Text"\n')
    assert parse("in.csv", "-o", "out.tsv", "--format", "zhang")[0] == 0
    assert [list(row.values())[:2] for row in rows_of("out.tsv")] == [
        ["3", "A title"],
        ["1", "Next"],
    ]
    assert list(rows_of("out.tsv")[0]) == ["label", "title", "text", "tree", "tree_word_order"]
    assert letters(words_of(dtk.read("out.tsv")._forest)[0]) == letters('A title One Two three "q"')


@pytest.mark.parametrize(
    ("name", "content", "texts", "note"),
    [
        (
            "in.csv",
            "question,Who is that man there?\nanswer,Bob.\nquestion,Why?\n",
            ["Who is that man there?", "Bob.", "Why?"],
            "column_1",
        ),
        ("in.csv", "Star Rating,Review Text\n5,So good\n", ["So good"], "Review Text"),
        ("in.csv", "label,text\n1,Open C:\\new\n", ["Open C:\\new"], ""),
        ("in.csv", "text\nOne\n\ntext\n", ["One", "", "text"], "1 failed parse"),
        ("in.csv", "label,text\na,One\n,\nb,Two\n", ["One", "Two"], "1 blank row, from line 3"),
        ("in.tsv", 'label\ttext\na\t"One\nb\tTwo\n', ['"One', "Two"], "line 2: took an unclosed"),
        ("in.json", '{"label": 1, "text": ["Hi.", "Bye."]}\n', ["Hi. Bye."], ""),
        (
            "in",
            '{"text": "a\\rb"}\n{"text": "c\\td\\n1\\t2"}\n',
            ["a b", "c d 1 2"],
            "",
        ),
    ],
)
def test_awkward_tables_are_read_rightly_or_with_a_note(parse, write, name, content, texts, note):
    write(name, content)
    status, _, err = parse(name, "-o", "out.tsv")
    assert (status, bool(err), note in err) == (0, bool(note), True), err
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "zeros for")
        trees = dtk.read("out.tsv")
    assert list(map(letters, words_of(trees._forest))) == list(map(letters, texts))


@pytest.mark.slow
def test_failures_keep_their_rows_on_any_number_of_processes(parse, write):
    lines = [f"sentence number {i}" for i in range(100)]
    lines[3], lines[70] = "", "x" * 1_000_001  # above spaCy's limit
    write("in.txt", "\n".join(lines) + "\n")
    for processes in (1, 2):
        flags = ["--processes", processes, "--on-error", "zero"]
        status, out, err = parse("in.txt", "-o", f"{processes}.jsonl", *flags)
        assert (status, "100 rows, 1 failed" in out, "in.txt, line 4" in err) == (0, True, True)
    rows = rows_of("1.jsonl")
    assert rows == rows_of("2.jsonl")
    assert [row["text"] for row in rows] == lines
    assert [i for i, row in enumerate(rows) if row["tree"] == "()"] == [3, 70]
    status, _, err = parse("in.txt", "-o", "strict.jsonl")
    assert (status, "line 71: the text has 1,000,001 characters" in err) == (1, True)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("label,text\n1,a b\n2,c,d\n", [], "in.csv, line 3: the row has 3 cells"),
        ('label,text\n1,"a b\n2,c\n', [], "in.csv, line 2: a quoted cell"),
        ('label,text\na,"Hello" he said\n', [], "line 2: a quoted cell"),
        ("stars,opinion\nfew,a b\n", [], "--header or --no-header"),
        ("label,text\n1,a\n", ["--text-column", "body"], "no column 'body'"),
        ("text,tree\na,b\n", [], "'tree' already; name another with --tree-column"),
        ("text,tree_word_order\na,b\n", [], "'tree_word_order' already"),
        ("text\na\n", ["--format", "conllu"], "--format must be"),
        ("text\na\n", ["--column", "text"], "--text-column"),
        ("label,text\n1,\n", [], "no text could be parsed"),
        (b"label,text\n1,caf\xe9\n", [], "--encoding"),
        ("", [], "holds no text"),
        ("label,text\n", [], "has only a header"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_output(parse, write, content, flags, message):
    write("in.csv", content)
    status, _, err = parse("in.csv", "-o", "out.tsv", *flags)
    assert (status, err.count("\n"), os.listdir()) == (1, 1, ["in.csv"])
    assert message in err


def test_a_missing_model_is_named(run, write, spacy_model):
    write("in.txt", "a b\n")
    assert "spacy download no_model" in run("parse", "in.txt", "--parser-model", "no_model")[2]
    assert "needs --parser-model" in run("parse", "in.txt", "--parser", "bllip")[2]


@pytest.mark.slow
def test_stanza_loads_its_own_files_under_this_torch(write, tmp_path):
    """Before 1.10 it relied on torch.load's old default, so `make test-oldest` would fail here."""
    pytest.importorskip("stanza")
    from stanza.models.common.pretrain import Pretrain

    if "vec_filename" not in inspect.signature(Pretrain).parameters:
        pytest.skip("it is for the oldest Stanza, and this one makes its files in another way")
    saved = str(tmp_path / "words.pt")
    Pretrain(filename=saved, vec_filename=str(write("words.txt", "1 2\nchef 0.5 2\n"))).load()
    assert Pretrain(filename=saved).emb[-1].tolist() == [0.5, 2]


@pytest.mark.slow
def test_stanzas_adapter_on_its_own_objects(monkeypatch):
    stanza = pytest.importorskip("stanza")
    from stanza.models.constituency.parse_tree import Tree

    def document(text):
        sentences = [part.split() for part in text.split(".")]
        made = stanza.Document(
            [[{"id": i, "text": w} for i, w in enumerate(s, 1)] for s in sentences]
        )
        for sentence, words in zip(made.sentences, sentences, strict=True):
            sentence.constituency = Tree("ROOT", [Tree("W", [Tree(word)]) for word in words])
        return made

    pipeline = types.SimpleNamespace(bulk_process=lambda texts: list(map(document, texts)))
    monkeypatch.setattr(stanza, "Pipeline", lambda *_, **__: pipeline)
    (parsed,) = parse_texts(parsers.Parser("stanza", "test"), ["a :). b"])
    assert parsed.brackets == "(ROOT (W a) (W :-RRB-)) (ROOT (W b))"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "spacy",
            "(ROOT (nsubj (det (DET The)) (NOUN dog)) (VERB ate) (dobj (det (DET a)) (NOUN bone))",
        ),
        ("bllip", "(S1 (S (NP (DT The) (NN dog)) (VP (VBD ate) (NP (DT a) (NN bone)))"),
    ],
)
def test_a_real_model(name, expected):
    if not (model := os.environ.get(f"DTK_{name.upper()}_MODEL")):
        pytest.skip(f"set DTK_{name.upper()}_MODEL")
    texts = ["The dog ate a bone. It (the bone) was good :)", "naïve f(x) </s> 好"]
    first, second = parse_texts(parsers.Parser(name, model), texts)
    assert first.brackets.startswith(expected)
    trees = dtk.read([first.brackets, second.brackets], combine="sum")
    assert len(trees[0].children) >= 2
    assert list(map(letters, words_of(trees._forest))) == list(map(letters, texts))

"""Rows that cannot be read, and texts that are too long to parse."""

import io
import json
import os
from pathlib import Path

import pytest

from tests.support import SAMPLE

BAD_ROWS = [
    ("in.csv", "id,text\n1,a\n2,b,c\n3,d\n", "line 3: the row has 3 cells"),
    ("in.jsonl", '{"text": "a"}\n{"text": \n{"text": "d"}\n', "line 2: the line is not one JSON"),
    ("in.txt", f"a\n{'b' * 100_001}\nd\n", "line 2: the text has 100,001 characters"),
]


def rows_of(path):
    return list(map(json.loads, Path(path).read_bytes().splitlines()))


@pytest.mark.parametrize(("name", "content", "cause"), BAD_ROWS, ids=["csv", "jsonl", "long"])
def test_on_error(run, write, stand_in, name, content, cause):
    write(name, content)
    command = ["parse", name, *stand_in, "-o", "out.jsonl", "--overwrite"]
    status, _, err = run(*command)
    assert (status, f"{name}, {cause}" in err, os.listdir()) == (1, True, [name])

    status, _, err = run(*command, "--on-error", "zero")
    assert (status, f"empty trees for 1 bad row; the first is {name}, {cause}" in err) == (0, True)
    assert [row["tree"] == "()" for row in rows_of("out.jsonl")] == [False, True, False]

    status, _, err = run(*command, "--on-error", "skip")
    assert (status, f"skipped 1 bad row; the first is {name}, {cause}" in err) == (0, True)
    assert [row["text"] for row in rows_of("out.jsonl")] == ["a", "d"]


@pytest.mark.parametrize("output", [[], ["-o", "out.tsv"]])
@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (b"{", "not one JSON value"),
        (b'{"text": "caf\xe9"}', "not valid utf-8"),
        (b'{"text": "a", "tree": "(A b)"}', "a column 'tree' already"),
    ],
)
def test_a_late_bad_row_is_met_before_parsing(
    run, write, stand_in, monkeypatch, output, last, cause
):
    monkeypatch.setenv("STAND_IN_HAS_NO_MEMORY_AT", "first")
    write("in.jsonl", b'{"text": "first"}\n' * 5000 + last)
    status, out, err = run("parse", "in.jsonl", *stand_in, *output)
    assert (status, out, "line 5001" in err, cause in err) == (1, "", True, True)


def test_a_late_column_is_kept_from_a_file_and_refused_from_a_pipe(
    run, write, stand_in, monkeypatch
):
    content = b'{"text": "first"}\n' * 1100 + b'{"text": "a", "late": 1}'
    lines = run("parse", write("in.jsonl", content), *stand_in)[1].splitlines()
    assert (lines[0], lines[-1].split("\t")[:2]) == ("text\tlate\ttree", ["a", "1"])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    status, _, err = run("parse", "-", *stand_in, "-o", "out.tsv")
    assert (status, os.listdir()) == (1, ["in.jsonl"])
    assert "line 1101: only later rows have 'late'" in err


def test_a_failed_parse_keeps_its_row_even_under_skip(run, write, stand_in):
    write("in.txt", "a\nunparsable\n\nb\n")
    assert run("parse", "in.txt", *stand_in, "-o", "out.jsonl", "--on-error", "skip")[0] == 0
    assert [row["tree"] == "()" for row in rows_of("out.jsonl")] == [False, True, True, False]


def test_nothing_but_bad_rows_is_an_error(run, write, stand_in):
    write("in.txt", "abc\ndef\n")
    flags = ["-o", "out.tsv", "--on-error", "skip", "--max-chars", 2]
    status, _, err = run("parse", "in.txt", *stand_in, *flags)
    assert (status, "no text could be parsed" in err, os.listdir()) == (1, True, ["in.txt"])


def test_a_batch_is_bounded_even_when_the_limit_is_raised(run, write, stand_in):
    lengths = [40_000] * 3 + [150_000] + [1] * 33
    write("in.txt", "".join("a b c ".ljust(n, "x")[:n] + "\n" for n in lengths))
    assert run("parse", "in.txt", *stand_in, "-o", "out.jsonl", "--max-chars", 150_000)[0] == 0
    batches = [row["tree"].split()[0] for row in rows_of("out.jsonl")]
    assert batches == [
        *["(S-2-80000"] * 2,
        "(S-1-40000",
        "(S-1-150000",
        *["(S-32-32"] * 32,
        "(S-1-1",
    ]


@pytest.mark.slow
def test_train_predict_and_senteval_have_the_limit_too(run, write, stand_in, monkeypatch):
    long = "word " * 99 + "end"
    rows = [line.rsplit("\t", 1)[0] for line in SAMPLE.read_text("utf-8").splitlines()]
    write("in.tsv", "\n".join([*rows, f"command\t{long}"]))
    train = ["train", "in.tsv", *stand_in, "--dim", 64, "--epochs", 1, "-o", "model", "--overwrite"]
    assert run(*train, "--max-chars", 500)[::2] == (0, "")
    parser = json.loads(Path("model/model.json").read_bytes())["input"]["parser"]
    assert parser == {"name": "stanza", "model": "stand-in"}

    monkeypatch.setenv("STAND_IN_HAS_NO_MEMORY_AT", long)
    senteval = ["senteval", "in.tsv", *stand_in, "--encoders", "dtk", "--cache", "cache"]
    for command in (["predict", "model", "in.tsv"], train, senteval):
        assert "the text has 498 characters" in run(*command, "--max-chars", 400)[2]

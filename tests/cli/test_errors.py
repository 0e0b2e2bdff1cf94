"""A user's mistake is one line. A bug of dtk's shows its traceback."""

import argparse
import contextlib
import importlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dtk
from dtk.apps.priors.tree_source import Cache
from dtk.cli import info
from tests.support import CASES, command


def failing_with(error):
    def execute(flags):
        raise error

    return execute


@pytest.mark.parametrize("kind", [dtk.InputError, dtk.RangeError, OSError, ImportError])
def test_dtks_own_errors_and_the_systems_are_one_line(run, monkeypatch, kind):
    monkeypatch.setattr(info, "execute", failing_with(kind("the\ncause")))
    assert run("info") == (1, "", "dtk: error: the cause\n")


def test_any_other_value_error_is_a_bug(run, monkeypatch):
    monkeypatch.setattr(info, "execute", failing_with(ValueError("a bug")))
    with pytest.raises(ValueError, match="a bug"):
        run("info")


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
@pytest.mark.parametrize(
    "arguments", ["encode", "parse x", "train", "predict m x", "explain m", "senteval"]
)
def test_running_out_of_memory_names_the_commands_own_flags(run, monkeypatch, error, arguments):
    name = arguments.split()[0]
    monkeypatch.setattr(f"dtk.cli.{name}.execute", failing_with(error))
    status, _, said = run(*arguments.split())
    named = set(re.findall(r"--[a-z-]+", said))
    assert (status, "out of memory" in said, bool(named)) == (1, True, True)
    importlib.import_module(f"dtk.cli.{name}").configure(parser := argparse.ArgumentParser())
    assert named <= set(re.findall(r"--[a-z-]+", parser.format_usage()))


def test_control_characters_never_reach_a_terminal(run, write, monkeypatch):
    rows = [f"\x1b[2J{i % 2}\t\x07\t(S (X \x1b]0;a{i % 2}) (Y \x9b\u202e))\n" for i in range(10)]
    write("in\x1b.tsv", "label\tnote\ttree\n" + "".join(rows))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for arguments in (
        "train in\x1b.tsv -o model --method sparse",
        "predict model in\x1b.tsv",
        "explain model in\x1b.tsv",
        "explain model",
        "explain model in\x1b.tsv --label x",
    ):
        printed = "".join(run(*arguments.split())[1:])
        assert "\\x1b" in printed
        assert not set(printed) & set("\x1b\x07\x9b\u202e")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["info"], {"DTK_SIMD": "lots"}, "DTK_SIMD must be"),
        (["encode", "--sample"], {"DTK_SIMD": "\udcff"}, "DTK_SIMD must be"),
        (["encode", "--sample", "-o", "."], {}, "must end in .npz, .npy"),
        (["encode", "--sample", "-o", "é.npy"], {"PYTHONIOENCODING": "ascii"}, "is in ascii"),
    ],
)
def test_a_mistake_that_python_calls_a_value_error(tmp_path, arguments, environment, cause):
    done = subprocess.run(
        command(*arguments), env=os.environ | environment, cwd=tmp_path, capture_output=True
    )
    [line] = done.stderr.decode().splitlines()
    assert (done.returncode, cause in line) == (1, True)


@pytest.mark.parametrize("value", ["text", ["text"], 7])
@pytest.mark.parametrize("field", ["encoder", "classes", "mlp", "transformer", "input"])
def test_a_damaged_model_is_one_line(run, field, value):
    shutil.copytree(CASES / "model-1", "m")
    description = json.loads(Path("m/model.json").read_bytes())
    Path("m/model.json").write_text(json.dumps(description | {field: value}))
    status, _, error = run("explain", "m", "(A b)")
    assert (status, error.count("\n")) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["parse", "--parser-model"], ["encode", "--word-vectors"]])
def test_a_spacy_model_that_does_not_load_is_one_line(run, write, flags):
    pytest.importorskip("spacy")
    write("model/meta.json", "{}")
    output = "out.tsv" if flags[0] == "parse" else "out.npy"
    status, _, error = run(*flags, "model", write("in.txt", "(A b)"), "-o", output)
    assert (status, "does not load" in error) == (1, True)


@pytest.mark.parametrize(
    ("name", "content", "arguments", "cause"),
    [
        ("w.txt", f"0 {10**20}\n", "encode --sample --word-vectors w.txt", "no word vectors"),
        ("w.txt", f"1 {10**20}\na 1\n", "encode --sample --word-vectors w.txt", "w.txt, line 2"),
        ("w.txt", "", "encode --sample --word-vectors __main__", "neither a file nor"),
        ("t.jsonl", '{"tree": "(A b)", "\\ud800": 1}', "encode t.jsonl -o t.parquet", "Unicode"),
        ("t.txt", "(A b)", "predict ~no-such-user/m t.txt", "not a model's folder"),
    ],
)
def test_odd_input_is_one_line(run, write, name, content, arguments, cause):
    write(name, content)
    status, _, error = run(*arguments.split())
    assert (status, error.count("\n"), cause in error) == (1, 1, True), error


@pytest.mark.parametrize(
    ("name", "content", "arguments", "cause"),
    [
        ("t.tsv", "1\t(A b)\n", "encode t.tsv -o o.npy --column {}", "no column"),
        ("t.jsonl", '{{"t": "(A b)"}}', "encode t.jsonl -o o.npy --column {}", "no column"),
        ("t.dat", "1 |BT| (A b) |ET|", "encode t.dat -o o.npy --column {}", "no column"),
        ("w.txt", "1 {}\na 1\n", "encode --sample --word-vectors w.txt", "w.txt"),
        ("w.txt", "{} 2\na 1 2\n", "encode --sample --word-vectors w.txt", "w.txt"),
        ("t.txt", "", "senteval --sample --dim {}", "--dim must be"),
        ("t.txt", "", "senteval --sample --device cuda:{}", "device must be"),
    ],
)
def test_a_number_too_long_for_python_is_one_line(run, write, name, content, arguments, cause):
    digits = "9" * 5000
    write(name, content.format(digits))
    status, _, error = run(*arguments.format(digits).split())
    assert (status, error.count("\n"), cause in error) == (1, 1, True), error[:200]


@pytest.mark.parametrize("damaged", [b"(A b)", b"label", b"yes"])
def test_parquet_with_text_that_is_not_utf_8_is_one_line(run, damaged):
    plain = {"compression": "none", "store_schema": False}
    pq.write_table(pa.table({"label": ["yes"], "tree": ["(A b)"]}), "t.parquet", **plain)
    file = Path("t.parquet")
    file.write_bytes(file.read_bytes().replace(damaged, b"\xff" + damaged[1:]))
    status, _, error = run("predict", CASES / "model-1", file)
    assert (status, error.startswith("dtk: error: t.parquet: ")) == (1, True), error


def test_a_parquet_date_that_python_cannot_hold_is_one_line(run):
    pq.write_table(pa.table({"day": pa.array([2**30], pa.date32()), "t": ["(A b)"]}), "t.parquet")
    assert "a cell beside the trees" in run("predict", CASES / "model-1", "t.parquet")[2]


def test_a_damaged_cache_is_named(tmp_path):
    with contextlib.closing(Cache(tmp_path)) as cache:
        with contextlib.closing(sqlite3.connect(tmp_path / "senteval.sqlite")) as other, other:
            other.execute("INSERT INTO kept VALUES ('key', '{')")
        with pytest.raises(OSError, match=r"senteval\.sqlite.*delete it"):
            cache.get("key")

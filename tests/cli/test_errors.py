"""A user's mistake is one line. A bug of dtk's shows its traceback."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import dtk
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["info"], {"DTK_SIMD": "lots"}, "DTK_SIMD must be"),
        (["encode", "--sample"], {"DTK_SIMD": "\udcff"}, "DTK_SIMD must be"),
        (["encode", "--sample", "-o", "."], {}, "must end in .npy"),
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

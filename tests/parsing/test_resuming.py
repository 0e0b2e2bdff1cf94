"""A `dtk parse` that is stopped loses little, and resumes to the bytes of an unbroken run."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dtk
from dtk.io import parsing
from tests.support import CASES, interrupt_renames, wait_until

# The command, with a checkpoint after every batch.
HASTY = """
import sys, dtk.cli, dtk.storage.output
dtk.storage.output.CHECKPOINT_SECONDS = 0
sys.exit(dtk.cli.main())
"""
LATE = "text 300"


@pytest.fixture
def job(write, run, stand_in, monkeypatch):
    """Batches of uneven sizes, with bad rows and failed parses before and after `LATE`."""
    rows = [f"{i},text {i}" for i in range(400)]
    for i in (7, 8, 9, 150, 151, 152, 350):
        rows[i] += " é" * 20_000
    for i in (20, 320):
        rows[i : i + 4] = [f"{i},one,too many", "=1,unparsable", "-,", '0,"two\nlines"']
    write("in.csv", "id,text\n" + "\n".join(rows) + "\n")
    monkeypatch.setattr("dtk.storage.output.CHECKPOINT_SECONDS", 0)
    return ["parse", "in.csv", *stand_in, "--on-error", "zero"]


@pytest.fixture
def unfinished(job, run, monkeypatch):
    """The command whose run ran out of memory at `LATE`."""
    with monkeypatch.context() as patch:
        patch.setenv("STAND_IN_HAS_NO_MEMORY_AT", LATE)
        status, _, err = run(*job, "-o", "out.tsv")
    assert (status, "out of memory" in err, "continue it with --resume" in err) == (1, True, True)
    return [*job, "-o", "out.tsv"]


def start_and_wait(arguments, output):
    """Returns once the parser is held up at `LATE`, and the run has a checkpoint."""
    process = subprocess.Popen(
        [sys.executable, "-c", HASTY, *map(str, arguments), "-o", output],
        env=os.environ | {"STAND_IN_WAITS_AT": LATE},
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_until(lambda: os.path.exists("waiting") and os.path.exists(f"{output}.partial/state.json"))
    return process


def assert_same_as_unbroken(run, job, output):
    whole = "whole" + Path(output).suffix
    assert run(*job, "-o", whole)[0] == 0
    for ending in ("", ".json"):
        assert Path(output + ending).read_bytes() == Path(whole + ending).read_bytes()
    assert not os.path.exists(f"{output}.partial")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "on_error", "before", "after"),
    [
        ("out.tsv", "zero", 1, 2),
        ("out.csv", "skip", 2, 1),
        ("out.jsonl", "zero", 2, 3),
        ("out.parquet", "skip", 1, 1),
    ],
)
def test_a_killed_run_resumes_to_the_same_bytes(job, run, output, on_error, before, after):
    job += ["--on-error", on_error]
    process = start_and_wait([*job, "--processes", before], output)
    assert "another run is writing" in run(*job, "-o", output, "--resume")[2]
    process.kill()
    process.communicate(timeout=120)  # it ends only when the workers have gone too
    assert not os.path.exists(output)
    with open(f"{output}.partial/{'rows' if 'parquet' in output else 'vectors'}", "ab") as staged:
        staged.write(b"half a row \xc3")
    status, out, _ = run(*job, "-o", output, "--resume", "--processes", after)
    assert (status, "done before" in out) == (0, True)
    assert_same_as_unbroken(run, job, output)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.npz", "out.parquet"])
def test_a_killed_encoding_of_text_resumes_to_the_same_bytes(job, run, monkeypatch, output):
    job = ["encode", *job[1:], "--method", "sparse", "--threads", 1]
    process = start_and_wait([*job, "--batch-rows", 100], output)
    process.kill()
    process.communicate(timeout=120)
    assert (
        "the parser's model was" in run(*job, "-o", output, "--resume", "--parser-model", "de")[2]
    )
    with monkeypatch.context() as patch:
        patch.setenv("STAND_IN_HAS_NO_MEMORY_AT", "text 40")  # which is not parsed again
        status, out, _ = run(*job, "-o", output, "--resume")
    assert (status, "done before" in out) == (0, True)
    assert_same_as_unbroken(run, job, output)


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_ctrl_c_keeps_the_work_and_the_older_output(job, run, write, processes):
    write("out.tsv", "older")
    process = start_and_wait([*job, "--overwrite", "--processes", processes], "out.tsv")
    process.send_signal(signal.SIGINT)
    write("go", "")
    err = process.communicate(timeout=120)[1]
    assert err == "dtk: interrupted: out.tsv is unfinished; continue it with --resume\n"
    assert (process.returncode, Path("out.tsv").read_text()) == (130, "older")
    assert run(*job, "-o", "out.tsv", "--resume")[0] == 0
    assert_same_as_unbroken(run, job, "out.tsv")


def test_ctrl_c_at_any_rename_can_be_resumed(job, run, monkeypatch):
    monkeypatch.setattr("dtk.storage.output.CHECKPOINT_SECONDS", 1e9)  # so only two are saved
    for number in range(5):  # the checkpoints, the record, and the two that publish
        with monkeypatch.context() as patch:
            interrupt_renames(patch, {number}, after=False)
            assert run(*job, "-o", "out.tsv", "--overwrite")[0] == 130
        assert run(*job, "-o", "out.tsv", "--resume")[0] == 0
        assert_same_as_unbroken(run, job, "out.tsv")
        os.remove("whole.tsv")


def test_resuming_parses_nothing_twice(unfinished, run, monkeypatch):
    monkeypatch.setenv("STAND_IN_HAS_NO_MEMORY_AT", "text 250")
    assert run(*unfinished, "--resume")[0] == 0
    monkeypatch.setenv("STAND_IN_HAS_NO_MEMORY_AT", "text 399")
    assert "400 done before" in run(*unfinished, "--resume")[1]


def test_an_unfinished_run_needs_resume_or_overwrite(unfinished, job, run):
    assert "has an unfinished run" in run(*unfinished)[2]
    assert "done before" not in run(*unfinished, "--overwrite")[1]
    assert "out.tsv exists" in run(*unfinished)[2]
    assert_same_as_unbroken(run, job, "out.tsv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--on-error", "skip"], "on_error was 'zero' and is now 'skip'"),
        (["--parser-model", "de"], "the parser's model was 'stand-in' and is now 'de'"),
        (["--text-column", "id"], "text_columns was ['text'] and is now ['id']"),
        (["--max-chars", 99], "max_chars was 100000 and is now 99"),
    ],
)
def test_another_setting_is_refused_and_the_work_stays(unfinished, run, flags, message):
    for _ in ("unfinished", "finished"):
        assert f"cannot resume out.tsv: {message}" in run(*unfinished, "--resume", *flags)[2]
        assert "done before" in run(*unfinished, "--resume")[1]


def test_a_changed_model_input_or_output_is_refused(job, run, write):
    command = [*job, "-o", "out.tsv", "--resume", "--parser-model", "model"]
    write("model/parser/weights", "1")
    assert run(*command)[0] == 0
    for name, message in {
        "out.tsv": "it changed after it was written",
        "in.csv": "the input in.csv changed",
        "model/parser/weights": "the parser's model_sha256 was",
    }.items():
        write(name, Path(name).read_bytes().replace(b"1", b"2"))
        assert message in run(*command)[2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("state.json", "{"),
        ("state.json", '{"format": "dtk-parse", "format_version": 1}'),
        ("vectors", "id"),
    ],
)
def test_a_damaged_run_is_named(unfinished, run, write, name, content):
    write(f"out.tsv.partial/{name}", content)
    assert f"{name} is damaged; start again" in run(*unfinished, "--resume")[2]


def test_a_pipe_is_parsed_but_cannot_be_resumed(job, run, stand_in):
    command = [sys.executable, "-c", HASTY, "parse", "-", *stand_in, "-o", "out.tsv", "--resume"]
    first, second = (
        subprocess.run(command, input="a b\n", capture_output=True, text=True) for _ in range(2)
    )
    assert (first.returncode, second.returncode, "is a pipe" in second.stderr) == (0, 1, True)
    assert "needs an output file" in run(*job, "--resume")[2]


def test_the_record_says_what_was_read_and_written(job, run):
    run(*job, "-o", "out.tsv", "--on-error", "skip")
    record = json.loads(Path("out.tsv.json").read_bytes())
    for entry, name in (*record["inputs"], "in.csv"), (record["output"], "out.tsv"):
        content = Path(name).read_bytes()
        assert entry["bytes"] == len(content)
        assert entry["sha256"] == hashlib.sha256(content).hexdigest()
    assert (record["parser"]["name"], record["reading"]["text_columns"]) == ("stanza", ["text"])
    assert (record["examples"], record["rows"]) == (400, 398)
    assert [entry["example"] for entry in record["errors"]] == [20, 320]
    assert [entry["example"] for entry in record["failures"]] == [21, 22, 321, 322]
    assert record["failures"][2]["error"] == "in.csv, line 324: too hard"


def test_a_record_of_version_1_is_still_read(run, tmp_path, monkeypatch):
    shutil.copytree(CASES / "parse-1", tmp_path, dirs_exist_ok=True)
    record = json.loads(Path("trees.tsv.json").read_bytes())
    monkeypatch.setattr("dtk.storage.output.__version__", record["dtk_version"])
    monkeypatch.setattr(
        "dtk.storage.manifest.package_versions", lambda _: record["parser"]["packages"]
    )
    command = ["parse", "texts.csv", "-o", "trees.tsv", "--on-error", "zero", "--resume"]
    status, out, err = run(*command)
    assert (status, "4 rows, 1 failed" in out, "1 bad row" in err) == (0, True, True)
    Path("trees.tsv.json").write_text(json.dumps(record | {"format_version": 3}))
    assert "upgrade dtk" in run(*command)[2]


def test_a_record_of_version_2_is_read(run, tmp_path, monkeypatch, stand_in):
    shutil.copytree(CASES / "parse-2", tmp_path, dirs_exist_ok=True)
    record = json.loads(Path("trees.tsv.json").read_bytes())
    monkeypatch.setattr("dtk.storage.output.__version__", record["dtk_version"])
    monkeypatch.setattr(
        "dtk.storage.manifest.package_versions", lambda _: record["parser"]["packages"]
    )
    flags = ["--tree-column", "parse", "--on-error", "zero", "--resume"]
    status, out, err = run("parse", "texts.csv", "more.txt", *stand_in, "-o", "trees.tsv", *flags)
    assert (status, "6 rows, 1 failed" in out, "1 bad row" in err) == (0, True, True)


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
def test_someone_elses_file_is_never_replaced_by_the_record(job, run, write, flags):
    write("out.tsv.json", '{"mine": 1}')
    assert "out.tsv.json is in the way" in run(*job, "-o", "out.tsv", *flags)[2]
    assert sorted(os.listdir()) == ["in.csv", "out.tsv.json"]
    assert Path("out.tsv.json").read_text() == '{"mine": 1}'


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_a_record_is_taken_neither_for_trees_nor_for_vectors(unfinished, job, run):
    os.mkdir("parsed")
    os.rename("out.tsv.partial", "parsed/other.tsv.partial")
    run(*job, "-o", "parsed/out.tsv")
    assert len(dtk.read("parsed")) == 400
    with pytest.raises(dtk.InputError):
        dtk.load("parsed/out.tsv.json")


def test_a_later_input_cannot_bring_a_new_column_to_a_stopped_run(job, run, write, monkeypatch):
    job = [*job[:2], write("more.csv", "id,text\n1,More\n"), *job[2:], "-o", "out.tsv"]
    parse_texts = parsing.parse_texts

    def failing(parser, texts):
        if LATE in texts:
            raise dtk.InputError("the model is gone")
        return parse_texts(parser, texts)

    with monkeypatch.context() as patch:
        patch.setattr(parsing, "parse_texts", failing)
        assert "--resume" in run(*job)[2]
    write("more.csv", "id,stars,text\n1,5,More\n")
    assert "cannot resume out.tsv: columns was" in run(*job, "--resume")[2]

"""Each command holds its output from its start, and leaves it as private as it was."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import dtk
from dtk.base import files
from dtk.storage import output as jobs
from tests.parsing.conftest import stand_in  # noqa: F401
from tests.support import CASES, SAMPLE, SENTENCE, command, wait_until

SENTEVAL = "senteval t.tsv --dim 16 --seeds 1 --folds 3 --cache cache"
PARSE = "parse t.tsv --parser stanza --parser-model stand-in --text-column text --tree-column new"
COMMANDS = [
    "encode t.tsv --dim 8 -o out/x.npy",
    "encode t.tsv -o out/x.npz",
    "encode t.tsv --dim 8 -o out/x.parquet",
    f"{PARSE} -o out/x.tsv",
    "compare t.tsv --split-by label -o out/x.html",
    "duplicates t.tsv -o out/x.html",
    "duplicates t.tsv --kept out/x.tsv",
    "search t.tsv --save out/x",
    "search t.tsv t.tsv -k 1 -o out/x.csv",
    "predict model t.tsv -o out/x.tsv",
    "explain model t.tsv --limit 1 -o out/x.json",
    "train t.tsv -o out/x",
    "bench t.tsv --dim 16 --method spectral --seconds 0.01 -o out/x.json",
    f"{SENTEVAL} -o out/x.json",
    f"{SENTEVAL} --plot out/x.svg",
]
each_command = pytest.mark.parametrize("arguments", [x.split() for x in COMMANDS], ids=COMMANDS)


@pytest.fixture(autouse=True)
def _inputs(run, stand_in):  # noqa: F811
    shutil.copy(SAMPLE, "t.tsv")
    shutil.copytree(CASES / "model-3", "model")
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def modes(folder="out"):
    return {str(path): path.stat().st_mode & 0o777 for path in Path(folder).rglob("*")}


def before_publishing(monkeypatch, action):
    """Calls `action` whenever a run has synced a draft or a checkpoint."""
    sync = files.sync

    def syncing(path):
        sync(path)
        action(path)

    monkeypatch.setattr(files, "sync", syncing)


@each_command
def test_a_private_output_and_its_drafts_stay_private(run, monkeypatch, arguments):
    assert run(*arguments)[0] == 0
    assert set(modes().values()) <= {0o644, 0o755}
    for name, mode in modes().items():
        os.chmod(name, mode & 0o700)
    private, seen = modes(), set()
    before_publishing(
        monkeypatch, lambda _: seen.update(x.stat().st_mode & 0o77 for x in Path("out").iterdir())
    )
    assert run(*arguments, "--overwrite")[0] == 0
    assert (modes(), seen) == (private, {0})


def test_a_new_manifest_is_as_private_as_its_vectors(run):
    run("encode", "t.tsv", "-o", "out/x.npz")
    os.remove("out/x.npz.json")
    os.chmod("out/x.npz", 0o640)
    run("encode", "t.tsv", "-o", "out/x.npz", "--overwrite")
    assert modes() == {"out/x.npz": 0o640, "out/x.npz.json": 0o640}


def test_each_file_of_a_folder_keeps_its_mode_and_a_new_one_takes_the_strictest():
    os.chmod("model", 0o750)
    os.chmod("model/model.json", 0o664)
    os.chmod("model/weights.npz", 0o600)
    dtk.nn.Kermit.load(CASES / "model-1").save("model", overwrite=True)
    assert os.stat("model").st_mode & 0o777 == 0o750
    assert modes("model") == {"model/model.json": 0o664, "model/weights.safetensors": 0o600}


@each_command
def test_a_second_run_is_refused_before_it_reads(run, write, arguments):
    write("t.tsv", b"\xff\0")
    with files.claimed(Path(arguments[-1])):
        status, _, error = run(*arguments, "--overwrite")
    assert (status, error.startswith("dtk: error: another run is writing ")) == (1, True), error
    assert os.listdir("out") == []


@pytest.mark.parametrize(
    "arguments", ["compare - --split-by label -o out/x.json", "search - --save out/x"]
)
def test_a_live_run_is_spared_and_a_killed_ones_folder_is_cleared(run, arguments):
    again = [*arguments.replace(" - ", " t.tsv ").split(), "--overwrite"]
    with subprocess.Popen(
        command(*arguments.split(), "--format", "tsv"), stdin=subprocess.PIPE
    ) as first:
        first.stdin.write(SAMPLE.read_bytes() * 20)  # more than a pipe holds, so it has started
        wait_until(lambda: list(Path("out").glob(".*.partial/lock")))
        assert "another run is writing" in run(*again)[2]
        first.kill()
    (hidden,) = Path("out").iterdir()
    (hidden / "new").write_text("half a draft")
    assert run(*again)[0] == 0
    assert os.listdir("out") == [Path(again[-2]).name]


def test_another_command_spares_a_checkpoint(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    job = [*PARSE.split(), "-o", "x.tsv"]
    with monkeypatch.context() as patch:
        patch.setattr(jobs.Staging, "commit", interrupt)
        assert run(*job)[0] == 130
    assert run("predict", "model", "t.tsv", "-o", "x.tsv")[0] == 0
    assert "x.tsv exists; replace it with --resume --overwrite" in run(*job, "--resume")[2]
    assert "60 done before" in run(*job, "--resume", "--overwrite")[1]


@each_command
def test_an_output_that_appears_meanwhile_is_not_replaced(run, monkeypatch, arguments):
    output = Path(arguments[-1])
    start = dtk.io.source.Source.__init__

    def reading(*given, **keywords):
        if list(Path("out").glob(".*.partial")):
            output.write_text("mine")
        start(*given, **keywords)

    monkeypatch.setattr(dtk.io.source.Source, "__init__", reading)
    status, _, error = run(*arguments)
    assert (status, str(output) in error, output.read_text()) == (1, True, "mine")
    assert not list(Path("out").glob(".*"))


def test_python_does_not_save_where_a_run_is_writing():
    with subprocess.Popen(command("search", "-", "--save", "x"), stdin=subprocess.PIPE) as first:
        first.stdin.write(SENTENCE.encode() * 2000)
        with pytest.raises(dtk.InputError, match="another run is writing"):
            dtk.Index([SENTENCE]).save("x", overwrite=True)
    assert len(dtk.Index.load("x")) == 2000


def test_the_hidden_folder_is_no_part_of_a_corpus(run, write):
    write("corpus/a.mrg", SENTENCE)
    assert run("search", "corpus", "--save", "corpus/index")[::2] == (0, "")

"""A bad tree late in a run keeps the finished rows, here and with a stand-in for a cluster."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import dtk
from dtk.storage import cluster
from tests.support import SENTENCE, corpus

LINES = corpus(9000).splitlines(keepends=True)  # more than the reader takes at a time
BROKEN, HUGE = "(S (V broken)\n", f"(S {SENTENCE * 120})\n"
CLUSTER = "--scheduler nowhere"
WAYS = [
    "out.npy --dim 16 --method convolution",
    "out.npy --dim 16 --method spectral",
    "out.npz --threads 2",
    "out.parquet --method sparse --threads 1",
    f"out.npy --dim 16 {CLUSTER}",
    f"out.npz {CLUSTER}",
]


@pytest.fixture(autouse=True)
def _workers(monkeypatch):
    """Runs a copy of each task in this process. Workers read the files of up to 500 KB."""
    monkeypatch.setattr(cluster.DaskWorkers, "start", lambda _, x: pickle.loads(pickle.dumps(x)))
    monkeypatch.setattr(cluster.DaskWorkers, "threads", lambda _: 1)
    monkeypatch.setattr(cluster, "_GROUP_BYTES", 20_000)
    monkeypatch.setattr(cluster, "_MOST_BYTES_A_TASK", 500_000)


@pytest.fixture
def stopped(run, write):
    def stopped(way, bad=BROKEN):
        write("in/a.mrg", "".join(LINES[:400]))
        write("in/b.mrg", "".join([*LINES, bad, LINES[0]]))
        write("in/c.mrg", "".join(LINES[:400]))
        job = ["encode", "in", "--decay", 1, "--batch-rows", 700, "-o", *way.split()]
        status, _, err = run(*job)
        assert (status, err.count("\n")) == (1, 1)
        assert all(part in err for part in ("b.mrg, line 9001", "--on-error", "--resume")), err
        return job

    return stopped


def contents(output):
    files = sorted(Path(output).iterdir()) if os.path.isdir(output) else [Path(output)]
    return [file.read_bytes() for file in [*files, Path(f"{output}.json")]]


def change(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("bad", "remedy"), [(BROKEN, "mend"), (BROKEN, "zero"), (HUGE, "skip")], ids=lambda x: x[:5]
)
@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_resuming_gives_the_bytes_of_an_unbroken_run(stopped, run, way, bad, remedy):
    job, output = stopped(way, bad), way.split()[0]
    if remedy == "mend":
        change("in/b.mrg", bad, "(S (V mended))\n(S (V added))\n")
        os.remove("in/c.mrg")
    else:
        job += ["--on-error", remedy]
    status, out, _ = run(*job, "--resume")
    assert (status, "done before" in out) == (0, True)
    resumed = contents(output)
    assert run(*job, "--overwrite")[0] == 0
    assert resumed == contents(output)


@pytest.mark.parametrize("way", [WAYS[2], WAYS[4]])
def test_a_change_in_the_finished_rows_is_refused_and_the_work_stays(stopped, run, way):
    job = stopped(way)
    assert "b.mrg, line 9001" in run(*job, "--resume")[2]
    change("in/b.mrg", BROKEN, "(S (V mended))\n")
    for file, new in ("in/a.mrg", "(NN x7)"), ("in/b.mrg", "(NN x7)"), ("in/b.mrg", "(NN\n n7)"):
        change(file, "(NN n7)", new)
        assert f"the input {file} changed" in run(*job, "--resume")[2]
        change(file, new, "(NN n7)")
    assert "lowercase was False" in run(*job, "--resume", "--lowercase")[2]
    assert "done before" in run(*job, "--resume")[1]


def test_an_error_names_its_example_as_a_local_run_does(run, write):
    for number in range(8):
        write(f"in/{number}.mrg", "Title\n" + "".join(LINES[:200]) + HUGE * (number == 7))
    job = ["encode", "in", "--decay", 1, "--dim", 16, "--batch-rows", 100, "-o", "out.npy"]
    job.append("--overwrite")
    for flags in ([], ["--on-error", "skip"]):
        local, spread = run(*job, *flags)[2], run(*job, *flags, *CLUSTER.split())[2]
        assert "tree 1600 (in/7.mrg, line 202)" in spread
        assert local == spread


@pytest.mark.parametrize("is_seen", [True, False])
def test_small_files_share_their_shards_whoever_reads_them(run, write, monkeypatch, is_seen):
    for number in range(200):
        write(f"in/{number:03}.mrg", "".join(LINES[5 * number : 5 * number + 5]))
    read_here, read = [], cluster.read_batches

    def noting(source, *arguments, **options):
        read_here.extend(source if isinstance(source, list) else [])
        return read(source, *arguments, **options)

    monkeypatch.setattr(cluster, "read_batches", noting)
    monkeypatch.setattr(cluster._SharedFile, "is_seen", lambda _: is_seen)
    assert run("encode", "in", "--dim", 16, "-o", "out.npy", *CLUSTER.split())[0] == 0
    stored = dtk.load("out.npy")
    assert (len(os.listdir("out.npy")), len(read_here)) == (3, 0 if is_seen else 200)
    assert [entry["examples"] for entry in stored.manifest["inputs"]] == [5] * 200
    np.testing.assert_array_equal(stored.vectors, stored.encoder.encode(LINES[:1000]))


WORD = "1\tw{}\t_\tX\t_\t_\t0\troot\t_\t_\n\n"
KINDS = {
    "tsv": "id\ttree\n" + "".join(f"{i}\t(root (X w{i}))\n" for i in range(2000)),
    "csv": "A title\nid,tree\n" + "".join(f'{i},"(root\n(X w{i}))"\n' for i in range(2000)),
    "jsonl": "".join(f'{{"tree": "(root (X w{i}))"}}\n' for i in range(2000)),
    "conllu": "".join(map(WORD.format, range(2000))),
    "mrg": "(root (X w))\n" * 2000 + "(S (NP (N no)) (VP (V dependencies)))\n",
}


@pytest.mark.parametrize("on_error", ["raise", "zero"])
@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_workers_read_and_centre_each_format_as_the_client_does(run, write, monkeypatch, on_error):
    for suffix, text in KINDS.items():
        write(f"in/a.{suffix}", text)
    read, encode_files = [], cluster._encode_files
    monkeypatch.setattr(cluster.DaskWorkers, "start", lambda _, task: task)
    monkeypatch.setattr(
        cluster, "_encode_files", lambda *x: read.append(encode_files(*x)) or read[-1]
    )
    job = ["encode", "in", "--dependencies", "words", "--dim", 16, "--on-error", on_error]
    job += ["-o", "out.npy", "--overwrite"]
    status, _, notes = run(*job)
    local = None if status else np.array(dtk.load("out.npy").vectors)
    again, _, same = run(*job, *CLUSTER.split())
    assert (again, same.startswith(notes.rstrip())) == (status, True)  # it may have kept some work
    assert (status, "a.mrg, line 2001" in notes) == (on_error == "raise", True)
    if local is not None:
        assert list(map(bool, read)) == [True] * len(KINDS)
        assert np.array_equal(dtk.load("out.npy").vectors, local)


def test_a_worker_leaves_a_file_that_has_changed_to_the_client(write):
    file = cluster._SharedFile.of(0, str(write("a.mrg", LINES[0])))
    assert file.is_seen()
    os.utime(file.path, ns=(0, file.modified + 10**9))
    assert not file.is_seen()

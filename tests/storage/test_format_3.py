"""`dtk encode` with the partial tree kernel, or with trees that are centred on words."""

import json
from pathlib import Path

import pytest
import scipy.sparse

import dtk
from tests.support import CASES, assert_close

FORMAT_3 = CASES / "format-3"
TREES = FORMAT_3 / "trees.conllu"
ENCODE = ["encode", TREES, "--dim", 32, "-o", "out.npy"]
PARTIAL, CENTRED = "--kernel partial-tree", "--dependencies words"


def dense(vectors):
    return vectors.toarray() if scipy.sparse.issparse(vectors) else vectors


@pytest.mark.parametrize("name", ["plain.npy", "plain.npz", "table.parquet"])
def test_format_version_3_opens_and_its_settings_give_the_same_vectors(name):
    stored = dtk.load(FORMAT_3 / name)
    trees = dtk.read(TREES, **stored.manifest["reading"])
    assert stored.manifest["format_version"] == 3
    assert_close(dense(stored.vectors), dense(stored.encoder.encode(trees)), 1e-5)


def test_the_flags_reach_the_vectors(run, write):
    words = write("words.txt", "baker 1 2 0\nbakes 0 1 3\n")
    flags = f"{PARTIAL} --gap 0.7 {CENTRED} --batch-rows 3 --word-vectors".split()
    assert run(*ENCODE, *flags, words)[0] == 0
    encoder = dtk.Encoder(32, kernel="partial-tree", gap=0.7, word_vectors=words)
    stored = dtk.load("out.npy")
    assert stored.encoder == encoder
    assert stored.vectors.tolist() == encoder.encode(dtk.read(TREES, dependencies="words")).tolist()


@pytest.mark.parametrize("flags", ["", "--method sparse", PARTIAL, CENTRED])
def test_every_run_writes_the_newest_version(run, flags):
    assert run(*ENCODE, *flags.split())[0] == 0
    written = json.loads(Path("out.npy.json").read_bytes())
    assert (written["format_version"], written["unreliable"]) == (5, [])
    assert written["reading"]["dependencies"] == ("words" if flags == CENTRED else "relations")


def test_an_older_manifest_gets_the_fields_that_it_lacks():
    manifest = dtk.load(CASES / "format-1" / "plain.npy").manifest
    assert (manifest["unreliable"], manifest["reading"]["dependencies"]) == ([], "relations")


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("dependencies", ("", "'relations'"), (CENTRED, "'words'")),
        ("kernel", ("", "'kermit'"), (PARTIAL, "'partial-tree'")),
        ("gap", (PARTIAL, 0.4), (f"{PARTIAL} --gap 0.5", 0.5)),
    ],
)
def test_resume_refuses_a_change_in_either_direction(run, name, one, other):
    for (first, old), (second, new) in ((one, other), (other, one)):
        assert run(*ENCODE, *first.split(), "--overwrite")[0] == 0
        assert f"{name} was {old} and is now {new}" in run(*ENCODE, *second.split(), "--resume")[2]
        assert "done before" in run(*ENCODE, *first.split(), "--resume")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gap 0.4", "--gap is for --kernel partial-tree, and kermit has no gaps"),
        ("--gap 0.5 --method sparse --kernel subtree", "subtree has no gaps"),
        (f"{PARTIAL} --gap 0", "gap must be a number above 0"),
    ],
)
def test_a_wrong_gap_is_refused(run, flags, message):
    status, _, error = run(*ENCODE, *flags.split())
    assert (status, message in error) == (1, True), error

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


@pytest.mark.parametrize(
    ("flags", "older", "version", "new_fields"),
    [
        ("--dependencies relations", "format-1/plain.npy.json", 1, []),
        ("--method sparse", "format-2/dense.npy.json", 2, []),
        (PARTIAL, "format-1/plain.npy.json", 3, ["gap"]),
        (CENTRED, "format-1/plain.npy.json", 3, ["dependencies"]),
        (f"--method sparse {CENTRED}", "format-2/dense.npy.json", 3, ["dependencies"]),
    ],
)
def test_only_a_new_setting_changes_the_format(run, flags, older, version, new_fields):
    def names(manifest):
        found = {*manifest, *manifest["encoder"], *manifest["reading"]}
        return found - {"word_vectors", "word_vectors_sha256"}  # format-1/ is older than these

    assert run(*ENCODE, *flags.split())[0] == 0
    before, now = (json.loads(x.read_bytes()) for x in (CASES / older, Path("out.npy.json")))
    assert now["format_version"] == version
    assert names(now) == {*names(before), *new_fields}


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

"""`dtk encode` on trees whose vectors are unreliable."""

import json
from pathlib import Path

import pytest

import dtk
from tests.support import ALLOWS_UNRELIABLE, CASES, SENTENCE, assert_close, flat

FORMAT_4 = CASES / "format-4"
KERMIT = ["--method", "convolution"]
LINES = [SENTENCE, "(S (NP broken)))", flat("a"), SENTENCE, flat("b")]


@ALLOWS_UNRELIABLE
@pytest.mark.parametrize("name", ["plain.npy", "table.parquet"])
def test_format_version_4_opens_and_its_settings_give_the_same_vectors(name):
    stored = dtk.load(FORMAT_4 / name)
    assert stored.manifest["format_version"] == 4
    assert stored.manifest["unreliable"]
    assert_close(stored.vectors, stored.encoder.encode(dtk.read(FORMAT_4 / "trees.mrg")), 1e-4)


@pytest.mark.parametrize("output", ["out.npy", "out.parquet"])
@pytest.mark.parametrize("flags", ["--on-error zero", "--on-error skip --batch-rows 2"])
def test_the_manifest_lists_the_examples_and_the_command_warns_once(run, write, output, flags):
    command = ["encode", write("in.mrg", "\n".join(LINES)), "-o", output, *KERMIT]
    command += flags.split()
    for again in ([], ["--resume"]):
        status, _, error = run(*command, *again)
        (line,) = [line for line in error.splitlines() if "unreliable" in line]
        assert status == 0
        assert all(x in line for x in ("2 trees", "tree 2;", "seed", f"{output}.json lists them"))
    stored = dtk.load(output)
    listed = stored.manifest["unreliable"]
    assert [(x["example"], x["flaw"]) for x in listed] == [
        (example, "constant-direction") for example in (2, 4)
    ]
    last = stored.vectors[-1].astype(float)
    assert listed[1]["amount"] == round(last.sum() ** 2 / (4000 * last @ last), 2)
    assert stored.manifest["format_version"] == 5


@pytest.mark.parametrize(
    ("flags", "method", "seed"), [([], "spectral", 0), (["--dim", 4001], "convolution", 2**32)]
)
def test_with_no_method_there_are_none_and_the_manifest_has_the_pick(
    run, write, flags, method, seed
):
    _, out, error = run("encode", write("in.mrg", flat("a")), "-o", "out.npy", *flags)
    manifest = dtk.load("out.npy").manifest
    assert (error, manifest["unreliable"], f"by the {method} method" in out) == ("", [], True)
    assert (manifest["encoder"]["method"], manifest["encoder"]["seed"]) == (method, seed)


@pytest.mark.parametrize("entry", [0, {"example": 0}, {"example": 0, "flaw": "?", "amount": 0.5}])
def test_resume_refuses_a_damaged_list(run, write, entry):
    command = ["encode", write("in.mrg", flat("a")), "-o", "out.npy"]
    run(*command)
    path = Path("out.npy.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"unreliable": [entry]}))
    status, _, error = run(*command, "--resume")
    assert (status, "damaged" in error) == (1, True)


def test_the_commands_for_a_model_warn_once_and_name_the_line(run, write):
    rows = [f"{'ab'[i % 2]}\t{flat(f'w{i}') if i in (3, 1100) else SENTENCE}" for i in range(1200)]
    table = write("in.tsv", "\n".join(["label\ttree", *rows]))
    for command, trees in (
        (["train", table, "-o", "model", "--epochs", 1, *KERMIT], "2 trees"),
        (["predict", "model", table], "2 trees"),
        (["explain", "model", table, "--limit", 5, "-o", "heat.html"], "1 tree"),
    ):
        status, _, error = run(*command)
        (line,) = [line for line in error.splitlines() if "unreliable" in line]
        assert status == 0
        assert all(x in line for x in (trees, "line 5", "name no method")), line

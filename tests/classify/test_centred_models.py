"""Models of the partial tree kernel, or of trees that are centred on words."""

import json
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import dtk
from dtk.io import parsers
from dtk.nn import Kermit
from tests.support import CASES, SENTENCE

MODEL, TREES = CASES / "model-2", CASES / "format-3" / "trees.conllu"


def test_a_model_of_format_version_2_gives_its_logits():
    expected, model = json.loads((CASES / "model-2.json").read_bytes()), Kermit.load(MODEL)
    assert (model.encoder.gap, model.reading["dependencies"]) == (0.7, "words")
    logits = model(dtk.read(expected["trees"], **model.reading)).detach()
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-4)


@pytest.mark.parametrize("flags", ["", "--kernel partial-tree", "--dependencies words"])
def test_every_model_gets_the_newest_version(run, flags):
    assert run("train", TREES, "-o", "model", "--dim", 16, "--epochs", 1, *flags.split())[0] == 0
    assert json.loads(Path("model/model.json").read_bytes())["format_version"] == 4


def test_predict_and_explain_centre_their_trees(run):
    assert run("predict", MODEL, TREES)[::2] == (
        0,
        "4 predictions, accuracy 100.0, macro-F1 100.0\n",
    )
    assert run("explain", MODEL, "(root (nsubj (NOUN Owls)) (VERB nap))", "-o", "x.csv")[0] == 0
    rows = Path("x.csv").read_text()
    assert sorted(["nap", "Owls", "root"], key=rows.rindex) == ["nap", "Owls", "root"]
    assert "only a dependency tree" in run("explain", MODEL, SENTENCE)[2]


def test_stanza_is_asked_for_dependencies(run, monkeypatch):
    class Pipeline:
        def __init__(self, language, processors, **_):
            self.tree = "(root (VERB Go))" if "depparse" in processors else SENTENCE

        def bulk_process(self, texts):
            return [dtk.Tree.parse(self.tree) for _ in texts]

    monkeypatch.setitem(sys.modules, "stanza", types.SimpleNamespace(Pipeline=Pipeline))
    try:
        assert run("explain", MODEL, "Go", "--parser", "stanza")[::2] == (0, "")
    finally:
        parsers.load.cache_clear()


def test_bllip_has_no_dependencies(run):
    status, _, error = run("explain", MODEL, "Go", "--parser", "bllip", "--parser-model", ".")
    assert (status, "BLLIP gives constituents" in error) == (1, True)

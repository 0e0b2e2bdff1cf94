"""Which of Stanza's parsers runs. The pipeline and its documents are Stanza's, but no model is."""

import functools
import json
from pathlib import Path

import pytest

import dtk
from dtk.io import parsers

pytestmark = pytest.mark.slow
CONSTITUENTS = "(ROOT (W Owls) (W nap))"
DEPENDENCIES = "(root (nsubj (NOUN Owls)) (VERB nap))"
STEPS = dict.fromkeys(["tokenize", "pos", "lemma", "depparse"], "x")
# By language: what its default package has beside those steps, and its constituency models.
LANGUAGES = {
    "en": ({"constituency": "there"}, ["there"]),
    "de": ({"constituency": "lost"}, ["lost"]),
    "fr": ({}, []),
    "tr": ({"optional": {"constituency": "lost"}}, ["lost"]),
    "he": ({}, ["there"]),
}


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """Lists models as resources.json does. Stanza's own processor looks for a missing one."""
    stanza = pytest.importorskip("stanza")
    from stanza.models.constituency.parse_tree import Tree
    from stanza.pipeline.registry import NAME_TO_PROCESSOR_CLASS
    from stanza.resources import common

    folder, resources = tmp_path / "models", {"french": {"alias": "fr"}}
    for language, (package, names) in LANGUAGES.items():
        (folder / language).mkdir(parents=True)
        resources[language] = {step: {"x": {}} for step in STEPS}
        resources[language]["packages"] = {"default": STEPS | package}
        if names:
            resources[language]["constituency"] = {name: {} for name in names}
    (folder / "resources.json").write_text(json.dumps(resources))
    real = NAME_TO_PROCESSOR_CLASS["constituency"]

    class Step:
        def __init__(self, name, config, pipeline, device):
            self.name, self.provides = name, {name}
            if name == "constituency" and not config["model_path"].endswith("there.pt"):
                real(config=config, pipeline=pipeline, device=device)

        def bulk_process(self, documents):
            if self.name == "tokenize":
                words = [enumerate(document.text.split(), 1) for document in documents]
                return [stanza.Document([[{"id": i, "text": w} for i, w in x]]) for x in words]
            for (sentence,) in (document.sentences for document in documents):
                noun, verb = sentence.words
                if self.name == "pos":
                    noun.upos, verb.upos = "NOUN", "VERB"
                if self.name == "depparse":
                    noun.head, noun.deprel, verb.head, verb.deprel = 2, "nsubj", 0, "root"
                if self.name == "constituency":
                    leaves = [Tree("W", [Tree(word.text)]) for word in sentence.words]
                    sentence.constituency = Tree("ROOT", leaves)
            return documents

    for name in [*STEPS, "constituency"]:
        monkeypatch.setitem(NAME_TO_PROCESSOR_CLASS, name, functools.partial(Step, name))
    monkeypatch.setattr(stanza, "Pipeline", functools.partial(stanza.Pipeline, dir=str(folder)))
    listing = functools.partial(common.load_resources_json, str(folder))
    monkeypatch.setattr(common, "load_resources_json", listing)
    yield
    parsers.load.cache_clear()


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("en", CONSTITUENTS),
        *((x, DEPENDENCIES) for x in ("en:dependencies", "fr", "French", "tr", "he")),
    ],
)
def test_a_language_gets_the_parser_that_it_has(run, write, model, expected):
    write("texts.txt", "Owls nap\n")
    write("fr/notes.md", "A folder may have a language's name.")
    flags = "--parser", "stanza", "--parser-model", model, "--format", "text"
    status, _, error = run("parse", "texts.txt", "-o", "trees.tsv", *flags)
    assert status == 0, error
    assert list(map(str, dtk.read("trees.tsv"))) == [expected]
    assert json.loads(Path("trees.tsv.json").read_bytes())["parser"]["model"] == model


def test_a_model_remembers_that_it_was_trained_on_dependencies(run, write):
    write("texts.csv", "label,text\n" + "".join(f"a,Owls n{i}\nb,Cats n{i}\n" for i in range(10)))
    flags = "--parser", "stanza", "--parser-model", "en:dependencies"
    assert run("train", "texts.csv", "-o", "model", *flags)[0] == 0
    assert run("explain", "model", "Owls nap", "-o", "heat.csv")[0] == 0
    assert "nsubj" in Path("heat.csv").read_text()


@pytest.mark.parametrize(
    ("model", "message"),
    [("de", r"get it with stanza.download\('de'\)"), ("en:deps", "such as en or en:dependencies")],
)
def test_a_missing_model_or_a_wrong_name_gives_no_other_trees(model, message):
    with pytest.raises(dtk.InputError, match=message):
        dtk.read(["Owls nap"], parser="stanza", parser_model=model)

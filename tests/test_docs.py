"""The manual's examples run and say the truth, and its links lead somewhere."""

import argparse
import csv
import gzip
import importlib
import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import dtk
from tests.support import CASES, EXAMPLES, SAMPLE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A shell example is run unless it has one of these.
NOT_RUN = {
    "it needs a spaCy model": r"spacy|en_core_web|^dtk parse",
    "it needs BERT or a paper's corpora": r"python -m benchmarks\.\w+_(paper|trials)|^\$\w+",
    "tests/store/test_cluster.py runs a cluster on free ports": r"^dask |--scheduler",
    "tests/test_tutorials.py and tests/nn/test_trainer.py run them": r"^python examples/[1-5]_",
    ".ci/run runs the targets": r"^make ",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [x for x in lines if x and not any(re.search(sign, x) for sign in NOT_RUN.values())]


@pytest.mark.slow
@pytest.mark.parametrize(
    "code", [pytest.param(code, id=page.name) for page in PAGES for code in blocks(page, "python")]
)
def test_a_python_example_runs_and_its_comments_are_true(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    names = {}
    exec(code, names)
    for name, shape in re.findall(r"^(\w+) = .*# shape (\(.*\))", code, re.MULTILINE):
        assert str(tuple(names[name].shape)) == shape
    if claim := re.search(r"^print.*# about ([\d.]+)", code, re.MULTILINE):
        assert float(capsys.readouterr().out) == pytest.approx(float(claim[1]), abs=0.05)


@pytest.fixture
def files_of_the_examples(run, write, tmp_path, monkeypatch):
    """What the shell examples take for granted, made from the sample."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    rows = [line.split("\t") for line in SAMPLE.read_text("utf-8").splitlines()[1:]]
    for folder in ("treebank", "wsj"):
        write(f"{folder}/all.mrg", "".join(f"{tree}\n" for _, _, tree in rows))
    shutil.copy(CASES / "format-3" / "trees.conllu", "treebank.conllu")
    for name in ("trees.tsv", "test.tsv"):
        shutil.copy(SAMPLE, name)
    with gzip.open("reviews.csv.gz", "wt", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["label", "text", "tree"], *rows])
    words = sorted({word for _, text, _ in rows for word in text.split()})
    vectors = "".join(f"{word} {len(word)} {i % 7} {i % 3}\n" for i, word in enumerate(words))
    for name in ("glove.txt", "glove.6B.300d.txt"):
        write(name, vectors)
    texts = [text for _, text, _ in rows]
    write("senteval/CR/custrev.pos", "\n".join(texts[:30]))
    write("senteval/CR/custrev.neg", "\n".join(texts[30:]))
    questions = "\n".join(f"{'HUM' if '?' in text else 'DESC'}:any {text}" for text in texts)
    for name in ("train_5500.label", "TREC_10.label"):
        write(f"senteval/TREC/{name}", questions)


@pytest.mark.slow
@pytest.mark.usefixtures("files_of_the_examples")
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_shell_examples_run(page, run):
    if not any("-o model" in line for line in commands(page)):
        shutil.copytree(CASES / "model-1", "model")
    for line in commands(page):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "dtk", f"add the reason why it cannot run to NOT_RUN: {line}"
        status, printed, error = run(*arguments)
        assert status == 0, f"{line}: {error}"
        assert printed
        if "-o" in arguments:
            assert Path(arguments[arguments.index("-o") + 1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_demo_lists_shares_that_add_up_to_its_similarity(capsys):
    runpy.run_path(str(EXAMPLES / "shared_fragments.py"))
    printed = capsys.readouterr().out
    similarity, exact, *shares = map(float, re.findall(r"\d\.\d{3}", printed))
    assert [sum(shares), exact] == pytest.approx([similarity] * 2, abs=0.01)
    assert "(NP (DT the) (NN soup))\n" in printed


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\((\S+\.md)\)", (ROOT / "docs" / "index.md").read_text("utf-8"))
    assert sorted([*listed, "index.md"]) == [page.name for page in PAGES[1:]]


def test_the_picture_shows_the_true_fragments_and_marks_the_shared_ones():
    picture = (ROOT / "docs" / "images" / "fragments.svg").read_text("utf-8")
    chef, soup = (
        {x.brackets for x in dtk.SparseEncoder().fragments(f"(NP (DT the) (NN {word}))")}
        for word in ("chef", "soup")
    )
    assert set(re.findall(r'"shared"><title>(.*?)<', picture)) == chef & soup
    assert set(re.findall(r'"own"><title>(.*?)<', picture)) == chef - soup


def test_troubleshooting_quotes_messages_that_exist():
    files = [*ROOT.glob("dtk/**/*.py"), *ROOT.glob("csrc/**/*.?pp"), *ROOT.glob("bindings/*.cpp")]
    source = "".join(file.read_text("utf-8") for file in files)
    source = re.sub(r'"\n\s*f?"', "", source)  # joins the parts of a wrapped string
    page = (ROOT / "docs" / "troubleshooting.md").read_text("utf-8")
    messages = re.findall(r"^\| `([^`]*)` \|", page, re.MULTILINE)
    assert len(messages) > 30
    patterns = {x: ".*".join(map(re.escape, x.split("…"))) for x in messages}
    assert [x for x, pattern in patterns.items() if not re.search(pattern, source)] == []


@pytest.mark.parametrize(
    "command", ["encode", "parse", "search", "compare", "train", "predict", "explain", "senteval"]
)
def test_every_flag_has_help(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"dtk.cli.{command}").configure(parser)
    assert [x.dest for x in parser._actions if not x.help or x.help.startswith("(")] == []

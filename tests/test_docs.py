"""The manual's examples run and say the truth, and its links lead somewhere."""

import argparse
import importlib
import re
import runpy
from pathlib import Path

import pytest

import dtk
from tests.manual import blocks, check_commands, check_python, commands
from tests.support import EXAMPLES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page.name: page.read_text("utf-8") for page in PAGES}


@pytest.mark.slow
@pytest.mark.usefixtures("files_of_the_examples")
@pytest.mark.parametrize(
    "code",
    [pytest.param(code, id=page) for page in TEXTS for code in blocks(TEXTS[page], "python")],
)
def test_a_python_example_runs_and_its_comments_are_true(code, capsys):
    check_python(code, capsys)


@pytest.mark.slow
@pytest.mark.usefixtures("files_of_the_examples")
@pytest.mark.parametrize("page", [page for page in TEXTS if commands(TEXTS[page])])
def test_the_shell_examples_run(page, run):
    check_commands(commands(TEXTS[page]), run)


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
    "command",
    [
        "encode",
        "parse",
        "search",
        "find",
        "compare",
        "duplicates",
        "train",
        "predict",
        "explain",
        "senteval",
        "bench",
    ],
)
def test_every_flag_has_help(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"dtk.cli.{command}").configure(parser)
    assert [x.dest for x in parser._actions if not x.help or x.help.startswith("(")] == []

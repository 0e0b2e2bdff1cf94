"""`dtk compare`, its page and its JSON."""

import json
import re
import xml.etree.ElementTree as ET
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import dtk
from tests.support import SAMPLE, SENTENCE

MARKUP = "</svg><script>alert`1`</script><img/src=x>\"'&amp;\x1b[2J"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("flags", [[], ["--keep-words"]])
def test_the_command_drops_the_words_unless_told(run, flags):
    status, printed, _ = run("compare", SAMPLE, "--split-by", "label", "-o", "r.json", *flags)
    report, trees = json.loads(Path("r.json").read_text()), dtk.read(SAMPLE, drop_words=not flags)
    a, b = (trees[np.array(trees.columns["label"]) == name] for name in report["names"][:2])
    exact = dtk.tree_kernel(a, b, normalize=True).mean()
    assert (status, report["similarity"][0][1]) == (0, pytest.approx(exact))
    assert re.search(rf"statement, question +{exact:.3f}", printed)
    example = report["corpora"][1]["constructions"][0]["examples"][0]
    assert example["sentence"] == trees.columns["text"][example["row"]]
    assert (example["file"], example["line"]) == (str(SAMPLE), example["row"] + 2)


def test_inputs_are_named_by_their_files_or_folders(run, write):
    for name in ("human.mrg", "model/a.mrg", "other/a.mrg"):
        write(name, SENTENCE)
    assert "human, model " in run("compare", "human.mrg", "model/")[1]
    assert "human, model/*.mrg " in run("compare", "human.mrg", "model/*.mrg")[1]
    assert "model/a.mrg, other/a.mrg " in run("compare", "model/a.mrg", "other/a.mrg")[1]


def test_a_note_is_printed_once(run, write):
    write("a.mrg", f"{SENTENCE}\n(())\n")
    assert "".join(run("compare", "a.mrg")[1:]).count("no fragments") == 1


def test_raw_text(run, write, spacy_model):
    for name in ("a.txt", "b.txt"):
        write(name, "The chef cooks the soup.\n" * 2)
    flags = "--parser", "spacy", "--parser-model", spacy_model, "--format", "text"
    assert re.search("a, b +1.000", run("compare", "a.txt", "b.txt", *flags)[1])


def test_the_plot_puts_each_corpus_at_its_diversity(sample):
    found = dtk.compare(sample, split_by="label")
    plot = ET.fromstring(re.search("<svg.*?</svg>", found.to_html(), re.DOTALL)[0])
    ticks = {
        float(text.text): float(re.findall(r"[\d.]+", group.get("transform"))[0])
        + float(text.get("x"))
        for group in plot.findall(".//{*}g/{*}g")
        if (text := group[0]).text[0].isdigit()
    }
    xs = [float(circle.get("cx")) for circle in plot.findall(".//{*}circle")]
    read_off = np.interp(xs, list(ticks.values()), list(ticks))
    np.testing.assert_allclose(read_off, -np.sort(-found.diversity), atol=1e-3)


def hostile(write):
    rows = [{"name": MARKUP, "id": MARKUP, "tree": f"(S ({MARKUP} {MARKUP}{'w' * 400}))"}] * 40
    rows += [{"name": "=1+1", "tree": SENTENCE}] * 40
    return write("t.jsonl", "\n".join(map(json.dumps, rows))), "--split-by", "name", "--keep-words"


def test_markup_stays_text(run, write):
    _, printed, error = run("compare", *hostile(write), "-o", "r.html")
    assert "\x1b" not in printed + error
    page = Page(Path("r.html").read_text("utf-8"))
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
    assert f"What marks {MARKUP}".replace("\x1b", "\ufffd") in page.text


@pytest.mark.parametrize("is_hostile", [False, True])
def test_in_a_browser_trees_are_drawn_with_no_sideways_scrolling(browser, run, write, is_hostile):
    run(
        "compare",
        *(hostile(write) if is_hostile else [SAMPLE, "--split-by", "label"]),
        "-o",
        "r.html",
    )
    browser.set_content(Path("r.html").read_text("utf-8"))
    assert browser.locator(".construction .node:visible").count() > 1
    assert browser.evaluate("document.documentElement.scrollWidth") <= 1280


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.mrg", "empty.mrg"], "empty.mrg: the input holds no examples"),
        (["a.mrg", "a.mrg"], "a.mrg is given twice"),
        (["a.mrg", "./a.mrg", "--split-by", "file"], "would count twice"),
        (["a.mrg", "--split-by", "genre"], "no column 'genre'; the choices are 'file', 'folder'"),
        (["a.mrg", "-o", "r.csv"], "must end in .html, .json"),
        (["a.mrg", "--decay", 2], "decay must be"),
    ],
)
def test_mistakes(run, write, arguments, message):
    write("a.mrg", SENTENCE)
    write("empty.mrg", "")
    status, printed, error = run("compare", *arguments)
    assert (status, printed) == (1, "")
    assert message in error

"""Heat trees as pictures and pages."""

import itertools
import json
import math
import re
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import dtk
from tests.support import SENTENCE, trees

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "</text></svg><script>alert`1`</script><img/src=x>\"'&amp;"
HARD_TREES = {
    "long": "(X" + f" {SENTENCE}" * 9 + ")",
    "branching": "".join(f"(phrase{n} (tag{n} word{n}) " for n in range(40)) + "end" + ")" * 40,
    "chinese": "(root (nsubj (PROPN 中华人民共和国)) (VERB 成立) (obl (NUM 一九四九) (NOUN 年)))",
    "uneven": "(AVERYLONGLABELABOVE (a i) (ALSOAVERYLONGLABEL (b l)) (W WWWWWW) (e 😀é) (r שלום))",
    "markup": f"(S (X {MARKUP}) (Y \x01\u202e))",
}


def heat_of(tree):
    """It is sparse, so that noise makes no node neutral."""
    return dtk.heat(dtk.SparseEncoder(64), tree, np.random.default_rng(0).normal(size=64))


def nodes_of(heat):
    picture = ET.fromstring(heat.to_svg())
    return picture, [group for group in picture.iter(f"{SVG}g") if group.get("class") == "node"]


def boxes_in(picture):
    """Each node's group, repeated ones too, with its x, y, width and height in the picture."""
    for block in picture.findall(f"{SVG}g"):
        left, top = map(float, re.findall(r"\d+", block.get("transform")))
        for node in block.findall(f"{SVG}g"):
            if node.get("class") != "legend":
                x, y, *size = (float(node[1].get(key)) for key in ("x", "y", "width", "height"))
                yield node, (left + x, top + y, *size)


def assert_apart(boxes):
    for (x, y, w, h), (a, b, c, d) in itertools.combinations(boxes, 2):
        assert x + w <= a or a + c <= x or y + h <= b or b + d <= y


@given(trees(st.sampled_from(["a", "长长长", "a-very-long-label-indeed"]), max_leaves=25))
@example(dtk.Tree.parse(HARD_TREES["long"]))
@example(dtk.Tree.parse(HARD_TREES["branching"]))
@example(dtk.Tree("S", ["w" * 5000, "长" * 500]))
def test_boxes_hold_their_labels_and_fit_the_page_without_overlap(tree):
    heat = heat_of(tree)
    picture, nodes = nodes_of(heat)
    assert [node[0].text.rpartition(": ")[0] for node in nodes] == heat.labels
    assert_apart(box for _, box in boxes_in(picture))
    for node, (x, y, width, height) in boxes_in(picture):
        assert float(node[2].get("textLength")) < width
        assert 0 < x < x + width < float(picture.get("width")) <= 1200
        assert y + height < float(picture.get("height"))


def test_a_wrapped_tree_keeps_every_edge():
    heat = heat_of(HARD_TREES["branching"])
    picture, edges = nodes_of(heat)[0], set()
    assert any(node.get("class") == "repeated" for node, _ in boxes_in(picture))
    for block in picture.findall(f"{SVG}g[{SVG}path]"):
        texts = [(float(x.get("x")), float(x.get("y")), x.text) for x in block.iter(f"{SVG}text")]
        for ends in re.findall(r"M(\S+) (\S+?)L(\S+) ([\d.]+)", block[0].get("d")):
            points = np.array(ends, float).reshape(2, 2)
            edges.add(tuple(min(texts, key=lambda t: math.dist(t[:2], p))[2] for p in points))
    nodes = heat.to_dict(0)["nodes"][1:]
    assert edges == {(heat.labels[node["parent"]], node["label"]) for node in nodes}


def test_scores_within_a_dense_encodings_noise_are_neutral_and_the_page_says_so():
    fills = {}
    for encoder in (dtk.Encoder(1024), dtk.SparseEncoder()):
        heat = dtk.heat(encoder, "(NP (DT the) (NN chef))", encoder.encode("(NN chef)"))
        fills[type(encoder)] = [node[1].get("fill") == "#f6f6f6" for node in nodes_of(heat)[1]]
        is_dense = isinstance(encoder, dtk.Encoder)
        assert heat.scores.all() == is_dense
        for shown in (heat.to_html(), heat.to_svg(), heat._repr_html_()):
            assert ("Neutral: 3 of 5 scores" in shown) == is_dense
    assert fills[dtk.Encoder] == fills[dtk.SparseEncoder] == [True, True, True, False, False]


def test_words_look_different_from_tags():
    centred = dtk.read(["(root (nsubj (NOUN Owls)) (VERB nap))"], dependencies="words")[0]
    for tree in ("(S (NP Owls) (VP nap))", centred):
        bold = [node[2].text for node in nodes_of(heat_of(tree))[1] if node.get("font-weight")]
        assert sorted(bold) == ["Owls", "nap"]


def test_colour_size_and_hover_follow_the_score():
    heat = heat_of(HARD_TREES["long"])
    nodes = nodes_of(heat)[1]
    assert [node[0].text for node in nodes] == [
        f"{label}: {score:+.4g}" for label, score in zip(heat.labels, heat.scores, strict=True)
    ]
    red, _, blue = np.array([list(bytes.fromhex(node[1].get("fill")[1:])) for node in nodes]).T
    sizes = np.array([float(node[2].get("font-size")) for node in nodes])
    clear = np.abs(heat.scores) > 0.05 * np.abs(heat.scores).max()
    assert np.array_equal(np.sign(red - blue)[clear], np.sign(heat.scores)[clear])
    tags = np.array([not node.get("font-weight") for node in nodes])
    assert np.all(np.diff(sizes[tags][np.argsort(np.abs(heat.scores[tags]))]) >= 0)
    assert sizes.max() > 1.5 * sizes.min()


def test_markup_in_a_label_stays_text():
    heat = heat_of(HARD_TREES["markup"])
    assert nodes_of(heat)[1][2][2].text == MARKUP
    assert json.loads(json.dumps(heat.to_dict()))["nodes"][2]["label"] == MARKUP
    for page in (heat.to_html(), heat._repr_html_()):
        tags, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append(
            (tag, dict(attributes))
        )
        parser.feed(page)
        assert [tag for tag, _ in tags].count("svg") == 1
        assert not any(tag in ("script", "img", "link") or "src" in a for tag, a in tags)


def test_a_very_deep_tree_is_drawn():
    assert len(nodes_of(heat_of("(A " * 3000 + "w" + ")" * 3000))[1]) == 3001


@pytest.mark.parametrize("name", [*HARD_TREES, "ten sentences"])
def test_in_a_browser_labels_are_apart_and_legible_with_no_sideways_scrolling(browser, name):
    ten = f"(S (ROOT {HARD_TREES['long']}) (ROOT (X {'w' * 400})){f' (ROOT {SENTENCE})' * 8})"
    heat = heat_of(HARD_TREES.get(name, ten))
    browser.set_content(heat.to_html())
    boxes = browser.eval_on_selector_all(
        "svg text",
        "all => all.map(t => t.getBoundingClientRect()).map(b => [b.x, b.y, b.width, b.height])",
    )
    assert browser.locator(".node").count() == len(heat.labels)
    assert_apart(boxes)
    assert min(height for *_, height in boxes) >= 12
    assert browser.evaluate("document.documentElement.scrollWidth") <= 1280
    assert browser.eval_on_selector_all(
        "svg", "all => all.every(x => x.getBoundingClientRect().width == x.width.baseVal.value)"
    )

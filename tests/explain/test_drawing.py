"""Heat trees as pictures and pages."""

import itertools
import json
import os
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
from tests.support import SENTENCE, trees

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "</text></svg><script>alert`1`</script><img/src=x>\"'&amp;"
HARD_TREES = {
    "long": "(S" + f" {SENTENCE}" * 9 + ")",
    "chinese": "(root (nsubj (PROPN 中华人民共和国)) (VERB 成立) (obl (NUM 一九四九) (NOUN 年)))",
    "uneven": "(AVERYLONGLABELABOVE (a i) (ALSOAVERYLONGLABEL (b l)) (W WWWWWW) (e 😀é) (r שלום))",
    "markup": f"(S (X {MARKUP}) (Y \x01\u202e))",
}


def heat_of(tree):
    return dtk.heat(dtk.Encoder(64), tree, np.random.default_rng(0).normal(size=64))


def nodes_of(heat):
    picture = ET.fromstring(heat.to_svg())
    return picture, [group for group in picture.iter(f"{SVG}g") if group.get("class") == "node"]


def assert_apart(boxes):
    for (x, y, w, h), (a, b, c, d) in itertools.combinations(boxes, 2):
        assert x + w <= a or a + c <= x or y + h <= b or b + d <= y


@given(trees(st.sampled_from(["a", "长长长", "a-very-long-label-indeed"]), max_leaves=25))
def test_boxes_hold_their_labels_and_never_overlap(tree):
    picture, nodes = nodes_of(heat_of(tree))
    boxes = [[float(n[1].get(key)) for key in ("x", "y", "width", "height")] for n in nodes]
    assert_apart(boxes)
    for node, (x, y, width, height) in zip(nodes, boxes, strict=True):
        assert float(node[2].get("textLength")) < width
        assert 0 < x < x + width < float(picture.get("width"))
        assert y + height < float(picture.get("height"))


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
    assert np.all(np.diff(sizes[np.argsort(np.abs(heat.scores))]) >= 0)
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


@pytest.mark.parametrize("name", HARD_TREES)
def test_labels_do_not_overlap_in_a_browser(name):
    if not os.environ.get("DTK_BROWSER"):
        pytest.skip("set DTK_BROWSER to Chromium's path, and install playwright")
    from playwright.sync_api import sync_playwright

    heat = heat_of(HARD_TREES[name])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=os.environ["DTK_BROWSER"]).new_page()
        page.set_content(heat.to_html())
        boxes = page.eval_on_selector_all(
            "svg text", "all => all.map(t => t.getBBox()).map(b => [b.x, b.y, b.width, b.height])"
        )
    assert len(boxes) == len(heat.labels) + 3
    assert_apart(boxes)

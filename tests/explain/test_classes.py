"""The features that count most for each class, in each format."""

import csv
import json
import re
import xml.etree.ElementTree as ET

from dtk.apps.explain.reports import Feature, write_classes

SVG = "{http://www.w3.org/2000/svg}"
CLASSES = {
    "<b>good\x1b": [
        Feature("(NP (DT) (X -rrb-))", "fragment", 0.5, 12),
        Feature("(S … 812 nodes #0123456789abcdef)", "fragment", 0.25, 1),
        Feature("=not <script> -lrb-", "n-gram", 0.125, 1200),
    ],
    "bad": [],
}


def drawn(path):
    """For each small tree, each node's label, its row from the top, and whether it is a word."""
    for picture in re.findall("<svg.*?</svg>", path.read_text("utf-8"), re.DOTALL):
        nodes = ET.fromstring(picture).findall(f".//{SVG}g[@class='node']")
        heights = [round(float(node[2].get("y")), -1) for node in nodes]
        yield [
            (node[2].text, sorted(set(heights)).index(y), bool(node.get("font-weight")))
            for node, y in zip(nodes, heights, strict=True)
        ]


def test_a_page_draws_each_fragment_as_a_tree_and_keeps_text_as_text(tmp_path):
    write_classes(CLASSES, path := tmp_path / "classes.html")
    assert list(drawn(path)) == [
        [("NP", 0, False), ("DT", 1, False), ("X", 1, False), (")", 2, True)],
        [("S", 0, False), ("… 812 nodes", 1, False)],
    ]
    page = path.read_text("utf-8")
    assert "=not &lt;script&gt; (" in page
    assert not re.search("<script|<b>good|\x1b", page)


def test_a_centred_fragment_has_its_words_at_inner_nodes(tmp_path):
    features = {"a": [Feature("(nap (-rrb-) VERB)", "fragment", 1, 1)]}
    write_classes(features, path := tmp_path / "classes.html", centred=True)
    assert list(drawn(path)) == [[("nap", 0, True), (")", 1, True), ("VERB", 1, False)]]


def test_json_and_csv_keep_the_trees_labels(tmp_path):
    write_classes(CLASSES, tmp_path / "x.json")
    found = json.loads((tmp_path / "x.json").read_bytes())
    assert {name: [Feature(**x) for x in some] for name, some in found.items()} == CLASSES
    write_classes(CLASSES, tmp_path / "x.csv")
    rows = list(csv.reader((tmp_path / "x.csv").read_text("utf-8").splitlines()))
    assert rows[0] == ["class", "text", "kind", "score", "rows"]
    assert rows[1][1:] == ["(NP (DT) (X -rrb-))", "fragment", "0.5", "12"]
    assert rows[3][1] == "'=not <script> -lrb-"


def test_a_terminal_gets_ngrams_as_written_and_no_control_character(capsys):
    write_classes(CLASSES, None)
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "<b>good\\x1b:",
        "+0.5 12 rows (NP (DT) (X -rrb-))",
        "+0.25 1 row (S … 812 nodes #0123456789abcdef)",
        '+0.125 1,200 rows "=not <script> ("',
        "bad:",
    ]

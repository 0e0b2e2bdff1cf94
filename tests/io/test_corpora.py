"""Real treebanks read as nltk and conllu read them."""

import re

import conllu
import nltk
import pytest

import dtk
from tests.support import nested

# The documented differences: only ASCII white space separates, and a backslash escapes nothing.
TOKEN = r"[^ \t\n\r()]+"


def by_nltk(text):
    def plain(node):
        if isinstance(node, str):
            return node
        return [node.label(), *map(plain, node)] if len(node) else node.label()

    return plain(nltk.Tree.fromstring(text, node_pattern=TOKEN, leaf_pattern=TOKEN))


def lines(path):
    return [line for line in path.read_text("utf-8").split("\n") if line.strip()]


def assert_reads(path, expected, count, **options):
    assert len(expected) == count
    assert [nested(tree) for tree in dtk.read(path, **options)] == expected


def test_gum(data):
    files = sorted((data / "gum").iterdir())
    blocks = [block for file in files for block in file.read_text("utf-8").strip().split("\n\n")]
    assert_reads(data / "gum", list(map(by_nltk, blocks)), 4636)


def test_sst(data):
    trees = [by_nltk(line) for file in sorted((data / "sst").iterdir()) for line in lines(file)]
    assert_reads(data / "sst", trees, 11_855)


@pytest.mark.parametrize(("name", "count"), [("train.tsv", 5452), ("test.tsv", 500)])
def test_trec(data, name, count):
    path = data / "trec" / name
    assert_reads(path, [by_nltk(line.split("\t")[3]) for line in lines(path)], count)


@pytest.mark.parametrize(
    ("name", "column", "count"),
    [("svmlight-test.dat", None, 500), ("kelp-test-100.klp", "grct", 100)],
)
def test_trec_for_svm_light_and_kelp(data, name, column, count):
    path, mark = data / "trec" / name, f"BT:{column}" if column else "BT"
    trees = [by_nltk(re.search(rf"\|{mark}\|(.*?)\|ET\|", line)[1]) for line in lines(path)]
    assert_reads(path, trees, count, column=column)


@pytest.mark.parametrize(("name", "count"), [("en_ewt", 2001), ("zh_gsdsimp", 500)])
def test_universal_dependencies(data, name, count):
    def convert(node):
        token = node.token
        form = token["form"].replace("(", "-LRB-").replace(")", "-RRB-").replace(" ", "\xa0")
        left = [convert(child) for child in node.children if child.token["id"] < token["id"]]
        right = [convert(child) for child in node.children if child.token["id"] > token["id"]]
        return [token["deprel"], *left, [token["upos"], form], *right]

    path = data / "ud" / f"{name}-ud-dev.conllu"
    assert_reads(path, list(map(convert, conllu.parse_tree(path.read_text("utf-8")))), count)

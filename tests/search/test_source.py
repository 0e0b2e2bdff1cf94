"""Hits, examples and heat trees show the source of code."""

import csv
import html
import re

import pytest

import dtk
from dtk.apps.quoting import quotes_of
from dtk.trees.tree import escape
from tests.named_programs import PROGRAMS, SUFFIXES, nodes_under, parsed

CODE = "--format", "code", "--min-tokens", 0
SHAPES = """\
class Shape:
    def area(self, side):
        # side * side \x1b[2J <script>
        if side < 0:
            raise ValueError("<b> & \u202e")
        return side * side
"""


def quote_of(write, language, source, **options):
    path = write(f"a.{SUFFIXES[language]}", source)
    trees = dtk.read(path, format="code", unit="file", **options)
    return trees[0].words, next(quotes_of(trees))


def token_spans(language, source):
    """Asks tree-sitter where the tokens are that are in no comment or docstring."""
    text, spans, skipped = source.encode(), [], 0
    for node in nodes_under(parsed(language, source).root_node):
        inside = {x.type for x in nodes_under(node)}
        is_docstring = (
            language == "python"
            and node.type in ("string", "concatenated_string")
            and node.parent.type in ("expression_statement", "block", "module")
            and "interpolation" not in inside
        )
        if is_docstring or re.search("comment|hash_bang|line_continuation", node.type):
            skipped = max(skipped, node.end_byte)
        elif not node.child_count and skipped <= node.start_byte < node.end_byte:
            spans.append([len(text[:x].decode()) for x in (node.start_byte, node.end_byte)])
    return spans


@pytest.mark.parametrize("language", PROGRAMS)
def test_each_word_has_its_true_span(language, write):
    source = PROGRAMS[language]
    words, quote = quote_of(write, language, source)
    assert quote.sentence == source.removesuffix("\n")
    starts = {start for start, _ in quote.spans}
    lacking = [source[a:b] for a, b in token_spans(language, source) if a not in starts]
    assert not "".join(lacking).strip()
    for word, (start, end) in zip(words, quote.spans, strict=True):
        if start < end:
            assert escape(source[start:end]) == word
        else:
            assert word in ("block", "raw_string_literal_content")


def test_cut_literals_and_missing_tokens(write):
    literal = "(a) " * 20_000
    words, quote = quote_of(write, "c", f'int f() {{ g("{literal}") /* ; */ }}')
    texts = [quote.sentence[start:end] for start, end in quote.spans]
    assert texts[-6:] == ['"', literal, '"', ")", "", "}"]
    assert words[-2] == ";"


def test_a_tree_that_lost_its_words_has_its_source_and_no_marks(write):
    words, quote = quote_of(write, "python", SHAPES, hide_words="content")
    assert (quote.sentence, quote.spans) == (SHAPES[:-1], [(0, 0)] * len(words))


def test_a_column_named_source_is_no_code(write):
    path = write("a.csv", "tree,source,language\n(S (NN soup) (VBZ cools)),news,go\n")
    assert next(quotes_of(dtk.read(path))).sentence == "soup cools"


@pytest.mark.parametrize("corpus", [("src", *CODE, "--hide-words", "content"), ("index",)])
def test_search_and_find_show_lines(corpus, run, write):
    write("src/a.py", SHAPES)
    write("q.py", SHAPES.replace("side", "x").replace("area", "square"))
    run("search", "src", *CODE, "--hide-words", "content", "--save", "index")
    status, out, err = run("search", corpus[0], "q.py", *corpus[1:], "--min-tokens", 0, "--top", 0)
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "query 0: Shape.square, q.py:2-6",
        "rank  score  source",
        "   1  1.000  Shape.area, src/a.py:2-6",
        "             2  def area(self, side):",
        "             3      # side * side \\x1b[2J <script>",
        "             4      if side < 0:",
        '             5          raise ValueError("<b> & \\u202e")',
        "             6      return side * side",
    ]
    fragment = "(binary_operator identifier * identifier)"
    assert run("find", corpus[0], fragment, *corpus[1:])[1].splitlines() == [
        "Shape.area, src/a.py:2-6  1 time",
        "  4  if side < 0:",
        '  5      raise ValueError("<b> & \\u202e")',
        "  6  return [[side * side]]",
        "",
        "1 time in 1 row",
    ]
    run("find", corpus[0], fragment, *corpus[1:], "-o", "hits.csv")
    with open("hits.csv", encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["sentence"] == SHAPES.split("\n", 1)[1][:-1]
    assert row["marked"] == row["sentence"].removesuffix("side * side") + "[[side * side]]"


def test_long_and_wide_source_is_cut(run, write):
    steps = "".join(f"    a{i} = {i}\n" for i in range(40))
    wide = f"    b = [{'1, ' * 300}a0 @ a1, {'2, ' * 300}]\n"
    write("a.py", 'def f():\n    """' + "text\n" * 50 + f'    """\n{steps}{wide}')
    lines = run("search", "a.py", "a.py", "--top", 0)[1].splitlines()
    assert [line.split(None, 1)[-1] for line in lines[3:8]] == [
        *("def f():", '"""text', "…", '"""', "a0 = 0")
    ]
    assert lines[-2].split() == ["65", "a12", "=", "12"]
    assert lines[-1].split() == ["…", "28", "more", "lines"]
    out = run("find", "a.py", "(binary_operator (identifier) @ (identifier))")[1]
    assert "[[a0 @ a1]]" in out
    assert max(map(len, out.splitlines())) < 200


@pytest.mark.parametrize("flags", [(), ("--hide-words", "content"), ("--drop-words",)])
def test_find_takes_the_fragments_that_search_prints(flags, run, write):
    for language, source in PROGRAMS.items():
        write(f"src/a.{SUFFIXES[language]}", source)
        write(f"queries/a.{SUFFIXES[language]}", source.replace("return", "return 1 +"))
    write("src/b.py", SHAPES)
    write("queries/b.py", SHAPES)
    run("search", "src", *CODE, *flags, "--save", "index")
    out = run("search", "index", "queries", "--query-format", "code", "--min-tokens", 0, "-k", 1)[1]
    fragments = re.findall(r"^ {13}(?:shares | {7})(\(.*)", out, re.MULTILINE)
    assert len(fragments) > len(PROGRAMS)
    for fragment in fragments:
        assert "[[" in run("find", "index", fragment)[1], fragment


def listings(path):
    with open(path, encoding="utf-8") as file:
        page = file.read()
    assert "<script" not in page
    assert "\x1b" not in page
    return re.findall(r"<pre[^>]*>\n(.*?)</pre>", page, re.DOTALL)


@pytest.fixture
def two_styles(write):
    for i in range(12):
        body = f'    print("<b>\\n{i}")  # <script>\n'
        write(f"a/{i}.py", f"def f(x):\n{body}    while x < {i}:\n\t    x -= 1 # \x1b\n")
        write(f"b/{i}.py", f"def f(x):\n{body}    return x\n")


def test_compare_marks_its_examples_in_the_source(run, two_styles):
    assert run("compare", "a", "b", *CODE, "--top", 50, "-o", "report.html")[0] == 0
    marked = [re.search("<mark>(.*)</mark>", x, re.DOTALL)[1] for x in listings("report.html")]
    assert any(re.search(r"\n    while x &lt; \d+:\n\t    x -= 1$", text) for text in marked)


def test_explain_colours_the_source(run, two_styles):
    run("train", "a", "b", *CODE, "--label-from", "folder", "--drop-words", "-o", "model")
    assert run("explain", "model", "a/3.py", "--min-tokens", 0, "-o", "heat.html")[0] == 0
    (listing,) = listings("heat.html")
    with open("a/3.py", encoding="utf-8") as file:
        source = file.read()[: -len(" # \x1b\n")]
    assert html.unescape(re.sub("<[^>]*>", "", listing)) == source
    assert re.search(r'<span title="identifier: [^>]*>print</span>', listing)
    assert re.search(r'<span title="string_content: [^>]*>&lt;b&gt;\\n3</span>', listing)

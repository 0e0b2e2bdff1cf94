"""Other libraries' trees and columns."""

import ast
import inspect
import io
import json.decoder
import re
from xml.dom import minidom
from xml.etree import ElementTree

import conllu
import nltk
import pandas as pd
import pyarrow as pa
import pytest

import dtk
from tests.support import SENTENCE, nested, python, texts

A, B = "(S (V go))", "(S (V wait))"
DEEP = 100_000


def converted(item):
    """Its tree, which must be the same alone, in a list and in `encode`."""
    (tree,) = dtk.read(item)
    assert list(dtk.read([item, item])) == [tree, tree]
    encode = dtk.Encoder(64).encode
    assert encode(item).tolist() == encode(tree).tolist() == encode([item])[0].tolist()
    return tree


def assert_fails_to_parse(item):
    with pytest.warns(dtk.InputWarning, match="tree 0"):
        assert texts(dtk.read([item, A])) == ["()", A]


def test_nltk_trees():
    wrapped = nltk.Tree.fromstring(f"( {SENTENCE} )")
    awkward = nltk.ParentedTree("NP", [nltk.ParentedTree("a b", ["(", ":)"])])
    expected = [SENTENCE, "(NP (a\xa0b -LRB- :-RRB-))"]
    assert texts(dtk.read([wrapped, awkward])) == expected
    encode = dtk.Encoder(64).encode
    assert encode(wrapped).tolist() == encode(SENTENCE).tolist()
    with pytest.raises(dtk.InputError, match=r"tree 0.*a leaf must be a string"):
        dtk.read([nltk.Tree("NP", [("the", "DT", "B-NP")])])


def test_a_chunk_tree_has_its_tags_above_its_words():
    tagged = [("the", "DT"), ("cat", "NN"), ("naps", None), (".", ".")]
    chunks = nltk.RegexpParser("NP: {<DT><NN>}").parse(tagged[:2])
    chunks += tagged[2:]
    assert str(converted(chunks)) == "(S (NP (DT the) (NN cat)) (_ naps) (. .))"


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: pd.Series(cells, index=[7, 3, 5]),
        lambda cells: pd.Series(cells, dtype="string"),
        lambda cells: pd.DataFrame({"y": [1, 2, 3], "parse": cells}),
        pa.array,
        lambda cells: pa.chunked_array([cells[:1], cells[1:]]),
        lambda cells: pa.table({"text": ["a", "b", "c"], "parse": cells}),
    ],
)
def test_columns_keep_their_missing_values_as_rows(make):
    with pytest.warns(dtk.InputWarning, match="tree 1"):
        assert texts(dtk.read(make([A, None, B]))) == [A, "()", B]


def test_a_list_within_a_list_is_one_example():
    examples = [[A, nltk.Tree.fromstring(B)], (dtk.Tree.parse(A),)]
    assert texts(dtk.read(examples, combine="join")) == [f"(S {A} {B})", A]
    assert texts(dtk.read(examples)) == [f"{A} {B}", A]


@pytest.mark.slow
def test_spacy_documents_convert_as_conllu_does():
    spacy = pytest.importorskip("spacy")
    vocabulary = spacy.vocab.Vocab()
    document = spacy.tokens.Doc(
        vocabulary,
        words=["Cats", "nap", ":)", "Go"],
        pos=["NOUN", "VERB", "SYM", "VERB"],
        heads=[1, 1, 1, 3],
        deps=["nsubj", "ROOT", "punct", "ROOT"],
    )
    first, second = "(ROOT (nsubj (NOUN Cats)) (VERB nap) (punct (SYM :-RRB-)))", "(ROOT (VERB Go))"
    assert texts(dtk.read(document.sents)) == [first, second]
    assert texts(dtk.read(document)) == [f"{first} {second}"]
    assert dtk.Encoder(64).encode(document).shape == (64,)
    with pytest.raises(dtk.InputError, match="no dependency parse"):
        dtk.read(spacy.tokens.Doc(vocabulary, words=["Go"]))


@pytest.mark.slow
def test_stanza_trees_and_documents():
    stanza = pytest.importorskip("stanza")
    from stanza.models.constituency.tree_reader import read_trees

    (tree,) = read_trees(f"(ROOT {SENTENCE})")
    assert texts(dtk.read([tree])) == [f"(ROOT {SENTENCE})"]
    word = {"id": 1, "text": "Go", "upos": "VERB", "head": 0, "deprel": "root"}
    document = stanza.Document([[word]])
    assert texts(dtk.read(document)) == ["(root (VERB Go))"]
    document.sentences[0].constituency = tree
    assert texts(dtk.read(document.sentences)) == [f"(ROOT {SENTENCE})"]


def conll(*rows):
    """Each row is "id form upos xpos head relation"."""
    cells = (row.split() for row in rows)
    return "".join(f"{i}\t{w}\t_\t{u}\t{x}\t_\t{h}\t{r}\t_\t_\n" for i, w, u, x, h, r in cells)


def from_stanza(text):
    pytest.importorskip("stanza")
    from stanza.utils.conll import CoNLL

    return CoNLL.conll2doc(input_str=text, ignore_gapping=False)


def spacy_document(*rows):
    """Each row is (form, head from 0, relation)."""
    spacy = pytest.importorskip("spacy")
    words, heads, relations = map(list, zip(*rows, strict=True))
    return spacy.tokens.Doc(
        spacy.vocab.Vocab(), words=words, tags=["T"] * len(words), heads=heads, deps=relations
    )


LIBRARIES = {
    "conllu list": lambda text: conllu.parse(text)[0],
    "conllu tree": lambda text: conllu.parse_tree(text)[0],
    "nltk": lambda text: nltk.DependencyGraph(text, top_relation_label="root"),
    "stanza": from_stanza,
}


def from_libraries(*names):
    marks = {"stanza": pytest.mark.slow}
    values = [pytest.param(LIBRARIES[x], id=x, marks=marks.get(x, ())) for x in names or LIBRARIES]
    return pytest.mark.parametrize("load", values)


@from_libraries()
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            ["1 Owls NOUN NNS 2 nsubj", "2 nap _ VBP 0 root", "3 ) _ _ 2 _"],
            "(root (nsubj (NOUN Owls)) (VBP nap) (_ (_ -RRB-)))",
        ),
        (
            ["1-2 du _ _ _ _", "1 de P _ 2 case", "2 le D _ 0 root", "2.1 vin N _ _ _"],
            "(root (case (P de)) (D le))",
        ),
        (["1 Go V _ 0 root", "2 Stop V _ 0 root"], "(ROOT (root (V Go)) (root (V Stop)))"),
    ],
    ids=["tags fall back", "multiword tokens and empty nodes", "two roots"],
)
def test_every_library_gives_the_same_dependencies(load, rows, expected):
    assert str(converted(load(conll(*rows)))) == expected


NO_RELATIONS = conll("1 Owls N _ 0 _", "2 nap V _ 1 _")


@from_libraries()
@pytest.mark.filterwarnings("ignore:The graph doesn't contain a node")
def test_heads_with_no_relations_are_not_a_parse(load):
    with pytest.raises(dtk.InputError, match=r"tree 1.*heads with no relations are not a parse"):
        dtk.read([A, load(NO_RELATIONS)])


@from_libraries("conllu list", "conllu tree", "stanza")
def test_constituents_stand_in_for_missing_relations(load):
    tree = "(ROOT (S (N Owls) (V nap)))"
    assert str(converted(load(f"# constituency = {tree}\n{NO_RELATIONS}"))) == tree


def test_conllu_sentences_are_rows_and_prefer_their_dependencies():
    text = f"# constituency = {A}\n{conll('1 go V _ 0 root')}\n{conll('1 wait V _ 0 root')}"
    for sentences in (conllu.parse(text), conllu.parse_incr(io.StringIO(text))):
        assert texts(dtk.read(sentences)) == ["(root (V go))", "(root (V wait))"]
    assert dtk.Encoder(64).encode(conllu.parse(text)).shape == (2, 64)
    assert_fails_to_parse(conllu.parse("# sent_id = 1\n")[0])


def test_part_of_a_conllu_sentence():
    text = conll("1 Oh I _ 4 intj", "2 the D _ 3 det", "3 owls N _ 4 nsubj", "4 nap V _ 0 root")
    (sentence,) = conllu.parse(text)
    subject = "(nsubj (det (D the)) (N owls))"
    assert str(converted(sentence.to_tree().children[1])) == subject
    assert str(converted(sentence.filter(id=lambda i: i > 1))) == f"(root {subject} (V nap))"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conll("1 a X _ 0 root", "2 b X _ 7 dep"), r"word 2 \('b'\): the head 7 is not a word"),
        (conll("1 a X _ 0 root", "2 b X _ _ dep"), r"word 2 \('b'\): the word has no head"),
        (conll("1 a X _ 0 root", "1 b X _ 0 root"), r"word 1 \('b'\): the ID is not above 1"),
        (conll("1 a X _ 2 dep", "2 b X _ 1 dep"), r"word 1 \('a'\): the heads form a cycle"),
        (conll("_ a X _ 0 root"), "the ID of the word 'a' is None"),
        (conll("1 a X _ _ _"), "neither constituents nor dependencies"),
        (f"# constituency = (S (V go)\n{NO_RELATIONS}", "constituency comment.*closing bracket"),
    ],
)
def test_a_bad_conllu_sentence_is_named(text, message):
    with pytest.raises(dtk.InputError, match=f"tree 0.*{message}"):
        dtk.read(conllu.parse(text))


def test_nltk_graphs():
    graph = nltk.DependencyGraph("Owls N 2 SBJ\nnap V 0 ROOT")
    graph.get_by_address(9)  # this adds an empty node
    assert str(converted(graph)) == "(ROOT (SBJ (N Owls)) (V nap))"
    assert_fails_to_parse(nltk.DependencyGraph())
    with pytest.raises(dtk.InputError, match="the head 9 is not a word"):
        dtk.read(nltk.DependencyGraph("Owls N 9 SBJ\nnap V 0 ROOT"))


OWLS_NAP = "(ROOT (nsubj (T Owls)) (T nap))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(" ", 1, "dep"), ("Owls", 3, "nsubj"), ("\n", 1, "dep"), ("nap", 3, "ROOT")], OWLS_NAP),
        ([("Owls", 1, "nsubj"), ("\t", 2, "dep"), ("\xa0", 3, "x"), ("nap", 3, "ROOT")], OWLS_NAP),
        ([("\n", 0, "ROOT"), ("Owls", 2, "nsubj"), ("nap", 0, "ccomp")], OWLS_NAP),
        ([("Owls", 1, "nsubj"), ("nap", 1, "ROOT"), ("\n\n", 2, "ROOT")], OWLS_NAP),
        (
            [("Owls", 1, "nsubj"), (" ", 1, "ROOT"), ("nap", 1, "dep")],
            "(ROOT (nsubj (T Owls)) (dep (T nap)))",
        ),
    ],
    ids=["leaves", "heads", "root of one", "a sentence", "root of two"],
)
def test_spacy_white_space_goes(rows, expected):
    assert str(converted(spacy_document(*rows))) == expected


@pytest.mark.slow
def test_spacy_spans_and_faults():
    document = spacy_document(("Owls", 1, "nsubj"), (" ", 2, "dep"), ("nap", 2, "ROOT"))
    assert str(converted(document[:2])) == "(nsubj (T Owls))"
    assert_fails_to_parse(document[1:2])
    assert_fails_to_parse(spacy_document((" ", 0, "ROOT")))
    with pytest.raises(dtk.InputError, match="sentence 1: heads with no relations"):
        dtk.read(spacy_document(("Go", 0, "ROOT"), ("Owls", 2, "_"), ("nap", 2, "_")))
    for heads in ([1, 0, 2], [1, 2, 1]):
        cyclic = spacy_document(*zip(["a", " ", " "], heads, ["dep"] * 3, strict=True))
        with pytest.raises(dtk.InputError, match=r"word 0 \('a'\): the heads form a cycle"):
            dtk.read(cyclic[:])


def test_python_syntax():
    assert nested(converted(ast.parse("x = -1").body[0])) == [
        "Assign",
        ["targets", ["Name", ["id", "x"]]],
        ["value", ["UnaryOp", ["op", "USub"], ["operand", ["Constant", ["value", "1"]]]]],
    ]
    assert converted(ast.parse("f(a,b)")) == converted(ast.parse("\n\nf( a,\n  b )  # again"))
    ignores = [ast.parse(f"{gap}x  # type: ignore", type_comments=True) for gap in ("", "\n")]
    assert converted(ignores[0]) == converted(ignores[1])


def test_different_programs_are_different_trees():
    programs = [
        *["a", "b", "'a'", "b'a'", "1", "1.0", "'1'", "True", "0", "None", "''", "' '", "..."],
        *["a + b", "a - b", "a < b", "a[b:]", "a[:b]", "{**a, b: c}", "{b: a, **c}", "a.b", "a.c"],
        *["if a: b; c", "if a: b\nelse: c", "from . import a", "from .. import a", "'\\ud800'"],
        *["match a:\n case None: b", "match a:\n case False: b", "0x" + "f" * 5000],
    ]
    assert len(set(dtk.read([ast.parse(program) for program in programs]))) == len(programs)


def test_a_module_keeps_every_name():
    module = ast.parse(inspect.getsource(json.decoder))
    names = [node.id for node in ast.walk(module) if isinstance(node, ast.Name)]
    assert sorted(re.findall(r"\(Name \(id (\w+)\)\)", str(converted(module)))) == sorted(names)


@pytest.fixture
def parse_python():
    tree_sitter = pytest.importorskip("tree_sitter")
    grammar = pytest.importorskip("tree_sitter_python")
    return tree_sitter.Parser(tree_sitter.Language(grammar.language())).parse


def test_tree_sitter_trees_and_nodes(parse_python):
    tree = parse_python("# é\nx = é + 1".encode())
    statement = (
        "(expression_statement (assignment (identifier x) = "
        "(binary_operator (identifier é) + (integer 1))))"
    )
    assert str(converted(tree)) == f"(module (comment #\xa0é) {statement})"
    assert str(converted(tree.root_node.children[1])) == statement
    assert "(MISSING -RRB-)" in str(converted(parse_python(b"def f(:\n  pass")))


def test_tree_sitter_loses_only_white_space(parse_python):
    source = inspect.getsource(json.decoder) + 'f"{a:>10} b\\n c"\n$ ? a not in b'
    words = "".join(converted(parse_python(source.encode())).words)
    expected = source.replace("(", "-LRB-").replace(")", "-RRB-")
    assert "".join(words.split()) == "".join(expected.split())


def test_tree_sitter_needs_its_source_in_utf8(parse_python):
    edited = parse_python(b"x")
    edited.edit(0, 0, 1, (0, 0), (0, 0), (0, 1))
    for tree, message in [
        (edited, "parse it again"),
        (parse_python(b"x = 1 # \xe9"), "byte 8 of the source is not UTF-8"),
        (parse_python("x = 1".encode("utf-16-le"), encoding="utf16"), "UTF-16"),
    ]:
        with pytest.raises(dtk.InputError, match=message):
            dtk.read(tree)


@pytest.fixture(params=["xml.etree.ElementTree", "lxml.etree"])
def etree(request):
    return pytest.importorskip(request.param)


def test_xml_keeps_text_tails_attributes_and_namespaces(etree):
    text = '<p z="1 2" a="" xmlns:n="urn:x">Owls\n do <n:b n:k="v">not</n:b> nap<br/>now </p>'
    root = etree.fromstring(text)
    bold = "({urn:x}b (@{urn:x}k v) not)"
    assert str(converted(root)) == f"(p @a (@z 1 2) Owls do {bold} nap br now)"
    assert converted(etree.ElementTree(root)) == converted(root)
    assert str(converted(root[0])) == bold
    with pytest.raises(dtk.InputError, match="no root element"):
        dtk.read(etree.ElementTree())


def test_xml_comments_and_instructions(etree):
    root = etree.Element("p")
    root.extend([etree.Comment("a note"), etree.ProcessingInstruction("page", "break here")])
    root[0].tail = "nap"
    assert str(converted(root)) == "(p (#comment a note) nap (#instruction page break here))"
    assert texts(dtk.read(root, drop_labels=["#comment", "#instruction"])) == ["(p nap)"]


def test_lxml_html_and_entities():
    etree, html = pytest.importorskip("lxml.etree"), pytest.importorskip("lxml.html")
    root = html.fromstring("<p>Owls <b>nap</b></p>")
    root.append(etree.Entity("hellip"))
    assert str(converted(root)) == "(p Owls (b nap) &hellip;)"


def test_an_unknown_tree_is_told_of_the_converter():
    with pytest.raises(dtk.InputError, match=r"tree 0.*not Element.*from_object"):
        dtk.read([minidom.parseString("<a>b</a>").documentElement])


def test_a_cycle_is_an_error():
    chunk, element = nltk.Tree("S", []), ElementTree.Element("a")
    expression = ast.parse("-x", mode="eval").body
    (tokens,) = conllu.parse_tree(conll("1 go V _ 0 root"))
    chunk.append(chunk)
    element.append(element)
    expression.operand = expression
    tokens.children.append(tokens)
    for item in (chunk, element, expression, tokens):
        with pytest.raises(dtk.InputError, match=r"tree 0.*(cycle|ID twice)"):
            dtk.read(item)


@pytest.mark.slow
def test_depth_has_no_limit(parse_python):
    expression = ast.Name("x")
    for _ in range(DEEP):
        expression = ast.Await(expression)
    markup = ElementTree.fromstring("<a>" * DEEP + "x" + "</a>" * DEEP)
    program = parse_python(b"-" * DEEP + b"x")
    for tree in texts(dtk.read([expression, markup, program])):
        assert tree.count("(") >= DEEP


def test_no_library_is_imported():
    code = """
        import sys, dtk
        dtk.read([dtk.Tree("a", ["b"])])
        print({"conllu", "lxml", "nltk", "spacy", "stanza", "tree_sitter"} & set(sys.modules))
    """
    assert python(code) == "set()"

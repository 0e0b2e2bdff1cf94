"""`hide_words="content"` and `drop_words` on programs."""

import ast
import pickle
import re
import warnings
from xml.etree import ElementTree

import pytest

import dtk
from dtk.trees.programs import code_rows
from dtk.trees.tree import escape
from tests.named_programs import PROGRAMS, SUFFIXES, grammar, nodes_under, parsed

CONTENT, WORDLESS = {"hide_words": "content"}, {"drop_words": True}
SENTENCE = "(S (NP (DT The) (NN return_statement)) (VP (VBZ is) (JJ hot)))"
# Named tokens of the programs that are keywords or operators all the same.
KEYWORDS = {
    *("true", "false", "none", "nil", "null_literal", "undefined", "this", "auto"),
    *("primitive_type", "mutable_specifier", "type_conversion", "optional_chain"),
}
each_language = pytest.mark.parametrize("language", PROGRAMS)
each_option = pytest.mark.parametrize("option", [CONTENT, WORDLESS])


def read(tree, **options):
    return dtk.read([tree], **options)[0]


def python(source, kind):
    return ast.parse(source) if kind == "ast" else parsed("python", source)


@each_language
def test_just_the_variables_are_hidden(language, write):
    source = PROGRAMS[language]
    assert not parsed(language, source).root_node.has_error

    def words(text, **options):
        path = write(f"a.{SUFFIXES[language]}", text)
        return dtk.read(path, format="code", unit="file", **options)[0]

    hidden = words(source, **CONTENT)
    assert "v_" not in str(hidden)
    assert hidden == words(re.sub(r"\bv_(\w+)", r"w\1_2", source), **CONTENT) != words(source)
    for name in re.findall(r"\b(?:size|len|print\w*|Shape|page|make|1\.5)\b", source):
        assert hidden.words.count(name) == words(source).words.count(name) > 0


def test_variables_are_hidden_in_ast():
    source = PROGRAMS["python"].replace('"{v_total}"', '""').replace("def v_run(v_items)", "")
    source += "match v_a:\n  case {'a': v_b, **v_c} as v_d: import os as v_os"
    hidden = read(ast.parse(source), **CONTENT)
    assert "v_" not in str(hidden)
    assert hidden == read(ast.parse(source.replace("v_", "w")), **CONTENT)
    assert {"len", "print", "size", "0.5", "FloorDiv", "Continue"} <= {*hidden.words}


@pytest.mark.parametrize(
    ("language", "template"),
    [
        ("python", "def f(@): self.size = @; g(size=@)"),
        ("java", "class A { void f() { int @ = size(); this.size = @; } }"),
        ("c", "void f(struct size *@) { @->size = sizeof(struct size); }"),
        ("go", "package a\nfunc f(@ *size) { @.size = T{size: @} }"),
        ("rust", "fn f(@: u8) { a::size(@.size); size!(@.size); }"),
    ],
)
def test_a_variable_may_be_named_as_a_member_or_a_type(language, template):
    a, b = (parsed(language, template.replace("@", name)) for name in ("size", "other"))
    assert read(a, **CONTENT) == read(b, **CONTENT)


@each_language
def test_drop_words_keeps_what_tree_sitter_calls_anonymous(language):
    root, expected = parsed(language, PROGRAMS[language]).root_node, []

    def visit(node):
        is_text = re.search("comment|content|format_spec|char(acter)?_literal", node.type)
        if node.child_count and not (node.is_named and is_text):
            for child in node.children:
                visit(child)
        else:
            is_kept = not node.is_named or node.type in KEYWORDS
            expected.append(escape(node.text.decode() if is_kept else node.type))

    visit(root)
    # These are text that belongs to no node: the delimiters of Rust's raw string.
    assert [x for x in read(root, **WORDLESS).words if x not in ('r#"', '"#')] == expected


@each_language
def test_no_keyword_of_a_grammar_is_dropped(language):
    kinds = grammar(language)
    anonymous = {
        kinds.node_kind_for_id(kind)
        for kind in range(kinds.node_kind_count)
        if kinds.node_kind_is_visible(kind) and not kinds.node_kind_is_named(kind)
    }
    words = [escape(word) for word in anonymous if re.fullmatch(r"""[^\s"'\\]+""", word)]
    tree = dtk.Tree.parse(f"(if_statement {' '.join(f'(modifiers {x})' for x in words)})")
    assert read(tree, **WORDLESS) == tree


def test_names_of_another_grammar_are_dropped_too():
    tree = "(binary_expression (variable_name secret) + (call (constant Key) do))"
    assert str(read(tree, **WORDLESS)) == "(binary_expression variable_name + (call constant do))"


@each_option
@pytest.mark.parametrize("kind", ["ast", "tree-sitter"])
def test_keywords_and_operators_tell_programs_apart(kind, option):
    bodies = ["a + b", "a * b", "break", "continue", "pass", "a = True", "a = None", "a = 1"]
    bodies += ["a = {}", "a < b", "a > b", "-a", "not a", "a += b", "a -= b", "a.b"]
    trees = dtk.read([python(f"while x: {body}", kind) for body in bodies], **option)
    assert len({*map(str, trees)}) == len(bodies)


@pytest.mark.parametrize("kind", ["ast", "tree-sitter"])
def test_drop_words_leaves_no_name_or_literal(kind):
    template = (
        "from {0} import {0}\ndef {0}({0}):\n  global {0}, g{0}\n  {0}.{0}('{0}\\n', {0}={1})"
    )
    a, b = (python(template.format(*x), kind) for x in (("type", 1), ("other", 22)))
    assert read(a, **WORDLESS) == read(b, **WORDLESS)


@each_option
@pytest.mark.filterwarnings("ignore:.*looks like a comment")  # Rust's are nodes with words
def test_it_is_idempotent_and_survives_brackets(option):
    objects = [parsed(*item) for item in PROGRAMS.items()] + [ast.parse(PROGRAMS["python"])]
    objects += [parsed("c", "int f(int *__restrict a) { a = @ ; } \x01 }"), parsed("go", "} x")]
    given = dtk.read(objects)
    once = list(dtk.read(given, **option))
    assert list(dtk.read(once, **option)) == once != list(given)
    assert list(dtk.read(list(map(str, given)), **option)) == once
    assert list(dtk.read(pickle.loads(pickle.dumps(given)), **option)) == once


@each_language
def test_statements_and_files_are_known_as_programs(language):
    root = parsed(language, PROGRAMS[language]).root_node
    ending = re.compile(r"_(statement|declaration|definition)$|function_item")
    nodes = [x for x in nodes_under(root) if ending.search(x.type) and x.child_count > 2]
    assert code_rows(dtk.read([root, *nodes, parsed(language, ") ) ]")])._forest).all()


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<program><identifier>a</identifier> and b</program>", "(program identifier)"),
        ("<module><block>if</block><string>x</string></module>", "(module block string)"),
        ("<Name><mission_statement>for all</mission_statement></Name>", "(Name mission_statement)"),
        ("<ERROR><line_item>not found</line_item></ERROR>", "(ERROR line_item)"),
    ],
)
def test_markup_is_no_program(markup, expected):
    assert str(read(ElementTree.fromstring(markup), **WORDLESS)) == expected


def test_programs_beside_sentences_and_other_options():
    given = dtk.read([SENTENCE, parsed("python", "A = f(B)  # C")])
    assert code_rows(given._forest).tolist() == [False, True]
    for option in CONTENT, WORDLESS:
        alone = [str(dtk.read(given[[row]], **option)[0]) for row in range(2)]
        assert list(map(str, dtk.read(given, **option))) == alone
    assert str(dtk.read(given, **CONTENT)[0]) == "(S (NP (DT The) NN) (VP (VBZ is) JJ))"
    changed = dtk.read(given, **CONTENT, hide_labels=True, drop_labels=["comment"])[1]
    assert changed.words == ["X", "=", "f", "-LRB-", "X", "-RRB-"]
    with pytest.raises(dtk.InputError, match="tree 1: 'x' has the tag 'ODD'"):
        dtk.read([given[1], "(S (ODD x))"], **CONTENT)


def test_code_gets_no_warning_about_tags():
    corpus = [ast.parse(f"A{i} = B + C" + "\nD = E, F" * (i % 3)) for i in range(500)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dtk.Index(corpus, **WORDLESS).search(ast.parse("A = B + C\nD = [E]"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("(Name (id 4) (b Ann Lee))", "(Name id b)"),
        ("(bank (import_statement March) (who Ann Lee))", "(bank import_statement who)"),
    ],
)
def test_markup_that_looks_like_a_program_loses_its_words(given, expected):
    assert str(dtk.read(given, drop_words=True)[0]) == expected

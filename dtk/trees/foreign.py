"""Prints other libraries' trees in brackets: parsed sentences, programs and markup.

No such library is imported, since its objects are known by the names of their types.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.trees.dependencies import NO_DEPENDENCIES, Token, has_relations, print_tokens
from dtk.trees.tree import Parts, Printed, Tree, print_nested, print_tree, side_by_side

_SPACY_ROOT = -1  # spaCy counts its tokens from 0
_IGNORED_FIELDS = ("ctx", "lineno")  # of Python's nodes; only TypeIgnore has its line as a field


def is_single(item: object) -> bool:
    """Whether it is one tree object, of dtk's or of another library's."""
    return isinstance(item, Tree) or _kind(item) is not None


def print_object(item: object, centred: bool) -> Printed:
    """Prints an object's sentences side by side. `centred` takes dependencies, centred on words."""
    if isinstance(item, Tree):
        return print_tree(item)
    if (kind := _kind(item)) is None:
        raise InputError(
            f"expected a tree, not {type(item).__name__}; "
            "dtk.Tree.from_object converts other kinds of tree"
        )
    return _SENTENCES[kind](item, centred) if kind in _SENTENCES else Printed(_TREES[kind](item))


def _kind(item: object) -> tuple[str, str] | None:
    for cls in type(item).__mro__:
        for home in (cls.__module__.partition(".")[0], cls.__module__):
            if (kind := (home, cls.__name__)) in _SENTENCES or kind in _TREES:
                return kind
    return None


def _conllu_list(sentence: Any, centred: bool) -> Printed:
    # The id of a multiword token or an empty node is a tuple.
    words = (word for word in sentence if not isinstance(word.get("id"), tuple))
    tokens = [_conllu_token(word, word.get("head")) for word in words]
    return _conllu_sentence(tokens, sentence, centred)


def _conllu_tree(tree: Any, centred: bool) -> Printed:
    tokens: dict[int, Token] = {}
    # conllu puts several roots under a word of its own making, whose id is 0.
    roots = tree.children if tree.token.get("id") == 0 else [tree]
    stack = [(root, 0) for root in roots]
    while stack:
        node, head = stack.pop()
        token = _conllu_token(node.token, head)
        if token.id in tokens:
            raise InputError(f"word {token.id} ({token.form!r}): the tree has this ID twice")
        tokens[token.id] = token
        stack += [(child, token.id) for child in node.children]
    return _conllu_sentence([tokens[number] for number in sorted(tokens)], tree, centred)


def _conllu_token(word: Any, head: int | None) -> Token:
    number, form = word.get("id"), word.get("form")
    if not isinstance(number, int):
        raise InputError(f"the ID of the word {form!r} is {number!r}, not a number")
    return Token(number, form, word.get("upos"), word.get("xpos"), head, word.get("deprel"))


def _conllu_sentence(tokens: list[Token], sentence: Any, centred: bool) -> Printed:
    constituents = (sentence.metadata or {}).get("constituency")
    if has_relations(tokens) or not constituents:
        return print_tokens(tokens, centred)
    if centred:
        raise InputError(NO_DEPENDENCIES)
    try:
        return Printed(str(Tree.parse(constituents)))
    except InputError as error:
        raise InputError(f"the constituency comment, {error}") from None


def _nltk_graph(graph: Any, centred: bool) -> Printed:
    # Node 0 has no word, and nor has a node that nltk made because something looked it up.
    # nltk itself leaves out multiword tokens and empty nodes.
    tokens = [
        Token(address, node["word"], *map(node.get, ("ctag", "tag", "head", "rel")))
        for address, node in sorted(graph.nodes.items())
        if node.get("word") is not None
    ]
    return print_tokens(tokens, centred)


def _nltk_parts(node: Any) -> tuple[object, Iterable[Any]]:
    if isinstance(node, str):
        return node, ()
    if callable(getattr(node, "label", None)):
        return node.label(), node
    match node:
        case tuple((str() as word, str() | None as tag)):  # a chunk tree's leaf
            return tag or "_", [word]
    raise InputError(f"a leaf must be a string or a (word, tag) pair, not {node!r}")


def _spacy_document(document: Any, centred: bool) -> Printed:
    parsed = document.has_annotation("DEP")
    return _document(_spacy_span, document.sents if parsed else [document[:]], centred)


def _spacy_span(span: Any, centred: bool) -> Printed:
    words = [word for word in span if not _is_space(word)]
    if not all(word.dep_ for word in words):
        raise InputError("the spaCy document has no dependency parse")
    heads = [_spacy_head(word) for word in words]
    dependents = Counter(head.i for head in heads)
    tokens = []
    for word, head in zip(words, heads, strict=True):
        head_id, relation = head.i, word.dep_
        if word.head.i == word.i or not span.start <= head.i < span.end:
            head_id = _SPACY_ROOT
        elif _is_space(head):  # the root goes, and an only dependent takes its place
            head_id = _SPACY_ROOT
            if dependents[head.i] == 1:
                relation = head.dep_ or relation
        tokens.append(Token(word.i, word.text, word.pos_, word.tag_, head_id, relation))
    return print_tokens(tokens, centred, root=_SPACY_ROOT)


def _spacy_head(word: Any) -> Any:
    """Finds the nearest ancestor that is not white space, or else the sentence's root."""
    head = word.head
    for _ in range(len(word.doc)):
        if not _is_space(head) or head.head.i == head.i:
            return head
        head = head.head
    raise InputError(f"word {word.i} ({word.text!r}): the heads form a cycle")


def _is_space(word: Any) -> bool:
    return bool(word.text.isspace())  # spaCy's own flag is unset in a vocabulary of no language


def _stanza_sentence(sentence: Any, centred: bool) -> Printed:
    constituents = getattr(sentence, "constituency", None)
    if constituents is not None and not centred:
        return Printed(_stanza_tree(constituents))
    # Stanza keeps multiword tokens and empty nodes apart from `words`.
    tokens = [
        Token(number, word.text, word.upos, word.xpos, word.head, word.deprel)
        for number, word in enumerate(sentence.words, 1)
    ]
    if constituents is not None and not has_relations(tokens):
        raise InputError(NO_DEPENDENCIES)
    return print_tokens(tokens, centred)


def _stanza_tree(tree: Any) -> str:
    return print_nested(tree, lambda node: (node.label, node.children))


def _document(
    convert: Callable[[Any, bool], Printed], sentences: Iterable[Any], centred: bool
) -> Printed:
    trees = []
    for number, sentence in enumerate(sentences):
        try:
            trees.append(convert(sentence, centred))
        except InputError as error:
            raise InputError(f"sentence {number}: {error}") from None
    return side_by_side(trees)


def _python_parts(node: object) -> Parts:
    """Reads a node of Python's `ast` as `(Class (field values...)...)`."""
    if isinstance(node, ast.AST):
        return Parts(type(node).__name__, _python_fields(node))
    return Parts(str(node))  # a name, a number, or None for a gap in a list


def _python_fields(node: ast.AST) -> Iterator[Parts]:
    for name, value in ast.iter_fields(node):
        if name == "value" and isinstance(node, ast.Constant | ast.MatchSingleton):
            yield Parts(name, [_literal(value)])
        elif name not in _IGNORED_FIELDS and value not in (None, "", []):
            yield Parts(name, value if isinstance(value, list) else [value])


def _literal(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:  # Python will not print an integer of thousands of decimal digits
        return hex(value)


def _tree_sitter_node(root: Any) -> str:
    """Labels each node with its type, and makes the source's tokens the words."""
    source, offset = root.text, root.start_byte
    if source is None:
        raise InputError("the tree-sitter tree has no text, as after an edit; parse it again")
    if b"\0" in source:
        raise InputError("the source has NUL bytes, as UTF-16 does; give tree-sitter UTF-8")
    try:
        source.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"byte {offset + error.start} of the source is not UTF-8") from None
    forest = core.Forest()
    core.Syntax(root, source, offset, {}, set()).add_rows(forest, "", [0], [0])
    return forest.print(0)


def _xml_document(document: Any) -> str:
    if (root := document.getroot()) is None:
        raise InputError("the ElementTree has no root element")
    return print_nested(root, _xml_parts)


def _xml_parts(element: Any) -> Parts:
    """Reads an element as `(tag (@attribute words...)... words and elements...)`."""
    if not callable(element.tag):
        return Parts(element.tag, _xml_content(element))
    # The tag of any other kind of node is the function that makes that kind.
    if element.tag.__name__ == "Comment":
        return Parts("#comment", _xml_words(element.text))
    if element.tag.__name__ == "Entity":  # one that lxml did not resolve
        return Parts(element.text)
    target = getattr(element, "target", None)  # ElementTree has it at the start of the text
    return Parts("#instruction", _xml_words(target) + _xml_words(element.text))


def _xml_content(element: Any) -> Iterator[Any]:
    for name in sorted(element.attrib, key=str):
        yield Parts(f"@{name}", _xml_words(element.get(name)))
    yield from _xml_words(element.text)
    for child in element:
        yield child
        yield from _xml_words(child.tail)


def _xml_words(text: object) -> list[Parts]:
    return [] if text is None else [Parts(word) for word in str(text).split()]


# Each key is the package, or else the module, and the name of a class. These may hold dependencies.
_SENTENCES: dict[tuple[str, str], Callable[[Any, bool], Printed]] = {
    ("conllu", "TokenList"): _conllu_list,
    ("conllu", "TokenTree"): _conllu_tree,
    ("nltk", "DependencyGraph"): _nltk_graph,
    ("spacy", "Doc"): _spacy_document,
    ("spacy", "Span"): _spacy_span,
    ("stanza", "Document"): lambda x, centred: _document(_stanza_sentence, x.sentences, centred),
    ("stanza", "Sentence"): _stanza_sentence,
}
_TREES: dict[tuple[str, str], Callable[[Any], str]] = {
    ("nltk", "Tree"): lambda tree: print_nested(tree, _nltk_parts),
    ("stanza", "Tree"): _stanza_tree,
    ("ast", "AST"): lambda node: print_nested(node, _python_parts),
    ("tree_sitter", "Node"): _tree_sitter_node,
    ("tree_sitter", "Tree"): lambda tree: _tree_sitter_node(tree.root_node),
    ("lxml", "_Element"): lambda element: print_nested(element, _xml_parts),
    ("lxml", "_ElementTree"): _xml_document,
    ("xml.etree.ElementTree", "Element"): lambda element: print_nested(element, _xml_parts),
    ("xml.etree.ElementTree", "ElementTree"): _xml_document,
}

"""The parsed sentences of conllu, nltk, spaCy and Stanza, in brackets.

With `centred`, a sentence gives its dependencies, centred on its words.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from dtk.base.errors import InputError
from dtk.trees.dependencies import NO_DEPENDENCIES, Token, has_relations, print_tokens
from dtk.trees.printed import Printed, side_by_side
from dtk.trees.tree import Tree, print_nested

_SPACY_ROOT = -1  # spaCy counts its tokens from 0


def conllu_list(sentence: Any, centred: bool) -> Printed:
    # The id of a multiword token or an empty node is a tuple.
    words = (word for word in sentence if not isinstance(word.get("id"), tuple))
    tokens = [_conllu_token(word, word.get("head")) for word in words]
    return _conllu_sentence(tokens, sentence, centred)


def conllu_tree(tree: Any, centred: bool) -> Printed:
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


def nltk_graph(graph: Any, centred: bool) -> Printed:
    # Node 0 has no word, and nor has a node that nltk made because something looked it up.
    # nltk itself leaves out multiword tokens and empty nodes.
    return print_tokens(
        [
            Token(address, node["word"], *map(node.get, ("ctag", "tag", "head", "rel")))
            for address, node in sorted(graph.nodes.items())
            if node.get("word") is not None
        ],
        centred,
    )


def nltk_tree(tree: Any) -> str:
    return print_nested(tree, _nltk_parts)


def _nltk_parts(node: Any) -> tuple[object, Iterable[Any]]:
    if isinstance(node, str):
        return node, ()
    if callable(getattr(node, "label", None)):
        return node.label(), node
    match node:
        case tuple((str() as word, str() | None as tag)):  # a chunk tree's leaf
            return tag or "_", [word]
    raise InputError(f"a leaf must be a string or a (word, tag) pair, not {node!r}")


def spacy_document(document: Any, centred: bool) -> Printed:
    parsed = document.has_annotation("DEP")
    return _document(spacy_span, document.sents if parsed else [document[:]], centred)


def spacy_span(span: Any, centred: bool) -> Printed:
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
    """Its nearest ancestor that is not white space, or else its sentence's root."""
    head = word.head
    for _ in range(len(word.doc)):
        if not _is_space(head) or head.head.i == head.i:
            return head
        head = head.head
    raise InputError(f"word {word.i} ({word.text!r}): the heads form a cycle")


def _is_space(word: Any) -> bool:
    return bool(word.text.isspace())  # spaCy's own flag is unset in a vocabulary of no language


def stanza_document(document: Any, centred: bool) -> Printed:
    return _document(stanza_sentence, document.sentences, centred)


def stanza_sentence(sentence: Any, centred: bool) -> Printed:
    constituents = getattr(sentence, "constituency", None)
    if constituents is not None and not centred:
        return Printed(stanza_tree(constituents))
    # Stanza keeps multiword tokens and empty nodes apart from `words`.
    tokens = [
        Token(number, word.text, word.upos, word.xpos, word.head, word.deprel)
        for number, word in enumerate(sentence.words, 1)
    ]
    if constituents is not None and not has_relations(tokens):
        raise InputError(NO_DEPENDENCIES)
    return print_tokens(tokens, centred)


def stanza_tree(tree: Any) -> str:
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

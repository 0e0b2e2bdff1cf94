"""Other libraries' trees in brackets. No library is imported: its objects are known by type."""

from collections.abc import Callable, Iterable
from typing import Any

from dtk.base.errors import InputError
from dtk.trees.dependencies import Word, WordError, dependency_brackets
from dtk.trees.tree import Tree, escape


def is_single(item: object) -> bool:
    """Whether it is one tree object, of dtk's or of another library's."""
    return isinstance(item, Tree) or _converter(item) is not None


def brackets_of(item: object) -> str:
    """All the sentences of one tree object, side by side."""
    if isinstance(item, Tree):
        return str(item)
    if (convert := _converter(item)) is None:
        raise InputError(f"expected a tree, not {type(item).__name__}")
    try:
        return convert(item)
    except WordError as error:
        raise InputError(f"word {error.index}: {error.cause}") from None


def _converter(item: object) -> Callable[[Any], str] | None:
    for cls in type(item).__mro__:
        if convert := _CONVERTERS.get((cls.__module__.partition(".")[0], cls.__name__)):
            return convert
    return None


def print_nested(root: Any, parts_of: Callable[[Any], tuple[object, Iterable[Any]]]) -> str:
    close = object()
    parts: list[str] = []
    stack = [root]
    while stack:
        if (node := stack.pop()) is close:
            parts.append(")")
            continue
        label, children = parts_of(node)
        label, children = escape("" if label is None else str(label)), list(children)
        if not label and parts:
            raise InputError("a node below the root has an empty label")
        parts.append("(" + label)
        stack += [close, *reversed(children)]
    return "".join(parts)


def _nltk_tree(tree: Any) -> str:
    def parts_of(node: Any) -> tuple[object, Iterable[Any]]:
        if isinstance(node, str):
            return node, ()
        if not callable(getattr(node, "label", None)):
            raise InputError(f"a leaf must be a string, not {node!r}")
        return node.label(), node

    return print_nested(tree, parts_of)


def _stanza_tree(tree: Any) -> str:
    return print_nested(tree, lambda node: (node.label, node.children))


def _stanza_sentence(sentence: Any) -> str:
    if getattr(sentence, "constituency", None) is not None:
        return _stanza_tree(sentence.constituency)
    if any(word.head is None for word in sentence.words):
        raise InputError("the Stanza sentence has neither constituents nor dependencies")
    return dependency_brackets(
        [Word(w.text, w.upos or "_", w.head, w.deprel) for w in sentence.words]
    )


def _spacy_span(span: Any) -> str:
    if not all(token.dep_ for token in span):
        raise InputError("the spaCy document has no dependency parse")

    def head(token: Any) -> int:
        inside = token.head.i != token.i and span.start <= token.head.i < span.end
        return int(token.head.i - span.start + 1) if inside else 0

    return dependency_brackets(
        [Word(t.text, t.pos_ or t.tag_ or "_", head(t), t.dep_) for t in span]
    )


def _spacy_document(document: Any) -> str:
    parsed = document.has_annotation("DEP")
    return " ".join(map(_spacy_span, document.sents if parsed else [document[:]]))


_CONVERTERS: dict[tuple[str, str], Callable[[Any], str]] = {
    ("nltk", "Tree"): _nltk_tree,
    ("stanza", "Tree"): _stanza_tree,
    ("stanza", "Sentence"): _stanza_sentence,
    ("stanza", "Document"): lambda document: " ".join(map(_stanza_sentence, document.sentences)),
    ("spacy", "Span"): _spacy_span,
    ("spacy", "Doc"): _spacy_document,
}

"""Other libraries' trees in brackets. No library is imported: its objects are known by type."""

from collections.abc import Callable
from typing import Any

from dtk.base.errors import InputError
from dtk.trees import markup, programs, sentences
from dtk.trees.printed import Printed
from dtk.trees.tree import Tree, print_nested, print_tree

__all__ = ["is_single", "print_nested", "print_object"]

# By the package, or else the module, and the name of a class.
_Kind = tuple[str, str]
# These may hold dependencies.
_SENTENCES: dict[_Kind, Callable[[Any, bool], Printed]] = {
    ("conllu", "TokenList"): sentences.conllu_list,
    ("conllu", "TokenTree"): sentences.conllu_tree,
    ("nltk", "DependencyGraph"): sentences.nltk_graph,
    ("spacy", "Doc"): sentences.spacy_document,
    ("spacy", "Span"): sentences.spacy_span,
    ("stanza", "Document"): sentences.stanza_document,
    ("stanza", "Sentence"): sentences.stanza_sentence,
}
_TREES: dict[_Kind, Callable[[Any], str]] = {
    ("nltk", "Tree"): sentences.nltk_tree,
    ("stanza", "Tree"): sentences.stanza_tree,
    ("ast", "AST"): programs.python_node,
    ("tree_sitter", "Node"): programs.tree_sitter_node,
    ("tree_sitter", "Tree"): programs.tree_sitter_tree,
    ("lxml", "_Element"): markup.xml_element,
    ("lxml", "_ElementTree"): markup.xml_document,
    ("xml.etree.ElementTree", "Element"): markup.xml_element,
    ("xml.etree.ElementTree", "ElementTree"): markup.xml_document,
}


def is_single(item: object) -> bool:
    """Whether it is one tree object, of dtk's or of another library's."""
    return isinstance(item, Tree) or _kind(item) is not None


def print_object(item: object, centred: bool) -> Printed:
    """All the sentences of one tree object, side by side. `centred` applies to dependencies."""
    if isinstance(item, Tree):
        return print_tree(item)
    if (kind := _kind(item)) is None:
        raise InputError(
            f"expected a tree, not {type(item).__name__}; "
            "dtk.Tree.from_object converts other kinds of tree"
        )
    return _SENTENCES[kind](item, centred) if kind in _SENTENCES else Printed(_TREES[kind](item))


def _kind(item: object) -> _Kind | None:
    for cls in type(item).__mro__:
        for home in (cls.__module__.partition(".")[0], cls.__module__):
            if (kind := (home, cls.__name__)) in _SENTENCES or kind in _TREES:
                return kind
    return None

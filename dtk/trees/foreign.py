"""Other libraries' trees in brackets. No library is imported: its objects are known by type."""

from collections.abc import Callable
from typing import Any

from dtk.base.errors import InputError
from dtk.trees import markup, programs, sentences
from dtk.trees.tree import Tree, print_nested

__all__ = ["brackets_of", "is_single", "print_nested"]

# By the package, or else the module, and the name of a class.
_CONVERTERS: dict[tuple[str, str], Callable[[Any], str]] = {
    ("conllu", "TokenList"): sentences.conllu_list,
    ("conllu", "TokenTree"): sentences.conllu_tree,
    ("nltk", "DependencyGraph"): sentences.nltk_graph,
    ("nltk", "Tree"): sentences.nltk_tree,
    ("spacy", "Doc"): sentences.spacy_document,
    ("spacy", "Span"): sentences.spacy_span,
    ("stanza", "Document"): sentences.stanza_document,
    ("stanza", "Sentence"): sentences.stanza_sentence,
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
    return isinstance(item, Tree) or _converter(item) is not None


def brackets_of(item: object) -> str:
    """All the sentences of one tree object, side by side."""
    if isinstance(item, Tree):
        return str(item)
    if (convert := _converter(item)) is None:
        raise InputError(
            f"expected a tree, not {type(item).__name__}; "
            "dtk.Tree.from_object converts other kinds of tree"
        )
    return convert(item)


def _converter(item: object) -> Callable[[Any], str] | None:
    for cls in type(item).__mro__:
        for home in (cls.__module__.partition(".")[0], cls.__module__):
            if convert := _CONVERTERS.get((home, cls.__name__)):
                return convert
    return None

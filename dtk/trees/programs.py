"""The syntax trees of programs, from Python's `ast` and from tree-sitter, in brackets."""

import ast
from collections.abc import Iterator
from typing import Any

from dtk.base.errors import InputError
from dtk.trees.tree import print_nested
from dtk.trees.walk import Parts

_IGNORED_FIELDS = ("ctx", "lineno")  # only TypeIgnore has a position among its fields


def python_node(root: ast.AST) -> str:
    """Each node becomes `(Class (field values...)...)`."""
    return print_nested(root, _python_parts)


def _python_parts(node: object) -> Parts:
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


def tree_sitter_tree(tree: Any) -> str:
    return tree_sitter_node(tree.root_node)


def tree_sitter_node(root: Any) -> str:
    """Each node is labelled with its type, and the source's tokens are the words."""
    source, offset = root.text, root.start_byte
    if source is None:
        raise InputError("the tree-sitter tree has no text, as after an edit; parse it again")
    if b"\0" in source:
        raise InputError("the source has NUL bytes, as UTF-16 does; give tree-sitter UTF-8")

    def text(start: int, end: int) -> str:
        try:
            return str(source[start - offset : end - offset], "utf-8")
        except UnicodeDecodeError as error:
            raise InputError(f"byte {start + error.start} of the source is not UTF-8") from None

    def children_and_gaps(node: Any) -> Iterator[Any]:
        """Some text belongs to no child, such as that around an escape in a string."""
        position = node.start_byte
        for child in node.children:
            if gap := text(position, child.start_byte).strip():
                yield Parts(gap)
            yield child
            position = child.end_byte
        if gap := text(position, node.end_byte).strip():
            yield Parts(gap)

    def parts_of(node: Any) -> Parts:
        if node.is_missing:
            return Parts("MISSING", [Parts(node.type)])
        if node.child_count:
            return Parts(node.type, children_and_gaps(node))
        token = text(node.start_byte, node.end_byte)
        if not token or (token == node.type and not node.is_named):
            return Parts(node.type)
        return Parts(node.type, [Parts(token)])

    return print_nested(root, parts_of)

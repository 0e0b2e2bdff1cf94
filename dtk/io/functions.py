"""Finds the functions in a program's syntax tree, and names them."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dtk.base import core
from dtk.io.languages import Language
from dtk.trees.tree import MAX_NODES

ANONYMOUS, UNPARSED = "<anonymous>", "<unparsed>"

_ERROR = "ERROR"
_WRAPPED_TOKENS = 50  # a smaller function does not make the one around it a wrapper
_MODULE_TOKENS = 2000  # a larger function may be a wrapper although it has a name
_FEW_TOKENS = 5  # between two functions, such as the end of a class
_MOST_NAME_BYTES = 200
_PYTHON_HEAD = re.compile(rb"^([ \t]*)(@|class |def |async def )", re.MULTILINE)
_STATEMENTS = {"if", "for", "while", "switch", "return", "compound_statement"}

# The field with the name, in each type of node that gives its value a name.
_ASSIGNMENTS = {
    "variable_declarator": "name",
    "assignment_expression": "left",
    "pair": "key",
    "field_definition": "property",
    "public_field_definition": "name",
    "init_declarator": "declarator",
    "var_spec": "name",
    "keyed_element": "key",
}
# What may stand between a value and its assignment.
_AROUND_VALUES = {
    *("parenthesized_expression", "as_expression", "satisfies_expression"),
    *("arguments", "call_expression", "expression_list", "literal_element"),
}
# How the types end that a declarator of C or C++ may hold.
_DECLARED = ("declarator", "identifier", "_name", "template_function")


class Row(NamedTuple):
    """A part of a program that can be a row: where it is among the nodes, and in the text."""

    name: str
    first: int
    nodes: int
    tokens: int
    start: int
    end: int


class Span:
    """The whole file, a function, a class or the like, with the spans that are directly in it."""

    __slots__ = ("end", "first", "inner", "node", "nodes", "tokens", "wrapped")

    def __init__(self, node: Any, first: int, nodes: int, tokens: int, end: int) -> None:
        self.node, self.first, self.nodes, self.tokens, self.end = node, first, nodes, tokens, end
        self.inner: list[Span] = []
        self.wrapped = 0  # its tokens that are in functions which are not small


class Program:
    """One parsed file, less its comments and docstrings."""

    def __init__(self, tree: Any, text: bytes, language: Language) -> None:
        self.text, self._language = text, language
        self.is_cut = False  # whether some code did not fit in a row
        marked = {_ERROR, *language.functions, *language.scopes, *language.preambles}
        self.syntax = core.Syntax(tree.root_node, text, 0, language.roles, marked)
        self._root, *spans = (Span(*mark) for mark in self.syntax.marks)
        path, parents = [self._root], []
        for span in (spans := [span for span in spans if span.nodes]):
            while span.first >= path[-1].first + path[-1].nodes:
                path.pop()
            path[-1].inner.append(span)
            parents.append(path[-1])
            path.append(span)
        for span, parent in zip(reversed(spans), reversed(parents), strict=True):
            counts = span.tokens >= _WRAPPED_TOKENS and span.node.type in language.functions
            parent.wrapped += span.tokens if counts else span.wrapped

    def whole(self, name: str) -> Row:
        root = self._root
        return Row(name, root.first, root.nodes, root.tokens, 0, len(self.text))

    def functions(self, least_named: int) -> Iterator[Row]:
        """Gives each outermost function, in order. One of fewer tokens may lack its name.

        A syntax error may hide a function, or cut it short. So what lies between two functions is a
        row too if it has an error, or follows a function that has one. Where a macro may head a
        function, as in `TEST(a, b) {...}`, any error in the file will do.
        """
        language, stack = self._language, [(self._root, "")]
        doubts_all = language.has_macros and self._root.node.has_error
        first, start, is_doubtful = 0, 0, doubts_all  # of what follows the last function
        while stack:
            span, prefix = stack.pop()
            own = self._without_preamble(span)
            node, name = own.node, ""
            if node.type in language.functions:
                if span.tokens >= least_named or span.wrapped:
                    name = self._function_name(node)
                if span.nodes <= MAX_NODES and not self._is_wrapper(own, name):
                    if _has_body(node) and not self._is_stub(own):
                        begins = span.node.start_byte
                        if is_doubtful:
                            yield from self._unparsed(first, span.first, start, begins)
                        name = prefix + (name or ANONYMOUS)
                        yield Row(name, span.first, span.nodes, span.tokens, begins, span.end)
                        first, start = span.first + span.nodes, span.end
                        is_doubtful = doubts_all or node.has_error
                    continue
                self.is_cut |= span.nodes > MAX_NODES
            elif own.inner and node.type in language.scopes:
                name = self._scope_name(node)
            is_doubtful |= node.type == _ERROR
            prefix = f"{prefix}{name}."[-5 * _MOST_NAME_BYTES :] if name else prefix
            stack += [(inner, prefix) for inner in reversed(own.inner)]
        if is_doubtful:
            yield from self._unparsed(first, self._root.nodes, start, len(self.text))

    def _unparsed(self, first: int, stop: int, start: int, end: int) -> Iterator[Row]:
        """Makes a row of these nodes and bytes, unless they are only declarations among macros."""
        if stop - first < _FEW_TOKENS:
            return
        first, nodes, tokens = self.syntax.gather(first, stop)
        self.is_cut |= nodes > MAX_NODES
        if nodes > MAX_NODES or tokens < _FEW_TOKENS:
            return
        if self._language.has_macros:
            self.syntax.add_rows(forest := core.Forest(), "", [first], [0])
            if _STATEMENTS.isdisjoint(forest.labels()):
                return
        text = self.text[start:end]
        start, end = end - len(text.lstrip()), start + len(text.rstrip())
        yield Row(UNPARSED, first, nodes, tokens, start, end)

    def _without_preamble(self, span: Span) -> Span:
        """Gives the function that decorators or templates stand before, or else the span."""
        own = span
        while own.node.type in self._language.preambles and own.inner:
            if (last := own.inner[-1]).first + last.nodes != span.first + span.nodes:
                return span
            own = last
        return own if own.node.type in self._language.functions else span

    def _is_stub(self, span: Span) -> bool:
        """Whether a Python function's body is only `...` or a docstring, as in an overload."""
        if self._language.name != "python" or self.text[span.end - 1] not in b".\"'":
            return False
        body = span.node.child_by_field_name("body")
        parts = (x.named_child(0) if x.type == "expression_statement" else x for x in body.children)
        return all(
            x.type in ("comment", "ellipsis", "string")
            and not any(inner.type == "interpolation" for inner in x.children)
            for x in parts
        )

    def _is_wrapper(self, span: Span, name: str) -> bool:
        """Whether a function only serves to hold others."""
        if self._language.has_macros and span.node.type == "function_definition":
            # After a macro, as in `class EXPORT A {...}`, a class or a namespace parses as one.
            holds = any(inner.node.type == "function_definition" for inner in span.inner)
            return (holds or span.wrapped > 0) and not _has_parameters(span.node)
        is_nameless = not name or name.endswith(")")
        may_be = self._language.has_wrappers and (is_nameless or span.tokens > _MODULE_TOKENS)
        return may_be and 2 * span.wrapped > span.tokens

    def _function_name(self, node: Any) -> str:
        if node.type == "function_definition" and (found := _declarators(node)):
            last = found[-1]
            return self._spelt(last).partition("(")[0] if _is_cast(last) else self._spelt(last)
        name = self._spelt(node.child_by_field_name("name"))
        if node.type == "method_declaration" and (receiver := node.child_by_field_name("receiver")):
            owner = self._spelt(receiver).partition("[")[0].strip("(), ").replace("*", " ").split()
            return ".".join([*owner[-1:], name])
        is_value = node.type in ("function_expression", "generator_function")
        return (self._assigned_name(node) or name) if is_value or not name else name

    def _scope_name(self, node: Any) -> str:
        name = node.child_by_field_name("type" if node.type == "impl_item" else "name")
        return self._spelt(name).partition("<")[0] if name else self._assigned_name(node)

    def _assigned_name(self, node: Any) -> str:
        """Names a value by what it is assigned to, or by a call such as `it("adds", ...)`."""
        for _ in range(6):
            if (node := node.parent) is None:
                break
            if node.type in _ASSIGNMENTS:
                name = self._spelt(node.child_by_field_name(_ASSIGNMENTS[node.type]))
                return name.strip("\"'").replace(".prototype.", ".")
            if node.type == "export_statement":
                return "default"
            if node.type == "arguments" and node.named_child(0).type == "string":
                callee = self._spelt(node.parent.child_by_field_name("function"))
                return f"{callee}({self._spelt(node.named_child(0))})"
            if node.type not in _AROUND_VALUES:
                break
        return ""

    def _spelt(self, node: Any) -> str:
        if node is None:
            return ""
        start, end = node.byte_range
        name = self.text[start : min(end, start + _MOST_NAME_BYTES)].decode(errors="ignore")
        return " ".join((name if node.type == "string" else name.replace("::", ".")).split())


def python_parts(
    text: bytes, parse: Callable[[bytes], Any], line: int = 1
) -> Iterator[tuple[int, bytes, Any]]:
    """Parses Python, and gives its first line, text and tree; with a syntax error, those of parts.

    One unclosed bracket would swallow every later function. So such a file is cut before each
    definition, and a class that has the error before each method.
    """
    tree = parse(text)
    cuts = _cuts(text) if tree.root_node.has_error else []
    if not cuts:
        yield line, text, tree
        return
    for start, end in itertools.pairwise([0, *cuts, len(text)]):
        yield from python_parts(text[start:end], parse, line)
        line += text.count(b"\n", start, end)


def _cuts(text: bytes) -> list[int]:
    """Finds where the outermost definitions start, but for any that opens the text or is nested."""
    starts, kinds, is_decorated = list[tuple[int, int]](), list[bytes](), False
    for head in _PYTHON_HEAD.finditer(text):
        if not is_decorated:
            starts.append((len(head[1]), head.start()))
        if not (is_decorated := head[2] == b"@"):
            kinds.append(head[2])
    if starts and starts[0][1] == 0:
        own, _ = starts.pop(0)
        if kinds[:1] != [b"class "]:
            starts = [start for start in starts if start[0] <= own]
    least = min(starts, default=(0, 0))[0]
    return [start for indent, start in starts if indent == least]


def _has_body(function: Any) -> bool:
    """Whether it is more than a declaration, such as an abstract method or `= default`."""
    if function.child_by_field_name("body") is not None:
        return True
    return any(child.type == "try_statement" for child in function.children)


def _declarators(function: Any) -> Sequence[Any]:
    """Lists the declarators of a function of C or C++, from the outermost to its name."""
    found, node = [], function.child_by_field_name("declarator")
    while node is not None:
        found.append(node)
        if not node.type.endswith("declarator"):
            break
        inner = (x for x in node.named_children if x.type.endswith(_DECLARED))
        node = node.child_by_field_name("declarator") or next(inner, None)
    return found


def _is_cast(name: Any) -> bool:
    """Whether it is like `A::operator bool() const`, which holds its own parameters."""
    while name is not None and name.type == "qualified_identifier":
        name = name.child_by_field_name("name")
    return name is not None and name.type == "operator_cast"


def _has_parameters(function: Any) -> bool:
    return any(x.type == "function_declarator" or _is_cast(x) for x in _declarators(function))

"""The trees in a table's cell, however a program wrote them there."""

import ast
import re
import warnings
from typing import Any

import numpy as np

from dtk.base import core
from dtk.base.errors import InputError
from dtk.trees.foreign import is_single
from dtk.trees.tree import Tree, add_text, looks_like_tree

# How Python prints an nltk tree, or a list or tuple of trees or of parses.
_PYTHON = re.compile(r"""\s*(([\[(]\s*)*\w*Tree\(\s*['"]|(\[\s*|\()+(None,\s*)*['"]\(.*\))""")
_STRINGS = re.compile(r"""('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)\s*,?""")
# A line break written as \n, where no word could stand: after a bracket, or before an indent.
_BREAK = r"(\\r)?\\n(\\[rnt]){0,40}"
_ESCAPED_BREAK = rf"(?<=\))(\\[rnt])+|{_BREAK}(?=  )|(?<! ){_BREAK}(?= ?\()"
_ESCAPED_BREAKS = re.compile(_ESCAPED_BREAK)
ESCAPED_BREAKS_IN_BYTES = re.compile(_ESCAPED_BREAK.encode())
_PROBABILITY = re.compile(r"(?<=\))\s*\((log)?p(rob)?=[-+\d.e]+\)\s*$")


def holds_trees(cell: object) -> bool:
    """Whether the cell is meant to hold trees, sound or not."""
    if isinstance(cell, str):
        return "(" in cell and (looks_like_tree(_bare(cell)) or bool(_PYTHON.match(cell)))
    if isinstance(cell, list | tuple | np.ndarray) and not is_single(cell):
        return any(map(holds_trees, cell[:2]))
    return is_single(cell)


def holds_whole_trees(cell: str) -> bool:
    """False of the parts that a wrong separator would cut a tree into."""
    if "(" not in cell:
        return False
    try:
        text = brackets_in(cell)
    except InputError:
        return False
    return text.lstrip().startswith("(") and any(
        not add_text(core.Forest(), text, "", 0, core.Combine.sum, unlabelled)
        for unlabelled in (False, True)
    )


def brackets_in(cell: str) -> str:
    """The cell's trees in plain brackets."""
    if _PYTHON.match(cell):
        try:
            return _from_python(cell)
        except InputError:
            if "Tree(" in cell or not cell.lstrip().startswith("("):
                raise  # or else its label is a quotation mark
    if "\\n" in cell:
        cell = _ESCAPED_BREAKS.sub(" ", cell)
    return _bare(cell)


def text_and_fault(cell: object) -> tuple[str, str | None]:
    """Of a typed cell: a tree, a list of trees, or null for a failed parse."""
    parts = cell if isinstance(cell, list) else [cell]
    if not all(isinstance(part, str | None) or part != part for part in parts):
        return "", f"the tree's cell holds {str(cell)[:40]}, which is not text"
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) > 1 and any(text.count("(") != text.count(")") for text in texts):
        return "", "the brackets of one tree in the list do not balance"
    return " ".join(texts), None


def _bare(cell: str) -> str:
    if cell == "[]" or (cell.startswith("[(") and cell.endswith("))]")):  # a list of Stanza's trees
        return cell[1:-1].replace("), (", ") (")
    return _without_scores(cell)


def _without_scores(cell: str) -> str:
    """Of a cell with brackets. In another, a number is no score."""
    if cell[:1] == "(" and cell[-2:] == "))":
        return cell
    start, end = cell.find("("), cell.rfind(")") + 1
    if not 0 <= start < end or not cell[:start].isascii() or not cell[end:].isascii():
        return cell
    before, after = cell[:start].strip(), cell[end:].strip()
    if (before or after) and cell.count("(") < 2:
        return cell  # a figure and a remark
    if any(core.scores_and_tags(text) < len(text) for text in (before, after)):
        return cell
    return "\n" * cell.count("\n", 0, start) + _PROBABILITY.sub("", cell[start:end])


def _from_python(cell: str) -> str:
    """Only parses the expression, and runs nothing."""
    if "Tree(" not in cell:  # NumPy prints an array of strings with no commas
        cell = _STRINGS.sub(r"\1,", cell)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of escapes that Python does not know
            expression = ast.parse(cell.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        cause = getattr(error, "msg", None) or "it is nested too deeply"
        raise InputError(f"the cell looks like Python, but is not: {cause}") from None
    texts = []
    items = [expression]
    while items:
        item = items.pop()
        if isinstance(item, ast.List | ast.Tuple):
            items += reversed(item.elts)
        elif isinstance(item, ast.Constant):
            texts.append(brackets_in(item.value) if isinstance(item.value, str) else item.value)
        else:
            texts.append(_nltk_brackets(item))
    text, fault = text_and_fault(texts)
    if fault:
        raise InputError(fault)
    return text


def _nltk_brackets(call: ast.expr) -> str:
    def parts(node: ast.expr) -> tuple[str, list[ast.expr]]:
        match node:
            case ast.Constant(str(word)):
                return word, []
            case ast.Tuple([ast.Constant(str()) as word, ast.Constant(str(tag))]):
                return tag, [word]
            case ast.Call(ast.Name(name), [ast.Constant(str(label)), ast.List(children)]):
                if name.endswith("Tree"):
                    return label, children
        raise InputError("the cell looks like Python, but holds more than trees and strings")

    functions: Any = {"label": lambda node: parts(node)[0], "children": lambda node: parts(node)[1]}
    return str(Tree.from_object(call, **functions))

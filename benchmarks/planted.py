"""Edited copies of Python functions: their variables are renamed, and one statement is added."""

import ast
import random
import tempfile
from pathlib import Path

import dtk

_SIMPLE = (ast.Assign, ast.AugAssign, ast.Assert, ast.Expr)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def planted_copies(trees: dtk.Treebank, count: int, seed: int) -> tuple[list[int], dtk.Treebank]:
    """Picks rows at random, and gives them with their copies.

    The added statement is a line of another function, so it is as long and as rare as real ones.
    """
    chooser, rows, copies = random.Random(seed), [], []
    for row in chooser.sample(range(len(trees)), len(trees)):
        own, other = (_lines_of(trees, x) for x in (row, chooser.randrange(len(trees))))
        if own and other and (copy := _edited(own, other, chooser)):
            rows.append(row)
            copies.append(copy)
        if len(rows) == count:
            break
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "copies.py").write_bytes(b"\n".join(copies))
        planted = dtk.read(folder, format="code")
    assert len(planted) == len(rows)
    return rows, planted


def _lines_of(trees: dtk.Treebank, row: int) -> list[bytes] | None:
    """Gives a Python function's lines, below one that lets them keep their indentation."""
    columns = trees[row : row + 1].columns
    if columns["language"] != ["python"]:
        return None
    source = columns["source"][0].encode()
    for text in (source, *(b"if 1:\n" + b" " * n + source.lstrip() for n in (4, 8, 2, 12))):
        try:
            if isinstance(_function_in(text), _FUNCTIONS):
                return text.split(b"\n")
        except SyntaxError:
            continue
    return None


def _function_in(text: bytes) -> ast.stmt:
    first = ast.parse(text).body[0]
    return first.body[0] if isinstance(first, ast.If) else first


def _edited(lines: list[bytes], other: list[bytes], chooser: random.Random) -> bytes | None:
    function = _function_in(b"\n".join(lines))
    places = [x for x in _statements(function) if not lines[x.lineno - 1][: x.col_offset].strip()]
    offered = [
        x
        for x in _statements(_function_in(b"\n".join(other)))
        if isinstance(x, _SIMPLE) and x.lineno == x.end_lineno
    ]
    places = [x for x in places if not lines[x.lineno - 1].lstrip().startswith(b"elif")]
    if not (places and offered):
        return None
    nodes = [x for x in ast.walk(function) if isinstance(x, ast.Name | ast.arg)]
    names = {x: x.arg if isinstance(x, ast.arg) else x.id for x in nodes}
    own = {names[x] for x in nodes if isinstance(x, ast.arg) or isinstance(x.ctx, ast.Store)}
    for node in sorted(nodes, key=lambda x: (x.lineno, x.col_offset), reverse=True):
        line, at = lines[node.lineno - 1], node.col_offset
        if names[node] in own and line[at:].startswith(names[node].encode()):
            lines[node.lineno - 1] = line[:at] + b"my_" + line[at:]
    place, added = chooser.choice(places), chooser.choice(offered)
    statement = other[added.lineno - 1][added.col_offset : added.end_col_offset]
    lines.insert(place.lineno - 1, lines[place.lineno - 1][: place.col_offset] + statement)
    return b"\n".join(lines)


def _statements(function: ast.stmt) -> list[ast.stmt]:
    """Lists a function's statements, less docstrings and definitions."""
    return [
        x
        for x in ast.walk(function)
        if isinstance(x, ast.stmt)
        and not isinstance(x, (*_FUNCTIONS, ast.ClassDef))
        and not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))
    ]

"""SVG of a fragment, and of a heat tree: whole, or in the parts that a page sets in its text."""

import re

from dtk.apps.explain import drawing
from dtk.apps.explain.drawing import Block, Node
from dtk.apps.explain.figure import Figure, Sentence
from dtk.trees.spelling import as_written, readable, summary_in


def whole(figure: Figure) -> str:
    blocks = _key(figure)
    for number, sentence in enumerate(figure.sentences, 1):
        if len(figure.sentences) > 1:
            blocks.append(drawing.line(f"Sentence {number}: {_text_of(sentence)}"))
        blocks += drawing.tree(sentence.nodes, sentence.parents)
    return drawing.picture([*blocks, *_joining_root(figure)], figure.caption)


def key(figure: Figure) -> str:
    """The caption, the colour scale and the note on noise."""
    return drawing.picture(_key(figure), figure.caption)


def tree(sentence: Sentence) -> str:
    return drawing.picture(drawing.tree(sentence.nodes, sentence.parents), _text_of(sentence))


def joining_root(figure: Figure) -> str:
    """Empty if the sentences are not joined."""
    blocks = _joining_root(figure)
    return drawing.picture(blocks, "the node that joins the sentences") if blocks else ""


def fragment(brackets: str, *, centred: bool, has_words: bool = True) -> str:
    """The words of a `centred` tree are its inner nodes."""
    nodes, parents = _nodes_in(brackets, centred)
    if not has_words:
        nodes = [node._replace(is_word=False) for node in nodes]
    return drawing.picture(drawing.tree(nodes, parents), readable(brackets, centred=centred))


def _nodes_in(brackets: str, centred: bool) -> tuple[list[Node], list[int]]:
    """A fragment's nodes and their parents. `Tree.parse` would take a stop for a word."""
    if summary := summary_in(brackets):
        root, size = summary
        return [_node(root, centred), _node(f"… {size:,} nodes", False)], [-1, 0]
    nodes: list[Node] = []
    parents, open_nodes = [], [-1]
    for token in re.findall(r"\(?[^ ()]+|\)", brackets):
        if token == ")":
            open_nodes.pop()
            continue
        is_inner = token.startswith("(")
        parents.append(open_nodes[-1])
        if is_inner:
            open_nodes.append(len(nodes))
        nodes.append(_node(token.removeprefix("("), is_word=is_inner == centred))
    return nodes, parents


def _node(label: str, is_word: bool) -> Node:
    shown = as_written(label) if is_word else label
    return Node(shown, is_word, share=0, hover=shown)


def _key(figure: Figure) -> list[Block]:
    blocks = [drawing.line(figure.caption)]
    if figure.peak:
        blocks.append(drawing.legend(figure.peak))
    if figure.note:
        blocks.append(drawing.line(figure.note))
    return blocks


def _joining_root(figure: Figure) -> list[Block]:
    if figure.joining_root is None:
        return []
    title = drawing.line("The node that joins the sentences:")
    return [title, *drawing.tree([figure.joining_root], [-1])]


def _text_of(sentence: Sentence) -> str:
    return " ".join("".join(space + node.label for space, node in sentence.words).split())

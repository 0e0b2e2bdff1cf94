"""A heat tree as SVG: whole, or in the parts that a page sets between its sentences."""

from dtk.explain import drawing
from dtk.explain.drawing import Block
from dtk.explain.figure import Figure, Sentence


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

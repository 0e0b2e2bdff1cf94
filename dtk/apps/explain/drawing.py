"""Trees, lines of text and legends as SVG.

Every label is forced to a width that is worked out here, so labels cannot overlap, whatever fonts
the reader has.
"""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dtk.apps.explain.layout import Strip, strips

ROOM = 1160  # with its margins, a picture fits a page in a window of 1,280 pixels

# Blue through near-white to orange, which stay apart under each common colour blindness.
_AGAINST, _NEUTRAL, _FOR = (33, 102, 172), (246, 246, 246), (191, 84, 0)
_SMALLEST, _LARGEST, _NOTE = 12, 19, 13  # font sizes
_WORD_BONUS = 1
_GAP, _LEVEL, _MARGIN = 6, 46, 8
_LONGEST_LABEL = 760  # pixels at the largest font; hovering shows the rest
_LEGEND_STEPS, _LEGEND_STEP = 21, 12
_FONTS = "ui-monospace,'DejaVu Sans Mono',Menlo,Consolas,monospace"
# XML cannot hold the first kinds at all, and the others would turn the text around them.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


class Node(NamedTuple):
    label: str
    is_word: bool
    share: float  # its place on the colour scale, from -1 to 1
    hover: str


class Block(NamedTuple):
    """SVG elements that fill a rectangle from the origin."""

    elements: str
    width: float
    height: float


def as_text(text: str) -> str:
    """For HTML and SVG, in an element or an attribute."""
    return html.escape(_UNPRINTABLE.sub("\ufffd", text))


def colour(share: float) -> str:
    """`share` is from -1 to 1."""
    end = _FOR if share > 0 else _AGAINST
    mixed = (round(a + (b - a) * abs(share)) for a, b in zip(_NEUTRAL, end, strict=True))
    return "#{:02x}{:02x}{:02x}".format(*mixed)


def ink(share: float) -> str:
    """The colour of text on `colour(share)`."""
    return "#fff" if abs(share) > 0.8 else "#000"


def picture(blocks: Iterable[Block], description: str) -> str:
    """The blocks below each other. On a narrower page it shrinks."""
    groups, widest, top = [], 0.0, float(_MARGIN)
    for block in blocks:
        groups.append(f'<g transform="translate({_MARGIN} {top:.0f})">\n{block.elements}</g>\n')
        widest, top = max(widest, block.width), top + block.height
    width, height = round(widest + 2 * _MARGIN), round(top + _MARGIN)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" style="max-width:100%;height:auto" '
        f'font-family="{_FONTS}" text-anchor="middle" '
        f'role="img" aria-label="{as_text(description)}">\n'
        f'<rect width="{width}" height="{height}" fill="#fff"/>\n{"".join(groups)}</svg>\n'
    )


def line(text: str) -> Block:
    shown = _shortened(text, _NOTE, ROOM)
    width = _width(shown, _NOTE)
    return Block(_text(shown, width / 2, 10, _NOTE) + "\n", width, 24)


def legend(peak: float) -> Block:
    against, towards, y = f"against {-peak:.3g}", f"{peak:+.3g} for", 10
    left = _width(against, _NOTE) + _GAP
    right = left + _LEGEND_STEPS * _LEGEND_STEP + _GAP
    steps = "".join(
        f'<rect x="{left + i * _LEGEND_STEP:.0f}" y="{y - 7}" width="{_LEGEND_STEP}" height="14" '
        f'fill="{colour(2 * i / (_LEGEND_STEPS - 1) - 1)}"/>'
        for i in range(_LEGEND_STEPS)
    )
    texts = _text(against, (left - _GAP) / 2, y, _NOTE)
    texts += _text(towards, right + _width(towards, _NOTE) / 2, y, _NOTE)
    return Block(f'<g class="legend">{steps}{texts}</g>\n', right + _width(towards, _NOTE), 24)


def tree(nodes: Sequence[Node], parents: Sequence[int]) -> list[Block]:
    """A block for each strip. The nodes are in preorder, and the root's parent is -1."""
    boxes = list(map(_Box.of, nodes))
    widths = [box.width + _GAP for box in boxes]
    return [_draw_strip(strip, boxes) for strip in strips(parents, widths, ROOM)]


class _Box(NamedTuple):
    node: Node
    shown: str
    font: float
    width: float

    @classmethod
    def of(cls, node: Node) -> "_Box":
        font = _SMALLEST + (_LARGEST - _SMALLEST) * abs(node.share) + _WORD_BONUS * node.is_word
        shown = _shortened(node.label, _LARGEST, _LONGEST_LABEL)
        return cls(node, shown, round(font, 1), _width(shown, font) + font * 0.7)

    @property
    def half_height(self) -> float:
        return self.font * 0.75


def _draw_strip(strip: Strip, boxes: Sequence[_Box]) -> Block:
    placed = [boxes[node] for node in strip.nodes]
    xs, ys = strip.centres, [_LEVEL / 2 + depth * _LEVEL for depth in strip.depths]

    def edges(children: range) -> str:
        return "".join(
            f"M{xs[up]:.1f} {ys[up] + placed[up].half_height:.1f}"
            f"L{xs[child]:.1f} {ys[child] - placed[child].half_height:.1f}"
            for child in children
            if (up := strip.parents[child]) >= 0
        )

    elements = [f'<path d="{edges(range(strip.repeated, len(xs)))}" stroke="#888" fill="none"/>']
    if dashed := edges(range(strip.repeated)):
        elements.append(f'<path d="{dashed}" stroke="#888" fill="none" stroke-dasharray="3 3"/>')
    for index, (box, x, y) in enumerate(zip(placed, xs, ys, strict=True)):
        elements.append(_draw_box(box, x, y, is_repeated=index < strip.repeated))
    return Block("\n".join(elements) + "\n", strip.width, max(ys) + _LEVEL / 2 + _GAP)


def _draw_box(box: _Box, x: float, y: float, *, is_repeated: bool) -> str:
    """A word is bold, in a square box. A tag's box is round, and a repeated node's is dashed."""
    node = box.node
    kind, hover, fill, text_colour = "node", node.hover, colour(node.share), ink(node.share)
    outline = 'stroke="#555"' if node.is_word else 'rx="9" stroke="#bbb"'
    if is_repeated:
        kind, hover, fill, text_colour = "repeated", f"{hover} (continued)", "#fff", "#666"
        outline += ' stroke-dasharray="3 3"'
    weight = ' font-weight="bold"' if node.is_word else ""
    return (
        f'<g class="{kind}"{weight}><title>{as_text(hover)}</title>'
        f'<rect x="{x - box.width / 2:.1f}" y="{y - box.half_height:.1f}" width="{box.width:.1f}" '
        f'height="{2 * box.half_height:.1f}" fill="{fill}" {outline}/>'
        f"{_text(box.shown, x, y, box.font, text_colour)}</g>"
    )


def _ems(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 1 if unicodedata.east_asian_width(character) in "WF" else 0.6


def _width(text: str, font: float) -> float:
    return font * max(0.6, sum(map(_ems, text)))


def _shortened(text: str, font: float, room: float) -> str:
    for end, character in enumerate(text):
        if (room := room - font * _ems(character)) < 0:
            return text[: end - 1] + "…"
    return text


def _text(text: str, x: float, y: float, font: float, fill: str = "#000") -> str:
    return (
        f'<text x="{x:.1f}" y="{y + font * 0.35:.1f}" font-size="{font}" fill="{fill}" '
        f'textLength="{_width(text, font):.1f}" lengthAdjust="spacingAndGlyphs">'
        f"{as_text(text)}</text>"
    )

"""Draws trees, lines of text and legends as SVG.

Every label is forced to a width that is worked out here, so labels cannot overlap, whatever fonts
the reader has.
"""

import bisect
import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dtk.base.terminal import printable
from dtk.trees.spelling import as_written, summary_in

ROOM = 1160  # with its margins, a picture fits a page in a window of 1,280 pixels

# Blue through near-white to orange, which stay apart under each common colour blindness.
_AGAINST, _NEUTRAL, _FOR = (33, 102, 172), (246, 246, 246), (191, 84, 0)
_SMALLEST, _LARGEST, _NOTE = 12, 19, 13  # font sizes
_WORD_BONUS = 1
_GAP, _LEVEL, _MARGIN = 6, 46, 8
_LONGEST_LABEL = 760  # pixels at the largest font; hovering shows the rest
_LEAST_FILL = 0.6  # of a strip's leaves; it may end this early, to break between larger phrases
_LEGEND_STEPS, _LEGEND_STEP = 21, 12
_FONTS = "ui-monospace,'DejaVu Sans Mono',Menlo,Consolas,monospace"
# XML cannot hold the first kinds at all, and the others would turn the text around them.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


class Box:
    """A node as it is drawn. `share` is its place on the colour scale, from -1 to 1."""

    def __init__(self, label: str, is_word: bool, share: float, hover: str) -> None:
        self.label, self.is_word, self.share, self.hover = label, is_word, share, hover
        self.shown = _shortened(label, _LARGEST, _LONGEST_LABEL)
        font = _SMALLEST + (_LARGEST - _SMALLEST) * abs(share) + _WORD_BONUS * is_word
        self.font, self.width = round(font, 1), _width(self.shown, font) + font * 0.7
        self.half_height = self.font * 0.75


class Block(NamedTuple):
    """SVG elements that fill a rectangle from the origin."""

    elements: str
    width: float
    height: float


def as_text(text: str) -> str:
    """Escapes text for HTML and SVG, in an element or an attribute."""
    return html.escape(_UNPRINTABLE.sub("\ufffd", text))


def as_source(text: str) -> str:
    """Escapes source code for a `pre` element, in which its line ends and tabs stay."""
    return html.escape(_UNPRINTABLE.sub(lambda x: x[0] if x[0] in "\n\t" else "\ufffd", text))


def as_code(brackets: str) -> str:
    """Shows a fragment in HTML, spelt so that `dtk find` reads it back."""
    return f"<code>{as_text(printable(brackets))}</code>"


def colour(share: float) -> str:
    """Picks the colour of a share from -1 to 1."""
    end = _FOR if share > 0 else _AGAINST
    mixed = (round(a + (b - a) * abs(share)) for a, b in zip(_NEUTRAL, end, strict=True))
    return "#{:02x}{:02x}{:02x}".format(*mixed)


def ink(share: float) -> str:
    """Picks the colour of text on `colour(share)`."""
    return "#fff" if abs(share) > 0.8 else "#000"


def picture(blocks: Iterable[Block], description: str) -> str:
    """Puts the blocks below each other, in an SVG that shrinks to fit a narrower page."""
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


def tree(boxes: Sequence[Box], parents: Sequence[int]) -> list[Block]:
    """Draws a block for each strip of a tree. The boxes are in preorder, and -1 is no parent."""
    widths = [box.width + _GAP for box in boxes]
    return [_draw_strip(strip, boxes) for strip in _strips(parents, widths)]


def fragment(brackets: str, *, centred: bool, has_words: bool = True) -> str:
    """Draws a fragment as a picture. The words of a `centred` tree are its inner nodes."""
    boxes: list[Box] = []
    parents: list[int] = []

    def add(label: str, parent: int, *, is_word: bool) -> None:
        shown = as_written(label) if is_word else label
        boxes.append(Box(shown, is_word and has_words, share=0, hover=shown))
        parents.append(parent)

    if summary := summary_in(brackets):
        add(summary.label, -1, is_word=centred)
        add(f"… {summary.nodes:,} nodes", 0, is_word=False)
    else:
        open_nodes = [-1]  # `Tree.parse` would take a stop for a word
        for token in re.findall(r"\(?[^ ()]+|\)", brackets):
            if token == ")":
                open_nodes.pop()
                continue
            is_inner = token.startswith("(")
            add(token.removeprefix("("), open_nodes[-1], is_word=is_inner == centred)
            if is_inner:
                open_nodes.append(len(boxes) - 1)
    return picture(tree(boxes, parents), brackets)


class Strip(NamedTuple):
    """Some nodes that follow each other in preorder, under their parents from earlier strips."""

    nodes: list[int]
    repeated: int  # how many of the first nodes are from earlier strips; each is above the next
    parents: list[int]  # as positions in `nodes`; -1 for the top
    centres: list[float]
    depths: list[int]
    width: float


def _strips(parents: Sequence[int], widths: Sequence[float]) -> Iterator[Strip]:
    """Wraps a tree over strips that fit the room, as text is wrapped. `widths` include the gaps."""
    count = len(parents)
    depths = _depths(parents)
    # A strip ends after a leaf.
    ends = [node for node in range(1, count) if parents[node] != node - 1] + [count]
    start, first = 0, 0  # the first node and the first of `ends` that are in no strip yet

    def width_until(end: int) -> float:
        return _strip(parents, widths, start, end).width

    while start < count:
        # The leaves alone bound what can fit. A strip has at least one, however wide.
        high, leaves = first, widths[ends[first] - 1]
        while high + 1 < len(ends) and (leaves := leaves + widths[ends[high + 1] - 1]) <= ROOM:
            high += 1
        last = bisect.bisect_right(ends, float(ROOM), first + 1, high + 1, key=width_until) - 1
        if ends[last] < count:
            earliest = first + int(_LEAST_FILL * (last - first + 1))
            last = min(range(earliest, last + 1), key=lambda i: (depths[ends[i]], -i))
        yield _strip(parents, widths, start, ends[last])
        start, first = ends[last], last + 1


def _strip(parents: Sequence[int], widths: Sequence[float], start: int, end: int) -> Strip:
    repeated = sorted({parent for parent in parents[start:end] if 0 <= parent < start})
    nodes = [*repeated, *range(start, end)]
    position = {node: index for index, node in enumerate(nodes)} | {-1: -1}
    above = [*range(-1, len(repeated) - 1), *(position[parent] for parent in parents[start:end])]
    centres, width = _centres(above, [widths[node] for node in nodes])
    return Strip(nodes, len(repeated), above, centres, _depths(above), width)


def _depths(parents: Sequence[int]) -> list[int]:
    depths: list[int] = []
    for parent in parents:
        depths.append(0 if parent < 0 else depths[parent] + 1)
    return depths


def _centres(parents: Sequence[int], widths: Sequence[float]) -> tuple[list[float], float]:
    """Gives each node's x, and the width of all. Each subtree has a range of x to itself."""
    count = len(parents)
    below = [0.0] * (count + 1)  # the ranges of a node's children together; the last is for the top
    ranges = [0.0] * count
    for node in reversed(range(count)):
        ranges[node] = max(widths[node], below[node])
        below[parents[node]] += ranges[node]
    starts, free = [0.0] * count, [0.0] * (count + 1)
    for node, parent in enumerate(parents):
        starts[node] = free[parent]
        free[parent] += ranges[node]
        free[node] = starts[node] + (ranges[node] - below[node]) / 2
    centres = [0.0] * count
    outer: dict[int, tuple[float, float]] = {}  # the centres of a node's first and last child
    for node in reversed(range(count)):
        low, high, half = starts[node], starts[node] + ranges[node], widths[node] / 2
        centre = min(max(sum(outer.get(node, (low, high))) / 2, low + half), high - half)
        centres[node] = centre
        outer[parents[node]] = centre, outer.get(parents[node], (0, centre))[1]
    return centres, below[-1]


def _draw_strip(strip: Strip, boxes: Sequence[Box]) -> Block:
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


def _draw_box(box: Box, x: float, y: float, *, is_repeated: bool) -> str:
    """Draws a word bold in a square box, a tag in a round one, and a repeated node dashed."""
    kind, hover, fill, text_colour = "node", box.hover, colour(box.share), ink(box.share)
    outline = 'stroke="#555"' if box.is_word else 'rx="9" stroke="#bbb"'
    if is_repeated:
        kind, hover, fill, text_colour = "repeated", f"{hover} (continued)", "#fff", "#666"
        outline += ' stroke-dasharray="3 3"'
    weight = ' font-weight="bold"' if box.is_word else ""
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

"""Lays out a heat tree, sentence by sentence, as a picture or as HTML."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from dtk.apps.explain import drawing
from dtk.apps.explain.drawing import Block, Box, as_code, as_source, as_text, colour, ink
from dtk.apps.explain.fragments import CLEAR, Listed, Shape, is_clear
from dtk.apps.explain.shares import Shares
from dtk.apps.quoting import Quote
from dtk.base.arrays import Floats
from dtk.trees.spelling import as_written, spans_in
from dtk.trees.tree import unescape

FOOT = "</body></html>\n"
_INTRODUCTION = (
    "Colour and size show the summed scores of the fragments that contain a word or a node. "
    "Hover for values. A wide tree goes on in another strip, under dashed copies of earlier nodes."
)
_TEXT_STYLE = "font:17px/1.7 system-ui,sans-serif;overflow-wrap:anywhere;margin:.5em 8px"
_SOURCE_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;tab-size:4;line-height:1.5;margin:8px"
_SENTENCE_STYLE = "border-top:1px solid #e4e4e4;margin-top:.8em"
_JOINING_LABEL = "S"
_WRAPPERS = {"root", "top", "s1"}  # what parsers put above each sentence
_FINAL_MARK = re.compile("[.!?…。\uff01\uff1f]+")
_CLOSING_MARK = re.compile("[])}'\"\u2019\u201d»]+")


def head(title: str, introduction: str, style: str = "") -> str:
    """Starts a page that has no scripts and needs no other file."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>body{{font:15px system-ui,sans-serif;margin:1em 2em;color:#111;background:#fff}}
h2{{font-size:1.1em;border-top:2px solid #999;padding-top:1em;overflow-wrap:anywhere}}
.node:hover rect{{stroke:#000}}{style}</style>
</head><body><h1>{title}</h1>
<p>{introduction}</p>
"""


def page(sections: Iterable[str]) -> Iterator[str]:
    """Yields a page of heat trees, from each one's `Figure.html`."""
    yield head("Heat trees", _INTRODUCTION)
    for row, section in enumerate(sections):
        yield f"<h2>Row {row}</h2>\n{section}"
    yield FOOT


class Figure:
    """Shows one heat tree. Its words are spelt and spaced as in `text`, if that has them.

    A program's `source` stands in place of running text. It has a span for each leaf, or none.
    """

    def __init__(
        self, shares: Shares, scores: Floats, text: str | None, caption: str, source: Quote | None
    ) -> None:
        self._source = source
        self._shape, self._caption, noise = shares.shape, caption, shares.noise()
        words = shares.forest.words()[0].tolist()  # in the sentence's order, not always preorder
        roots = _sentence_roots(self._shape, words, bool(shares.forest.centred_rows()))
        in_order = [node for some in _by_sentence(words, roots).values() for node in some]
        self._written = _written(in_order, self._shape.labels, text)
        if source:  # a backtick is no quotation mark there
            self._written = {node: (" ", unescape(self._shape.labels[node])) for node in in_order}
        self._sentences = _by_sentence(self._written, roots)

        values = scores.tolist()
        deviations = [0.0] * len(values) if noise is None else noise.tolist()
        clear = list(map(is_clear, values, deviations))
        peak = max(map(abs, itertools.compress(values, clear)), default=0.0)
        self._boxes = []
        for node, (score, deviation) in enumerate(zip(values, deviations, strict=True)):
            is_word = node in self._written
            label = self._written[node][1] if is_word else self._shape.labels[node]
            hover = f"{label}: {score:+.4g}" + ("" if noise is None else f" ± {deviation:.2g}")
            share = score / peak if peak and clear[node] else 0.0
            self._boxes.append(Box(label, is_word, share, hover))

        self._key = [drawing.line(caption), *([drawing.legend(peak)] if peak else [])]
        if noise is not None and values:
            note = (
                f"Neutral: {clear.count(False):,} of {len(values):,} scores, too small to tell "
                f"from the encoding's noise (under {CLEAR} standard deviations)."
            )
            self._key.append(drawing.line(note))

    def svg(self) -> str:
        """Draws the key and all sentences as one picture."""
        blocks = list(self._key)
        for number, (root, words) in enumerate(self._sentences.items(), 1):
            if len(self._sentences) > 1:
                blocks.append(drawing.line(f"Sentence {number}: {self._plain_text(words)}"))
            blocks += self._tree(root)
        return drawing.picture([*blocks, *self._joining_root()], self._caption)

    def html(self, fragments: Sequence[Listed]) -> str:
        """Makes a page's section. It has its own styles, so that it also stands in a notebook."""
        every = itertools.chain.from_iterable(self._sentences.values())
        parts = [self._listing(self._source, every) if self._source else self._running_text(every)]
        if len(self._sentences) < 2:
            parts += [self.svg(), _table(fragments)]
        else:
            parts += [drawing.picture(self._key, self._caption), _table(fragments)]
            for number, (root, words) in enumerate(self._sentences.items(), 1):
                text = self._running_text(words, f'<span style="color:#666">{number}.</span> ')
                tree = drawing.picture(self._tree(root), self._plain_text(words))
                parts.append(f'<div style="{_SENTENCE_STYLE}">{text}{tree}</div>\n')
            if blocks := self._joining_root():
                parts.append(drawing.picture(blocks, "the node that joins the sentences"))
        return f'<div style="color:#111;background:#fff">{"".join(parts)}</div>\n'

    def _tree(self, root: int) -> list[Block]:
        end = root + self._shape.sizes[root]
        parents = [-1, *(parent - root for parent in self._shape.parents[root + 1 : end])]
        return drawing.tree(self._boxes[root:end], parents)

    def _joining_root(self) -> list[Block]:
        if not self._sentences or 0 in self._sentences:
            return []
        title = drawing.line("The node that joins the sentences:")
        return [title, *drawing.tree(self._boxes[:1], [-1])]

    def _plain_text(self, words: Iterable[int]) -> str:
        return " ".join("".join("".join(self._written[node]) for node in words).split())

    def _running_text(self, words: Iterable[int], prefix: str = "") -> str:
        parts: list[str] = []
        for node in words:
            space, word = self._written[node]
            if parts and space:
                parts.append("<br>\n" if "\n" in space else " ")
            parts.append(self._coloured(node, as_text(word)))
        return f'<p class="text" dir="auto" style="{_TEXT_STYLE}">{prefix}{"".join(parts)}</p>\n'

    def _listing(self, source: Quote, words: Iterable[int]) -> str:
        text, parts, position = source.sentence, list[str](), 0
        for node, (start, end) in zip(words, source.spans, strict=False):
            if start < end:
                word = self._coloured(node, as_source(text[start:end]))
                parts += as_source(text[position:start]), word
                position = end
        parts.append(as_source(text[position:]))
        return f'<pre class="text" style="{_SOURCE_STYLE}">\n{"".join(parts)}</pre>\n'

    def _coloured(self, node: int, escaped: str) -> str:
        box = self._boxes[node]
        style = f"background:{colour(box.share)};color:{ink(box.share)};border-radius:3px"
        coloured = f' style="{style}"' if box.share else ""
        return f'<span title="{as_text(box.hover)}"{coloured}>{escaped}</span>'


def _sentence_roots(shape: Shape, words: list[int], centred: bool) -> list[int]:
    """Finds the sentences by shape, as a row does not record that a root was added to join them."""
    labels, below = shape.labels, shape.below
    roots = [node for node, parent in enumerate(shape.parents) if parent < 0]
    if len(roots) != 1 or labels[0] != _JOINING_LABEL or len(parts := below[0]) < 2:
        return roots
    if centred:  # a sentence's own root is a word
        return roots if 0 in words else parts
    if not all(below[part] for part in parts):
        return roots
    if all(labels[part].lower() in _WRAPPERS for part in parts):
        return parts

    def ends_sentence(nodes: list[int]) -> bool:
        last_first = (as_written(labels[node]) for node in reversed(nodes))
        last = next((word for word in last_first if not _CLOSING_MARK.fullmatch(word)), "")
        return bool(_FINAL_MARK.fullmatch(last))

    # A clause has a verb phrase or a tag among its children, and no full stop before its last one.
    is_clause = any(labels[part] == "VP" or not below[below[part][0]] for part in parts)
    ends = map(ends_sentence, list(_by_sentence(words, parts).values())[:-1])
    return parts if not is_clause and all(ends) else roots


def _by_sentence(words: Iterable[int], roots: list[int]) -> dict[int, list[int]]:
    """Groups the words by the root that each lies under, and keeps their order."""
    sentences: dict[int, list[int]] = {root: [] for root in roots}
    for node in words:
        sentences[roots[bisect.bisect_right(roots, node) - 1]].append(node)
    return sentences


def _written(words: list[int], labels: list[str], text: str | None) -> dict[int, tuple[str, str]]:
    """Gives each word's node the space before it and its spelling, in the order of reading."""
    spans = spans_in(text, [labels[node] for node in words]) if isinstance(text, str) else None
    if text is None or spans is None:
        return {node: (" ", as_written(labels[node])) for node in words}
    written, position = {}, 0
    for (start, end), node in sorted(zip(spans, words, strict=True), key=lambda pair: pair[0]):
        written[node] = text[position:start], text[start:end]
        position = end
    return written


def remarks(listed: Listed) -> str:
    """Words what follows a fragment in a list: its places, and whether it is mere noise."""
    places = [f"{listed.places:,} places"] if listed.places > 1 else []
    noise = [] if is_clear(listed.fragment.score, listed.noise) else ["within the noise"]
    return ", ".join(places + noise)


def _table(found: Sequence[Listed]) -> str:
    if not found:
        return ""
    peak = max(abs(listed.fragment.score) for listed in found) or 1
    rows = []
    for listed in found:
        brackets, score, _ = listed.fragment
        share = score / peak if is_clear(score, listed.noise) else 0
        rows.append(
            f'<tr><td style="min-width:14px;background:{colour(share)}"></td>'
            f'<td style="padding:2px 8px;text-align:right">{score:+.3g}</td>'
            '<td style="padding:2px 8px;text-align:left;overflow-wrap:anywhere">'
            f'{as_code(brackets)} <small style="color:#666">{remarks(listed)}</small>'
            "</td></tr>\n"
        )
    heading = '<caption style="text-align:left;white-space:nowrap">Top fragments</caption>'
    return f'<table style="margin:8px">{heading}{"".join(rows)}</table>\n'

"""What pictures and pages show of one heat tree."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.apps.explain.drawing import Node
from dtk.apps.explain.fragments import Listed, children, parents_of
from dtk.apps.explain.noise import CLEAR, is_clear
from dtk.apps.explain.sentences import sentence_roots
from dtk.base import core
from dtk.trees.spelling import as_written, readable, spans_in


class Word(NamedTuple):
    space: str  # before it
    node: Node


class Sentence(NamedTuple):
    words: list[Word]  # in the order of reading
    nodes: Sequence[Node]  # in preorder
    parents: list[int]  # among those nodes; -1 for the root


class Figure(NamedTuple):
    caption: str
    peak: float  # the size of the score at the ends of the colour scale
    note: str  # on the noise; empty if there is none
    joining_root: Node | None
    sentences: list[Sentence]
    fragments: list[Listed]  # with their words as written


def make_figure(
    forest: core.Forest,
    *,
    labels: Sequence[str],
    scores: NDArray[np.float64],
    noise: NDArray[np.float64] | None,
    text: str | None,
    caption: str,
    fragments: Sequence[Listed],
) -> Figure:
    sizes, centred = forest.nodes(0)[1], bool(forest.centred_rows())
    below = children(sizes)
    parents = parents_of(below)
    word_nodes: list[int] = forest.words()[0].tolist()
    roots = sentence_roots(labels, below, parents, set(word_nodes), centred=centred)

    def sentence_of(node: int) -> int:
        return bisect.bisect_right(roots, node) - 1

    written = _written(sorted(word_nodes, key=sentence_of), labels, text)
    values, deviations = scores.tolist(), [0.0] * len(labels) if noise is None else noise.tolist()
    clear = list(map(is_clear, values, deviations))
    peak = max(map(abs, itertools.compress(values, clear)), default=0.0)
    nodes = []
    for node, (score, deviation) in enumerate(zip(values, deviations, strict=True)):
        label = written[node][1] if node in written else labels[node]
        hover = f"{label}: {score:+.4g}" + ("" if noise is None else f" ± {deviation:.2g}")
        share = score / peak if peak and clear[node] else 0.0
        nodes.append(Node(label, node in written, share, hover))

    sentences = []
    for root in roots:
        end = root + sizes[root]
        local_parents = [-1, *(parent - root for parent in parents[root + 1 : end])]
        sentences.append(Sentence([], nodes[root:end], local_parents))
    for node, (space, _) in written.items():
        sentences[sentence_of(node)].words.append(Word(space, nodes[node]))
    return Figure(
        caption=caption,
        peak=peak,
        note="" if noise is None or not nodes else _note(clear.count(False), len(nodes)),
        joining_root=nodes[0] if roots and roots[0] > 0 else None,
        sentences=sentences,
        fragments=[_readable(listed, centred) for listed in fragments],
    )


def _written(
    words: list[int], labels: Sequence[str], text: str | None
) -> dict[int, tuple[str, str]]:
    """For each word's node, in the order of reading: the space before it, and its spelling."""
    spans = spans_in(text, [labels[node] for node in words]) if isinstance(text, str) else None
    if text is None or spans is None:
        return {node: (" ", as_written(labels[node])) for node in words}
    written, position = {}, 0
    for (start, end), node in sorted(zip(spans, words, strict=True)):
        written[node] = text[position:start], text[start:end]
        position = end
    return written


def _note(neutral: int, nodes: int) -> str:
    return (
        f"Neutral: {neutral:,} of {nodes:,} scores, too small to tell from the encoding's noise "
        f"(under {CLEAR} standard deviations)."
    )


def _readable(listed: Listed, centred: bool) -> Listed:
    brackets = readable(listed.fragment.brackets, centred=centred)
    return listed._replace(fragment=listed.fragment._replace(brackets=brackets))

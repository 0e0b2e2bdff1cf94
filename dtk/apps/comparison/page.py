"""A comparison as HTML. The section has styles of its own, so that it also stands in a notebook."""

from collections.abc import Iterator, Sequence

import numpy as np

from dtk.apps.comparison import summary
from dtk.apps.comparison.findings import Construction, Example, Findings
from dtk.apps.comparison.keyness import THRESHOLD
from dtk.apps.comparison.means import CONFIDENCE
from dtk.apps.comparison.plot import diversity_plot
from dtk.apps.explain import pages, pictures
from dtk.apps.explain.drawing import as_text, colour
from dtk.apps.quoting import place_of
from dtk.base.errors import count
from dtk.trees.spelling import readable

_CONTEXT, _LONGEST_SPAN = 100, 300  # characters of an example
_MOST_WITH_INTERVALS = 8  # corpora; with more, hovering shows the intervals
_DARKEST = 0.6  # on the colour scale, where black text is still easy to read
_STYLE = """<style>
.dtk{color:#111;background:#fff;max-width:1200px}.dtk h3{font-size:1em}
.dtk p,.dtk h3{max-width:56em;overflow-wrap:anywhere}
.dtk .note{background:#fff6df;border-left:4px solid #d9a400;padding:.5em .8em}
.dtk .wide{overflow-x:auto}.dtk table{border-collapse:collapse;margin:.8em 0}
.dtk th,.dtk td{padding:3px 12px;text-align:right;white-space:nowrap;border:1px solid #e4e4e4}
.dtk th:first-child{text-align:left}.dtk .matrix td,.dtk .matrix thead th{text-align:center}
.dtk small{color:#555}.dtk .matrix small{color:#222}.dtk mark{background:#fde3c8}
.dtk .construction{display:flex;flex-wrap:wrap;gap:0 20px;border-top:1px solid #ddd;padding:6px 0}
.dtk .tree{flex:0 1 auto;min-width:280px;max-width:100%;text-align:center}
.dtk .facts{flex:1 1 420px;min-width:0;overflow-wrap:anywhere}
.dtk .facts p,.dtk ul{margin:.4em 0}.dtk summary{cursor:pointer;color:#555;margin:.4em 0}
</style>
"""
_DIVERSITY = (
    "Diversity is 1 minus the mean similarity of two different sentences of a corpus. The "
    f"{CONFIDENCE}% intervals resample its documents, or its sentences if it has no documents."
)
_SIMILARITY = (
    "The mean similarity of a sentence from one corpus and a sentence from the other, from 0 to 1. "
    "Read each value beside the diagonal: a varied corpus has a low similarity even to itself."
)
_CONSTRUCTIONS = (
    "The fragments that one corpus has more often than the others together, ranked by keyness "
    f"(log-likelihood). They pass the threshold of p ≤ {THRESHOLD}, which allows for bursts within "
    "documents and for the number of fragments tried."
)


def whole(found: Findings) -> str:
    introduction = as_text(summary.described_settings(found.settings))
    return pages.head("Corpora compared by syntax", introduction) + section(found) + pages.FOOT


def section(found: Findings) -> str:
    parts = [f'<p class="note">{as_text(note)}</p>' for note in found.notes]
    parts += ["<h2>Diversity</h2>", f"<p>{_DIVERSITY}</p>", diversity_plot(found)]
    parts.append(_table(summary.corpus_table(found)))
    if len(found.names) > 1:
        parts += ["<h2>Similarity</h2>", f"<p>{_SIMILARITY}</p>", _matrix(found)]
        if found.settings["top"]:
            parts += ["<h2>Constructions</h2>", f"<p>{_CONSTRUCTIONS}</p>"]
            parts += (part for name in found.names for part in _marks(found, name))
    return _STYLE + '<div class="dtk">\n' + "\n".join(parts) + "\n</div>\n"


def _heads(texts: Sequence[str]) -> str:
    return "".join(f"<th><bdi>{as_text(text)}</bdi></th>" for text in texts)


def _table(rows: Sequence[Sequence[str]]) -> str:
    body = "".join(
        f"<tr>{_heads([name])}{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>\n"
        for name, *cells in rows[1:]
    )
    return (
        f'<div class="wide"><table><thead><tr>{_heads(rows[0])}</tr></thead>\n{body}</table></div>'
    )


def _matrix(found: Findings) -> str:
    low, spread = found.similarity.min(), np.ptp(found.similarity) or 1

    def cell(value: float, ends: Sequence[float]) -> str:
        shade, interval = colour(_DARKEST * (value - low) / spread), summary.interval(ends)
        below = f"<br><small>{interval}</small>" if len(found.names) <= _MOST_WITH_INTERVALS else ""
        return f'<td style="background:{shade}" title="{interval}">{value:.3f}{below}</td>'

    rows = zip(found.names, found.similarity, found.similarity_interval, strict=True)
    body = "".join(
        f"<tr>{_heads([name])}{''.join(map(cell, values, ends))}</tr>\n"
        for name, values, ends in rows
    )
    header = f"<thead><tr>{_heads(['', *found.names])}</tr></thead>"
    return f'<div class="wide"><table class="matrix">{header}\n{body}</table></div>'


def _marks(found: Findings, name: str) -> Iterator[str]:
    listed = found.constructions[name]
    passing = [_construction(found, name, x) for x in listed if x.significant]
    others = [_construction(found, name, x) for x in listed if not x.significant]
    yield f"<h3>What marks <bdi>{as_text(name)}</bdi></h3>"
    yield from passing or ["<p>No construction marks it beyond chance.</p>"]
    if others:
        title = f"{count(len(others), 'construction')} below the threshold, which could be chance"
        yield f"<details><summary>{title}</summary>{''.join(others)}</details>"


def _construction(found: Findings, name: str, listed: Construction) -> str:
    centred, has_words = summary.is_centred(found), not found.settings["drop_words"]
    tree = pictures.fragment(listed.brackets, centred=centred, has_words=has_words)
    spread = f" in {count(listed.sentences, 'sentence')}"
    if listed.documents:
        spread += f" and {listed.documents:,} of {found.corpora[name].documents:,} documents"
    p_value = "p &lt; 0.0001" if listed.p_value < 1e-4 else f"p = {listed.p_value:.2g}"
    facts = (
        f"<p><b>{listed.rate:.2f}</b> in 1,000 words, against <b>{listed.other_rate:.2f}</b> "
        f"elsewhere. Keyness {listed.keyness:,.1f}, {p_value}.<br>"
        f"<small>{count(listed.occurrences, 'time')}{spread}; "
        f"{count(listed.other_occurrences, 'time')} elsewhere.</small></p>"
        f"<ul>{''.join(map(_example, listed.examples))}</ul>"
    )
    if listed.near_copies:
        texts = (as_text(readable(copy, centred=centred)) for copy in listed.near_copies)
        items = "".join(f"<li><code>{text}</code></li>" for text in texts)
        facts += f"<details><summary>near-copies</summary><ul>{items}</ul></details>"
    sides = f'<div class="tree">{tree}</div><div class="facts">{facts}</div>'
    return f'<div class="construction">{sides}</div>\n'


def _example(example: Example) -> str:
    """A long one is cut to the construction and its context."""
    text, (start, end) = example.sentence, example.span or (0, 0)
    end = min(end, start + _LONGEST_SPAN)
    first, last = max(start - _CONTEXT, 0), end + (_CONTEXT if example.span else _LONGEST_SPAN)
    before = ("…" if first else "") + text[first:start]
    after = text[end:last] + ("…" if last < len(text) else "")
    marked = f"<mark>{as_text(text[start:end])}</mark>" if example.span else ""
    place = place_of(example.file, example.line, example.id, example.row)
    return f'<li title="{as_text(place)}"><bdi>{as_text(before)}{marked}{as_text(after)}</bdi></li>'

"""Heat trees as HTML. A section has styles of its own, so that it also stands in a notebook."""

from collections.abc import Iterable, Iterator, Sequence

from dtk.apps.explain import pictures
from dtk.apps.explain.drawing import as_text, colour, ink
from dtk.apps.explain.figure import Figure, Word
from dtk.apps.explain.fragments import Listed
from dtk.apps.explain.noise import is_clear

FOOT = "</body></html>\n"
_INTRODUCTION = (
    "Colour and size show the summed scores of the fragments that contain a word or a node. "
    "Hover for values. A wide tree goes on in another strip, under dashed copies of earlier nodes."
)
_TEXT_STYLE = "font:17px/1.7 system-ui,sans-serif;overflow-wrap:anywhere;margin:.5em 8px"
_SENTENCE_STYLE = "border-top:1px solid #e4e4e4;margin-top:.8em"


def head(title: str, introduction: str, style: str = "") -> str:
    """The start of a page that has no scripts and needs no other file."""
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


def page(figures: Iterable[Figure]) -> Iterator[str]:
    yield head("Heat trees", _INTRODUCTION)
    for row, figure in enumerate(figures):
        yield f"<h2>Row {row}</h2>\n"
        yield section(figure)
    yield FOOT


def section(figure: Figure) -> str:
    parts = [_running_text([word for sentence in figure.sentences for word in sentence.words])]
    if len(figure.sentences) < 2:
        parts += [pictures.whole(figure), _table(figure.fragments)]
    else:
        parts += [pictures.key(figure), _table(figure.fragments)]
        for number, sentence in enumerate(figure.sentences, 1):
            text = _running_text(sentence.words, f'<span style="color:#666">{number}.</span> ')
            parts.append(f'<div style="{_SENTENCE_STYLE}">{text}{pictures.tree(sentence)}</div>\n')
        parts.append(pictures.joining_root(figure))
    return f'<div style="color:#111;background:#fff">{"".join(parts)}</div>\n'


def _running_text(words: Sequence[Word], prefix: str = "") -> str:
    parts: list[str] = []
    for space, node in words:
        if parts and space:
            parts.append("<br>\n" if "\n" in space else " ")
        style = f"background:{colour(node.share)};color:{ink(node.share)};border-radius:3px"
        coloured = f' style="{style}"' if node.share else ""
        parts.append(f'<span title="{as_text(node.hover)}"{coloured}>{as_text(node.label)}</span>')
    return f'<p class="text" dir="auto" style="{_TEXT_STYLE}">{prefix}{"".join(parts)}</p>\n'


def remarks(listed: Listed) -> str:
    """What follows a fragment in a list."""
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
            f'<code>{as_text(brackets)}</code> <small style="color:#666">{remarks(listed)}</small>'
            "</td></tr>\n"
        )
    heading = '<caption style="text-align:left;white-space:nowrap">Top fragments</caption>'
    return f'<table style="margin:8px">{heading}{"".join(rows)}</table>\n'

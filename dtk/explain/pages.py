"""Heat trees as HTML."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dtk.explain.drawing import as_text, colour
from dtk.explain.fragments import Fragment

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Heat trees</title>
<style>body{font:15px system-ui,sans-serif;margin:1em 2em;color:#111;background:#fff}
h2{font-size:1.1em;border-top:1px solid #ccc;padding-top:1em}.node:hover rect{stroke:#000}</style>
</head><body><h1>Heat trees</h1>
<p>A node's colour and size show the summed scores of the fragments that hold it.
Hover for values.</p>
"""


class Figure(NamedTuple):
    """What a page shows of one heat tree."""

    sentence: str
    svg: str
    fragments: Sequence[Fragment]


def section(figure: Figure) -> str:
    """With styles of its own, so that it also stands in a notebook."""
    found = figure.fragments
    peak = max((abs(f.score) for f in found), default=0) or 1
    cell = '<td style="padding:2px 8px;text-align:{}">{}</td>'
    rows = "".join(
        f'<tr><td style="width:14px;background:{colour(f.score / peak)}"></td>'
        f"{cell.format('right', f'{f.score:+.3g}')}"
        f"{cell.format('left', f'<code>{as_text(f.brackets)}</code>')}</tr>"
        for f in found
    )
    heading = '<caption style="text-align:left;white-space:nowrap">Top fragments</caption>'
    table = f"<table>{heading}{rows}</table>" if found else ""
    return f'<div><div style="overflow-x:auto">{figure.svg}</div>{table}</div>\n'


def page(figures: Iterable[Figure]) -> Iterator[str]:
    yield _HEAD
    for row, figure in enumerate(figures):
        yield f'<h2>{row}. <span dir="auto">{as_text(figure.sentence)}</span></h2>\n'
        yield section(figure)
    yield "</body></html>\n"

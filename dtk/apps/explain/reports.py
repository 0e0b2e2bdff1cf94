"""Writes the outputs of `dtk explain`: heat trees, or the features that count most for each class.

The path's suffix names the format, and no path means text on standard output.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dtk.apps.explain import drawing, pages
from dtk.apps.explain.drawing import as_code, as_text, colour, ink
from dtk.apps.explain.heat import Heat
from dtk.apps.quoting import place_of
from dtk.base.errors import count
from dtk.base.terminal import printable
from dtk.storage.text_tables import json_text
from dtk.storage.writing import table_writer, whole_file
from dtk.trees.spelling import ngram_as_written

HEAT_SUFFIXES = (".html", ".svg", ".json", ".csv")
CLASS_SUFFIXES = (".html", ".json", ".csv")
_INTRODUCTION = (
    "A feature's score is how much more it adds to the class's decision value in that class's "
    "training rows than in the others, on average. Beside it stands the number of training rows "
    "that hold it. Words are in bold."
)
_STYLE = """
h3{font-size:1em}.cards{display:flex;flex-wrap:wrap;gap:10px;align-items:stretch}
figure{margin:0;max-width:100%;border:1px solid #ccc;text-align:center}
figcaption{font-size:13px;padding:2px 8px}
figure b,figure code{display:block;padding:8px;overflow-wrap:anywhere}
figure code{max-width:24em;margin:auto;font-size:12px}"""


class Feature(NamedTuple):
    """A feature of a sparse model, with how much it counts for one class."""

    text: str  # a fragment's brackets, or an n-gram's words
    kind: str  # "fragment" or "n-gram"
    score: float  # its mean share of the class's decision value in its rows, less that in others
    rows: int  # the training rows that hold it


def write_heats(heats: Iterable[Heat], path: Path | None, top: int) -> None:
    """Writes the heat trees, each with its `top` fragments."""
    suffix = path.suffix.lower() if path else None
    if suffix == ".csv":
        with table_writer(path, ["row", "node", "label", "parent", "score"]) as add:
            for row, heat in enumerate(heats):
                for node, cells in enumerate(heat.to_dict(0)["nodes"]):
                    add({"row": row, "node": node, **cells})
        return
    with whole_file(path) as file:
        if suffix == ".html":
            file.writelines(pages.page(heat._section(top) for heat in heats))
        elif suffix == ".svg":
            file.writelines(heat.to_svg() for heat in heats)
        elif suffix == ".json":
            lines = (json_text(heat.to_dict(top)) for heat in heats)
            file.write("[\n" + ",\n".join(lines) + "\n]\n")
        else:
            for row, heat in enumerate(heats):
                print(printable(f"{row}: {heat._caption()}"), file=file)
                if heat._source:
                    print(printable(f"{'at':>12}  {place_of(*heat._source.place, row)}"), file=file)
                for listed in heat._listed(top):
                    brackets, score, _ = listed.fragment
                    line = f"{score:+12.3g}  {brackets}  {pages.remarks(listed)}"
                    print(printable(line.rstrip()), file=file)


def write_classes(
    classes: Mapping[str, Sequence[Feature]], path: Path | None, *, centred: bool = False
) -> None:
    """Writes each class's features. A `centred` model's trees have their words at inner nodes."""
    suffix = path.suffix.lower() if path else None
    if suffix == ".csv":
        with table_writer(path, ["class", *Feature._fields]) as add:
            for name, features in classes.items():
                for feature in features:
                    add({"class": name, **feature._asdict()})
        return
    with whole_file(path) as file:
        if suffix == ".json":
            plain = {name: [f._asdict() for f in features] for name, features in classes.items()}
            print(json_text(plain, indent=1), file=file)
        elif suffix == ".html":
            file.writelines(_page(classes, centred))
        else:
            for name, features in classes.items():
                print(printable(f"{name}:"), file=file)
                for text, kind, score, rows in features:
                    shown = text if kind == "fragment" else f'"{ngram_as_written(text)}"'
                    line = f"{score:+12.3g}  {count(rows, 'row'):>12}  {shown}"
                    print(printable(line), file=file)


def _page(classes: Mapping[str, Sequence[Feature]], centred: bool) -> Iterator[str]:
    yield pages.head("What counts for each class", _INTRODUCTION, _STYLE)
    for name, features in classes.items():
        yield f"<h2>Class <bdi>{as_text(name)}</bdi></h2>\n"
        peak = max((abs(feature.score) for feature in features), default=0) or 1
        for kind, heading in (("fragment", "Fragments"), ("n-gram", "Word n-grams")):
            if cards := [_card(x, x.score / peak, centred) for x in features if x.kind == kind]:
                yield f'<h3>{heading}</h3>\n<div class="cards">\n{"".join(cards)}</div>\n'
        if not features:
            yield "<p>No feature speaks for this class.</p>\n"
    yield pages.FOOT


def _card(feature: Feature, share: float, centred: bool) -> str:
    if feature.kind == "fragment":
        body = drawing.fragment(feature.text, centred=centred) + as_code(feature.text)
    else:
        body = f'<b dir="auto">{as_text(ngram_as_written(feature.text))}</b>'
    style = f"background:{colour(share)};color:{ink(share)}"
    caption = f"{feature.score:+.3g}, {count(feature.rows, 'row')}"
    return f'<figure><figcaption style="{style}">{caption}</figcaption>{body}</figure>\n'

"""A comparison as text for a terminal, and as plain values for JSON."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dtk._version import __version__
from dtk.apps.comparison.findings import Construction, Findings
from dtk.apps.comparison.keyness import THRESHOLD
from dtk.apps.comparison.means import CONFIDENCE
from dtk.base.settings import PARTIAL_TREE
from dtk.base.terminal import aligned, one_line
from dtk.trees.spelling import readable

_MOST_PAIRS, _LONGEST_NAME, _LONGEST_LINE = 28, 40, 200


def as_dict(found: Findings) -> dict[str, Any]:
    corpora = [
        {
            "name": name,
            **{key: x for key, x in found.corpora[name]._asdict().items() if key != "rows"},
            "diversity": found.diversity[number],
            "diversity_interval": found.diversity_interval[number],
            "constructions": found.constructions[name],
        }
        for number, name in enumerate(found.names)
    ]
    plain: dict[str, Any] = _plain(
        {
            "dtk_version": __version__,
            "settings": found.settings,
            "confidence": CONFIDENCE / 100,
            "threshold": THRESHOLD,
            "notes": found.notes,
            "names": found.names,
            "similarity": found.similarity,
            "similarity_interval": found.similarity_interval,
            "corpora": corpora,
        }
    )
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def described_settings(settings: dict[str, Any]) -> str:
    parts = [f"Kernel {settings['kernel']}", f"decay {settings['decay']}"]
    parts += [f"gap {settings['gap']}"] if settings["kernel"] == PARTIAL_TREE else []
    parts.append("words dropped" if settings["drop_words"] else "words kept")
    parts += ["sentence length held equal"] if settings["equal_length"] else []
    return ", ".join(parts) + "."


def is_centred(found: Findings) -> bool:
    return found.settings.get("dependencies") == "words"


def figure(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.3f}"


def interval(ends: Sequence[float]) -> str:
    return "n/a" if math.isnan(ends[0]) else f"{ends[0]:.3f} to {ends[1]:.3f}"


def corpus_table(found: Findings) -> list[list[str]]:
    """With its header."""
    rows = [
        ["corpus", "sentences", "documents", "mean length", "diversity", f"{CONFIDENCE}% interval"]
    ]
    for number, (name, corpus) in enumerate(found.corpora.items()):
        documents = f"{corpus.documents:,}" if corpus.documents else "none"
        diversity = figure(found.diversity[number]), interval(found.diversity_interval[number])
        rows.append(
            [name, f"{corpus.sentences:,}", documents, f"{corpus.mean_length:.1f}", *diversity]
        )
    return rows


def as_text(found: Findings) -> str:
    corpora = [[one_line(name, _LONGEST_NAME), *rest] for name, *rest in corpus_table(found)]
    parts = [described_settings(found.settings), aligned(corpora)]
    if len(found.names) > 1:
        parts.append(_pairs(found))
        parts += ("\n".join(_constructions(found, name)) for name in found.names)
    notes = (textwrap.fill(one_line(note), 100, break_on_hyphens=False) for note in found.notes)
    return "\n\n".join(filter(None, [*parts, *notes]))


def _pairs(found: Findings) -> str:
    names = [one_line(name, _LONGEST_NAME) for name in found.names]
    pairs = sorted(
        itertools.combinations_with_replacement(range(len(names)), 2),
        key=lambda x: -found.similarity[x],
    )
    title = (
        "pair" if len(pairs) <= _MOST_PAIRS else f"the top {_MOST_PAIRS} of {len(pairs):,} pairs"
    )
    rows = [
        [
            f"{names[a]}, {'itself' if a == b else names[b]}",
            figure(found.similarity[a, b]),
            interval(found.similarity_interval[a, b]),
        ]
        for a, b in pairs[:_MOST_PAIRS]
    ]
    return aligned([[title, "similarity", f"{CONFIDENCE}% interval"], *rows])


def _constructions(found: Findings, name: str) -> Iterator[str]:
    shown, passing = (
        one_line(name, _LONGEST_NAME),
        [x for x in found.constructions[name] if x.significant],
    )
    if not passing:
        if found.settings["top"]:
            yield f"No construction marks {shown} beyond chance."
        return
    yield f"What marks {shown} (rates in 1,000 words)"
    header, *lines = aligned([["", "keyness", "rate", "elsewhere"], *map(_numbers, passing)]).split(
        "\n"
    )
    yield header
    for line, construction in zip(lines, passing, strict=True):
        brackets = readable(construction.brackets, centred=is_centred(found))
        yield f"{line}  {one_line(brackets, _LONGEST_LINE)}"


def _numbers(construction: Construction) -> list[str]:
    rates = construction.rate, construction.other_rate
    return ["", f"{construction.keyness:,.0f}", *(f"{rate:.2f}" for rate in rates)]

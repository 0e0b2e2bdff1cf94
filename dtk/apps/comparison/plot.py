"""Each corpus's diversity with its interval, as SVG."""

import math

import numpy as np

from dtk.apps.comparison.findings import Findings
from dtk.apps.comparison.summary import figure, interval
from dtk.apps.explain import drawing
from dtk.apps.explain.drawing import Block
from dtk.base.terminal import one_line

_AXIS, _ROW, _GAP = 520, 24, 16  # pixels
_LONGEST_NAME, _MOST_TICKS, _NARROWEST = 40, 7, 0.005


def diversity_plot(found: Findings) -> str:
    """From the most diverse. Empty if no corpus has two trees."""
    order = [x for x in np.argsort(-found.diversity) if not math.isnan(found.diversity[x])]
    if not order:
        return ""
    ticks, decimals = _ticks([*found.diversity[order], *found.diversity_interval[order].flat])
    names = [drawing.line(one_line(found.names[x], _LONGEST_NAME)) for x in order]
    left, bottom = max(name.width for name in names) + _GAP, _ROW * len(order)

    def x_of(value: float) -> float:
        return left + _AXIS * (value - ticks[0]) / (ticks[-1] - ticks[0])

    elements = []
    for tick in ticks:
        label = drawing.line(f"{tick:.{decimals}f}")
        elements.append(f'<path d="M{x_of(tick):.1f} 0V{bottom}" stroke="#ddd"/>')
        elements.append(_at(label, x_of(tick) - label.width / 2, bottom + 2))
    for row, (corpus, name) in enumerate(zip(order, names, strict=True)):
        value, ends, y = found.diversity[corpus], found.diversity_interval[corpus], _ROW * row + 10
        colour, hover = drawing.colour(-1), f"{figure(value)} ({interval(ends)})"
        low, high = np.nan_to_num(ends, nan=value)
        elements += [
            _at(name, left - _GAP - name.width, _ROW * row),
            f'<path d="M{x_of(low):.1f} {y}H{x_of(high):.1f}" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{x_of(value):.1f}" cy="{y}" r="5" fill="{colour}">'
            f"<title>{hover}</title></circle>",
        ]
    title = drawing.line("diversity: the higher, the more varied the syntax")
    elements.append(_at(title, left + (_AXIS - title.width) / 2, bottom + _ROW))
    block = Block("\n".join(elements), left + _AXIS + 2 * _GAP, bottom + 2 * _ROW)
    return drawing.picture([block], "Each corpus's diversity, with its interval")


def _at(block: Block, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y})">{block.elements}</g>'


def _ticks(values: list[float]) -> tuple[list[float], int]:
    """Round numbers that span the values, and how many decimals they need."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    least = max(high - low, _NARROWEST) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    last = max(math.ceil(high / step - 1e-9), 1)
    first = min(math.floor(low / step + 1e-9), last - 1)
    return [step * i for i in range(first, last + 1)], -math.floor(math.log10(step) + 1e-9)

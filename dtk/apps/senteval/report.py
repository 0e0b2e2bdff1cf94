"""A sweep's records as a table, and as a plot of accuracy against dim."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dtk.base.errors import import_extra
from dtk.base.files import replacing

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
Record = Mapping[str, Any]


def accuracies(records: Iterable[Record]) -> dict[tuple[str, int], dict[str, list[float]]]:
    """By encoder and dim, then by task."""
    rows: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        rows[record["encoder"], record["dim"]][record["task"]].append(record["accuracy"])
    return rows


def mean_and_deviation(values: Sequence[float]) -> str:
    deviation = f" ({statistics.stdev(values):.1f})" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{deviation}"


def table(records: Sequence[Record]) -> str:
    tasks = list(dict.fromkeys(record["task"] for record in records))
    lines = [["encoder", "dim", *tasks]]
    for (encoder, dim), row in accuracies(records).items():
        lines.append([encoder, str(dim), *(mean_and_deviation(row[task]) for task in tasks)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def plot(records: Sequence[Record], path: Path) -> None:
    """A panel a task and a line an encoder, with bars of one deviation."""
    rows, tasks = accuracies(records), list(dict.fromkeys(record["task"] for record in records))
    encoders, columns = list(dict.fromkeys(name for name, _ in rows)), min(4, len(tasks))
    lines = math.ceil(len(tasks) / columns)
    figure = import_extra("matplotlib.figure", "plot").Figure(
        (3.2 * columns + 2, 3 * lines), layout="constrained"
    )
    for number, task in enumerate(tasks, 1):
        axes = figure.add_subplot(lines, columns, number)
        for index, encoder in enumerate(encoders):
            dims = sorted(dim for name, dim in rows if name == encoder and rows[name, dim][task])
            values = [rows[encoder, dim][task] for dim in dims]
            means = list(map(statistics.mean, values))
            spreads = [statistics.stdev(x) if len(x) > 1 else 0 for x in values]
            style = {
                "color": f"C{index % 10}",
                "marker": "osD^v<>PX*h"[index % 11],
                "markersize": 4,
            }
            label = encoder if number == 1 else None
            axes.errorbar(dims, means, spreads, label=label, capsize=2, linewidth=1.2, **style)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
        axes.set_title(task, parse_math=False)
        axes.set(xlabel="dim", ylabel="accuracy (%)" if (number - 1) % columns == 0 else "")
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)

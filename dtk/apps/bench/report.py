"""Lays out a benchmark's record as a table, with what was timed above and below it."""

import textwrap
from collections.abc import Iterator
from typing import Any

from dtk.base.errors import count
from dtk.base.terminal import aligned, one_line

_WIDTH = 100
_NAMES_SHOWN = 3


def summary(record: dict[str, Any]) -> str:
    notes = (textwrap.fill(note, _WIDTH) for note in _notes(record))
    return "\n".join([*_heading(record), "", _table(record["results"]), "", *notes])


def _heading(record: dict[str, Any]) -> Iterator[str]:
    given, machine = record["input"], record["machine"]
    names = ", ".join(map(one_line, given["names"][:_NAMES_SHOWN]))
    if (more := len(given["names"]) - _NAMES_SHOWN) > 0:
        names += f" and {more:,} more"
    part = "" if given["is_whole"] else "timed only in part, on its first "
    size = given["nodes"] / given["trees"]
    yield f"{names}: {part}{count(given['trees'], 'tree')}; {size:,.0f} nodes a tree"
    yield ", ".join(f"{name} {value}" for name, value in record["settings"].items())
    cores = count(machine["cores"], "core")
    yield f"{machine['processor']}, {cores}, {machine['instruction_set']}, {machine['system']}"
    versions = "dtk {dtk} (compiler {compiler}), Python {python}, NumPy {numpy}, SciPy {scipy}"
    yield versions.format(**machine)


def _table(results: list[dict[str, Any]]) -> str:
    ratios = [f"× {name}" for name in (*results[0]["times"], "1 thread")]
    rows = [["", "dim", "threads", "trees", "trees/s", *ratios, "RMS error", "worst"]]
    for result in results:
        rate, error = result["trees_per_second"], result["error"]
        scaling = result["times_one_thread"] if result["threads"] > 1 else None
        rows.append(
            [
                result["name"],
                str(result["dim"] or ""),
                str(result["threads"]),
                f"{result['trees']:,}" if rate else "",
                _figure(rate) or "too slow",
                *map(_figure, [*result["times"].values(), scaling]),
                *(f"{error[kind]:.5f}" if error else "" for kind in ("rms", "worst")),
            ]
        )
    return "\n".join(map(str.rstrip, aligned(rows).split("\n")))


def _figure(value: float | None) -> str:
    """Spells a number with at least three digits."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _notes(record: dict[str, Any]) -> Iterator[str]:
    given, results, sample = record["input"], record["results"], record["error_sample"]
    timed = [result for result in results if result["rounds"]]
    if timed:
        rounds = count(min(len(result["rounds"]) for result in timed), "round")
        run = "reads the trees from the files, and encodes them with empty caches"
        if not given["includes_reading"]:
            run = f"encodes with empty caches. Reading is left out, as {given['why_unread']}"
        yield (
            f"Rates and ratios are medians of {rounds}. Each run of a method {run}. "
            "Nothing is written."
        )
    if any(result["trees"] < given["trees"] for result in timed):
        yield (
            "Where a run has fewer trees, its rate is scaled by their size. Plain NumPy gets a "
            "sample, as strings, and a slow method the first trees."
        )
    if len(timed) < len(results):
        yield "Too slow means that a check or a run did not end in the few seconds that it has."
    if empty := given["trees_without_fragments"]:
        yield f"The rates include {count(empty, 'tree')} with no fragments, such as a failed parse."
    if checked := [result["checked_trees"] for result in timed if result["checked_trees"]]:
        trees = count(min(checked), "tree")
        yield f"Each method first matched the NumPy reference on {trees}, cut short if large."
    if sample:
        size, cut = len(sample["rows"]), sample["cut_trees"]
        yield (
            "Errors are of cosines against the exact normalised kernel, on "
            f"{count(size * (size - 1) // 2, 'pair')} of {size:,} evenly spaced trees."
            + (f" {cut:,} of those had to be cut to {sample['most_nodes']:,} nodes." if cut else "")
        )
    elif given["trees"] - given["trees_without_fragments"] < 2:
        yield "The error of a cosine needs two trees with fragments."
    else:
        yield "The error is missing, as it took too long to find even on a small sample."

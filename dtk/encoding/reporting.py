"""What encoding gives, and the messages for rows that are out of range, empty or unreliable."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dtk.base import core
from dtk.base.errors import RangeError, count, notice
from dtk.base.settings import PARTIAL_TREE
from dtk.trees.forests import name_row, zeros_notice

_NORMALIZING = "normalize=True (--normalize)"
# What each flaw does to a vector, and what helps.
FLAWS = {
    "constant-direction": (
        "which looks like those of unrelated wide or long trees",
        "use any seed but 0, or name no method",
    ),
    "collapsed-norm": (
        "which has lost over half of its squared norm",
        "use a lower decay, sparse vectors or the exact kernel",
    ),
    "repeated-parts": (
        "which has lost over half of its squared norm to like siblings",
        "use a lower gap or decay, another kernel, or the exact kernel",
    ),
}
# Each row that is out of range, and left as zeros, with the base 10 logarithm of its norm.
Failures = list[tuple[int, float]]


class Unreliable(NamedTuple):
    """A row whose vector is a poor estimate of the kernel. See csrc/reliability.hpp."""

    row: int
    flaw: str  # one of FLAWS
    amount: float


class Encoded(NamedTuple):
    """A forest's vectors, and what is wrong with its rows, in their order."""

    vectors: Any  # a dense array, or a CSR one
    failures: Failures
    unreliable: list[Unreliable]


def report(
    forest: core.Forest,
    failures: Failures,
    dtype: str,
    kernel: str,
    normalizing: str = _NORMALIZING,
) -> None:
    """Raises for the first row that is out of range, and warns of rows with no fragments."""
    if failures:
        row, log10_norm = failures[0]
        raise RangeError(f"{name_row(forest, row)}: {range_cause(log10_norm, dtype, normalizing)}")
    if empty := forest.rows_without_fragments():
        notice(empty_notice(len(empty), name_row(forest, empty[0]), kernel))


def report_findings(forest: core.Forest, encoded: Encoded, dtype: str, kernel: str) -> None:
    """Raises and warns as `report` does, and then warns of unreliable rows."""
    report(forest, encoded.failures, dtype, kernel)
    report_unreliable(forest, encoded.unreliable)


def report_unreliable(forest: core.Forest, rows: Sequence[Unreliable]) -> None:
    if rows:
        notice(unreliable_notice(rows, lambda row: name_row(forest, row)))


def unreliable_notice(rows: Sequence[Unreliable], name: Callable[[int], str]) -> str:
    """Words a warning with the count, the first row and the remedy of each flaw.

    It gives no amount, so that Python shows it once for a loop over single trees.
    """
    return ". Also ".join(
        flaw_notice(flaw, len(some), name(some[0])) for flaw, some in rows_by_flaw(rows).items()
    )


def rows_by_flaw(rows: Sequence[Unreliable]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for row in rows:
        found[row.flaw].append(row.row)
    return found


def flaw_notice(flaw: str, number: int, first: str) -> str:
    what, remedy = FLAWS[flaw]
    return f"{count(number, 'tree')} with an unreliable vector, {what}: see {first}; {remedy}"


def empty_notice(number: int, first: str, kernel: str) -> str:
    """Words the warning for empty rows. Under partial trees, a lone node's vector is not zero."""
    if kernel != PARTIAL_TREE:
        return zeros_notice(number, first)
    return f"{count(number, 'tree')} with one node or none, such as a failed parse: see {first}"


def range_cause(log10_norm: float, dtype: str, normalizing: str = _NORMALIZING) -> str:
    """Says why a vector is out of range. `normalizing` is the setting that gives unit vectors."""
    large = log10_norm > 0
    remedies = [f"set {normalizing}", f"use a {'lower' if large else 'higher'} decay"]
    if dtype != "float64" and abs(log10_norm) < 300:
        remedies.append("use dtype float64")
    return (
        f"its vector {'overflows' if large else 'underflows'} {dtype}, "
        f"with a norm of about 1e{round(log10_norm)}; {', or '.join(remedies)}"
    )

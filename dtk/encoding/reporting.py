"""What every encoder says of rows that are out of range, or have no fragments."""

from dtk.base.errors import RangeError, count, notice
from dtk.base.native import core
from dtk.base.settings import PARTIAL_TREE
from dtk.encoding.passes import Failures
from dtk.trees.treebank import name_row, zeros_notice

_NORMALIZING = "normalize=True (--normalize)"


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


def empty_notice(number: int, first: str, kernel: str) -> str:
    """The partial tree kernel counts a lone node as a fragment, so its vector is not zero."""
    if kernel != PARTIAL_TREE:
        return zeros_notice(number, first)
    return f"{count(number, 'tree')} with one node or none, such as a failed parse: see {first}"


def range_cause(log10_norm: float, dtype: str, normalizing: str = _NORMALIZING) -> str:
    """`normalizing` is the setting that gives unit vectors."""
    large = log10_norm > 0
    remedies = [f"set {normalizing}", f"use a {'lower' if large else 'higher'} decay"]
    if dtype != "float64" and abs(log10_norm) < 300:
        remedies.append("use dtype float64")
    return (
        f"its vector {'overflows' if large else 'underflows'} {dtype}, "
        f"with a norm of about 1e{round(log10_norm)}; {', or '.join(remedies)}"
    )

"""The flags that `dtk search` and `dtk compare` share."""

import argparse
from typing import Any

from dtk.base.settings import KERNELS
from dtk.cli.flags import add_gap_flag, add_reading_flags, add_threads_flag
from dtk.encoding.sparse import SparseEncoder


def add_corpus_flags(parser: argparse.ArgumentParser, *, drops_words: bool = False) -> None:
    group = parser.add_argument_group("kernel")
    about = f"which fragments to count (default: {SparseEncoder.kernel})"
    group.add_argument("--kernel", choices=KERNELS, help=about)
    about = "how much large fragments count, above 0 and at most 1"
    group.add_argument("--decay", type=float, help=f"{about} (default: {SparseEncoder.decay})")
    add_gap_flag(group)
    add_threads_flag(group)
    add_reading_flags(parser, drops_words=drops_words)


def kernel_from(flags: argparse.Namespace) -> dict[str, Any]:
    """Collects the kernel's settings that were given, and checks them before any long reading."""
    names = [name for name in ("kernel", "decay", "gap") if getattr(flags, name) is not None]
    given = {name: getattr(flags, name) for name in names}
    SparseEncoder(**given, threads=flags.threads)
    return given

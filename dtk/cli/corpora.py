"""The flags that `dtk search` and `dtk compare` share, and the corpora that they name."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dtk.base.errors import InputError, errors_at
from dtk.base.settings import KERNELS
from dtk.cli import flags as shared
from dtk.encoding.sparse import SparseEncoder
from dtk.io import paths
from dtk.io.examples import Examples, Reading, read_examples
from dtk.io.formats import file_holds_trees
from dtk.trees.treebank import Treebank, with_cells


def add_corpus_flags(parser: argparse.ArgumentParser, *, drops_words: bool = False) -> None:
    group = parser.add_argument_group("kernel")
    add = group.add_argument
    add(
        "--kernel",
        choices=KERNELS,
        help=f"which fragments to count (default: {SparseEncoder.kernel})",
    )
    about = (
        f"how much large fragments count, above 0 and at most 1 (default: {SparseEncoder.decay})"
    )
    add("--decay", type=float, help=about)
    shared.add_gap_flag(group)
    shared.add_threads_flag(group)
    shared.add_reading_flags(parser, drops_words=drops_words)
    shared.add_text_flags(parser)
    shared.add_parser_flags(parser)


def kernel_from(flags: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given."""
    given = {name: getattr(flags, name) for name in ("kernel", "decay", "gap")}
    return {name: value for name, value in given.items() if value is not None}


def check_kernel(flags: argparse.Namespace) -> None:
    """Before a long reading."""
    SparseEncoder(**kernel_from(flags), threads=flags.threads)


def as_written(reading: Reading) -> Reading:
    """Results quote the sentences, so the trees are read with all their words."""
    return replace(reading, options=reading.options.before_transform())


def read_corpus(inputs: Sequence[str], reading: Reading) -> Treebank:
    if reading.raw_format:
        _check_raw(paths.expand(inputs), reading)
    return treebank_of(read_examples(inputs, as_written(reading)))


def treebank_of(examples: Examples) -> Treebank:
    return with_cells(examples.forest, examples.cells) if any(examples.cells) else examples.trees


def _check_raw(files: Sequence[str], reading: Reading) -> None:
    for file in files:
        with errors_at(file):
            if paths.is_regular(file) and file_holds_trees(file, reading.options):
                raise InputError(f"it holds trees, and --format {reading.raw_format} is for text")

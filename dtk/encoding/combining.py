"""How an encoder, or an object that holds one, reads a row of several trees.

A new one sums them. One that comes out of storage reads them as its own trees were read, so that it
gives the answers that it gave then. The rows of a `Treebank` are combined already.
"""

import copy
from typing import TypeVar

from dtk.base import core
from dtk.base.settings import check_choice
from dtk.io.options import COMBINE, Options
from dtk.io.reading import as_forest

_Encoder = TypeVar("_Encoder")


def combine_of(encoder: object) -> str:
    return str(vars(encoder).get("_combine", Options.combine))


def with_combine(encoder: _Encoder, combine: str) -> _Encoder:
    """An equal encoder that combines a row's trees in this way."""
    if check_choice("combine", combine, COMBINE) != combine_of(encoder):
        encoder = copy.copy(encoder)
        vars(encoder)["_combine"] = combine
    return encoder


def read_for(encoder: object, trees: object) -> tuple[core.Forest, bool]:
    """The trees as a forest, and whether they were a single one."""
    return as_forest(trees, combine_of(encoder))

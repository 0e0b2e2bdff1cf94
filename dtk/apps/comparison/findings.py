"""What a comparison finds. docs/comparing.md defines each figure."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.base.pickling import public


@public("dtk.results")
class Example(NamedTuple):
    """A sentence that holds a construction."""

    sentence: str
    span: tuple[int, int] | None  # the characters of the words below the construction's root
    row: int
    file: str | None
    line: int | None
    id: Any


@public("dtk.results")
class Construction(NamedTuple):
    """A fragment that is more frequent in one corpus than in the others."""

    brackets: str
    keyness: float  # the log-likelihood G²
    p_value: float  # allowing for bursts, and for the number of fragments tried
    significant: bool
    occurrences: int
    rate: float  # in 1,000 words
    other_occurrences: int  # in the other corpora together
    other_rate: float
    sentences: int  # of this corpus, that hold it
    documents: int | None
    examples: list[Example]
    near_copies: list[str]


@public("dtk.results")
class Summary(NamedTuple):
    """The size of the part of a corpus that was compared."""

    sentences: int
    documents: int | None  # None if the intervals resample its sentences
    mean_length: float  # in words
    failed: int  # left out, as they have no fragments
    rows: NDArray[np.int64]  # those compared


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    names: list[str]
    similarity: NDArray[np.float64]
    similarity_interval: NDArray[np.float64]
    diversity: NDArray[np.float64]
    diversity_interval: NDArray[np.float64]
    corpora: dict[str, Summary]
    constructions: dict[str, list[Construction]]
    notes: list[str]
    settings: dict[str, Any]

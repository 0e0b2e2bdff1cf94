"""Notices word vectors that do not fit the corpus, such as those of another language."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.base.errors import notice

# With fewer distinct words missing, the text is too small to judge.
_ENOUGH_MISSING = 50


class Coverage:
    """Counts words over all batches, and warns once if fewer than a third have had a vector."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.is_reported = False
        self._seen = self._found = 0
        self._missing: dict[str, None] = {}  # an ordered set, of no more than are needed

    def add(self, words: Sequence[str], uses: NDArray[Any], is_found: NDArray[np.bool_]) -> None:
        """A batch's distinct words, how often each is used, and whether it has a vector."""
        if self.is_reported:
            return
        self._seen += int(uses.sum())
        self._found += int(uses[is_found].sum())
        if len(self._missing) < _ENOUGH_MISSING:
            commonest = np.argsort(-uses, kind="stable")
            missing = commonest[~is_found[commonest]][:_ENOUGH_MISSING]
            self._missing.update(dict.fromkeys(words[i] for i in missing.tolist()))
        if len(self._missing) >= _ENOUGH_MISSING and 3 * self._found < self._seen:
            self.is_reported = True
            examples = ", ".join(map(repr, list(self._missing)[:3]))
            notice(
                f"{self._name}: only {self._found:,} of the first {self._seen:,} words "
                f"({self._found / self._seen:.0%}) have a vector; there is none for {examples}"
            )

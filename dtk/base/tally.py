"""Notices that count rows, for work that sees one batch of them at a time."""

from collections import Counter
from collections.abc import Callable

from dtk.base.errors import notice


class Tally:
    """One notice of each kind, counted over all batches. As a context, it tells at its end."""

    def __init__(self) -> None:
        self._numbers: Counter[str] = Counter()
        self._wordings: dict[str, Callable[[int, str], str]] = {}
        self._firsts: dict[str, str] = {}

    def add(self, kind: str, number: int, first: str, wording: Callable[[int, str], str]) -> None:
        """`first` names the first of these rows. `wording` takes the total and the very first."""
        self._numbers[kind] += number
        self._firsts.setdefault(kind, first)
        self._wordings.setdefault(kind, wording)

    def tell(self) -> None:
        for kind, wording in self._wordings.items():
            notice(wording(self._numbers[kind], self._firsts[kind]))

    def __enter__(self) -> "Tally":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.tell()

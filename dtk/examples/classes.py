"""The classes that labels stand for, however people spell them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal

from dtk.base.errors import count, notice

# Only a comma that cannot separate thousands is a decimal one.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d|00))(e[-+]?\d{1,3})?", re.IGNORECASE)
# As R, pandas, SQL, Excel and SNLI write it.
_MISSING = re.compile(
    r"#?n\.?/?a\.?|<na>|nan|null|none|nil|\\n|missing|[-–—?.]+"
    r"|#(div/0|ref|value|num|null)!|#name\?",
    re.IGNORECASE,
)
_MOST_SHOWN = 5


class Classes:
    """Labels that differ only in Unicode form, or in how a number is spelt, are one class."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._by_name = {name: index for index, name in enumerate(names)}
        self._by_meaning = {_meaning(name): index for index, name in enumerate(names)}

    @classmethod
    def of(cls, labels: Sequence[str], *, one: str = "class", many: str = "classes") -> "Classes":
        """Each has its most common spelling. It warns of labels that look like mistakes.

        Its warnings call the classes `one` and `many`.
        """
        counts = Counter(labels)
        spellings = _grouped(sorted(counts, key=lambda x: (-counts[x], len(x), x)), _meaning)
        if merged := [some for some in spellings if len(some) > 1]:
            notice(f"took these for spellings of one {one}: {_listed(merged, counts, ascii)}")
        sizes = Counter({some[0]: sum(counts[x] for x in some) for some in spellings})
        if alike := [some for some in _grouped(sizes, _looks) if len(some) > 1]:
            notice(
                f"these labels differ only in case or look alike, but count as different {many}: "
                + _listed(alike, sizes, repr)
            )
        if missing := list(filter(means_missing, sizes)):
            notice(
                f"these labels may mean 'no label', but count as {many}: "
                f"{_listed([missing], sizes, repr)}; remove their rows if so"
            )
        return cls(sorted(sizes, key=_numbers_first))

    def __len__(self) -> int:
        return len(self.names)

    def index(self, label: str) -> int:
        """-1 if it is none of them. An older model may have two names with one meaning."""
        if label in self._by_name:
            return self._by_name[label]
        return self._by_meaning.get(_meaning(label), -1)

    def spelling(self, label: str) -> str:
        """The name of its class, if it has one."""
        index = self.index(label)
        return label if index < 0 else self.names[index]


def means_missing(label: str) -> bool:
    return not label or bool(_MISSING.fullmatch(label))


def _meaning(label: str) -> Decimal | str:
    number = label.replace("−", "-")
    if _NUMBER.fullmatch(number):
        return Decimal(number.replace(",", "."))
    return unicodedata.normalize("NFC", label)


def _looks(label: str) -> str:
    """With no case, spaces or invisible characters, and with `ｐｏｓ` as `pos`."""
    plain = unicodedata.normalize("NFKC", label).casefold()
    return "".join(x for x in plain if unicodedata.category(x) not in ("Cc", "Cf", "Zs"))


def _grouped(labels: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return list(groups.values())


def _listed(groups: list[list[str]], counts: Counter[str], quoted: Callable[[str], str]) -> str:
    shown = [
        " and ".join(f"{quoted(label)} ({count(counts[label], 'row')})" for label in some)
        for some in groups[:_MOST_SHOWN]
    ]
    more = [f"{len(groups) - len(shown):,} more"] if len(groups) > len(shown) else []
    return "; ".join(shown + more)


def _numbers_first(label: str) -> tuple[int, int, str]:
    """Whole numbers by their size, and then the other labels by their spelling."""
    return (0, len(label), label) if label.isdecimal() else (1, 0, label)

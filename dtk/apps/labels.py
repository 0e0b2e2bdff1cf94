"""Where the labels of rows are, and the classes that they stand for."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from dtk.base.errors import InputError, count, notice
from dtk.base.settings import check_choice
from dtk.io import texts
from dtk.io.cells import LABEL_NAMES
from dtk.io.examples import Examples
from dtk.trees.treebank import is_missing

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


PARTS = ("file", "folder")
# Any other suffix stays, since `reviews.pos` and `reviews.neg` differ in nothing else.
_FORMAT_SUFFIXES = re.compile(
    r"(?<=.)(\.(txt|text|[ct]sv|jsonl?|ndjson|parquet|xls[xm]|mrg|ptb|psd|conll\w*|gz|bz2|xz))+$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class NamedLabels:
    part: str
    pattern: str | None = None  # picks the label from the name, by its first group if it has any

    def __post_init__(self) -> None:
        check_choice("--label-from", self.part, PARTS)
        check_pattern("--label-pattern", self.pattern or "")

    def name_of(self, file: str) -> str:
        if self.part == "folder":
            return os.path.basename(folder_of(file))
        return _FORMAT_SUFFIXES.sub("", os.path.basename(file))

    def label_of(self, file: str) -> str:
        """Empty if the pattern finds nothing."""
        name = self.name_of(file)
        return name if self.pattern is None else picked(self.pattern, name)


def check_pattern(flag: str, pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise InputError(f"{flag} {pattern!r}: {error}") from None


def picked(pattern: str, name: str) -> str:
    """What the pattern's first group finds, or the whole pattern if it has none; or nothing."""
    found = re.search(pattern, name)
    return (found[min(1, found.re.groups)] if found else None) or ""


def folder_of(file: str) -> str:
    return os.path.dirname(os.path.abspath(file))


_CONLL_COMMENT = re.compile(r"sent_id|text(_\w+)?|new(doc|par)( id)?|translit")
_POSITION = re.compile(r"column_\d+")  # the name of a column that has none


# A column's name, or the rule that takes them from the names of files.
LabelSource = str | NamedLabels


def label_column(examples: Examples, wanted: str | None, advice: str = "") -> str:
    """By default the one with a usual name, or else the first. `advice` is for if there is none."""
    place = examples.place(0)
    if wanted is not None:
        return examples.column(place, examples.names, wanted)
    names = [name for name in examples.names if name not in examples.text_columns]
    if usual := texts.named(names, LABEL_NAMES):
        return usual
    if "sent_id" in names:  # CoNLL-U's other comments are no labels either
        names = [name for name in names if not _CONLL_COMMENT.fullmatch(name)]
    if not names:
        raise InputError(f"{place}: there is no column for the labels{advice}")
    if len(names) > 1:
        notice(f"{place}: took the labels from {names[0]!r}; --label-column names another")
    return names[0]


def source_like(
    trained: LabelSource | None, examples: Examples, classes: Classes
) -> LabelSource | None:
    """Where new examples have their labels, if anywhere. Training found its own in `trained`."""
    if isinstance(trained, NamedLabels):
        if any(classes.index(name) >= 0 for name in set(labels_or_blanks(examples, trained))):
            return trained
        trained = None
    names = [name for name in examples.names if name not in examples.text_columns]
    usual = texts.named(names, LABEL_NAMES)
    if trained is None or (usual and _POSITION.fullmatch(trained)):
        return usual
    if trained in names:
        return trained
    return texts.named(names, [trained.strip().casefold()]) or usual


def labels_of(examples: Examples, source: LabelSource) -> list[str]:
    """Every row must have one."""
    labels = labels_or_blanks(examples, source)
    if "" not in labels:
        return labels
    row = labels.index("")
    if isinstance(source, str):
        raise InputError(f"{examples.place(row)}: it has no label in {source!r}")
    name = source.name_of(examples.files[row])
    cause = f"--label-pattern finds nothing in {name!r}" if source.pattern else "it has no name"
    raise InputError(f"{examples.files[row]}: its {source.part} gives no label, as {cause}")


def labels_or_blanks(examples: Examples, source: LabelSource) -> list[str]:
    if isinstance(source, str):
        # Files may write the column's name in different cases.
        others = [name for name in examples.names if name.casefold() == source.casefold()]
        return [
            as_label(next((cells[name] for name in (source, *others) if name in cells), None))
            for cells in examples.cells
        ]
    files = examples.files
    by_file = {file: as_label(source.label_of(file)) for file in set(files)}
    return [by_file[file] for file in files]


def describe(source: LabelSource) -> str:
    return repr(source) if isinstance(source, str) else f"the {source.part} names"


def as_label(value: Any) -> str:
    """pandas turns a column of whole numbers into 1.0 and the like."""
    text = "" if is_missing(value) or value != value else str(value).strip()
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)

"""Where the labels of rows are, and the classes that they stand for."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from dtk.apps.quoting import has_source
from dtk.base.errors import InputError, count, notice
from dtk.base.settings import check_choice
from dtk.io.batches import WORD_ORDER
from dtk.io.cells import LABEL_NAMES, TEXT_NAMES, named
from dtk.trees.treebank import FILE_GROUPS, NEW_DOCUMENT, Treebank, as_label, folder_of, names_in

# Only a comma that cannot separate thousands is a decimal one.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d|00))(e[-+]?\d{1,3})?", re.IGNORECASE)
# How R, pandas, SQL, Excel and SNLI write a missing label.
_MISSING = re.compile(
    r"#?n\.?/?a\.?|<na>|nan|null|none|nil|\\n|missing|[-–—?.]+"
    r"|#(div/0|ref|value|num|null)!|#name\?",
    re.IGNORECASE,
)
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"  # padding that `str.strip` leaves
_MOST_SHOWN = 5
_LONGEST_LABEL = 100  # in characters; a column with longer cells holds text


class Classes:
    """Numbers the classes. Labels that differ only in case, padding or Unicode form are one.

    `labels_as` is "numbers" if 1 and 1.0 are one class, or "text" if they are two. With neither
    they are two, but a label that is no class finds the class of its number.
    """

    def __init__(self, names: Sequence[str], labels_as: str | None = None) -> None:
        self.names, self.labels_as = tuple(names), labels_as
        # The closest match wins, as an older model may have both "pos" and "POS".
        keys = (str, _folded) if labels_as == "text" else (str, _folded, _meaning)
        self._indexes = [(key, {key(x): i for i, x in enumerate(names)}) for key in keys]

    @classmethod
    def of(
        cls,
        labels: Sequence[str],
        labels_as: str | None = None,
        *,
        one: str = "class",
        many: str = "classes",
    ) -> "Classes":
        """Finds the classes, and names each by its most common spelling.

        It warns of labels that look like mistakes, calling the classes `one` and `many`.
        """
        counts = Counter(labels)
        common_first = sorted(counts, key=lambda x: (-counts[x], len(x), x.swapcase()))
        spellings = _grouped(common_first, _meaning if labels_as == "numbers" else _folded)
        if merged := [some for some in spellings if len(some) > 1]:
            notice(f"took these for spellings of one {one}: {_listed(merged, counts, ascii)}")
        sizes = Counter({some[0]: sum(counts[x] for x in some) for some in spellings})
        if alike := [some for some in _grouped(sizes, _looks) if len(some) > 1]:
            shown = _listed(alike, sizes, repr)
            notice(f"these labels look alike, but count as different {many}: {shown}")
        if labels_as is None and (clash := number_clash(sizes)):
            shown = _listed([[*clash]], sizes, repr)
            notice(f"these labels are one number, but count as different {many}: {shown}")
        if missing := [x for x in sizes if means_missing(x) and not (x == "-" and "+" in sizes)]:
            notice(
                f"these labels may mean 'no label', but count as {many}: "
                f"{_listed([missing], sizes, repr)}; remove their rows if so"
            )
        names = list(sizes)
        whole = [name.removesuffix(".0") for name in names]  # as pandas writes whole numbers
        are_whole = all(name.removeprefix("-").isdecimal() for name in whole)
        if are_whole and labels_as != "text" and len({*whole}) == len(names):
            names = whole
        return cls(sorted(names, key=_numbers_first), labels_as)

    def __len__(self) -> int:
        return len(self.names)

    def index(self, label: str) -> int:
        """Gives a label's class, or -1."""
        for key, indexes in self._indexes:
            if (index := indexes.get(key(label))) is not None:
                return index
        return -1

    def spelling(self, label: str) -> str:
        """Gives the name of a label's class, or the label itself if it has none."""
        index = self.index(label)
        return label if index < 0 else self.names[index]


def means_missing(label: str) -> bool:
    return not label or bool(_MISSING.fullmatch(label))


def number_clash(labels: Iterable[str]) -> tuple[str, str] | None:
    """Finds the first two labels that spell one number in different ways."""
    first: dict[Decimal | str, str] = {}
    for label in dict.fromkeys(labels):
        earlier = first.setdefault(_meaning(label), label)
        if _folded(earlier) != _folded(label):
            return earlier, label
    return None


def check_numbers(trees: Treebank, labels: list[str], labels_as: str | None) -> None:
    """Raises if the labels spell one number in two ways, unless `labels_as` has settled that."""
    if labels_as is None and (clash := number_clash(labels)):
        first, second = (trees._place(labels.index(label)) for label in clash)
        raise InputError(
            f"{second}: the label {clash[1]!r} is the same number as {clash[0]!r} at {first}; give "
            "--labels-as numbers if they are one class, or --labels-as text if they are two"
        )


def _folded(label: str) -> str:
    plain = " ".join(label.strip().strip(_INVISIBLE).split())
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", plain).casefold())


def _meaning(label: str) -> Decimal | str:
    folded = _folded(label)
    number = folded.replace("−", "-")
    return Decimal(number.replace(",", ".")) if _NUMBER.fullmatch(number) else folded


def _looks(label: str) -> str:
    """Strips a label of case, spaces and invisible characters, and turns `ｐｏｓ` into `pos`."""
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
    """Sorts whole numbers by their size, and then the other labels by their spelling."""
    return (0, len(label), label) if label.isdecimal() else (1, 0, label)


# Any other suffix stays, since `reviews.pos` and `reviews.neg` differ in nothing else.
_FORMAT_SUFFIXES = re.compile(
    r"(?<=.)(\.(txt|text|[ct]sv|jsonl?|ndjson|parquet|xls[xm]|mrg|ptb|psd|conll\w*|gz|bz2|xz))+$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class NamedLabels:
    """The rule that takes labels from the names of files or folders."""

    part: str
    pattern: str | None = None  # picks the label from the name, by its first group if it has any
    classes: Classes | None = field(default=None, compare=False)  # if they are known already

    def __post_init__(self) -> None:
        check_choice("--label-from", self.part, FILE_GROUPS)
        check_pattern("--label-pattern", self.pattern or "")

    def files_of(self, trees: Treebank) -> list[str | None]:
        return trees._files_telling(self.gives_classes)

    def gives_classes(self, files: Iterable[str | None]) -> bool:
        """Whether the files' names give one of the known classes, or else several labels."""
        labels = {self.label_of(file) for file in {*files} if file}
        if self.classes is None:
            return len(labels) > 1
        return any(self.classes.index(label) >= 0 for label in labels)

    def name_of(self, file: str) -> str:
        if self.part == "folder":
            return os.path.basename(folder_of(file))
        return _FORMAT_SUFFIXES.sub("", os.path.basename(file))

    def label_of(self, file: str) -> str:
        """Gives the label of a file's rows. It is empty if the pattern finds nothing."""
        name = self.name_of(file)
        return name if self.pattern is None else picked(self.pattern, name)


def check_pattern(flag: str, pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise InputError(f"{flag} {pattern!r}: {error}") from None


def picked(pattern: str, name: str) -> str:
    """Gives what the pattern's first group finds, or all that it finds if it has no group."""
    found = re.search(pattern, name)
    return (found[min(1, found.re.groups)] if found else None) or ""


_CONLL_COMMENT = re.compile(r"sent_id|text(_\w+)?|new(doc|par)( id)?|translit")
# A column with such a word in its name rivals one with a usual name, unless that is a sure one.
_LABEL_WORDS = re.compile(
    "label|class|categor|sentiment|polarity|emotion|topic|genre|intent|gold|rating|stars",
    re.IGNORECASE,
)
_SURE_NAMES = ("label", "labels", "gold_label", "target")

# A column's name, or the rule that takes labels from the names of files.
LabelSource = str | NamedLabels


def label_column(
    trees: Treebank, wanted: str | None, advice: str = "", group_by: str | None = None
) -> str:
    """Finds the column of labels: by default the one with a usual name, or with classes in it.

    It raises if there are several. `advice` ends the error if there is none.
    """
    if wanted is not None:
        return trees._column(wanted)
    place, usual = trees._place(0), usual_label_columns(trees)
    names = usual or columns_beside_text(trees)
    if has_source(trees._cells[0]):  # its other columns only describe a function
        names = usual
    if "sent_id" in names:  # CoNLL-U's standard comments are no labels
        names = [name for name in names if not _CONLL_COMMENT.fullmatch(name)]
    if not names:
        raise InputError(f"{place}: there is no column for the labels{advice}")
    if usual and not named(usual, _SURE_NAMES):
        rivals = filter(_LABEL_WORDS.search, columns_beside_text(trees))
        known = {*map(str.casefold, usual)}
        names += _holding_classes(trees, [x for x in rivals if x.casefold() not in known])
    if len(names) == 1:
        return names[0]
    others = [name for name in names if name != group_by] or names
    likely = others if usual else _holding_classes(trees, others) or others[:1]
    check_one_column(trees, likely)
    notice(f"{place}: took the labels from {likely[0]!r}; --label-column names another")
    return likely[0]


def check_one_column(trees: Treebank, likely: Sequence[str]) -> None:
    if len(likely) > 1:
        shown = " or ".join(map(repr, likely[:_MOST_SHOWN]))
        more = f" or {len(likely) - _MOST_SHOWN:,} more" * (len(likely) > _MOST_SHOWN)
        raise InputError(
            f"{trees._place(0)}: the labels could be in {shown}{more}; "
            "say which with --label-column"
        )


def usual_label_columns(trees: Treebank) -> list[str]:
    """Lists the columns named like labels. Files may write one column's name in different cases."""
    names = [name for name in columns_beside_text(trees) if name.casefold() in LABEL_NAMES]
    spellings = _grouped(names, str.casefold)
    return [x for some in spellings for x in some if x == some[0] or x in trees._cells[0]]


def most_classes(rows: int) -> int:
    return max(10, rows // 2)


def _holding_classes(trees: Treebank, names: Sequence[str]) -> list[str]:
    """Picks the columns whose cells could be classes: a few short values, which recur."""
    values = {name: Counter[str]() for name in names}
    for row in trees._cells:
        for name in row:
            if name in values and (label := as_label(row[name])):
                values[name][label] += 1
    return [
        name
        for name, counts in values.items()
        if 1 < len(counts) <= min(most_classes(len(trees)), counts.total() - 1)
        and max(map(len, counts)) <= _LONGEST_LABEL
        and name.casefold() not in (*TEXT_NAMES, "file", "dtk_file")
        and not name.endswith(WORD_ORDER)
    ]


def columns_beside_text(trees: Treebank) -> list[str]:
    return [name for name in names_in(trees._cells) if name not in trees._text_columns]


def labels_of(trees: Treebank, source: LabelSource) -> list[str]:
    """Gives each row's label, and raises if one has none."""
    labels = labels_or_blanks(trees, source)
    if "" not in labels:
        return labels
    row = labels.index("")
    if isinstance(source, str):
        raise InputError(f"{trees._place(row)}: it has no label in {source!r}")
    file = source.files_of(trees)[row] or ""
    name = source.name_of(file)
    cause = f"--label-pattern finds nothing in {name!r}" if source.pattern else "it has no name"
    raise InputError(f"{file}: its {source.part} gives no label, as {cause}")


def labels_or_blanks(trees: Treebank, source: LabelSource) -> list[str]:
    """Gives each row's label, or "". Labels that only start CoNLL-U documents hold throughout."""
    if isinstance(source, NamedLabels):
        files = source.files_of(trees)
        by_file = {file: as_label(source.label_of(file)) if file else "" for file in set(files)}
        return [by_file[file] for file in files]
    if labels_documents(trees, source):
        return trees._groups(source, allows_blanks=True)
    # Files may write the column's name in different cases.
    names = [source, *(x for x in names_in(trees._cells) if x.casefold() == source.casefold())]
    return [as_label(next((row[x] for x in names if x in row), None)) for row in trees._cells]


def labels_documents(trees: Treebank, source: LabelSource) -> bool:
    """Whether the labels are those of CoNLL-U documents, as only their first rows have any."""
    if isinstance(source, NamedLabels):
        return False
    labelled = [row for row in trees._cells if as_label(row.get(source))]
    return bool(labelled) and all(as_label(row.get(NEW_DOCUMENT)) for row in labelled)

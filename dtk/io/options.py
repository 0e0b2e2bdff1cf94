"""How to read, and what to change in the trees that are read."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.settings import check_choice, check_flag, check_integer
from dtk.trees.tree import escape
from dtk.trees.treebank import tag_counts

FORMATS = (
    "brackets",
    "conllu",
    "csv",
    "tsv",
    "jsonl",
    "json",
    "parquet",
    "xlsx",
    "svmlight",
    "corenlp",
)
ON_ERROR = ("raise", "zero", "skip")
COMBINE = ("sum", "join")
DEPENDENCIES = ("relations", "words")
# These are about one file, and not about the trees in it.
FILE_OPTIONS = ("format", "column", "encoding", "on_error")
_FUNCTION_TAGS = re.compile(r"^([^-=]+)[-=].+")  # -NONE- and -LRB- start with a hyphen, and stay


@dataclass(frozen=True)
class Options:
    """The keywords of `dtk.read`, which documents them."""

    format: str | None = None
    column: str | int | None = None
    encoding: str | None = None
    on_error: str = "raise"
    combine: str = "sum"
    unlabelled: bool = False
    strip_function_tags: bool = False
    drop_traces: bool = False
    drop_labels: Collection[str] = ()
    lowercase: bool = False
    drop_words: bool = False
    hide_labels: bool = False
    dependencies: str = "relations"

    def __post_init__(self) -> None:
        check_choice("on_error", self.on_error, ON_ERROR)
        check_choice("combine", self.combine, COMBINE)
        check_choice("dependencies", self.dependencies, DEPENDENCIES)
        checked: dict[str, Any] = {
            field.name: check_flag(field.name, getattr(self, field.name))
            for field in fields(self)
            if field.type is bool
        }
        if self.centred and checked["unlabelled"]:
            raise InputError("unlabelled brackets have no dependencies to centre on words")
        if self.format is not None:
            checked["format"] = check_choice("format", self.format, FORMATS)
        if self.column is not None and not isinstance(self.column, str):
            checked["column"] = check_integer("column, if not a name,", self.column, 0, 10**6)
        if self.encoding is not None:
            checked["encoding"] = check_encoding(self.encoding)
        labels = [self.drop_labels] if isinstance(self.drop_labels, str) else self.drop_labels
        if not isinstance(labels, Collection) or not all(isinstance(x, str) for x in labels):
            raise InputError(f"drop_labels must be a list of labels, not {labels!r}")
        vars(self).update(checked, drop_labels=sorted(set(map(escape, labels))))

    @property
    def combining(self) -> core.Combine:
        return core.Combine.join if self.combine == "join" else core.Combine.sum

    @property
    def centred(self) -> bool:
        return self.dependencies == "words"

    def keywords(self) -> dict[str, Any]:
        return asdict(self)

    def tree_keywords(self) -> dict[str, Any]:
        """Those that change the trees."""
        return {name: value for name, value in self.keywords().items() if name not in FILE_OPTIONS}

    @classmethod
    def of_trees(cls, keywords: Mapping[str, Any]) -> "Options":
        """For a function that takes trees, and the keywords of `dtk.read` that change them."""
        known = [field.name for field in fields(cls) if field.name not in FILE_OPTIONS]
        if unknown := keywords.keys() - set(known):
            raise TypeError(
                f"unexpected keyword {min(unknown)!r}; those for reading are {', '.join(known)}"
            )
        return cls(**keywords)

    def before_transform(self) -> "Options":
        """The same, less all that `transform` does."""
        kept = (*FILE_OPTIONS, "combine", "unlabelled", "dependencies")
        return Options(**{name: getattr(self, name) for name in kept})

    def tags_in(self, forest: core.Forest) -> Counter[str]:
        """After `transform`. Parts of speech count even where `drop_words` makes them leaves."""
        return tag_counts(replace(self, drop_words=False).transform(forest))

    def transform(self, forest: core.Forest) -> core.Forest:
        dropped = {*self.drop_labels, *(["-NONE-"] if self.drop_traces else [])}
        renames = self.strip_function_tags or self.lowercase or self.hide_labels
        if not (dropped or renames or self.drop_words):
            return forest

        def inner(label: str) -> str | None:
            plain = without_function_tags(label) if self.strip_function_tags else label
            if label in dropped or plain in dropped:
                return None
            return "X" if self.hide_labels else plain

        labels = forest.labels()
        words = [label.lower() for label in labels] if self.lowercase else labels
        return forest.pruned(list(map(inner, labels)), words, self.drop_words)


def without_function_tags(label: str) -> str:
    return _FUNCTION_TAGS.sub(r"\1", label)


def check_encoding(encoding: Any) -> str:
    try:
        "".encode(encoding)  # refuses codecs such as "hex", which are not for text
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, UnicodeError):
        raise InputError(f"encoding {encoding!r} is not one that Python knows") from None

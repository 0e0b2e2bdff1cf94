"""The reading options: how to read an input, and what to change in its trees."""

import codecs
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.settings import check_choice, check_flag, check_integer
from dtk.io import hiding
from dtk.io.languages import LANGUAGES
from dtk.trees import programs
from dtk.trees.forests import tag_counts, without_function_tags
from dtk.trees.tree import composed, escape
from dtk.trees.treebank import Treebank

TABLE_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx")
RAW_FORMATS = ("text", "paragraphs", "document", "zhang")  # these hold raw text, and never trees
FORMATS = ("brackets", "conllu", *TABLE_FORMATS, "svmlight", "corenlp", "code", *RAW_FORMATS)
ON_ERROR = ("raise", "zero", "skip")
COMBINE = ("sum", "join")
UNITS = ("function", "file")
DEPENDENCIES = ("relations", "words")

# Which options are about a file, about the trees in it, and about raw text.
FILE_OPTIONS = ("format", "column", "encoding", "on_error")
ROW_OPTIONS = ("unit", "min_tokens")  # which rows source code gives
CODE_OPTIONS = ("language", *ROW_OPTIONS)
# These are about a file too, but recorded only where they are set.
RARE_OPTIONS = ("sheet", "multiline", *CODE_OPTIONS)
_SWITCHES = ("strip_function_tags", "drop_traces", "lowercase", "hide_labels")
TREE_OPTIONS = (
    "combine",
    "unlabelled",
    "strip_function_tags",
    "drop_traces",
    "drop_labels",
    "lowercase",
    "drop_words",
    "drop_keywords",
    "hide_words",
    "hide_labels",
    "dependencies",
)
TEXT_OPTIONS = ("header", "text_column", "parser", "parser_model", "max_chars")

# spaCy needs about 3 KB for a character of prose, and up to 15 KB for one of punctuation.
MAX_CHARS = 100_000
MIN_TOKENS = 50  # of a function; smaller ones, such as getters, are all alike


@dataclass(frozen=True)
class Options:
    """All that decides how an input becomes rows. `dtk.read` documents its own keywords."""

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
    drop_keywords: bool = False
    hide_words: str | Collection[str] | None = None
    hide_labels: bool = False
    dependencies: str = "relations"
    header: bool | None = None
    text_column: Sequence[str] = ()
    parser: str | None = None
    parser_model: str | None = None
    max_chars: int = MAX_CHARS
    processes: int = 1
    sheet: str | None = None
    multiline: bool = False
    language: str | None = None
    unit: str | None = None
    min_tokens: int | None = None

    # What a command needs of the rows. These are no keywords of `dtk.read`.
    wants_trees: bool = True  # if not, raw text needs no parser, and its trees are empty
    wants_texts: bool = False  # rows that come with trees get `_texts` too
    assumes_text: bool = False  # every input is raw text, even if it holds trees too
    joins_lines: bool = False  # rows of plain text need not be its lines, and may be paragraphs
    may_lack_tags: bool = False  # that `hide_words` lists, as new rows for a model may
    tells_left_out: bool = False  # a notice counts the functions below `min_tokens`
    label_column: str | None = None  # which is then never taken for the text
    usual_text_columns: Sequence[str] = ()  # taken if none are named, and a table has them all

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
        checked["hide_words"] = hiding.checked_setting(self.hide_words)
        if checked["drop_keywords"] and not checked["drop_words"]:
            raise InputError("drop_keywords goes with drop_words, which removes the other words")
        if checked["hide_words"] and checked["drop_words"]:
            raise InputError("drop_words removes every word, so give either that or hide_words")
        if checked["hide_words"] and checked["unlabelled"]:
            raise InputError("unlabelled brackets have no tags for hide_words; give drop_words")
        if self.format is not None:
            checked["format"] = check_choice("format", self.format, FORMATS)
        if self.language is not None:
            checked["language"] = check_choice("language", self.language, list(LANGUAGES))
            checked.setdefault("format", "code")
        if self.unit is not None:
            checked["unit"] = check_choice("unit", self.unit, UNITS)
        if self.min_tokens is not None:
            checked["min_tokens"] = check_integer("min_tokens", self.min_tokens, 0, 10**9)
        if checked.get("format") == "code" and self.parser:
            raise InputError(
                "source code needs no --parser and no dtk parse; "
                "the other commands read it as it is, with --format code"
            )
        if checked.get("format") == "code" and (self.centred or checked["unlabelled"]):
            raise InputError("--unlabelled and --dependencies words are not for source code")
        if self.column is not None and not isinstance(self.column, str):
            checked["column"] = check_integer("column, if not a name,", self.column, 0, 10**6)
        if self.encoding is not None:
            checked["encoding"] = check_encoding(self.encoding)
        if self.sheet is not None:
            checked["sheet"] = str(self.sheet)
        if self.header is not None:
            checked["header"] = check_flag("header", self.header)
        if self.parser_model and not self.parser:
            raise InputError("--parser-model needs a --parser")
        checked["max_chars"] = check_integer("--max-chars", self.max_chars, 1, 10**9)
        checked["processes"] = check_integer("--processes", self.processes, 1, 1024)
        columns = self.text_column if isinstance(self.text_column, list | tuple) else None
        checked["text_column"] = [*map(str, [self.text_column] if columns is None else columns)]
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

    @property
    def least_tokens(self) -> int:
        """How many tokens a row of code needs."""
        usual = 0 if self.unit == "file" else MIN_TOKENS
        return usual if self.min_tokens is None else self.min_tokens

    @property
    def listed_tags(self) -> Collection[str]:
        """The tags that `hide_words` lists, if it is a list."""
        return self.hide_words if isinstance(self.hide_words, list) else ()

    @property
    def names_text(self) -> bool:
        """Whether `text_column` asks for a table's text to be parsed, even beside trees."""
        return bool(self.parser and self.text_column) and not self.wants_texts

    def keywords(self) -> dict[str, Any]:
        """Gives the keywords with which `dtk.read` makes the same rows."""
        names = (*FILE_OPTIONS, *TREE_OPTIONS, *(TEXT_OPTIONS if self.parser else ()))
        return {name: getattr(self, name) for name in names} | self.rare_keywords()

    def rare_keywords(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in RARE_OPTIONS}
        return {name: x for name, x in given.items() if x is not None and x is not False}

    def tree_keywords(self) -> dict[str, Any]:
        """Gives those of the keywords that change the trees."""
        return {name: getattr(self, name) for name in TREE_OPTIONS}

    @classmethod
    def of_trees(cls, keywords: Mapping[str, Any]) -> "Options":
        """Checks the label options of a function that takes trees, such as `dtk.compare`."""
        if unknown := keywords.keys() - set(TREE_OPTIONS):
            raise TypeError(
                f"unexpected keyword {min(unknown)!r}; "
                f"those for reading are {', '.join(TREE_OPTIONS)}"
            )
        return cls(**keywords)

    def before_transform(self) -> "Options":
        """Gives the same options, less all that `transform` does."""
        switches: dict[str, Any] = dict.fromkeys(_SWITCHES, False)
        return replace(self.keeping_words(), drop_labels=(), **switches)

    def keeping_words(self) -> "Options":
        """Gives the same options, less those that hide or drop words."""
        return replace(self, drop_words=False, drop_keywords=False, hide_words=None)

    def tags_in(self, forest: core.Forest) -> Counter[str]:
        """Counts the tags after `transform`, with those that would take their words' places."""
        return tag_counts(self.keeping_words().transform(forest))

    def transform(self, forest: core.Forest) -> core.Forest:
        """Applies the label options. It returns the same forest if there are none."""
        dropped = {*self.drop_labels, *(["-NONE-"] if self.drop_traces else [])}
        renames = self.strip_function_tags or self.lowercase or self.hide_labels
        if not (dropped or renames or self.drop_words or self.hide_words):
            return forest

        def inner(label: str) -> str | None:
            plain = self._stripped(label)
            if label in dropped or plain in dropped:
                return None
            return "X" if self.hide_labels else plain

        rules = self._rules_for_programs()
        only_programs = rules is not None and forest.program_rows(rules).all()
        if only_programs and not (dropped or renames):  # code has too many labels for Python
            return forest.pruned([], [], None, rules)
        labels = forest.labels()
        words = [composed(label.lower()) for label in labels] if self.lowercase else labels
        hidden = None if only_programs else self._hidden_words(forest)
        return forest.pruned(list(map(inner, labels)), words, hidden, rules)

    def transformed(self, batch: Treebank) -> Treebank:
        """Applies the label options to a batch, which notes the listed tags that it had."""
        changed = batch._with_forest(self.transform(batch._forest))
        changed._listed_tags = self._listed_tags_in(batch._forest)
        return changed

    def check_listed_tags(self, *forests: core.Forest) -> None:
        """Checks a list in `hide_words` against all of a call's trees, before `transform`."""
        found = set[str]().union(*map(self._listed_tags_in, forests))
        hiding.check_list(self.listed_tags, found, sum(map(len, forests)))

    def _listed_tags_in(self, forest: core.Forest) -> set[str]:
        """Finds the words' tags that `hide_words` lists, or would list in another case."""
        if not (listed := {tag.lower() for tag in self.listed_tags}):
            return set()
        tags = hiding.tags_of_words(forest)
        return {tag for tag in (*tags, *map(self._stripped, tags)) if tag.lower() in listed}

    def _rules_for_programs(self) -> core.ProgramRules | None:
        if self.drop_words:
            return None if self.drop_keywords else programs.wordless_rules()
        return programs.content_rules() if self.hide_words == hiding.CONTENT else None

    def _hidden_words(self, forest: core.Forest) -> hiding.Mask | None:
        """Marks the words to remove from the rows that `_rules_for_programs` leaves."""
        if self.drop_words:
            return np.ones(forest.node_count(), bool)
        if self.hide_words == hiding.CONTENT:
            hiding.check_scheme(self._without_dropped_labels(programs.without_code(forest)))
            return hiding.content_words(forest)
        if listed := {*self.listed_tags}:
            return hiding.words_under(forest, lambda x: x in listed or self._stripped(x) in listed)
        return None

    def _without_dropped_labels(self, forest: core.Forest) -> core.Forest:
        if not (self.drop_labels or self.drop_traces):
            return forest
        return replace(self, hide_words=None, hide_labels=False, lowercase=False).transform(forest)

    def _stripped(self, label: str) -> str:
        return without_function_tags(label) if self.strip_function_tags else label


def check_encoding(encoding: Any) -> str:
    try:
        "".encode(encoding)  # refuses codecs such as "hex", which are not for text
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, UnicodeError):
        raise InputError(f"encoding {encoding!r} is not one that Python knows") from None

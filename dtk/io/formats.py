"""Tells a file's format from its suffix and its first lines, and whether it holds trees."""

import itertools
import re
from collections.abc import Iterable

from dtk.base import core
from dtk.base.errors import notice
from dtk.io import delimited
from dtk.io.cells import holds_whole_trees, lacks_its_tree, rows_with_trees
from dtk.io.options import RAW_FORMATS, TABLE_FORMATS, Options
from dtk.io.source import Source

BRACKET_SUFFIXES = (".mrg", ".ptb", ".psd")
_CONLL_SUFFIXES = (".conllu", ".conllx", ".conll", ".conllup", ".conll09")
# A file that is named so is not simply brackets, whatever it holds.
OTHER_SUFFIXES = (
    *_CONLL_SUFFIXES,
    *(f".{name}" for name in (*TABLE_FORMATS, "ndjson", "gz", "bz2", "xz")),
)
_TREE_AFTER_SEPARATOR = re.compile(r"""(^\s*"|[\t,;|] *"?)\(.*\(""")
_HEAD_LINES = 200

BEGIN_TREE = re.compile(r"\|BT(?::([^|\s]*))?\|")  # of SVM-light and KeLP
SENTENCE_HEADING = re.compile(r"Sentence #\d+ \(\d+ tokens?[,)]")  # of CoreNLP

_CONLL_U = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC"  # and CoNLL-X
_NO_RELATIONS = "FORM XPOS HEAD"  # known, so as to be refused for that
_ID, _ANY, _HEAD, _RELATION = (
    r"\d+([-.]\d+)?",
    r"\t[^\t]*",
    r"\t *(\d+|_|-1) *",
    r"\t[^\t(\d][^\t]*",
)
# Each format's columns, and what a word's line looks like in it.
_LAYOUTS = {
    "ID FORM LEMMA PLEMMA UPOS XPOS FEAT PFEAT HEAD PHEAD DEPREL PDEPREL ...": (  # CoNLL-2009
        rf"{_ID}({_ANY}){{7}}({_HEAD}){{2}}({_RELATION}){{2}}({_ANY})*"
    ),
    "ID FORM LEMMA UPOS XPOS FORM_ LEMMA_ POS_ HEAD DEPREL ...": (  # CoNLL-2008
        rf"{_ID}({_ANY}){{7}}\t\d+{_RELATION}({_ANY})+"
    ),
    _CONLL_U: rf"{_ID}({_ANY}){{5}}{_HEAD}\t[^\t(].*",
    "ID FORM LEMMA XPOS NER HEAD DEPREL": rf"{_ID}({_ANY}){{4}}{_HEAD}{_RELATION}",  # CoreNLP
    "FORM XPOS HEAD DEPREL": rf"[^\t]+{_ANY}\t\d+{_RELATION}",  # Malt-TAB
    _NO_RELATIONS: rf"[^\t]+{_ANY}\t\d+",
}
# A word of CoNLL-2011 and 2012, with its share of the brackets: its "parse bit".
PARSE_BIT = re.compile(
    r"\s*(?P<document>\S+)\s+(?P<part>\d+)\s+(?P<number>\d+)\s+(?P<form>\S+)\s+(?P<tag>\S+)"
    r"\s+(?P<opens>(\([^\s()*]*)*)\*(?P<closes>\)*)(\s|$)"
)


def tree_format(source: Source, options: Options) -> str:
    """Gives the format in which to read a file of trees."""
    if options.format and options.format not in RAW_FORMATS:
        return options.format
    if source.suffix in BRACKET_SUFFIXES and not (source.is_parquet or source.is_workbook):
        return "brackets"
    if format := _typed_format(source):
        return format
    head = source.head(_HEAD_LINES)
    first = source.first_line()
    if source.suffix in _CONLL_SUFFIXES or _is_conll(source):
        return "conllu"
    filled = [line for line in map(str.strip, head) if line and line[0] != "#"]
    if not first.startswith("(") and any(map(BEGIN_TREE.search, filled[:5])):
        return "svmlight"
    if first.startswith("<?xml") and any("CoreNLP" in line for line in filled[:3]):
        raise source.error(1, "this is CoreNLP's XML; run it with -outputFormat json")
    if _is_corenlp_text(filled):
        return "corenlp"
    if source.suffix in (".csv", ".tsv") or options.column is not None:
        return "csv" if source.suffix == ".csv" else "tsv"
    return "tsv" if _is_table(source, head, options) else "brackets"


def text_format(source: Source, options: Options) -> str:
    """Gives the format in which to read a file of raw text: a table, or a text on each line."""
    if options.format in (*TABLE_FORMATS, *RAW_FORMATS):
        return str(options.format)
    if format := _typed_format(source):
        return format
    if source.suffix in (".csv", ".tsv"):
        return source.suffix[1:]
    sample = delimited.sample(source, None)
    is_even = sample.evenness > 0.5 and not sample.is_punctuation and sample.has_codes
    if (sample.has_names and sample.evenness > 0.5) or (is_even and options.header is not None):
        return "tsv"
    if is_even and len(sample.rows) > 1:
        cause = f"{source.name}: its lines have {sample.separator!r} in them"
        if sample.evenness > 0.9:
            notice(f"{cause}, so it was read as a table; --format text reads each line as one text")
            return "tsv"
        notice(f"{cause}, but each was taken for one text; --format tsv reads a table")
    return "text"


def holds_brackets(source: Source, options: Options) -> bool:
    """Whether a file holds trees in brackets, and not prose that now and then has some."""
    if source.suffix in BRACKET_SUFFIXES:
        return True
    head = [line for line in source.head(_HEAD_LINES) if line.strip()]
    if 2 * rows_with_trees([line] for line in head) > len(head):
        return True
    # A tree may run over many lines, or have comments above it.
    reader = core.BracketFile("", options.unlabelled, recover=True)
    forest = reader.feed("\n".join(head).encode(), core.Ending.of_file).take_forest()
    nested = sum("))" in forest.print(row) for row in range(len(forest)))
    return 2 * nested > len(forest) + reader.layout.title_lines


def _typed_format(source: Source) -> str | None:
    """Gives the format of a table that is not delimited text, by its content or else its suffix."""
    if source.is_parquet or source.suffix == ".parquet":
        return "parquet"
    if source.is_workbook:
        return "xlsx"
    if source.suffix in (".jsonl", ".ndjson"):
        return "jsonl"
    return "json" if _is_json(source) else None


def _is_json(source: Source) -> bool:
    first = source.first_line()
    if source.suffix == ".json":
        return first.startswith(("{", "[", '"'))
    if first == "[":
        return bool(re.match(r'\s*\[\s*[\[{"]', "".join(source.head(20))))
    return bool(re.match(r'(\[\s*)*\{\s*("|$)', first))


def _is_table(source: Source, head: list[str], options: Options) -> bool:
    """Whether a file is a table of trees. Trees indented with tabs only look like one."""
    reader = core.BracketFile("", options.unlabelled, recover=False)
    ending = core.Ending.of_file if len(head) < _HEAD_LINES else core.Ending.anywhere
    found = reader.feed("\n".join([*head, ""]).encode(), ending)
    filled = [line for line in head if line.strip()]
    title = list(itertools.takewhile(lambda line: not line.lstrip().startswith("("), filled))
    rest = filled[len(title) :]
    if title and rest and title[-1].count("\t") == rest[0].lstrip().count("\t") > 0:
        return True  # a header above columns of trees
    is_unread = bool(found.fatal) or not len(found.take_forest())
    if not (is_unread or reader.layout.asides):
        return False
    rows = delimited.sample(source, None).rows
    rows = [row for row in rows if not row.cells[0].startswith("# ")] or rows
    with_trees = [row.cells for row in rows if any(map(holds_whole_trees, row.cells))]
    with_more = sum(sum(bool(cell.strip()) for cell in cells) > 1 for cells in with_trees)
    if not (is_unread or any(map(_TREE_AFTER_SEPARATOR.search, title))):
        return 2 * with_more > max(len(with_trees), len(rest))  # as with a score for each tree
    if 2 * with_more > len(with_trees):
        return True
    # In one column, the trees may be in quotes or in Python's notation.
    return is_unread and bool(with_trees) and not (rest or any(map(lacks_its_tree, title[:2])))


def _is_corenlp_text(head: list[str]) -> bool:
    has_sections = any(line.startswith(("[Text=", "Constituency parse:")) for line in head)
    return has_sections and any(map(SENTENCE_HEADING.match, head[:5]))


# CoNLL and its kin


def conll_columns(source: Source) -> str:
    """Names the columns of a file that has a word on each line, as the native reader takes them."""
    head = source.head(_HEAD_LINES)
    columns = _columns_of(head) or _CONLL_U
    if columns == _NO_RELATIONS:
        line = next(number for number, line in enumerate(head, 1) if _words([line]))
        raise source.error(line, "the words have heads but no relations, so this is not a parse")
    return columns


def _is_conll(source: Source) -> bool:
    head, first = source.head(_HEAD_LINES), source.first_line()
    if has_parse_bits(first):
        return True
    if any(re.match(r"#\s*global\.columns\s*=", line) for line in head[:5]):
        return True
    if "))" in first or (first.startswith("(") and "\t" not in first):
        return False
    columns, words = _columns_of(head), _words(head)
    if columns in (None, _NO_RELATIONS):
        return False
    if columns == _CONLL_U:
        return bool(re.fullmatch(_LAYOUTS[columns], words[0]))
    # A table may have the same shape as the other layouts. But it has phrases or trees in its
    # cells, or a header, and no blank lines between its rows.
    is_regular = all(" " not in x for x in words) and re.fullmatch(_LAYOUTS[str(columns)], words[0])
    has_breaks = any(a.strip() and not b.strip() for a, b in itertools.pairwise(head[:-1]))
    has_root = any("0" in line.split("\t") for line in words)
    is_table = source.suffix in (".csv", ".tsv") and not has_breaks
    return bool(is_regular) and has_root and not is_table and "))" not in "".join(words[:5])


def _words(lines: Iterable[str]) -> list[str]:
    """Gives the lines that are no comments or tags, with tabs between their fields."""
    filled = (line.strip() for line in lines)
    words = (line for line in filled if line and not re.fullmatch(r"#.*|<[^\t]*>", line))
    return [line if "\t" in line else re.sub(" +", "\t", line) for line in words]


def _columns_of(head: list[str]) -> str | None:
    """Finds the layout that most of the first words have."""
    words = _words(head[:100])[:20] or _words(head)
    for columns, pattern in _LAYOUTS.items():
        if 2 * sum(bool(re.fullmatch(pattern, line)) for line in words) > len(words):
            return columns
    return None


def has_parse_bits(first_line: str) -> bool:
    word = PARSE_BIT.match(first_line)
    return bool(word and word["opens"])

"""Tells a file's format from its suffix and its first lines, and whether it holds trees."""

import itertools
import re

from dtk.base import core
from dtk.base.errors import notice
from dtk.io import delimited
from dtk.io.cells import holds_trees, holds_whole_trees
from dtk.io.conll import is_conll
from dtk.io.corenlp import is_corenlp_text
from dtk.io.options import RAW_FORMATS, TABLE_FORMATS, Options
from dtk.io.source import Source
from dtk.io.svmlight import BEGIN_TREE
from dtk.io.tables import table_holds_trees

_BRACKET_SUFFIXES = (".mrg", ".ptb", ".psd")
_CONLL_SUFFIXES = (".conllu", ".conllx", ".conll", ".conllup", ".conll09")
_TREE_AFTER_SEPARATOR = re.compile(r"""(^\s*"|[\t,;|] *"?)\(.*\(""")
_HEAD_LINES = 200


def tree_format(source: Source, options: Options) -> str:
    """Gives the format in which to read a file of trees."""
    if options.format and options.format not in RAW_FORMATS:
        return options.format
    if source.suffix in _BRACKET_SUFFIXES and not (source.is_parquet or source.is_workbook):
        return "brackets"
    if format := _typed_format(source):
        return format
    head = source.head(_HEAD_LINES)
    first = source.first_line()
    if source.suffix in _CONLL_SUFFIXES or is_conll(source):
        return "conllu"
    filled = [line for line in map(str.strip, head) if line and line[0] != "#"]
    if not first.startswith("(") and any(map(BEGIN_TREE.search, filled[:5])):
        return "svmlight"
    if first.startswith("<?xml") and any("CoreNLP" in line for line in filled[:3]):
        raise source.error(1, "this is CoreNLP's XML; run it with -outputFormat json")
    if is_corenlp_text(filled):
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


def file_holds_trees(source: Source, options: Options) -> bool:
    """Whether the file holds trees, and not prose that now and then has brackets."""
    format = tree_format(source, options)
    if format in TABLE_FORMATS:
        return table_holds_trees(source, format)
    if format != "brackets" or source.suffix in _BRACKET_SUFFIXES:
        return True
    head = [line for line in source.head(_HEAD_LINES) if line.strip()]
    if 2 * sum(map(holds_trees, head)) > len(head):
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
    if first == "[" and source.suffix != ".json":
        return "".join(source.head(3)).replace(" ", "").startswith(("[{", '["', "[\t"))
    return bool(re.match(r'(\[\s*)?\{\s*("|$)', first)) or (
        source.suffix == ".json" and first.startswith(("[", '"'))
    )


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
    return 2 * with_more > len(with_trees) or (is_unread and not rest and bool(with_trees))

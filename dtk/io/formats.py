"""Tells a file's format, and hands it to that format's reader."""

import itertools
import re
from collections.abc import Iterator

from dtk.base import core
from dtk.io import delimited, tables
from dtk.io.ahead import Step
from dtk.io.brackets import Brackets, read_brackets
from dtk.io.cells import holds_trees, holds_whole_trees
from dtk.io.columns import SAMPLE_ROWS
from dtk.io.conll import conll_grammar, is_conll
from dtk.io.corenlp import is_corenlp_document, is_corenlp_text, read_corenlp
from dtk.io.json_tables import json_rows
from dtk.io.options import Options
from dtk.io.parquet import parquet_rows
from dtk.io.parse_bits import has_parse_bits, read_parse_bits
from dtk.io.pieces import Piece
from dtk.io.source import Source
from dtk.io.stretches import Grammar, read_all
from dtk.io.svmlight import BEGIN_TREE, read_svmlight
from dtk.io.workbooks import workbook_rows

_BRACKET_SUFFIXES = (".mrg", ".ptb", ".psd")
_CONLL_SUFFIXES = (".conllu", ".conllx", ".conll", ".conllup", ".conll09")
_TREE_AFTER_SEPARATOR = re.compile(r"""(^\s*"|[\t,;|] *"?)\(.*\(""")
_HEAD_LINES = 200


def open_format(source: Source, options: Options) -> Grammar | Iterator[Piece]:
    """How to read any stretch of the file, or if it cannot be cut, its pieces."""
    return _open(source, options.format or _detect(source, options), options)


def _open(source: Source, format: str, options: Options) -> Grammar | Iterator[Piece]:
    if format == "brackets":
        return Brackets(source.name, options)
    if format == "conllu" and has_parse_bits(source.first_line()):
        return read_parse_bits(source, options)
    if format == "conllu":
        return conll_grammar(source, options)
    if format == "corenlp":
        return read_corenlp(source, options)
    if format == "svmlight":
        return read_svmlight(source, options)
    return tables.read_tree_table(source, format, options)


def read_source(source: Source, options: Options, parser: core.ParseAhead) -> Iterator[Step]:
    format = options.format or _detect(source, options)
    if format == "brackets":
        yield from read_brackets(source, Brackets(source.name, options), parser)
    else:
        yield Step(_pieces(source, format, options))


def _pieces(source: Source, format: str, options: Options) -> Iterator[Piece]:
    """A generator, so that its warnings wait for their turn."""
    opened = _open(source, format, options)
    yield from read_all(source, opened) if isinstance(opened, Grammar) else opened


def is_mostly_trees(source: Source, options: Options) -> bool:
    """As against prose that now and then has brackets. It uses the source up."""
    format = options.format or _detect(source, options)
    rows: list[list[object]]
    if format == "brackets":
        return source.suffix in _BRACKET_SUFFIXES or _has_mostly_brackets(source, options)
    if format in ("csv", "tsv"):
        rows = [[*row.cells] for row in delimited.sample(source, format).rows]
    elif format == "xlsx":
        rows = [[*row.cells] for row in workbook_rows(source)[:SAMPLE_ROWS]]
    elif format in tables.TABLE_FORMATS:
        found_rows = (parquet_rows if format == "parquet" else json_rows)(source)
        head = [row.cells for row in itertools.islice(found_rows, SAMPLE_ROWS)]
        if any(map(is_corenlp_document, head)):
            return True
        rows = [[*cells.values()] for cells in head]
    else:
        return True
    with_trees = sum(any(map(holds_trees, cells)) for cells in rows)
    return with_trees > 0 and 2 * with_trees >= len(rows) - 1  # one may be a header


def _has_mostly_brackets(source: Source, options: Options) -> bool:
    head = [line for line in source.head(_HEAD_LINES) if line.strip()]
    if 2 * sum(map(holds_trees, head)) > len(head):
        return True
    # A tree may run over many lines, or have comments above it.
    reader = core.BracketFile("", options.unlabelled, recover=True)
    forest = reader.feed("\n".join(head).encode(), core.Ending.of_file).take_forest()
    nested = sum("))" in forest.print(row) for row in range(len(forest)))
    return 2 * nested > len(forest) + reader.layout.title_lines


def _detect(source: Source, options: Options) -> str:
    if source.suffix in _BRACKET_SUFFIXES and not (source.is_parquet or source.is_workbook):
        return "brackets"
    if format := tables.typed_format(source):
        return format
    head = source.head(_HEAD_LINES)
    first = source.first_line()
    if source.suffix in _CONLL_SUFFIXES or has_parse_bits(first) or is_conll(source):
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


def _is_table(source: Source, head: list[str], options: Options) -> bool:
    """Trees indented with tabs look like a table too, so brackets that read well come first."""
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

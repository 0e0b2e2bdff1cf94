"""Tells a file's format, and hands it to that format's reader."""

import re
from collections.abc import Callable, Iterator

from dtk.base.native import core
from dtk.io import delimited
from dtk.io.ahead import Step
from dtk.io.brackets import read_brackets
from dtk.io.columns import is_tree
from dtk.io.conll import read_conll
from dtk.io.options import Options
from dtk.io.pieces import Piece
from dtk.io.source import Source
from dtk.io.svmlight import BEGIN_TREE, read_svmlight
from dtk.io.typed_tables import read_jsonl, read_parquet

_READERS: dict[str, Callable[[Source, Options], Iterator[Piece]]] = {
    "conllu": read_conll,
    "csv": delimited.read_delimited,
    "tsv": delimited.read_delimited,
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "svmlight": read_svmlight,
}
_SUFFIXES = {
    **dict.fromkeys([".mrg", ".ptb", ".psd"], "brackets"),
    **dict.fromkeys([".conllu", ".conllx", ".conll", ".conllup"], "conllu"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet"], "parquet"),
}
_CONLL_WORD = re.compile(
    r"\d+([-.]\d+)?(\t[^\t]*){5}\t(\d+|_)\t[^\t(]|\d+( +\S+){5} +\d+( +\S+){3} *$"
)
_TREE_AFTER_SEPARATOR = re.compile(r"""(^\s*"|[\t,;|] *"?)\(.*\(""")


def read_source(source: Source, options: Options, parser: core.ParseAhead) -> Iterator[Step]:
    format = options.format or _detect(source, options)
    if format == "brackets":
        yield from read_brackets(source, options, parser)
    else:
        yield Step(_READERS[format](source, options))


def holds_trees(source: Source, options: Options) -> bool:
    """Whether most of a text file is trees, as against prose that now and then has brackets."""
    format = options.format or _detect(source, options)
    if format in ("conllu", "svmlight") or _SUFFIXES.get(source.suffix) == "brackets":
        return True
    if format in ("csv", "tsv"):
        rows = delimited.sample(source, options)[1]
        with_trees = sum(any(is_tree(cell, options) for cell in row.cells) for row in rows)
        return with_trees > 0 and 2 * with_trees >= len(rows) - 1  # one may be a header
    lines = [line.strip() for line in source.head(200) if line.strip()]
    sign = r'"\(.*\)"' if format == "jsonl" else r"^\(.*[^.!?]$"
    return 2 * sum(bool(re.search(sign, line)) for line in lines) > len(lines)


def _detect(source: Source, options: Options) -> str:
    if source.is_parquet:
        return "parquet"
    if source.suffix in _SUFFIXES:
        return _SUFFIXES[source.suffix]
    head = source.head(200)
    filled = [line for line in map(str.strip, head) if line and line[0] != "#"]
    first = filled[0] if filled else ""
    if not first.startswith("(") and any(map(BEGIN_TREE.search, filled[:5])):
        return "svmlight"
    if re.match(r'\[?\s*\{\s*("|$)|\[$', first):
        return "jsonl"
    if _CONLL_WORD.match(first) and "))" not in first:
        return "conllu"
    if source.suffix in (".csv", ".tsv") or options.column is not None:
        return "csv" if source.suffix == ".csv" else "tsv"
    return "tsv" if _is_table(source, head, options) else "brackets"


def _is_table(source: Source, head: list[str], options: Options) -> bool:
    """Trees indented with tabs look like a table too, so brackets that read well come first."""
    reader = core.BracketFile("", options.unlabelled, recover=False)
    fault = reader.feed("\n".join(head) + "\n", last=False)[2]
    filled = [line for line in head if line.strip()]
    title, rest = filled[: reader.title_lines], filled[reader.title_lines :]
    if title and rest and title[-1].count("\t") == rest[0].lstrip().count("\t") > 0:
        return True  # a header above columns of trees
    only_title = not any(line.lstrip().startswith("(") for line in filled)
    if not (fault or only_title or any(map(_TREE_AFTER_SEPARATOR.search, title))):
        return False
    _, rows = delimited.sample(source, options)
    with_trees = [row.cells for row in rows if any(is_tree(cell, options) for cell in row.cells)]
    with_more = sum(sum(bool(cell.strip()) for cell in cells) > 1 for cells in with_trees)
    return 2 * with_more > len(with_trees) or (only_title and bool(with_trees))

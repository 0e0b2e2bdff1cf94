"""Hits as a table to read, or as a file of rows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dtk.apps.quoting import place_of
from dtk.apps.search.index import Hit
from dtk.base.terminal import one_line
from dtk.storage.writing import show, table_writer
from dtk.trees.spelling import readable

_FIELDS = [name for name in Hit._fields if name != "columns"]
_LONGEST_LINE = 300  # a file has the whole text
_INDENT = " " * 13

Answer = tuple[str, list[Hit]]  # a query's sentence, and its hits


def print_table(answers: Iterable[Answer], *, centred: bool) -> None:
    for query, (sentence, hits) in enumerate(answers):
        lines = [""] if query else []
        lines.append(f"query {query}: {one_line(sentence, _LONGEST_LINE)}")
        lines.append("rank  score  sentence" if hits else "No tree shares a fragment with it.")
        for hit in hits:
            lines.append(f"{hit.rank:4}  {hit.score:.3f}  {one_line(hit.sentence, _LONGEST_LINE)}")
            lines.append(f"{_INDENT}at {one_line(place_of(hit.file, hit.line, hit.id, hit.row))}")
            for number, brackets in enumerate(hit.fragments):
                fragment = one_line(readable(brackets, centred=centred), _LONGEST_LINE)
                lines.append(f"{_INDENT}{'' if number else 'shares':7}{fragment}")
        show("\n".join(lines))


def write_rows(answers: Iterable[Answer], path: Path, column_names: Sequence[str]) -> list[int]:
    """A row for each hit, with the corpus's own columns last. Returns how many each query had."""
    names = [_FIELDS[0], "query_sentence", *_FIELDS[1:]]
    renamed = {}
    for name in column_names:
        renamed[name] = name
        while renamed[name] in names:
            renamed[name] = "corpus_" + renamed[name]
        names.append(renamed[name])
    counts = []
    with table_writer(path, names) as write:
        for sentence, hits in answers:
            counts.append(len(hits))
            for hit in hits:
                row = hit._asdict() | {"query_sentence": sentence, "tree": str(hit.tree)}
                row |= {renamed[name]: hit.columns.get(name) for name in column_names}
                write({name: row[name] for name in names})
    return counts

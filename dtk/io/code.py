"""Source code, as a row for each function or for each file.

Each task reads a group of files. Walking a tree holds the GIL, so the tasks of a large input hand
their files to processes.
"""

import functools
import hashlib
import io
import os
import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.processes import Processes
from dtk.base.threads import Crew
from dtk.io import parsing, paths
from dtk.io.batches import with_composed_labels
from dtk.io.digests import Digest, Digests
from dtk.io.functions import UNPARSED, Program, Row, python_parts
from dtk.io.languages import LANGUAGES, language_of, suffix_of
from dtk.io.options import Options
from dtk.io.source import text_layer
from dtk.io.stretches import Step
from dtk.trees.tree import MAX_NODES
from dtk.trees.treebank import Cells, Treebank

_GROUP_BYTES = 128 << 10  # that one task reads
_BYTES_A_FILE = 512  # as which a file's other costs count
_BYTES_WORTH_PROCESSES = 12 << 20
_MOST_INDENT = 200
_COLUMNS = ("name", "language", "last_line", "source")
_REPLACEMENT = "\ufffd"

# What is said of some files, once for all of an input.
_BINARY = "passed over {files} of binary data, or of UTF-16 with no mark; the first is {first}"
_MISREAD = (
    "replaced bytes that are not valid text in the code of {files}; name the encoding with "
    "--encoding (encoding= in Python); the first is {first}"
)
_HUGE = (
    f"a row holds at most {MAX_NODES:,} nodes, so of {{files}} only the functions that fit were "
    "read; the first is {first}"
)


def is_code(file: paths.File, options: Options) -> bool:
    """Whether to read a file as source code: the options say so, or else its suffix does."""
    is_other = options.assumes_text or options.parser or options.unlabelled or options.centred
    if options.format or is_other or options.column is not None:
        return options.format == "code"
    return isinstance(file, str) and paths.is_source(file)


@dataclass
class Notes:
    """What was left out of an input's source files, to be told once for all of them."""

    files: int = 0
    rows: int = 0
    too_small: int = 0
    remarks: dict[str, list[str]] = field(default_factory=dict)  # the files, by the wording

    def remark(self, wording: str, file: str) -> None:
        if file not in (files := self.remarks.setdefault(wording, []))[-1:]:
            files.append(file)

    def add(self, other: "Notes") -> None:
        self.files += other.files
        self.rows += other.rows
        self.too_small += other.too_small
        for wording, files in other.remarks.items():
            self.remarks.setdefault(wording, []).extend(files)

    def tell(self, options: Options) -> None:
        for wording, files in self.remarks.items():
            notice(wording.format(files=count(len(files), "file"), first=files[0]))
        if self.too_small and (options.tells_left_out or not self.rows):
            notice(
                f"left out {count(self.too_small, options.unit or 'function')} of fewer than "
                f"{count(options.least_tokens, 'token')}; --min-tokens (min_tokens= in Python) "
                "sets that minimum"
            )
        elif self.files and not self.rows:
            hint = "functions; --unit file (unit= in Python) reads whole files"
            lacking = "code" if options.unit == "file" else hint
            notice(f"read {count(self.files, 'source file')}, and found no {lacking}")


def read_code(
    files: Sequence[paths.File],
    numbers: range,
    options: Options,
    crew: Crew,
    processes: Processes,
    digests: Digests | None,
    notes: Notes,
    *,
    mixes: bool,
) -> Iterator[Step]:
    """Starts a task for each group of these files. Unless it `mixes` them, a group is one file."""
    sizes = files.sizes(crew.threads) if isinstance(files, paths.Files) else [None] * len(files)
    is_large = sum(sizes[number] or 0 for number in numbers) >= _BYTES_WORTH_PROCESSES
    uses_processes = is_large and crew.threads > 1 and processes.can_start()

    def read(group: range) -> tuple[Treebank, Notes, dict[int, Digest]]:
        loaded = [_load(files[number], options) for number in group]
        task = functools.partial(_convert, loaded, options)
        found = processes.run(task) if uses_processes else task()
        forest = with_composed_labels(core.unpack_forest(found.forest))
        batch = Treebank(forest, None, functools.partial(_unpack_cells, found.cells))
        batch._inputs = dict(zip(group, found.rows, strict=True))
        batch._bytes_read = len(loaded[-1].content)
        hashed = {
            number: Digest(len(file.content), hashlib.sha256(file.content).hexdigest(), True)
            for number, file in (zip(group, loaded, strict=True) if digests else ())
        }
        return batch, found.notes, hashed

    def finished(result: Callable[[], Any]) -> Iterator[Treebank]:
        batch, own_notes, hashed = result()
        notes.add(own_notes)
        if digests:
            digests.add_whole(hashed)
        if len(batch):
            batch = options.transformed(batch)
            if options.wants_texts:
                parsing.add_texts(batch, [*map(batch._column, options.text_column or ["source"])])
            yield batch

    first, held = numbers.start, 0
    for number in numbers:
        held += (sizes[number] or 0) + _BYTES_A_FILE
        is_pipe = sizes[number] is None  # a thread that waits at one could not be stopped
        if mixes and not is_pipe and held < _GROUP_BYTES and number != numbers[-1]:
            continue
        task = functools.partial(read, range(first, number + 1))
        if is_pipe or (number + 1 - first == len(files) and not uses_processes):
            yield finished(task), None
        else:
            yield finished(crew.start(task)), min(held, _GROUP_BYTES) // 4  # so, far ahead
        first, held = number + 1, 0


class _File(NamedTuple):
    name: str
    content: bytes
    encoding: str | None
    language: str


def _load(file: paths.File, options: Options) -> _File:
    with paths.opened(file) as (name, stream):
        name, told = paths.shown_name(name), language_of(name)
        if not (language := options.language or (told and told.name)):
            raise InputError(
                f"{name}: no suffix tells its language; give --language (language= in Python): "
                + ", ".join(LANGUAGES)
            )
        content = stream.read()
    if isinstance(content, str):
        return _File(name, content.encode(errors="replace"), "utf-8", language)
    return _File(name, content, options.encoding, language)


class _Converted(NamedTuple):
    """Some files' rows, packed so that they pass quickly between processes."""

    forest: Any
    cells: bytes
    rows: list[int]  # of each file
    notes: Notes


def _convert(files: Sequence[_File], options: Options) -> _Converted:
    forest, notes = core.Forest(), Notes(len(files))
    cells = [_add_file(forest, file, options, notes) for file in files]
    notes.rows, packed = len(forest), zlib.compress(pickle.dumps(cells), 1)
    return _Converted(core.pack_forest(forest), packed, [*map(len, cells)], notes)


def _unpack_cells(packed: bytes) -> list[Cells]:
    rows = (row for of_file in pickle.loads(zlib.decompress(packed)) for row in of_file)
    return [dict(zip(_COLUMNS, (*row, source.decode()), strict=True)) for *row, source in rows]


def _add_file(
    forest: core.Forest, file: _File, options: Options, notes: Notes
) -> list[tuple[str, str, int, bytes]]:
    """Parses a file, adds its rows to the forest, and returns their cells."""
    stream, language = io.BytesIO(file.content), LANGUAGES[file.language]
    decoded = text_layer(io.BufferedReader(stream), file.encoding, "replace").read()
    if "\0" in decoded and decoded.count("\0") > 1 + len(decoded) // 1000:
        notes.remark(_BINARY, file.name)
        return []
    text = decoded.replace("\0", _REPLACEMENT).encode(errors="replace")
    parse = language.parser(suffix_of(file.name)).parse
    if file.language == "python" and options.unit != "file":
        parts = list(python_parts(text, parse))
    else:
        parts = [(1, text, parse(text))]
    is_misread = _REPLACEMENT in decoded and _REPLACEMENT.encode() not in file.content
    cells = []
    for line, own, tree in parts:
        program = Program(tree, own, language)
        cells += _add_rows(forest, file, program, line, options, notes, is_misread)
    return cells


def _add_rows(
    forest: core.Forest,
    file: _File,
    program: Program,
    line: int,
    options: Options,
    notes: Notes,
    is_misread: bool,
) -> list[tuple[str, str, int, bytes]]:
    """Adds the rows of a file, or of its part from this `line` on, and returns their cells."""
    rows: list[Row] = [program.whole(os.path.basename(file.name))]
    if options.unit != "file" or rows[0].nodes > MAX_NODES:
        rows = [*program.functions(options.least_tokens)]
        if options.unit == "file" or program.is_cut:
            notes.remark(_HUGE, file.name)

    text, cells, firsts, lines, position = program.text, [], [], [], 0
    least = max(options.least_tokens, 1)
    for row in rows:
        if row.tokens < least:
            notes.too_small += row.tokens > 0 and row.name != UNPARSED
            continue
        source = text[(start := _with_indent(text, row.start)) : row.end].removesuffix(b"\n")
        first_line = line + text.count(b"\n", position, start)
        line, position = first_line + source.count(b"\n"), start + len(source)
        cells.append((row.name, file.language, line, source))
        firsts.append(row.first)
        lines.append(first_line)
    program.syntax.add_rows(forest, f"{file.name}, line", firsts, lines)

    if is_misread:
        program.syntax.add_rows(own := core.Forest(), "", firsts, lines)
        if any(_REPLACEMENT in label for label in own.labels()):
            notes.remark(_MISREAD, file.name)
    return cells


def _with_indent(text: bytes, start: int) -> int:
    """Moves back to the start of the line, if only white space lies between."""
    before = text[max(start - _MOST_INDENT, 0) : start]
    code = before.rstrip(b" \t")
    return start - len(before) + len(code) if not code or code.endswith(b"\n") else start

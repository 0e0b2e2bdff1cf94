"""Source code, as a row for each function or for each file. The crew's threads parse it."""

import functools
import hashlib
import io
import os
import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.threads import Crew
from dtk.io import parsing, paths
from dtk.io.batches import with_composed_labels
from dtk.io.digests import Digest, Digests
from dtk.io.functions import MAX_NODES, UNPARSED, Program, Row
from dtk.io.languages import LANGUAGES, Language, language_of, suffix_of
from dtk.io.options import Options
from dtk.io.source import text_layer
from dtk.io.stretches import Step
from dtk.trees.treebank import Cells, Treebank

_GROUP_BYTES = 128 << 10  # that one task reads
_BYTES_A_FILE = 512  # as which a file's other costs count
_MOST_INDENT = 200
_COLUMNS = ("name", "language", "last_line", "source")
_REPLACEMENT = "\ufffd"

# What is said of some files, once for all of an input.
_BINARY = "passed over {files} of binary data or unmarked UTF-16; the first is {first}"
_MISREAD = (
    "{files} had bytes that are not valid text in the code, and those were replaced; name the "
    "encoding with --encoding (encoding= in Python); the first is {first}"
)
_HUGE = (
    f"{{files}} had more than the {MAX_NODES:,} nodes that a row can hold, so only the functions "
    "that fit were read; the first is {first}"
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
    digests: Digests | None,
    notes: Notes,
    *,
    mixes: bool,
) -> Iterator[Step]:
    """Starts a task for each group of files. Unless it `mixes` them, a group is one file."""

    def finished(result: Callable[[], _Group]) -> Iterator[Treebank]:
        group = result()
        notes.add(group.notes)
        if digests:
            digests.add_whole(group.digests)
        if len(group.batch):
            batch = options.transformed(group.batch)
            if options.wants_texts:
                parsing.add_texts(batch, [*map(batch._column, options.text_column or ["source"])])
            yield batch

    sizes = files.sizes(crew.threads) if isinstance(files, paths.Files) else None
    first, held = numbers.start, 0
    for number in numbers:
        size = sizes[number] if sizes else None
        held += (size or 0) + _BYTES_A_FILE
        if mixes and size is not None and held < _GROUP_BYTES and number != numbers[-1]:
            continue
        group = {n: files[n] for n in range(first, number + 1)}
        task = functools.partial(_Group, group, options, hashes=bool(digests))
        if size is None or len(group) == len(files):  # a thread at a pipe could not be stopped
            yield finished(task), None
        else:
            yield finished(crew.start(task)), min(held, _GROUP_BYTES)
        first, held = number + 1, 0


class _Group:
    """Reads some files into one batch. It warns of nothing itself, as it runs on any thread."""

    def __init__(self, files: dict[int, paths.File], options: Options, *, hashes: bool) -> None:
        self._options, self._forest, self._cells = options, core.Forest(), list[tuple[Any, ...]]()
        self.notes = Notes(len(files))
        self.digests: dict[int, Digest] = {}
        rows = {}
        for number, file in files.items():
            with paths.opened(file) as (name, stream):
                language = self._language(name := paths.shown_name(name))
                content, encoding = _content(stream, options.encoding)
            if hashes:
                sha256 = hashlib.sha256(content).hexdigest()
                self.digests[number] = Digest(len(content), sha256, True)
            before = len(self._forest)
            self._add(name, content, encoding, language)
            rows[number] = len(self._forest) - before
        packed = zlib.compress(pickle.dumps(self._cells), 1)
        forest = with_composed_labels(self._forest)
        self.batch = Treebank(forest, None, functools.partial(_unpacked, packed))
        self.batch._inputs, self.batch._bytes_read = rows, len(content)
        self.notes.rows = len(forest)

    def _remark(self, wording: str, name: str) -> None:
        self.notes.remarks.setdefault(wording, []).append(name)

    def _language(self, name: str) -> Language:
        given = self._options.language
        if language := LANGUAGES[given] if given else language_of(name):
            return language
        raise InputError(
            f"{name}: no suffix tells its language; give --language (language= in Python): "
            + ", ".join(LANGUAGES)
        )

    def _add(self, name: str, content: bytes, encoding: str | None, language: Language) -> None:
        decoded = text_layer(io.BufferedReader(io.BytesIO(content)), encoding, "replace").read()
        if "\0" in decoded and decoded.count("\0") > 1 + len(decoded) // 1000:
            self._remark(_BINARY, name)
            return
        text = decoded.replace("\0", _REPLACEMENT).encode(errors="replace")
        program = Program(language.parser(suffix_of(name)).parse(text), text, language)
        firsts, lines, line, position = [], [], 1, 0
        for row in self._rows(program, name):
            if row.tokens < max(self._options.least_tokens, 1):
                self.notes.too_small += row.tokens > 0 and row.name != UNPARSED
                continue
            start = _with_indent(text, row.start)
            line, position = line + text.count(b"\n", position, start), start
            source = text[start : row.end].removesuffix(b"\n")
            self._cells.append((row.name, language.name, line + source.count(b"\n"), source))
            firsts.append(row.first)
            lines.append(line)
        program.syntax.add_rows(self._forest, f"{name}, line", firsts, lines)
        if _REPLACEMENT in decoded and _REPLACEMENT.encode() not in content:
            own = core.Forest()
            program.syntax.add_rows(own, "", firsts, lines)
            if any(_REPLACEMENT in label for label in own.labels()):
                self._remark(_MISREAD, name)

    def _rows(self, program: Program, name: str) -> list[Row]:
        whole, wants_file = program.whole(os.path.basename(name)), self._options.unit == "file"
        if wants_file and whole.nodes <= MAX_NODES:
            return [whole]
        rows = [*program.functions()]
        if wants_file or program.is_cut:
            self._remark(_HUGE, name)
        return rows


def _with_indent(text: bytes, start: int) -> int:
    """Moves back to the start of the line, if only white space lies between."""
    before = text[max(start - _MOST_INDENT, 0) : start]
    code = before.rstrip(b" \t")
    return start - len(before) + len(code) if not code or code.endswith(b"\n") else start


def _content(stream: IO[Any], encoding: str | None) -> tuple[bytes, str | None]:
    """Reads all of a stream, and gives its bytes with their encoding."""
    content = stream.read()
    if isinstance(content, str):
        return content.encode(errors="replace"), "utf-8"
    return content, encoding


def _unpacked(packed: bytes) -> list[Cells]:
    rows = pickle.loads(zlib.decompress(packed))
    return [dict(zip(_COLUMNS, (*row, source.decode()), strict=True)) for *row, source in rows]

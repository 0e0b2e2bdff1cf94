"""Source code, as a row for each function or for each file. The crew's threads parse it."""

import functools
import hashlib
import io
import os
import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from dtk.base import core
from dtk.base.errors import InputError, Tally, count, notice
from dtk.base.threads import Crew
from dtk.io import parsing, paths
from dtk.io.batches import with_composed_labels
from dtk.io.digests import Digest, Digests
from dtk.io.functions import MAX_NODES, Program, Span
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
    if options.format or options.assumes_text or options.parser or options.column is not None:
        return options.format == "code"
    return isinstance(file, str) and paths.is_source(file)


class CodeReader:
    """Reads one input's source files, and counts what it leaves out of all of them."""

    def __init__(self, options: Options, crew: Crew, digests: Digests | None) -> None:
        self._options, self._crew, self._digests = options, crew, digests
        self._tally, self._rows, self._too_small, self._files = Tally(), 0, 0, 0

    def steps(self, files: Sequence[paths.File], numbers: range, *, mixes: bool) -> Iterator[Step]:
        """Starts a task for each group of files. Unless it `mixes` them, a group is one file."""
        sizes = files.sizes(self._crew.threads) if isinstance(files, paths.Files) else None
        first, held = numbers.start, 0
        for number in numbers:
            size = sizes[number] if sizes else None
            held += (size or 0) + _BYTES_A_FILE
            if mixes and size is not None and held < _GROUP_BYTES and number != numbers[-1]:
                continue
            group = {n: files[n] for n in range(first, number + 1)}
            task = functools.partial(_Group, group, self._options, hashes=bool(self._digests))
            if size is None:  # a thread that waits for a pipe could not be stopped
                yield self._finished(task), None
            else:
                is_all = len(group) == len(files)
                result = task if is_all else self._crew.start(task)
                yield self._finished(result), min(held, _GROUP_BYTES)
            first, held = number + 1, 0

    def _finished(self, result: Callable[[], "_Group"]) -> Iterator[Treebank]:
        group = result()
        if self._digests:
            self._digests.add_whole(group.digests)
        for wording, name in group.remarks:
            self._tally.add(wording, 1, name, functools.partial(_worded, wording))
        self._files += group.files
        self._too_small += group.too_small
        self._rows += len(group.batch)
        if len(group.batch):
            batch = self._options.transformed(group.batch)
            if self._options.wants_texts:
                parsing.add_texts(batch, self._options.text_column or ["source"])
            yield batch

    def tell(self) -> None:
        """Gives the notices, once all files are read."""
        options = self._options
        self._tally.tell()
        if self._too_small and (options.tells_left_out or not self._rows):
            notice(
                f"left out {count(self._too_small, options.unit or 'function')} of fewer than "
                f"{count(options.least_tokens, 'token')}; --min-tokens (min_tokens= in Python) "
                "sets that minimum"
            )
        elif self._files and not self._rows:
            hint = "; --unit file (unit= in Python) reads whole files"
            found = "no code" if options.unit == "file" else "no functions"
            notice(f"found {found} in {count(self._files, 'file')}" + hint * (found != "no code"))


def _worded(wording: str, files: int, first: str) -> str:
    return wording.format(files=count(files, "file"), first=first)


class _Group:
    """Reads some files into one batch. It warns of nothing itself, as it runs on any thread."""

    def __init__(self, files: dict[int, paths.File], options: Options, *, hashes: bool) -> None:
        self._options, self._forest, self._cells = options, core.Forest(), list[tuple[Any, ...]]()
        self.files, self.too_small = len(files), 0
        self.digests: dict[int, Digest] = {}
        self.remarks: list[tuple[str, str]] = []  # a wording, and a file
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
            self.remarks.append((_BINARY, name))
            return
        text = decoded.replace("\0", _REPLACEMENT).encode(errors="replace")
        program = Program(language.parser(suffix_of(name)).parse(text), text, language)
        firsts, lines, line, position = [], [], 1, 0
        for label, span, start, end in self._rows(program, name, text):
            if span.tokens < max(self._options.least_tokens, 1):
                self.too_small += span.tokens > 0
                continue
            line, position = line + text.count(b"\n", position, start), start
            source = text[start:end].removesuffix(b"\n")
            self._cells.append((label, language.name, line + source.count(b"\n"), source))
            firsts.append(span.first)
            lines.append(line)
        program.syntax.add_rows(self._forest, f"{name}, line", firsts, lines)
        if _REPLACEMENT in decoded and _REPLACEMENT.encode() not in content:
            own = core.Forest()
            program.syntax.add_rows(own, "", firsts, lines)
            if any(_REPLACEMENT in label for label in own.labels()):
                self.remarks.append((_MISREAD, name))

    def _rows(
        self, program: Program, name: str, text: bytes
    ) -> Iterator[tuple[str, Span, int, int]]:
        """Gives each row's name and span, and the bytes of its source, from the indent on."""
        if self._options.unit == "file":
            if program.whole.nodes <= MAX_NODES:
                yield os.path.basename(name), program.whole, 0, len(text)
                return
            self.remarks.append((_HUGE, name))
        for label, span in program.functions():
            start = span.node.start_byte
            before = text[max(start - _MOST_INDENT, 0) : start]
            code = before.rstrip(b" \t")
            if not code or code.endswith(b"\n"):
                start -= len(before) - len(code)
            yield label, span, start, span.end


def _content(stream: IO[Any], encoding: str | None) -> tuple[bytes, str | None]:
    """Reads all of a stream, and gives its bytes with their encoding."""
    content = stream.read()
    if isinstance(content, str):
        return content.encode(errors="replace"), "utf-8"
    return content, encoding


def _unpacked(packed: bytes) -> list[Cells]:
    rows = pickle.loads(zlib.decompress(packed))
    return [dict(zip(_COLUMNS, (*row, source.decode()), strict=True)) for *row, source in rows]

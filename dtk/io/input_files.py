"""Hands each file to the reader of its format, and gives the batches in the order of the files."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from dtk.base.errors import InputError, held_notices, notice
from dtk.base.processes import Processes
from dtk.base.threads import Crew
from dtk.io import formats, parsing, paths, tables
from dtk.io.batches import Batcher
from dtk.io.brackets import read_brackets
from dtk.io.code import Notes, is_code, read_code
from dtk.io.conll import read_conll
from dtk.io.corenlp import read_corenlp
from dtk.io.delimited import read_delimited
from dtk.io.digests import Digest, Digests
from dtk.io.json_tables import read_json
from dtk.io.languages import language_of
from dtk.io.options import RAW_FORMATS, TABLE_FORMATS, Options
from dtk.io.paths import File
from dtk.io.small_files import groups_of, read_group
from dtk.io.source import Source
from dtk.io.stretches import Step, in_order
from dtk.io.svmlight import read_svmlight
from dtk.trees.treebank import Treebank

# The reader of each format of trees. The first kind has other threads parse stretches of its file.
_THREADED_READERS = {
    "brackets": read_brackets,
    "conllu": read_conll,
    "csv": read_delimited,
    "tsv": read_delimited,
}
_READERS = {
    "corenlp": read_corenlp,
    "json": read_json,
    "jsonl": read_json,
    "parquet": tables.read_parquet,
    "svmlight": read_svmlight,
    "xlsx": tables.read_workbook,
}
_NEEDS_PARSER = "name a --parser (parser= in Python)"


def read_files(
    files: Sequence[File],
    options: Options,
    crew: Crew,
    digests: Digests | None = None,
    *,
    mixes: bool = False,
    small_blocks: bool = False,
    notes: Notes | None = None,
) -> Generator[Treebank, None, None]:
    """Reads the files in order. The rows, warnings and errors do not depend on the threads."""

    def one_by_one(numbers: range) -> Generator[Step, None, None]:
        for number in numbers:
            with paths.opened(files[number]) as (name, stream):
                on_read = functools.partial(digests.add, number) if digests else None
                shown, encoding = paths.shown_name(name), options.encoding
                source = Source(shown, stream, encoding, crew, on_read, small_blocks=small_blocks)
                if digests and source.is_parquet and stream.seekable():
                    source.read_to_end()  # Arrow reads such a file itself, and out of order
                yield from _FileReader(source, number, options).steps(crew, len(files) == 1)
                if digests:
                    source.read_to_end()

    def in_groups(named: paths.Files, among: range) -> Generator[Step, None, None]:
        for numbers, size in groups_of(named, among, options, crew.threads):
            if size is None:
                yield from one_by_one(numbers)
                continue
            task = functools.partial(read_group, named, numbers, options, hashes=bool(digests))
            is_all = len(numbers) == len(named)
            yield rows_of_group(numbers, task if is_all else crew.start(task)), size

    def rows_of_group(
        numbers: range, result: Callable[[], tuple[Treebank, dict[int, Digest]] | None]
    ) -> Iterator[Treebank]:
        if not (found := result()):
            yield from in_order(one_by_one(numbers), crew)
            return
        batch, hashed = found
        if digests:
            digests.add_whole(hashed)
        yield options.transformed(batch)

    def all_steps() -> Generator[Step, None, None]:
        numbers = range(0)
        for are_code, run in itertools.groupby(is_code(file, options) for file in files):
            numbers = range(numbers.stop, numbers.stop + len([*run]))
            if are_code:
                yield from read_code(
                    files, numbers, options, crew, processes, digests, own_notes, mixes=mixes
                )
            elif mixes and isinstance(files, paths.Files):
                yield from in_groups(files, numbers)
            else:
                yield from one_by_one(numbers)

    own_notes = notes or Notes()
    with Processes() as processes, contextlib.closing(all_steps()) as steps:
        yield from in_order(steps, crew)
    if notes is None:
        own_notes.tell(options)


class _FileReader:
    """Hands one file to its format's reader, and applies the options to each batch."""

    def __init__(self, source: Source, number: int, options: Options) -> None:
        self._source, self._number, self._options = source, number, options
        unit = "row" if source.is_parquet or source.is_workbook else "line"
        self._batcher, self._has_rows = Batcher(source.name, options, unit), False
        self._text_columns: Sequence[str] | None = None  # of a file of trees, if they are wanted

    def steps(self, crew: Crew, is_alone: bool) -> Iterator[Step]:
        source = self._source
        if is_text := self._holds_text():
            yield self._finished(self._texts()), None
        elif (format := formats.tree_format(source, self._options)) in _READERS:
            yield self._finished(self._trees(format)), None
        else:
            try:
                for batches, size in _THREADED_READERS[format](source, self._batcher, crew):
                    yield self._finished(batches, source.bytes_read), size
            except InputError as error:
                yield (), None  # the advice depends on the earlier steps
                raise self._with_advice(error) from None
        yield self._end(is_text, is_alone), 0

    def _holds_text(self) -> bool:
        """Whether to read the file as raw text. It raises if `format` and the file disagree."""
        name, options = self._source.name, self._options
        takes_text = options.parser or not options.wants_trees
        if options.assumes_text:
            return True
        if options.format not in RAW_FORMATS:
            is_wanted = bool(takes_text) and options.column is None
            return is_wanted and not self._holds_trees(in_tables=not options.names_text)
        if not takes_text:
            raise InputError(f"{name}: --format {options.format} is raw text; {_NEEDS_PARSER}")
        if self._holds_trees():
            raise InputError(f"{name}: it holds trees, and --format {options.format} is for text")
        return True

    def _holds_trees(self, *, in_tables: bool = True) -> bool:
        source, options = self._source, self._options
        with held_notices():  # reading gives them
            if (format := formats.tree_format(source, options)) in TABLE_FORMATS:
                return in_tables and tables.table_holds_trees(source, format, options)
            return format != "brackets" or formats.holds_brackets(source, options)

    def _texts(self) -> Iterator[Treebank]:
        format = formats.text_format(self._source, self._options)
        rows = tables.text_rows(self._source, format, self._batcher)
        for batch in parsing.text_batches(rows, self._batcher):
            if (held := self._batcher.arrow) is not None:
                batch._arrow, self._batcher.arrow = held[: len(batch)], held[len(batch) :]
            yield batch

    def _trees(self, format: str) -> Iterator[Treebank]:
        """Starts the format's reader only in this step's turn, as it may warn at once."""
        yield from _READERS[format](self._source, self._batcher)

    def _finished(self, batches: Iterable[Treebank], bytes_read: int = 0) -> Iterator[Treebank]:
        """Checks and transforms the batches. `bytes_read` is for those whose file may be closed."""
        options = self._options
        try:
            batches = map(self._batcher.without_flat_parses, filter(len, batches))
            for batch in map(options.transformed, map(self._batcher.checked, batches)):
                self._has_rows = True
                batch._inputs = {self._number: len(batch)}
                batch._bytes_read = bytes_read or self._source.bytes_read
                if options.wants_texts and not batch._is_raw:
                    if self._text_columns is None:
                        name = self._source.name
                        self._text_columns = parsing.text_columns_beside_trees(batch, name, options)
                    parsing.add_texts(batch, self._text_columns)
                yield batch
        except InputError as error:
            raise self._with_advice(error) from None

    def _with_advice(self, error: InputError) -> InputError:
        if language_of(self._source.name) and not self._has_rows:
            return InputError(f"{error}; {paths.AS_CODE}")
        advised = InputError(f"{error}; if it is raw text, {_NEEDS_PARSER}")
        return advised if self._lacks_parser() else error

    def _lacks_parser(self) -> bool:
        """Whether a file that failed as trees seems to be raw text."""
        source, options = self._source, self._options
        if self._has_rows or options.parser or not options.wants_trees:
            return False
        with contextlib.suppress(InputError):
            is_readable = source.is_parquet or source.is_workbook or source.first_line()
            return bool(is_readable) and not self._holds_trees()
        return False

    def _end(self, is_text: bool, is_alone: bool) -> Iterator[Treebank]:
        """Notes a file that had no rows. It raises if that leaves nothing to parse."""
        if not self._has_rows:
            content = "text; it is empty, or has only a header" if is_text else "trees"
            if is_text and is_alone:
                raise InputError(f"{self._source.name}: it holds no {content}")
            notice(f"{self._source.name}: it holds no {content}")
        yield from ()

"""The one way in. `read_batches` turns any input into treebanks, and the rest is built on it."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError, count, held_notices, notice
from dtk.base.pickling import public
from dtk.base.settings import thread_count
from dtk.base.threads import Crew
from dtk.io import hiding, parsing, paths
from dtk.io.batches import Batcher, Record, with_composed_labels
from dtk.io.cells import SAMPLE_ROWS, brackets_in, holds_trees, rows_with_trees
from dtk.io.code import Notes
from dtk.io.digests import Digests
from dtk.io.input_files import read_files
from dtk.io.objects import cells_in, columns_in, read_objects
from dtk.io.options import COMBINE, MAX_CHARS, RAW_FORMATS, Options
from dtk.io.paths import File
from dtk.io.word_lists import has_word_lists
from dtk.trees.foreign import is_single
from dtk.trees.forests import name_row, zeros_notice
from dtk.trees.tree import add_text
from dtk.trees.treebank import UNNAMED, Treebank, concatenated, without_bad_rows

Batches = Generator[Treebank, None, None]

_COMBINING = {name: Options(combine=name) for name in COMBINE}


@public("dtk")
def read(
    source: object,
    format: str | None = None,
    column: str | int | None = None,
    encoding: str | None = None,
    on_error: str = "raise",
    *,
    combine: str = "sum",
    unlabelled: bool = False,
    strip_function_tags: bool = False,
    drop_traces: bool = False,
    drop_labels: Collection[str] = (),
    lowercase: bool = False,
    drop_words: bool = False,
    drop_keywords: bool = False,
    hide_words: str | Collection[str] | None = None,
    hide_labels: bool = False,
    dependencies: str = "relations",
    parser: str | None = None,
    parser_model: str | None = None,
    text_column: str | int | Sequence[str | int] = (),
    header: bool | None = None,
    max_chars: int = MAX_CHARS,
    processes: int = 1,
    threads: int | None = None,
    sheet: str | int | None = None,
    multiline: bool = False,
    language: str | None = None,
    unit: str | None = None,
    min_tokens: int | None = None,
) -> Treebank:
    """Reads trees into a `Treebank`, in order: row i is the input's example i.

    >>> trees = read(["(S (NP-SBJ (PRP We)) (VP (VBD ate)))"], strip_function_tags=True)
    >>> print(trees[0])
    (S (NP (PRP We)) (VP (VBD ate)))

    Args:
        source: a file, folder or glob, a list of those, "-", an open file, text in brackets, or
            any trees that `Encoder.encode` takes. A list of treebanks is concatenated. With a
            `parser`, also raw text: in such files, in a data frame, or in a list of strings.
        format: "brackets", "conllu", "csv", "tsv", "jsonl", "json", "parquet", "xlsx", "svmlight",
            "corenlp" or "code"; or for raw text, "text", "paragraphs", "document" or "zhang". By
            default it is detected for each file. A folder's source files need "code".
        column: the name, or the position from 0, of a table's column of trees.
        encoding: for text that is not UTF-8, and has no byte-order mark.
        on_error: for a tree that cannot be read, "raise", "zero" (keep its row, empty) or "skip".
            The last two warn, and list the rows in the treebank's `errors`.
        combine: for an example of several trees, "sum" their vectors, or "join" them under a root S
            as kerMIT does.
        unlabelled: the brackets have no labels, as in SNLI's binary parses. Each node becomes X.
        strip_function_tags: NP-SBJ-1 and NP=2 become NP.
        drop_traces: remove -NONE- nodes, and the nodes that this leaves empty.
        drop_labels: remove the subtrees with these labels likewise.
        lowercase: lower the case of words.
        drop_words: remove the words, so that their tags are the leaves. A program loses its names
            and literals, and keeps its keywords and operators.
        drop_keywords: with `drop_words`, a program loses its keywords and operators too.
        hide_words: remove only some words likewise. "content" keeps function words and
            punctuation, and needs UD's or Penn's tags. In a program it hides the names of
            variables. A list of tags removes their words.
        hide_labels: every inner node becomes X, which SST needs, as its tags are the answers.
        dependencies: "relations" gives `(relation ... (tag word) ...)` for each word of a
            dependency parse. "words" gives `(word dependents... tag relation)`, and refuses trees
            that are not dependency parses.
        parser: "spacy", "bllip" or "stanza", to parse the inputs that hold raw text.
        parser_model: a spaCy model, BLLIP's folder, or Stanza's language, such as "fr" or
            "en:dependencies".
        text_column: the name or position of a table's column of text, or several to join. With a
            `parser`, that text is parsed even if the table has trees.
        header: whether a table of raw text starts with its names. By default it is detected.
        max_chars: a longer text is a bad row, and never reaches the parser.
        processes: how many copies of the parser to run.
        threads: how many to use for brackets, CoNLL, CSV, TSV and code; by default, all cores.
        sheet: the name, or the position from 0, of a workbook's sheet.
        multiline: trust a table's quotes even where the lines between them look like rows.
        language: of source code: "python", "c", "cpp", "java", "javascript", "typescript", "go" or
            "rust". By default each file's suffix tells it. Of a folder, only its files are read.
        unit: what a row of code is: a "function", which is the default, or a "file".
        min_tokens: leave out rows of code with fewer tokens: by default 50, and 0 for files.
            The treebank's `left_out` counts them.

    Raises:
        InputError: naming the file, the line and the cause.
    """
    keywords = {name: x for name, x in locals().items() if name not in ("source", "threads")}
    trees = read_all(source, Options(**keywords), thread_count(threads))
    if not (parser or _treebanks_in(source)):  # or it was told of as they were parsed or read
        reported = trees._errors if on_error == "zero" else {}
        if empty := [row for row in trees._forest.rows_without_fragments() if row not in reported]:
            notice(zeros_notice(len(empty), name_row(trees._forest, empty[0])))
    return trees


def read_batches(
    source: Any,
    options: Options,
    threads: int | Crew = 1,
    *,
    mixes_files: bool = False,
    small_blocks: bool = False,
    digests: Digests | None = None,
    workers: parsing.Workers | None = None,
    done: int = 0,
    parses: bool = True,
    notes: Notes | None = None,
) -> Batches:
    """Reads whatever `dtk.read` takes, in order. Close the generator, so that its threads end.

    Each batch is of one file, unless it `mixes_files`, which is far faster for small ones of
    brackets. It is not empty, and has a row for every example: a bad one is empty and in `_errors`,
    even under on_error="skip". Each file is added to any `digests` as it is read. Raw text is
    parsed on `workers` if there are any, and a batch of it that lies within the first `done` rows
    is left unparsed. Without `parses`, all of them are. What is left out of source code is added to
    any `notes`, for the caller to tell.

    A batch comes from some megabytes of a file. `small_blocks` makes that a fraction of one, for a
    caller that turns each row into Python's objects, which take many times the text's memory.
    """
    parses, total = parses and bool(options.parser) and options.wants_trees, None
    with contextlib.ExitStack() as stack:
        crew = threads if isinstance(threads, Crew) else stack.enter_context(Crew(threads))
        if files := _files_in(source, options):
            if parses and all(isinstance(file, str) and paths.is_regular(file) for file in files):
                with held_notices():  # parsing is slow, so a bad row is met before it starts
                    total = sum(map(len, read_files(files, options, crew)))
            batches = read_files(
                files,
                options,
                crew,
                digests,
                mixes=mixes_files,
                small_blocks=small_blocks,
                notes=notes,
            )
        else:
            batches = _read_python(source, options)
        stack.callback(batches.close)
        if parses:
            yield from parsing.parse_batches(batches, options, workers, done, total)
        else:
            yield from batches


def kept_rows(batches: Batches, options: Options) -> Batches:
    """Drops bad rows if `on_error` says to. At its end it warns of rows, and checks tags."""
    errors, failures, rows, noun = list[str](), list[str](), 0, "bad tree"
    tags, has_trees = set[str](), False
    with contextlib.closing(batches):
        for batch in batches:
            tags.update(batch._listed_tags)
            has_trees |= batch._forest.node_count() > 0
            if batch._errors and batch._is_raw:
                noun = "bad row"
            errors += batch._errors.values()
            failures += batch._failures.values()
            rows += len(batch) - len(batch._errors)
            yield without_bad_rows(batch) if options.on_error == "skip" else batch
    if errors:
        notice(errors_notice(options.on_error, len(errors), errors[0], noun))
    parsing.report_failures(failures, rows)
    if has_trees and not options.may_lack_tags:
        hiding.check_list(options.listed_tags, tags, rows)


def read_all(source: Any, options: Options, threads: int = 1) -> Treebank:
    """Reads a whole input into one treebank."""
    if isinstance(source, Iterator) and not hasattr(source, "read"):
        source = list(source)
    if banks := _treebanks_in(source):
        return _read_again(concatenated(banks), options)
    batches = read_batches(source, options, threads, mixes_files=True, notes=(notes := Notes()))
    trees = concatenated(kept_rows(batches, options), uses_up=True)
    notes.tell(options)
    trees._left_out = notes.too_small
    return trees


def read_inputs(inputs: Sequence[str], options: Options, threads: int = 1) -> Treebank:
    """Reads the files, folders and globs that a command was given. They must hold some rows."""
    trees = read_all(paths.expand(inputs, options), options, threads)
    if not len(trees):
        raise InputError(f"{', '.join(inputs)}: the input holds no examples")
    return trees


def read_argument(given: str, options: Options) -> Treebank:
    """Reads a command's argument that may be a file, one row in brackets, or one text."""
    if paths.is_file(given):
        return read_inputs([given], options)
    if is_tree(given, options):
        return read_all(
            [given], replace(options, format=None, language=None, parser=None, parser_model=None)
        )
    if options.format == "code":
        return read_all(io.StringIO(given), options)
    if options.wants_trees and not options.parser:
        raise InputError(f"{UNNAMED} is not a tree, and no parser is named; give --parser")
    as_text = replace(options, format="document", text_column=(), label_column=None)
    return read_all(io.StringIO(given), replace(as_text, assumes_text=True))


def is_tree(given: str, options: Options) -> bool:
    """Whether an argument is a tree. A text may start with a bracket, but seldom ends on two."""
    tight = "".join(given.split())
    in_brackets = tight.startswith("(") and (options.parser is None or tight.endswith("))"))
    return in_brackets and not paths.is_file(given)


def read_trees(trees: object, options: Options) -> tuple[Treebank, bool]:
    """Reads the argument of a function that takes trees, and says whether it was a single one.

    No string is taken for a path. `options.transform` is left to the caller, who may need words.
    """
    if isinstance(trees, Treebank):
        if options.centred and len(trees._forest.centred_rows()) < len(trees):
            trees = _read_again(concatenated([trees]), options.before_transform())
        return trees, False
    if isinstance(trees, os.PathLike) or (isinstance(trees, str) and _is_path(trees)):
        raise InputError(f"{str(trees)[:80]!r} is not a tree in brackets; dtk.read takes files")
    batcher = Batcher("", options)
    columns = columns_in([trees] if isinstance(trees, str) else trees)
    batches = [batcher.checked(batch) for batch in read_objects(columns, batcher)]
    whole = batches[0] if len(batches) == 1 else concatenated(batches)
    return whole, isinstance(trees, str) or is_single(trees)


def as_forest(trees: object, combine: str = Options.combine) -> tuple[core.Forest, bool]:
    """Does what `read_trees` does for an encoder, which needs only the arrays.

    A lone string takes a short cut. It must be one tree, or a file's text would be one vector.
    """
    if isinstance(trees, os.PathLike):
        raise InputError(f"{trees} is a path, not a tree; read it with dtk.read first")
    if not isinstance(trees, str):
        bank, single = read_trees(trees, _COMBINING[combine])
        return bank._forest, single
    forest, text = core.Forest(), brackets_in(trees)
    if fault := add_text(forest, text, "", 0, core.Combine.refuse):
        hint = "" if "(" in text else "; dtk.read takes files"
        if fault[1].startswith("a second tree"):
            hint = "; put a row of several trees in a list, or read a file with dtk.read"
        raise InputError(f"line {fault[0]}: {fault[1]}{hint}")
    if doubt := core.foreign_notation(forest, text, False):
        notice(f"line {doubt[0]}: {doubt[1]}")
    return forest, True


def errors_notice(on_error: str, number: int, first: str, noun: str = "bad tree") -> str:
    action = "skipped" if on_error == "skip" else "zeros for"
    return f"{action} {count(number, noun)}; the first is {first}"


# Python's objects


def _treebanks_in(source: Any) -> Sequence[Treebank]:
    banks = source if isinstance(source, list | tuple) else [source]
    return banks if all(isinstance(bank, Treebank) for bank in banks) else []


def _read_again(trees: Treebank, options: Options) -> Treebank:
    """Applies the options to a copy of a treebank, which nothing else holds."""
    if options.centred and (misfits := core.centre_rows(trees._forest, 0)):
        # Its rows now count as the examples of a new input.
        trees._errors = {row: f"{name_row(trees._forest, row)}: {cause}" for row, cause in misfits}
        trees._skipped, first = 0, trees._errors[misfits[0][0]]
        if options.on_error == "raise":
            raise InputError(first)
        notice(errors_notice(options.on_error, len(misfits), first))
        trees = without_bad_rows(trees) if options.on_error == "skip" else trees
    forest = with_composed_labels(trees._forest)
    if not options.may_lack_tags:
        options.check_listed_tags(forest)
    return trees._with_forest(options.transform(forest))


def _read_python(source: Any, options: Options) -> Batches:
    """Reads objects or a frame. With a parser, they are raw text unless most rows have a tree."""
    batcher, columns = Batcher("", options), columns_in(source)
    head = cells_in(columns, 0, SAMPLE_ROWS) if options.parser and options.column is None else []
    is_named = options.format in RAW_FORMATS or (options.names_text and "" not in columns)
    with_trees = max(rows_with_trees(map(dict.values, head)), sum(map(has_word_lists, head)))
    batches: Iterator[Treebank]
    if not head or (not is_named and 2 * with_trees >= len(head)):
        batches = map(batcher.without_flat_parses, read_objects(columns, batcher))
    else:
        rows = cells_in({name or "text": column for name, column in columns.items()})
        batches = parsing.text_batches(itertools.starmap(Record, enumerate(rows)), batcher)
    yield from map(options.transformed, map(batcher.checked, batches))


# Files


def _files_in(source: Any, options: Options) -> Sequence[File]:
    """Lists the files that `source` names or is. Text in brackets counts as an open file."""
    if isinstance(source, paths.Files):
        return source
    if hasattr(source, "read"):
        return [source]
    names = source if isinstance(source, list | tuple) and not is_single(source) else [source]
    could_be_texts = options.parser and names is source
    if names and all(map(_is_surely_path if could_be_texts else _is_path, names)):
        return paths.expand(map(os.fspath, names), options)
    if options.format == "code":
        if not all(isinstance(text, str) for text in names):
            raise InputError('format="code" reads files, a text of source code, or a list of texts')
        if file := next(filter(os.path.exists, names), None):
            raise InputError(f"{file} is a file among texts of source code; read them apart")
        return [*map(io.StringIO, names)]
    return [io.StringIO(source, newline="")] if isinstance(source, str) else []


def _is_surely_path(item: object) -> bool:
    """Whether an item of a list that could hold raw texts names files, found or not."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return paths.is_file(item) or bool(re.search(r"\.[a-z]\w{1,6}$", item))


def _is_path(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_text = item.lstrip().startswith("(") or "\n" in item or not item.strip() or holds_trees(item)
    return not is_text or os.path.exists(item)

"""Find the sentences of a corpus whose syntax is most like a query's."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dtk.apps.quoting import quotes_of
from dtk.base.errors import InputError, count, notice
from dtk.base.files import destination
from dtk.base.settings import check_integer
from dtk.base.terminal import progress_bar
from dtk.cli import corpora
from dtk.cli.flags import examples_from
from dtk.io.examples import Reading
from dtk.io.given import read_given
from dtk.io.options import Options
from dtk.io.paths import is_file, protect_inputs
from dtk.io.reading import is_tree
from dtk.storage.writing import TABLE_SUFFIXES, check_output, show
from dtk.trees.treebank import Treebank

if TYPE_CHECKING:
    from dtk.apps.search.index import Index

MEMORY_ADVICE = "lower -k or --decay, or split the corpus"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", metavar="CORPUS", help="a file, a folder, a glob in quotes, or a saved index")
    about = "a tree in brackets, a text for the --parser, or a file of either"
    # With nargs="?", argparse would refuse a flag between CORPUS and QUERY.
    add("query", metavar="[QUERY]", help=about).required = False
    add("-k", type=int, default=10, help="hits for each query (default: 10)")
    add("--top", metavar="N", type=int, default=3, help="shared fragments to list (default: 3)")
    add("-o", "--output", type=Path, help="a .csv, .tsv or .jsonl file (default: print the hits)")
    add("--save", metavar="FOLDER", type=Path, help="save the index, to give as CORPUS later")
    add("--overwrite", action="store_true", help="replace an existing output or index")
    add("--query-format", metavar="FORMAT", help="the format of a file of queries")
    add(
        "--query-column",
        metavar="COLUMN",
        help="the column of a table of queries that has the trees or texts",
    )
    corpora.add_corpus_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    from dtk.apps.search import folder  # it loads SciPy
    from dtk.apps.search.index import Index

    reading, is_saved = examples_from(flags), folder.is_index(flags.corpus)
    _check_flags(flags, reading)
    inputs = folder.files_of(flags.corpus) if is_saved else [flags.corpus]
    inputs += [flags.query] if flags.query and is_file(flags.query) else []
    check_output(flags.output, TABLE_SUFFIXES, flags.overwrite, inputs + reading.parser_files())
    if flags.save:
        protect_inputs(flags.save, inputs)
        folder.check_target(flags.save, flags.overwrite)
    if is_saved:
        index = Index.load(flags.corpus, threads=flags.threads)
        _check_against_saved(flags, reading, index.settings)
        queries = _queries(flags, index.settings)
    else:
        corpora.check_kernel(flags)
        settings = corpora.kernel_from(flags) | reading.options.tree_keywords()
        queries = _queries(flags, settings)  # first, as a mistake in them is quick to find
        trees = corpora.read_corpus([flags.corpus], reading)
        index = Index(trees, threads=flags.threads, **settings)
    if flags.save:
        index.save(flags.save, overwrite=flags.overwrite)
        show(f"{flags.save}: an index of {count(len(index), 'tree')}")
    if queries is not None:
        _answer(flags, index, queries)


def _check_flags(flags: argparse.Namespace, reading: Reading) -> None:
    check_integer("-k", flags.k, 1, 10**12)
    check_integer("--top", flags.top, 0, 10**6)
    if (
        flags.save
        and flags.output
        and destination(flags.output).is_relative_to(destination(flags.save))
    ):
        raise InputError(f"{flags.save} is for the index alone; give -o a name outside it")
    query = flags.query
    if query is None:
        if flags.output or not flags.save:
            raise InputError("give a QUERY, or save the index with --save FOLDER and no -o")
    elif not query.strip():
        raise InputError("the query is empty")
    elif query == flags.corpus == "-":
        raise InputError("standard input can be the corpus or the query, but not both")
    elif not is_file(query) and (flags.query_format or flags.query_column):
        raise InputError("--query-format and --query-column go with a file of queries")
    elif not (is_file(query) or is_tree(query, reading) or reading.parser):
        raise InputError(
            f"the query {query[:60]!r} is neither a file nor a tree in brackets; "
            "if it is raw text, name a --parser"
        )


def _check_against_saved(
    flags: argparse.Namespace, reading: Reading, saved: dict[str, Any]
) -> None:
    """A flag may repeat one of the index's settings, but cannot change it."""
    defaults = Options().tree_keywords()
    given = {k: v for k, v in reading.options.tree_keywords().items() if v != defaults[k]}
    given |= {"combine": flags.combine} if flags.combine else {}
    for name, value in (corpora.kernel_from(flags) | given).items():
        if value != saved.get(name):
            raise InputError(
                f"{flags.corpus}: --{name.replace('_', '-')} differs from how the index was built; "
                "leave out that flag, or build it again from the corpus"
            )
    if flags.format or flags.column or flags.text_column:
        raise InputError(
            f"{flags.corpus} is a saved index, so --format, --column and --text-column have "
            "nothing to read; a file of queries takes --query-format and --query-column"
        )


def _queries(flags: argparse.Namespace, of_index: dict[str, Any]) -> Treebank | None:
    if flags.query is None:
        return None
    names_text = flags.query_column is not None and flags.parser is not None
    own = {
        "format": flags.query_format,
        "column": None if names_text else flags.query_column,
        "text_column": [flags.query_column] if names_text else [],
    }
    settings = vars(flags) | of_index | own
    reading = examples_from(argparse.Namespace(**settings))
    if is_file(flags.query):
        return corpora.read_corpus([flags.query], reading)
    return corpora.treebank_of(read_given(flags.query, corpora.as_written(reading)))


def _answer(flags: argparse.Namespace, index: "Index", queries: Treebank) -> None:
    from dtk.apps.search import output
    from dtk.apps.search.index import column_names, hits_by_query

    sentences = (quote.sentence for quote in quotes_of(queries))
    answers = zip(sentences, hits_by_query(index, queries, flags.k, flags.top), strict=True)
    if flags.output is None:
        output.print_table(answers, centred=index.settings.get("dependencies") == "words")
        return
    watched = progress_bar(answers, "queries", len(queries))
    counts = output.write_rows(watched, flags.output, column_names(index))
    if 0 in counts:
        notice(f"no hits for {counts.count(0):,} of the queries; the first is {counts.index(0)}")
    asked = "1 query" if len(counts) == 1 else f"{len(counts):,} queries"
    show(f"{flags.output}: {count(sum(counts), 'hit')} for {asked}")

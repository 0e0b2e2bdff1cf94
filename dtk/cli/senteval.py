"""Score untrained sentence encoders on SentEval's tasks, or on a labelled table."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from dtk.apps.priors.cache import Cache, default_folder
from dtk.apps.priors.tree_source import TreeSource
from dtk.apps.senteval import folders, report
from dtk.apps.senteval.encoders import CLASSES, Part, parts_of
from dtk.apps.senteval.tables import read_tables
from dtk.apps.senteval.tasks import Task
from dtk.base.errors import InputError, import_extra, notice
from dtk.base.settings import POOLINGS, check_integer, parse_integer
from dtk.base.terminal import progress_bar
from dtk.cli import flags as shared
from dtk.encoding.devices import check_device_name
from dtk.io.examples import Reading, read_examples
from dtk.io.options import Options
from dtk.io.paths import MissingInputError
from dtk.storage.writing import check_output, show, whole_file
from dtk.words.vectors import WordVectors, word_vector_files

_DIMS = ["4096"]

MEMORY_ADVICE = "lower --dim, or for an MLP --hidden or --folds"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", nargs="?", help="a folder in SentEval's layout, or a table")
    add("--sample", action="store_true", help="use the small treebank that comes with dtk")
    add("--tasks", type=_names, help=f"some of {','.join(folders.TASKS)} (default: all)")
    add(
        "--test",
        metavar="TABLE",
        help="score on this table, in place of cross-validating the input table",
    )
    add(
        "--validation",
        metavar="TABLE",
        help="with --test, choose the classifier's penalty on this table",
    )
    add(
        "--pair-column", metavar="NAME", help="the column that has the second sentence of each pair"
    )
    add(
        "-o",
        "--output",
        type=Path,
        help="a .json file, with a record for each encoder, task, dim and seed",
    )
    add(
        "--plot", metavar="FILE", type=Path, help="plot accuracy against dim, as .png, .svg or .pdf"
    )
    add("--overwrite", action="store_true", help="replace existing outputs")
    add(
        "--cache",
        metavar="FOLDER",
        type=Path,
        help="where to keep parses and finished scores (default: ~/.cache/dtk)",
    )

    group = parser.add_argument_group("encoders")
    add = group.add_argument
    add(
        "--encoders",
        type=_names,
        help=f"some of {','.join(CLASSES)}, with options as in cnn:window=4, or joined as in "
        "dtk+borep (default: boe,borep with word vectors, and dtk without)",
    )
    add(
        "--dim",
        type=_names,
        default=_DIMS,
        help="the width of dense encoders, or several with commas (default: 4096)",
    )
    add(
        "--pooling",
        choices=POOLINGS,
        help="how to combine the words' vectors (default: mean for boe, and max for the others)",
    )
    shared.add_word_vectors_flag(group)
    add(
        "--trees",
        metavar="INPUT",
        nargs="+",
        default=[],
        help="ready-made parses, which are matched to the sentences by their words",
    )
    add("--seeds", metavar="N", type=int, default=5, help="how many seeds to run (default: 5)")
    shared.add_torch_flags(parser)

    add = parser.add_argument_group("classifier").add_argument
    add(
        "--classifier",
        choices=["logistic", "mlp"],
        default="logistic",
        help="what to train on the vectors (default: logistic)",
    )
    add("--hidden", metavar="N", type=int, help="the MLP's hidden units (default: 50)")
    add("--folds", metavar="K", type=int, help="folds of cross-validation (default: 10)")
    shared.add_reading_flags(parser)
    shared.add_example_flags(parser)


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",")))


def execute(flags: argparse.Namespace) -> None:
    if flags.sample == bool(flags.input):
        raise InputError("give either an input or --sample")
    if flags.hidden is not None and flags.classifier != "mlp":
        raise InputError("--hidden needs --classifier mlp")
    hidden = 0
    if flags.classifier == "mlp":
        hidden = check_integer("--hidden", 50 if flags.hidden is None else flags.hidden, 1, 2**16)
    dims = [parse_integer("--dim", text, 1, 2**31) for text in flags.dim]
    seeds = range(check_integer("--seeds", flags.seeds, 1, 1000))
    folds = check_integer("--folds", 10 if flags.folds is None else flags.folds, 3, 100)
    inputs = list(filter(None, [flags.input, flags.test, flags.validation, *flags.trees]))
    reading, device = shared.examples_from(flags), check_device_name(flags.device)
    inputs += word_vector_files(flags.word_vectors) + reading.parser_files()
    check_output(flags.output, [".json"], flags.overwrite, inputs)
    check_output(flags.plot, report.PLOT_SUFFIXES, flags.overwrite, inputs)
    if flags.plot:
        import_extra("matplotlib", "plot")
    found = _tasks(flags, reading)
    shared.start_torch(flags.threads, device)
    from dtk.apps.senteval.sweep import Sweep

    vectors = WordVectors.of(flags.word_vectors) if flags.word_vectors else None
    encoders = []
    for name in flags.encoders or (["boe", "borep"] if vectors else ["dtk"]):
        for dim in dims:  # one with a width of its own is run once
            if (encoder := (name, parts_of(name, dim, flags.pooling, vectors))) not in encoders:
                encoders.append(encoder)
    parts = [part for _, joined in encoders for part in joined]
    if reading.options.centred and any(part.name == "treelstm" for part in parts):
        raise InputError("treelstm needs the words at the leaves; leave out --dependencies words")
    _note_unused(flags, reading, parts, found)

    with contextlib.closing(Cache(flags.cache or default_folder())) as cache:
        trees = TreeSource(reading.parser, reading.processes, cache, reading.options)
        if flags.trees:
            given = read_examples(flags.trees, Reading(reading.options))
            trees.add(given.trees, given.cells)
        sweep = Sweep(found, encoders, seeds, folds, hidden, device, trees, cache)
        with _advice():
            sweep.prepare()
            records = list(progress_bar(sweep.records(), "cells", len(sweep)))
    if flags.output:
        with whole_file(flags.output) as file:
            print("[\n" + ",\n".join(map(json.dumps, records)) + "\n]", file=file)
    if flags.plot:
        report.plot(records, flags.plot)
    show(report.table(records))


@contextlib.contextmanager
def _advice() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(
            "run the same command again to go on from the last finished score"
        ) from None


def _note_unused(
    flags: argparse.Namespace, reading: Reading, parts: list[Part], found: list[Task]
) -> None:
    needs_trees = any(part.needs_trees for part in parts)
    has_trees = any(sentence.tree for task in found for sentence in task.numbers)
    plain = Options(reading.options.format, flags.column, flags.encoding)
    causes = {
        "--word-vectors has no effect on dtk or sparse; dtk-words is the one that uses them": (
            flags.word_vectors and not any(part.word_vectors for part in parts)
        ),
        "--pooling has no effect on dtk's encoder": (
            flags.pooling and not any("pooling" in part.options for part in parts)
        ),
        "--dim has no effect on sparse; give it its own, as in sparse:dim=65536": (
            flags.dim != _DIMS and all(part.is_sparse for part in parts)
        ),
        "--trees and --parser have no effect, as no encoder reads trees": (
            (flags.trees or flags.parser) and not needs_trees
        ),
        "--on-error and the label options have no effect, as no trees are read": (
            reading.options != plain and not (needs_trees or has_trees)
        ),
        "--folds has no effect, as a validation set chooses the penalty": (
            flags.folds and all("validation" in task.splits for task in found)
        ),
    }
    for message, applies in causes.items():
        if applies:
            notice(message)


def _tasks(flags: argparse.Namespace, reading: Reading) -> list[Task]:
    path = Path(flags.input or shared.sample_path())
    if not path.exists():
        raise MissingInputError(f"{path}: there is no such file or folder")
    if path.is_dir():
        names = ["test", "validation", "pair_column", "label_column", "text_column", "header"]
        for name in names + ([] if flags.trees else ["format", "column"]):
            if getattr(flags, name) not in (None, []):
                raise InputError(f"--{name.replace('_', '-')} is for a table, not for a folder")
        return folders.read_folder(path, flags.tasks, reading.options.encoding)
    if flags.tasks:
        raise InputError("--tasks is for a folder in SentEval's layout, not for a table")
    if flags.validation and not flags.test:
        raise InputError("--validation needs --test")
    files = {"train": str(path), "validation": flags.validation, "test": flags.test}
    given = {split: file for split, file in files.items() if file}
    return [read_tables(given, reading, flags.pair_column)]

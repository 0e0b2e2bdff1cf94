"""Classify trees or texts with a model from `dtk train`.

It also has what `dtk train` and `dtk explain` share with it.
"""

import argparse
import sys
from pathlib import Path

from dtk.apps.classify.classifier import BaseClassifier, predict
from dtk.apps.labels import NamedLabels
from dtk.base.errors import InputError, errors_at
from dtk.base.terminal import printable
from dtk.cli import flags as shared
from dtk.encoding.devices import check_device_name
from dtk.io.options import Options
from dtk.io.parsers import parser_files
from dtk.io.paths import protect_inputs
from dtk.storage import model_folder
from dtk.storage.manifest import is_of_sparse_method
from dtk.storage.writing import TABLE_SUFFIXES, claimed_file, show
from dtk.trees.treebank import FILE_GROUPS
from dtk.words.vectors import word_vector_files

MEMORY_ADVICE = "lower --threads, --processes or --max-chars"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model's folder")
    add("inputs", metavar="INPUT", nargs="+", help="files, folders or globs")
    add("-o", "--output", type=Path, help="a .tsv, .csv or .jsonl file (default: standard output)")
    add("--overwrite", action="store_true", help="replace an existing output")
    add_named_label_flags(parser)
    add_model_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    inputs = [*flags.inputs, *model_folder.files_of(flags.model)]
    flags.hold(claimed_file(flags.output, TABLE_SUFFIXES, flags.overwrite, inputs))
    labels = named_labels_from(flags) or flags.label_column
    model, options = model_from(flags)
    summary = predict(model, flags.inputs, options, labels, flags.output)
    if flags.output:
        show(f"{flags.output}: {summary}")
    else:
        print(printable(summary), file=sys.stderr)


def add_named_label_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--label-from", choices=FILE_GROUPS, help="take each label from its file's or folder's name"
    )
    add(
        "--label-pattern",
        metavar="REGEX",
        help="take only the part of that name which this pattern's first group matches",
    )


def named_labels_from(flags: argparse.Namespace) -> NamedLabels | None:
    if flags.label_from is None:
        if flags.label_pattern is not None:
            raise InputError("--label-pattern needs --label-from file or --label-from folder")
        return None
    if flags.label_column is not None:
        raise InputError("give either --label-from or --label-column")
    return NamedLabels(flags.label_from, flags.label_pattern)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags for running a trained model, which knows the other settings."""
    shared.add_torch_flags(parser)
    shared.add_reading_flags(parser, of_files_only=True)
    shared.add_label_column_flag(parser)


def model_from(flags: argparse.Namespace) -> tuple[BaseClassifier, Options]:
    """Loads the model that the flags name, and gives the options that read its input."""
    given, device = shared.reading_from(flags), check_device_name(flags.device)
    _, description = model_folder.FOLDER.read(flags.model)
    is_sparse = is_of_sparse_method(description)
    if not is_sparse or description.get("transformer"):
        shared.start_torch(flags.threads, device)
    model: BaseClassifier
    if is_sparse:
        from dtk.apps.classify.sparse_classifier import SparseClassifier

        model = SparseClassifier.load(flags.model)
    else:
        from dtk.apps.classify.kermit import Kermit

        model = Kermit.load(flags.model)
    with errors_at(flags.model):
        model._run_on(device, flags.threads)
    options = model._options(given)
    if flags.output:  # only now are the model's word vectors and parser known
        words = getattr(model._encoder, "word_vectors", None)
        protect_inputs(flags.output, files_needed(words and words.source, options))
    return model, options


def files_needed(word_vectors: str | None, options: Options) -> list[str]:
    """Lists the files that a model reads besides its own: its word vectors, and its parser's."""
    return word_vector_files(word_vectors) + parser_files(options)

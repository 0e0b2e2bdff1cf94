"""Classify trees or texts with a model from `dtk train`."""

import argparse
import sys
from pathlib import Path

from dtk.apps.classify.predicting import predict
from dtk.base.terminal import printable
from dtk.cli import model_flags
from dtk.storage import model_folder
from dtk.storage.writing import TABLE_SUFFIXES, check_output, show

MEMORY_ADVICE = "lower --threads, --processes or --max-chars"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model's folder")
    add("inputs", metavar="INPUT", nargs="+", help="files, folders or globs")
    add("-o", "--output", type=Path, help="a .tsv, .csv or .jsonl file (default: standard output)")
    add("--overwrite", action="store_true", help="replace an existing output")
    model_flags.add_named_label_flags(parser)
    model_flags.add_model_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    inputs = [*flags.inputs, *model_folder.files_of(flags.model)]
    check_output(flags.output, TABLE_SUFFIXES, flags.overwrite, inputs)
    named_labels = model_flags.named_labels_from(flags)
    model, reading = model_flags.model_from(flags)
    summary = predict(model, flags.inputs, reading, named_labels, flags.output)
    if flags.output:
        show(f"{flags.output}: {summary}")
    else:
        print(printable(summary), file=sys.stderr)

"""Classify trees or texts with a model from `dtk train`."""

import argparse
import sys
from pathlib import Path

from dtk.base.errors import count
from dtk.cli import flags as shared
from dtk.io.writing import TABLE_SUFFIXES, check_output, show
from dtk.store import model_folder


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model's folder")
    add("inputs", metavar="INPUT", nargs="+", help="files, folders or globs")
    add("-o", "--output", type=Path, help="a .tsv, .csv or .jsonl file (default: standard output)")
    add("--overwrite", action="store_true", help="replace an existing output")
    shared.add_model_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    inputs = [*flags.inputs, *model_folder.files_of(flags.model)]
    check_output(flags.output, TABLE_SUFFIXES, flags.overwrite, inputs)
    model, reading = shared.model_from(flags)
    from dtk.classify.predicting import predict

    rows, accuracy = predict(model, flags.inputs, reading, flags.output)
    summary = count(rows, "prediction") + ("" if accuracy is None else f", accuracy {accuracy:.1f}")
    if flags.output:
        show(f"{flags.output}: {summary}")
    else:
        print(summary, file=sys.stderr)

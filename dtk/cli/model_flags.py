"""The flags of the commands that make or run a model, and the model that they name."""

import argparse
from dataclasses import replace

from dtk.apps.classify.trained import Trained
from dtk.apps.labels import PARTS, NamedLabels
from dtk.base.errors import InputError
from dtk.cli import flags as shared
from dtk.encoding.devices import check_device_name
from dtk.encoding.encoder import Encoder
from dtk.encoding.sparse import AnyEncoder
from dtk.io.examples import Reading
from dtk.io.paths import protect_inputs
from dtk.storage import model_folder
from dtk.words.vectors import word_vector_files


def add_named_label_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--label-from", choices=PARTS, help="take each label from the name of its file or folder")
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
    """For a command that runs a trained model, which knows the other settings."""
    shared.add_torch_flags(parser)
    shared.add_reading_flags(parser, of_files_only=True)
    shared.add_example_flags(parser)


def model_from(flags: argparse.Namespace) -> tuple[Trained, Reading]:
    given, model = shared.examples_from(flags), _load(flags)
    reading = replace(
        model.training_input.reading_for(given),
        wants_trees=model.encoder is not None,
        wants_texts=model.reads_texts,
    )
    if reading.parser:  # it may be the model's, which remembers no limit
        limited = replace(reading.parser, max_chars=shared.max_chars_from(flags))
        reading = replace(reading, parser=limited)
    if flags.output:  # only now are the model's word vectors and parser known
        protect_inputs(flags.output, files_needed(model.encoder, reading))
    return model, reading


def _load(flags: argparse.Namespace) -> Trained:
    device = check_device_name(flags.device)
    _, description = model_folder.read_description(flags.model)
    is_sparse = model_folder.is_sparse(description)
    if not is_sparse or description.get("transformer"):
        shared.start_torch(flags.threads, device)
    if is_sparse:
        from dtk.apps.classify.trained_sparse import TrainedSparse

        return TrainedSparse(flags.model, device, flags.threads)
    from dtk.apps.classify.trained_dense import TrainedDense

    return TrainedDense(flags.model, device, flags.threads)


def files_needed(encoder: AnyEncoder | None, reading: Reading) -> list[str]:
    """The files that a model reads besides its own: its word vectors, and its parser's."""
    words = encoder.word_vectors if isinstance(encoder, Encoder) else None
    return word_vector_files(words.source if words else None) + reading.parser_files()

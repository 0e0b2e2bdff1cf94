"""Train a classifier on a table of labels with trees, texts or both."""

import argparse
import math
from dataclasses import fields, replace
from pathlib import Path

from dtk.base.errors import InputError, import_extra
from dtk.base.settings import check_integer
from dtk.classify.recipe import PRESETS, Recipe, preset
from dtk.cli import flags as shared
from dtk.encoding.devices import check_device_name
from dtk.io.paths import protect_inputs
from dtk.io.writing import show


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="tables, folders or globs")
    add("--sample", action="store_true", help="train on the small treebank that comes with dtk")
    add("-o", "--output", type=Path, help="the model's folder")
    add("--overwrite", action="store_true", help="replace an existing model")
    add("--test", metavar="INPUT", nargs="+", help="labelled examples to score each run on")

    add = parser.add_argument_group("model").add_argument
    add(
        "--preset", choices=PRESETS, default="default", help="paper has the KERMIT paper's settings"
    )
    add("--mlp", choices=["none", "funnel", "diamond"], default="none", help="after the encoder")
    add("--transformer", metavar="NAME", help="a Hugging Face encoder's name or folder")
    add("--trained-layers", metavar="K", type=int, default=0, help="its top layers that learn")
    add("--text-order", choices=["original", "reversed", "shuffled"], default="original")
    add("--max-tokens", metavar="N", type=int, help="cut its texts here (default: at most 512)")
    add("--no-syntax", action="store_true", help="use the transformer alone")

    add = parser.add_argument_group("training (each default depends on the model)").add_argument
    add("--validation", metavar="SHARE", type=float, help="held out, to stop on; 0 for none")
    add("--epochs", metavar="N", type=int, help="the most")
    add("--patience", metavar="N", type=int, help="stop after so many epochs with no gain")
    add("--batch-size", metavar="N", type=int)
    add("--learning-rate", metavar="RATE", type=float, help="of the linear head")
    add("--mlp-learning-rate", metavar="RATE", type=float)
    add("--transformer-learning-rate", metavar="RATE", type=float)
    add("--weight-decay", metavar="RATE", type=float)
    add("--seeds", metavar="N", type=int, default=1, help="runs; the best on validation is kept")
    shared.add_encoder_flags(parser, preset("default", "none", 0)[0])
    shared.add_reading_flags(parser)
    shared.add_example_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    if flags.sample == bool(flags.inputs):
        raise InputError("give either the inputs or --sample")
    if flags.output is None and not flags.sample:
        raise InputError("name the model's folder with -o, as in -o model")
    if flags.no_syntax and not flags.transformer:
        raise InputError("--no-syntax needs a --transformer")
    settings, recipe = preset(flags.preset, flags.mlp, flags.trained_layers)
    for name, value in settings.items():
        if getattr(flags, name) is None:
            setattr(flags, name, value)
    recipe, encoder = _changed(recipe, flags), shared.encoder_from(flags, "float32", "cpu")
    reading = replace(
        shared.examples_from(flags),
        wants_trees=not flags.no_syntax,
        wants_texts=bool(flags.transformer),
    )
    shared.start_torch(flags.threads, check_device_name(flags.device))
    import_extra("safetensors", "torch")
    from dtk.classify.experiment import Experiment
    from dtk.nn._devices import encoder_for

    output = flags.output or Path("sample-model")
    inputs, tests = flags.inputs or [shared.sample_path()], flags.test or []
    protect_inputs(output, [*inputs, *tests, *shared.files_needed(encoder, reading)])
    first_seed = flags.seed % 2**32
    summary = Experiment(
        inputs=inputs,
        tests=tests,
        reading=reading,
        encoder=None if flags.no_syntax else encoder_for(flags.device, encoder),
        model={
            name: getattr(flags, name)
            for name in ("mlp", "transformer", "trained_layers", "text_order", "max_tokens")
        },
        device=flags.device,
        recipe=recipe,
        seeds=range(first_seed, first_seed + check_integer("--seeds", flags.seeds, 1, 1000)),
    ).run(output, flags.overwrite)
    show(f"{output}: {summary}")


def _changed(recipe: Recipe, flags: argparse.Namespace) -> Recipe:
    given = {
        f.name: value for f in fields(Recipe) if (value := getattr(flags, f.name, None)) is not None
    }
    for name, value in given.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, int):
            check_integer(flag, value, 1, 10**9)
        elif not 0 <= value < (1 if name == "validation" else math.inf):
            below = " and below 1" if name == "validation" else ""
            raise InputError(f"{flag} must be a number, at least 0{below}, not {value}")
    return replace(recipe, **given)

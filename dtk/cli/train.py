"""Train a classifier on labelled trees, texts or both."""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path

from dtk.apps.classify.dataset import Dataset, TrainingResult
from dtk.apps.classify.recipe import PRESETS, Recipe, preset
from dtk.base.errors import InputError, import_extra
from dtk.base.settings import check_integer, thread_count
from dtk.cli import flags as shared
from dtk.cli.predict import add_named_label_flags, files_needed, named_labels_from
from dtk.encoding.devices import check_device_name
from dtk.io.options import Options
from dtk.io.paths import STDIN, protect_inputs
from dtk.io.reading import read_inputs
from dtk.storage import model_folder
from dtk.storage.writing import show

MEMORY_ADVICE = "lower --detail or --max-tokens; or for a dense model, --dim or --batch-size"
_TEST_OPTIONS = ("format", "encoding", "sheet")
_DENSE_FLAGS = ["preset", "mlp", "trained_layers", "seeds", "dim", "word_vectors"]
_DENSE_FLAGS += (field.name for field in fields(Recipe))


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="tables, folders or globs")
    add("--sample", action="store_true", help="train on the small treebank that comes with dtk")
    add("-o", "--output", type=Path, help="the folder to save the model in")
    add("--overwrite", action="store_true", help="replace an existing model")
    add("--test", metavar="INPUT", nargs="+", help="labelled examples to score each run on")
    for name in _TEST_OPTIONS:
        about = f"the {name} of the test's files (default: that of --{name})"
        add(f"--test-{name}", metavar=name.upper(), help=about)
    about = (
        "keep rows with the same value of this column (or 'file', 'folder') together in splits; "
        "'none' lets a split part documents, and the files of --label-from"
    )
    add("--group-by", metavar="NAME", help=about)
    add_named_label_flags(parser)
    shared.add_labels_as_flag(parser)

    add = parser.add_argument_group("model").add_argument
    about = "'paper' makes the KERMIT paper's dense model, on kerMIT's vectors of joined trees"
    add("--preset", choices=PRESETS, default="default", help=about)
    about = "hidden layers after a dense encoder (default: none)"
    add("--mlp", choices=["none", "funnel", "diamond"], default="none", help=about)
    add("--transformer", metavar="NAME", help="add this Hugging Face model, by name or folder")
    about = "how many of the transformer's top layers to train (default: 0)"
    add("--trained-layers", metavar="K", type=int, default=0, help=about)
    about = "reorder the words that the transformer reads, as a control (default: original)"
    orders = ["original", "reversed", "shuffled"]
    add("--text-order", choices=orders, default="original", help=about)
    about = "cut the transformer's texts to this length (default: at most 512)"
    add("--max-tokens", metavar="N", type=int, help=about)
    about = "leave out the trees' vectors, which leaves the transformer or a sparse model's n-grams"
    add("--no-syntax", action="store_true", help=about)
    add("--no-ngrams", action="store_true", help="leave out a sparse model's word n-grams")
    about = "also learn, and save in the model, the words that only one row has"
    add("--keep-rare-words", action="store_true", help=about)

    add = parser.add_argument_group(
        "training a dense model (changing any of these makes one; defaults depend on the model)"
    ).add_argument
    about = "the share of rows to hold out, to choose the best epoch; 0 for none"
    add("--validation", metavar="SHARE", type=float, help=about)
    add("--epochs", metavar="N", type=int, help="the most epochs to train for")
    add("--patience", metavar="N", type=int, help="stop after so many epochs with no gain")
    add("--batch-size", metavar="N", type=int, help="rows in each step of training")
    add("--learning-rate", metavar="RATE", type=float, help="the linear head's learning rate")
    add("--mlp-learning-rate", metavar="RATE", type=float, help="the hidden layers' learning rate")
    about = "the transformer's learning rate"
    add("--transformer-learning-rate", metavar="RATE", type=float, help=about)
    add("--weight-decay", metavar="RATE", type=float, help="AdamW's weight decay")
    about = "train this many times, and keep the best on validation (default: 1)"
    add("--seeds", metavar="N", type=int, default=1, help=about)
    shared.add_encoder_flags(parser, of_model=True)
    shared.add_reading_flags(parser)
    shared.add_label_column_flag(parser)


def execute(flags: argparse.Namespace) -> None:
    if flags.sample == bool(flags.inputs):
        raise InputError("give either the inputs or --sample")
    if flags.output is None and not flags.sample:
        raise InputError("name the model's folder with -o, as in -o model")
    flags.device = check_device_name(flags.device)
    output, is_sparse = flags.output or Path("sample-model"), _is_sparse(flags)
    if flags.preset == "paper":
        flags.combine = flags.combine or "join"
    named_labels, reads_texts = named_labels_from(flags), bool(flags.transformer)
    reads_trees = is_sparse or not flags.no_syntax  # n-grams are of the trees' words
    options = shared.reading_from(flags, wants_trees=reads_trees, wants_texts=reads_texts)
    inputs, tests = flags.inputs or [shared.sample_path()], flags.test or []
    if named_labels and STDIN in (*inputs, *tests):
        raise InputError("standard input has no name for --label-from")
    protect_inputs(output, [*inputs, *tests, *files_needed(flags.word_vectors, options)])
    flags.hold(model_folder.FOLDER.claimed(output, flags.overwrite))
    if reads_texts or not is_sparse:
        shared.start_torch(flags.threads, flags.device)
    import_extra("sklearn", "sklearn" if is_sparse else "torch")
    from dtk.apps.classify import report

    train = _sparse_training(flags) if is_sparse else _dense_training(flags)
    test_options = _test_options(flags, options)
    started, threads = time.perf_counter(), thread_count(flags.threads)
    trees = read_inputs(inputs, options, threads)
    dataset = Dataset(
        trees,
        options,
        named_labels,
        flags.group_by,
        labels_as=flags.labels_as,
        uses_tags=not flags.no_syntax,
        keeps_rare_words=flags.keep_rare_words,
    )
    if tests:
        with shared.naming_own_flags("test", _TEST_OPTIONS):
            dataset.add_test(read_inputs(tests, test_options, threads))
    result = train(dataset)
    metrics, tables = report.evaluate(dataset, result)
    metrics["seconds"] = round(time.perf_counter() - started, 1)
    result.model._save(output, flags.overwrite, metrics)
    show(f"{output}: {report.summary('sparse' if is_sparse else 'dense', metrics)}\n\n{tables}")


def _is_sparse(flags: argparse.Namespace) -> bool:
    """Whether to train the sparse model. It is so unless a flag needs the dense one."""
    named, dense = shared.names_sparse(flags), _dense_flag(flags)
    if named and dense:
        raise InputError(f"{dense} is for dense models; leave it out with --method sparse")
    if named is False:
        dense = f"--method {flags.method}"
    elif named is None and flags.device != "cpu" and not flags.transformer:
        dense = dense or "--device"
    if dense and (flags.no_ngrams or flags.detail is not None):
        sparse = "--no-ngrams" if flags.no_ngrams else "--detail"
        raise InputError(f"{sparse} is for the sparse model, and {dense} asks for the dense one")
    if dense and flags.no_syntax and not flags.transformer:
        raise InputError(f"--no-syntax needs a --transformer, as {dense} asks for the dense model")
    return not dense


def _dense_flag(flags: argparse.Namespace) -> str | None:
    """Names the first flag that the sparse model cannot take, if there is one."""
    configure(defaults := argparse.ArgumentParser())
    for name in _DENSE_FLAGS:
        if getattr(flags, name, None) != defaults.get_default(name):
            return "--" + name.replace("_", "-")
    return "--no-normalize" if flags.normalize is False else None


def _dense_training(flags: argparse.Namespace) -> Callable[[Dataset], TrainingResult]:
    """Checks the flags before any rows are read, and returns the function that trains."""
    settings, recipe = preset(flags.preset, flags.mlp, flags.trained_layers)
    recipe, encoder = _changed(recipe, flags), shared.dense_encoder_from(flags, **settings)
    first_seed = flags.seed % 2**32
    seeds = range(first_seed, first_seed + check_integer("--seeds", flags.seeds, 1, 1000))
    import_extra("safetensors", "torch")
    from dtk.apps.classify import training
    from dtk.apps.classify.kermit import Kermit
    from dtk.nn.passes import encoder_for

    used = None if flags.no_syntax else encoder_for(flags.device, encoder)
    names = ("mlp", "transformer", "trained_layers", "text_order", "max_tokens")
    shape = {name: getattr(flags, name) for name in names}

    def train(dataset: Dataset) -> TrainingResult:
        if used and flags.mlp == "none":
            dataset.check_size(used.dim, "lower --dim, or give --mlp funnel")
        model = Kermit(used, dataset.classes.names, **shape).to(flags.device)
        return training.train(dataset, model, recipe, seeds)

    return train


def _test_options(flags: argparse.Namespace, options: Options) -> Options:
    """Gives the options for the test's files. It raises if the training's encoding garbles one."""
    shared.check_inherited_encoding(flags, "test", options)
    return replace(options, may_lack_tags=True, **shared.own_options(flags, "test", _TEST_OPTIONS))


def _sparse_training(flags: argparse.Namespace) -> Callable[[Dataset], TrainingResult]:
    """Checks the flags, loads any transformer, and returns the function that trains."""
    encoder = shared.sparse_encoder_from(flags, normalize=True)
    from dtk.apps.classify import svm

    transformer = None
    if flags.transformer:
        from dtk.apps.classify.transformer import SentenceState

        transformer = SentenceState(flags.transformer, None, 0, flags.text_order, flags.max_tokens)
        transformer.to(flags.device)
    elif flags.no_syntax and flags.no_ngrams:
        raise InputError("--no-syntax and --no-ngrams leave nothing to learn from")
    elif flags.text_order != "original" or flags.max_tokens is not None or flags.device != "cpu":
        raise InputError(
            "in a sparse model, --text-order, --max-tokens and --device need a --transformer"
        )
    uses = {"uses_fragments": not flags.no_syntax, "uses_ngrams": not flags.no_ngrams}
    return lambda dataset: svm.train(dataset, encoder, transformer, flags.seed % 2**32, **uses)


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

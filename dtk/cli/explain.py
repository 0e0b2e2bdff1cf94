"""Draw heat trees: which parts of a tree made a model's prediction."""

import argparse
import itertools
from pathlib import Path

from dtk.apps.classify.task import tally_empty_trees
from dtk.apps.classify.trained import Trained
from dtk.apps.explain import classes, reports
from dtk.apps.explain.heat import RULES
from dtk.apps.labels import Classes
from dtk.base.errors import InputError, Tally, count, notice
from dtk.base.settings import check_choice, check_integer
from dtk.base.terminal import progress_bar
from dtk.cli import model_flags
from dtk.io import texts
from dtk.io.cells import TEXT_NAMES
from dtk.io.examples import Examples, Reading
from dtk.io.given import read_given
from dtk.io.paths import is_file
from dtk.io.reading import is_tree
from dtk.storage import model_folder
from dtk.storage.writing import check_output, show
from dtk.trees.treebank import tag_counts

MEMORY_ADVICE = "lower --limit, --top or --max-chars"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model's folder")
    about = (
        "a tree in brackets, a text, or a file of either; without it, list what counts "
        "for each class of a sparse model"
    )
    # With nargs="?", argparse would refuse a flag between MODEL and INPUT.
    add("input", metavar="[INPUT]", help=about).required = False
    add("-o", "--output", type=Path, help="a .html, .svg, .json or .csv file (default: a summary)")
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--label", help="the class to explain (default: the predicted one)")
    add(
        "--rule",
        choices=RULES,
        default="default",
        help="'paper' scores a dense model's fragments as the KERMIT paper does, with no weights",
    )
    add("--top", metavar="N", type=int, default=10, help="fragments to list (default: 10)")
    add("--limit", metavar="N", type=int, help="explain only the first N rows of a file")
    add(
        "--text",
        help="the text of a single tree, to show and to give to a transformer (default: its words)",
    )
    model_flags.add_model_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    has_input = flags.input is not None
    inputs = [flags.input] if has_input and is_file(flags.input) else []
    inputs += model_folder.files_of(flags.model)
    suffixes = reports.SUFFIXES if has_input else classes.SUFFIXES
    check_output(flags.output, suffixes, flags.overwrite, inputs)
    top = check_integer("--top", flags.top, 0, 10**6)
    model, reading = model_flags.model_from(flags)
    label = flags.label
    if label is not None:
        label = check_choice("label", Classes(model.classes).spelling(label), model.classes)
    if has_input:
        written = _explain_rows(flags, model, reading, label, top)
    else:
        written = _explain_classes(flags, model, reading, label, top)
    if flags.output:
        show(f"{flags.output}: {written}")


def _explain_classes(
    flags: argparse.Namespace, model: Trained, reading: Reading, label: str | None, top: int
) -> str:
    if model.top_features is None:
        raise InputError(
            f"{flags.model}: give an INPUT to explain; only a sparse model "
            "can list its classes' fragments"
        )
    if flags.limit is not None or flags.text is not None or flags.rule != "default":
        raise InputError("--limit, --text and --rule go with an INPUT")
    if top > model_folder.FEATURES_KEPT:
        notice(f"a model keeps only the top {model_folder.FEATURES_KEPT} of each kind for a class")
    chosen = {}
    for name in model.classes if label is None else [label]:
        kinds = itertools.groupby(model.top_features[name], lambda feature: feature.kind)
        chosen[name] = [x for _, some in kinds for x in itertools.islice(some, top)]
    classes.write(chosen, flags.output, centred=reading.options.centred)
    return f"the top features of {len(chosen):,} of {len(model.classes):,} classes"


def _explain_rows(
    flags: argparse.Namespace, model: Trained, reading: Reading, label: str | None, top: int
) -> str:
    if model.encoder is None:
        raise InputError(f"{flags.model}: the model reads no trees, so it has no heat trees")
    examples = _examples(flags, reading)
    model.training_input.check_tags(tag_counts(examples.forest))
    if flags.limit is not None:
        limit = check_integer("--limit", flags.limit, 1, 10**9)
        examples = examples.take(range(len(examples))[:limit])
    if flags.output and flags.output.suffix.lower() == ".svg" and len(examples) > 1:
        raise InputError(
            f"an SVG file holds one tree, not {len(examples):,}; write .html, or use --limit 1"
        )
    with Tally() as tally:
        tally_empty_trees(examples, model.encoder.kernel, tally)
        model.tally_unreliable(examples, tally)
    rows = zip(examples.trees, examples.texts or _texts(flags, examples), strict=True)
    heats = (
        model.explain(tree, text, label, flags.rule)
        for tree, text in progress_bar(rows, "trees", len(examples))
    )
    reports.write(heats, flags.output, top)
    return count(len(examples), "heat tree")


def _texts(flags: argparse.Namespace, examples: Examples) -> list[str | None]:
    """Where they can be had, so that a page shows the words as they were written."""
    if not examples.cells:  # one tree in brackets
        return [flags.text]
    usual = (texts.named(examples.names, names) for names in (["title"], TEXT_NAMES))
    columns = examples.text_columns or list(filter(None, usual))
    return [texts.text_of(cells, columns) or None for cells in examples.cells]


def _examples(flags: argparse.Namespace, reading: Reading) -> Examples:
    if flags.text is not None and not is_tree(flags.input, reading):
        raise InputError("--text goes with one tree in brackets")
    return read_given(flags.input, reading)

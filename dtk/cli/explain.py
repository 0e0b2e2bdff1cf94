"""Draw heat trees: which parts of a tree made a model's prediction."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from dtk.apps.classify.classifier import BaseClassifier
from dtk.apps.explain import reports
from dtk.apps.explain.heat import RULES, attach_source
from dtk.apps.quoting import Quote, has_source, quotes_of, spans_after_hiding
from dtk.base.errors import InputError, Tally, count, notice
from dtk.base.settings import check_choice, check_integer
from dtk.base.terminal import progress_bar
from dtk.cli.predict import add_model_flags, model_from
from dtk.io.cells import TEXT_NAMES, named, text_of
from dtk.io.options import Options
from dtk.io.paths import is_file
from dtk.io.reading import is_tree, read_argument
from dtk.storage import model_folder
from dtk.storage.writing import claimed_file, show
from dtk.trees.forests import tag_counts
from dtk.trees.treebank import Treebank, names_in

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
    add_model_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    has_input = flags.input is not None
    inputs = [flags.input] if has_input and is_file(flags.input) else []
    inputs += model_folder.files_of(flags.model)
    suffixes = reports.HEAT_SUFFIXES if has_input else reports.CLASS_SUFFIXES
    flags.hold(claimed_file(flags.output, suffixes, flags.overwrite, inputs))
    check_integer("--top", flags.top, 0, 10**6)
    model, options = model_from(flags)
    if flags.label is not None:
        name = model._class_finder().spelling(flags.label)
        flags.label = check_choice("label", name, model.classes)
    written = (_explain_rows if has_input else _explain_classes)(flags, model, options)
    if flags.output:
        show(f"{flags.output}: {written}")


def _explain_classes(flags: argparse.Namespace, model: BaseClassifier, options: Options) -> str:
    if (found := model._top_features()) is None:
        raise InputError(
            f"{flags.model}: give an INPUT to explain; only a sparse model "
            "can list its classes' fragments"
        )
    if flags.limit is not None or flags.text is not None or flags.rule != "default":
        raise InputError("--limit, --text and --rule go with an INPUT")
    if flags.top > model_folder.FEATURES_KEPT:
        notice(f"a model keeps only the top {model_folder.FEATURES_KEPT} of each kind for a class")
    chosen = {}
    for name in model.classes if flags.label is None else [flags.label]:
        kinds = itertools.groupby(found[name], lambda feature: feature.kind)
        chosen[name] = [x for _, some in kinds for x in itertools.islice(some, flags.top)]
    reports.write_classes(chosen, flags.output, centred=options.centred)
    return f"the top features of {len(chosen):,} of {len(model.classes):,} classes"


def _explain_rows(flags: argparse.Namespace, model: BaseClassifier, options: Options) -> str:
    if model._encoder is None:
        raise InputError(f"{flags.model}: the model reads no trees, so it has no heat trees")
    if flags.text is not None and not is_tree(flags.input, options):
        raise InputError("--text goes with one tree in brackets")
    if options.wants_texts:  # the reader may make those of the words that the options leave
        given = trees = read_argument(flags.input, options)
    else:  # code is quoted by the words that it had
        given = read_argument(flags.input, options.before_transform())
        trees = options.transformed(given)
    model._check_tags(tag_counts(trees._forest))
    if flags.limit is not None:
        trees = trees[: check_integer("--limit", flags.limit, 1, 10**9)]
    if flags.output and flags.output.suffix.lower() == ".svg" and len(trees) > 1:
        raise InputError(
            f"an SVG file holds one tree, not {len(trees):,}; write .html, or use --limit 1"
        )
    with Tally() as tally:
        model._tally_rows(trees, tally)
    texts = _texts(trees) if flags.text is None else [flags.text]
    heats = model._heats(trees, texts, flags.label, flags.rule)
    heats = map(attach_source, heats, _sources(given, trees))
    reports.write_heats(progress_bar(heats, "trees", len(trees)), flags.output, flags.top)
    return count(len(trees), "heat tree")


def _texts(trees: Treebank) -> Sequence[str | None]:
    """Finds the rows' texts, if any, so that a page shows the words as they were written."""
    usual = (named(names_in(trees._cells), names) for names in (["title"], TEXT_NAMES))
    columns = list(filter(None, usual))
    return trees._texts or [text_of(cells, columns) or None for cells in trees._cells]


def _sources(given: Treebank, trees: Treebank) -> Iterator[Quote | None]:
    """Quotes each of `trees` that is code, with spans for the leaves that it has left."""
    for row, cells in enumerate(trees._cells):
        if has_source(cells):
            (quote,), own = quotes_of(given[[row]]), trees[[row]]._forest
            yield quote._replace(spans=spans_after_hiding(given[[row]]._forest, own, quote.spans))
        else:
            yield None

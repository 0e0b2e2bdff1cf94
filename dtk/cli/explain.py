"""Draw heat trees: which parts of a tree made a model's prediction."""

import argparse
import os
import re
import warnings
from pathlib import Path

from dtk.base.errors import InputError, InputWarning, count
from dtk.base.progress import progress_bar
from dtk.base.settings import check_integer
from dtk.cli import flags as shared
from dtk.examples.reading import Examples, Reading, from_text, read_examples
from dtk.explain import reports
from dtk.explain.heat import RULES
from dtk.io.reading import read
from dtk.io.writing import check_output, show
from dtk.store import model_folder
from dtk.trees.treebank import forest_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model's folder")
    add("input", metavar="INPUT", help="a tree in brackets, a text, or a file of either")
    add("-o", "--output", type=Path, help="a .html, .svg, .json or .csv file (default: a summary)")
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--label", help="the class to explain (default: the predicted one)")
    add("--rule", choices=RULES, default="default", help="paper is KERMIT's section 3.3 as written")
    add("--top", metavar="N", type=int, default=10, help="fragments to list (default: 10)")
    add("--limit", metavar="N", type=int, help="explain only the first rows of a file")
    add("--text", help="what a transformer reads beside one tree (default: the tree's words)")
    shared.add_model_flags(parser)


def execute(flags: argparse.Namespace) -> None:
    inputs = [flags.input] if _is_file(flags.input) else []
    inputs += model_folder.files_of(flags.model)
    check_output(flags.output, reports.SUFFIXES, flags.overwrite, inputs)
    top = check_integer("--top", flags.top, 0, 10**6)
    model, reading = shared.model_from(flags)
    if model.encoder is None:
        raise InputError(f"{flags.model}: the model reads no trees, so it has no heat trees")
    from dtk.classify.experiment import report_empty
    from dtk.classify.features import report_unreliable
    from dtk.nn._kermit import training_input_of

    examples = _examples(flags, reading)
    training_input_of(model).check_tags(examples)
    report_empty(model, examples)
    rows = range(len(examples))
    if flags.limit is not None:
        rows = rows[: check_integer("--limit", flags.limit, 1, 10**9)]
    if flags.output and flags.output.suffix.lower() == ".svg" and len(rows) > 1:
        raise InputError(
            f"an SVG file holds one tree, not {len(rows):,}; write .html, or use --limit 1"
        )
    trees, texts = examples.trees, examples.texts or [flags.text] * len(examples)
    heats = (
        model.explain(trees[row], texts[row], label=flags.label, rule=flags.rule)
        for row in progress_bar(rows, "trees")
    )
    if model.encoder:
        report_unreliable(model.encoder, examples, len(rows))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*an unreliable vector", InputWarning)
        reports.write(heats, flags.output, top)
    if flags.output:
        show(f"{flags.output}: {count(len(rows), 'heat tree')}")


def _examples(flags: argparse.Namespace, reading: Reading) -> Examples:
    given: str = flags.input
    is_file = _is_file(given)
    if not is_file and _is_tree(given, reading):
        return Examples(forest_of(read([given], **reading.options.keywords())))
    if flags.text is not None:
        raise InputError("--text goes with one tree in brackets")
    return read_examples([given], reading) if is_file else from_text(given, reading)


def _is_file(given: str) -> bool:
    """One word with a slash or a suffix counts too, so a glob or a mistyped name is no text."""
    looks_like_a_path = re.fullmatch(r"[^\s(]*(/\S*|\.[a-z]\w{1,6})", given)
    return given == "-" or os.path.exists(given) or bool(looks_like_a_path)


def _is_tree(given: str, reading: Reading) -> bool:
    """A text may start with a bracket too, but it hardly ends on two."""
    tight = "".join(given.split())
    return tight.startswith("(") and (reading.parser is None or tight.endswith("))"))

"""Flags that several commands share. Most mirror the keywords of `dtk.Encoder` and `dtk.read`."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from importlib import resources
from typing import Any

from dtk.apps.classify.recipe import DENSE_DIM
from dtk.base.errors import InputError, held_notices, import_extra
from dtk.base.settings import (
    DEFAULT_GAP,
    KERNELS,
    LABELS_AS,
    PARTIAL_TREE,
    check_choice,
    thread_count,
)
from dtk.encoding.devices import index_of
from dtk.encoding.encoder import METHODS, Encoder
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.io.hiding import CONTENT
from dtk.io.languages import LANGUAGES
from dtk.io.options import (
    COMBINE,
    DEPENDENCIES,
    FORMATS,
    MAX_CHARS,
    MIN_TOKENS,
    ON_ERROR,
    UNITS,
    Options,
)
from dtk.io.parsers import PARSERS, Parser
from dtk.io.paths import expand, is_regular
from dtk.io.source import starts_as_utf8
from dtk.storage.manifest import SPARSE


def sample_path() -> str:
    """Gives the path of the treebank that `--sample` reads."""
    return str(resources.files("dtk").joinpath("data/sample.tsv"))


def add_encoder_flags(parser: argparse.ArgumentParser, *, of_model: bool = False) -> None:
    """Adds the encoder's flags. Most default to None, so that a method or a preset can decide."""
    group = parser.add_argument_group("encoder")
    add = group.add_argument
    if of_model:
        method = "sparse, unless another flag needs a dense model"
        dim = f"{DENSE_DIM}; it needs a dense model"
    else:
        method = "sparse for a .npz file, and otherwise spectral wherever that is sound"
        dim = f"{Encoder.dim}; for sparse, {SparseEncoder.dim}"
    about = "sparse, or for dense vectors spectral (fast) or convolution (kerMIT's)"
    add("--method", help=f"{about} (default: {method})")
    add("--dim", type=int, help=f"the length of a vector (default: {dim})")
    add_kernel_flags(group)
    about = "scale each vector to unit length" + (" (default: yes)" if of_model else "")
    switch: Any = argparse.BooleanOptionalAction if of_model else "store_true"
    add("--normalize", action=switch, default=None, help=about)
    add("--device", default="cpu", help="where to compute: cpu (default), cuda or cuda:N")
    add_threads_flag(group)
    add_word_vectors_flag(group)


def add_kernel_flags(group: Any) -> None:
    """Adds the flags that say which fragments count, how much, and in which space of vectors."""
    add = group.add_argument
    about = "how much large fragments count, above 0 and at most 1"
    add("--decay", type=float, help=f"{about} (default: {Encoder.decay})")
    about = f"which fragments to count: {', '.join(KERNELS)}"
    add("--kernel", help=f"{about} (default: {Encoder.kernel})")
    add_gap_flag(group)
    about = "from 1 to 32; a higher one makes sparse vectors more exact and larger"
    add("--detail", type=int, help=f"{about} (default: {SparseEncoder.detail})")
    about = "each seed gives unrelated vectors; --method convolution at seed 0 gives kerMIT's"
    add("--seed", type=int, default=Encoder.seed, help=f"{about} (default: {Encoder.seed})")


def add_threads_flag(group: Any) -> None:
    about = "how many threads to use (default: one for each core)"
    group.add_argument("--threads", type=int, help=about)


def add_word_vectors_flag(group: Any) -> None:
    about = "pretrained word vectors: a GloVe, word2vec or .npy file, or a spaCy model"
    group.add_argument("--word-vectors", metavar="SOURCE", help=about)


def add_gap_flag(group: Any) -> None:
    about = f"for {PARTIAL_TREE}: the weight of skipping a child, above 0 and at most 1"
    group.add_argument("--gap", type=float, help=f"{about} (default: {DEFAULT_GAP})")


def dense_encoder_from(flags: argparse.Namespace, **defaults: Any) -> Encoder:
    if flags.detail is not None:
        raise InputError("--detail is for --method sparse")
    return Encoder(**defaults | encoder_settings(flags, Encoder))


def sparse_encoder_from(flags: argparse.Namespace, **defaults: Any) -> SparseEncoder:
    if flags.word_vectors is not None:
        raise InputError("--word-vectors needs a dense method: convolution or spectral")
    return SparseEncoder(**defaults | encoder_settings(flags, SparseEncoder))


def encoder_settings(flags: argparse.Namespace, kind: type[AnyEncoder]) -> dict[str, Any]:
    """Collects the encoder's settings from the flags. The command decides the dtype and device."""
    names = [field.name for field in fields(kind) if field.name not in ("dtype", "device")]
    given = {name: value for name in names if (value := getattr(flags, name, None)) is not None}
    kernel = check_choice("kernel", given.get("kernel", kind.kernel), KERNELS)
    if "gap" in given and kernel != PARTIAL_TREE:
        raise InputError(f"--gap is for --kernel {PARTIAL_TREE}, and {kernel} has no gaps")
    return given


def names_sparse(flags: argparse.Namespace) -> bool | None:
    """Whether --method says sparse, or None if it was not given."""
    if flags.method is None:
        return None
    return check_choice("method", flags.method, [*METHODS, SPARSE]) == SPARSE


def add_reading_flags(
    parser: argparse.ArgumentParser,
    *,
    of_files_only: bool = False,
    drops_words: bool = False,
    default_parser: str | None = None,
) -> None:
    """Adds a flag for each keyword of `dtk.read`. `of_files_only` leaves out the label options."""
    _add_text_flags(parser, default_parser)
    group = parser.add_argument_group("reading")
    add = group.add_argument
    about = "'text', 'paragraphs' and 'document' make a raw text of each line, paragraph or file"
    add("--format", help=f"the input's format: {', '.join(FORMATS)}; {about} (default: detected)")
    about = "a table's column of trees, by name or by position from 0"
    add("--column", help=argparse.SUPPRESS if default_parser else about)  # dtk parse reads none
    about = "the input's encoding, such as cp1252, if it is not UTF-8 and has no byte-order mark"
    add("--encoding", help=about)
    add("--sheet", help="a workbook's sheet, by name or by position from 0")
    about = "trust a table's quotes even where the lines between them look like rows"
    add("--multiline", action="store_true", help=about)
    add(
        "--on-error",
        choices=ON_ERROR,
        default=Options.on_error,
        help="stop at a bad tree or row (default), keep it as an empty tree, or leave it out",
    )
    if not default_parser:
        _add_code_flags(parser)
    if of_files_only:
        return
    add(
        "--combine",
        choices=COMBINE,
        help="if a row has several trees, sum their vectors (default) or join them under one root",
    )
    add(
        "--dependencies",
        choices=DEPENDENCIES,
        default=Options.dependencies,
        help="whether a dependency tree's inner nodes are its relations (default) or its words",
    )
    add(
        "--drop-labels",
        metavar="LABEL",
        action="extend",
        nargs="+",
        default=[],
        help="remove the subtrees with these labels",
    )
    for flag, about in {
        "--unlabelled": "read brackets that have no labels, as in SNLI's binary parses",
        "--strip-function-tags": "shorten tags such as NP-SBJ-1 to NP",
        "--drop-traces": "remove -NONE- nodes",
        "--lowercase": "put words in lower case",
        "--drop-keywords": "with --drop-words, remove a program's keywords and operators too",
        "--hide-labels": "replace every tag with X; needed if the tags give the class "
        "away, as in SST",
    }.items():
        add(flag, action="store_true", help=about)
    add = group.add_mutually_exclusive_group().add_argument
    about = "remove the words, and keep their tags; of code, remove names and literals"
    about += " (default)" if drops_words else ""
    add("--drop-words", action="store_true", help=about)
    about = "remove some words: 'content' keeps function words, under UD's or Penn's tags"
    about += (
        ", and hides variables' names in code; or give the tags whose words to remove, as in NN,VV"
    )
    add("--hide-words", metavar="TAGS", action="append", help=about)
    if drops_words:
        add("--keep-words", action="store_true", help="keep the words, so that topics count too")


def reading_from(flags: argparse.Namespace, **needs: Any) -> Options:
    """Makes the reading options from the flags. `needs` are further fields, such as wants_texts."""
    given = {field.name: getattr(flags, field.name, None) for field in fields(Options)}
    if given["hide_words"]:
        tags = ",".join(given["hide_words"]).replace(",", " ").split()
        if not tags:
            raise InputError(f"--hide-words needs {CONTENT!r}, or tags such as NN,VV")
        given["hide_words"] = CONTENT if {*tags} == {CONTENT} else tags
    given["tells_left_out"] = True
    options = Options(**{name: x for name, x in given.items() if x is not None} | needs)
    if options.parser:
        Parser.of(options)  # checks it before any long work
    return options


def own_options(flags: argparse.Namespace, role: str, names: Sequence[str]) -> dict[str, Any]:
    """Collects the reading options that a second input has for itself, such as --test-sheet."""
    given = {name: getattr(flags, f"{role}_{name}") for name in names}
    return {name: value for name, value in given.items() if value is not None}


def check_inherited_encoding(flags: argparse.Namespace, role: str, options: Options) -> None:
    """Raises if the first input's encoding would garble a second one, such as --test."""
    if getattr(flags, f"{role}_encoding") or (options.encoding or "utf").startswith("utf"):
        return
    own = replace(options, **own_options(flags, role, ["format"]))
    with held_notices():  # reading gives them
        files = filter(is_regular, expand(getattr(flags, role) or [], own))
    if file := next(filter(starts_as_utf8, files), None):
        raise InputError(
            f"{file}: it seems to be UTF-8, and --encoding is {options.encoding}; "
            f"say which with --{role}-encoding"
        )


@contextlib.contextmanager
def naming_own_flags(role: str, names: Sequence[str]) -> Iterator[None]:
    """Makes an error in a second input name that input's flags."""
    try:
        yield
    except InputError as error:
        flag = rf"--(no-)?(?:text-)?({'|'.join(names)})\b"
        raise InputError(re.sub(flag, rf"--\1{role}-\2", str(error))) from None


def _add_code_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("source code, with --format code").add_argument
    add("--unit", choices=UNITS, help="what a row is (default: function)")
    about = f"leave out rows with fewer tokens (default: {MIN_TOKENS}, and 0 for files)"
    add("--min-tokens", metavar="N", type=int, help=about)
    about = f"one of {', '.join(LANGUAGES)}; of a folder, only its files are read"
    add("--language", metavar="NAME", help=f"{about} (default: by each file's suffix)")


def _add_text_flags(parser: argparse.ArgumentParser, default: str | None) -> None:
    add = parser.add_argument_group("raw text").add_argument
    add(
        "--text-column",
        metavar="NAME",
        action="append",
        default=[],
        help="the column of text, by name or by position from 0; repeat it to join several",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a table of raw text starts with its columns' names (default: detected)",
    )
    about = f"the parser to run (default: {default})" if default else "parse raw text with this"
    add("--parser", choices=PARSERS, default=default, help=about)
    about = "a spaCy model, BLLIP's folder, or Stanza's language, such as fr or en:dependencies"
    add("--parser-model", metavar="MODEL", help=about)
    add(
        "--processes",
        metavar="N",
        type=int,
        default=1,
        help="how many copies of the parser to run (default: 1)",
    )
    about = f"refuse a text with more characters than this, to save memory (default: {MAX_CHARS})"
    add("--max-chars", metavar="N", type=int, default=MAX_CHARS, help=about)


def add_label_column_flag(parser: argparse.ArgumentParser) -> None:
    about = "the column of classes, by name; with no header, by position from 0"
    parser.add_argument("--label-column", metavar="NAME", help=about)


def add_labels_as_flag(parser: argparse.ArgumentParser) -> None:
    about = "whether labels such as 1.1 and 1.10 are one class (numbers) or two (text)"
    parser.add_argument("--labels-as", choices=LABELS_AS, help=about)


def add_torch_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="cpu", help="where to compute: cpu (default), cuda or cuda:N"
    )
    add_threads_flag(parser)


def start_torch(threads: int | None, device: str) -> None:
    """Imports torch and sets its threads. It checks the device with torch, not with dtk's core."""
    # Read when transformers is imported. Its loading bars and reports would bury dtk's own notes.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    torch = import_extra("torch", "torch")
    if device != "cpu" and not torch.cuda.is_available():
        cause = "this build of torch has no CUDA"
        if torch.backends.cuda.is_built():
            cause = "torch finds no GPU, or no driver that is new enough"
        raise InputError(f"device {device!r} is not available: {cause}")
    if (index := index_of(device)) is not None and index >= (found := torch.cuda.device_count()):
        raise InputError(f"device {device!r} is not available: the last is cuda:{found - 1}")
    if threads is not None:
        torch.set_num_threads(thread_count(threads))

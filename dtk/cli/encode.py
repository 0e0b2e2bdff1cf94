"""Encode treebanks into a file of vectors, with one row for each tree."""

import argparse
import sys
import time
from pathlib import Path

from tqdm import tqdm

from dtk.base.errors import InputError, count, notice
from dtk.base.settings import check_integer
from dtk.cli.flags import (
    add_encoder_flags,
    add_reading_flags,
    dense_encoder_from,
    names_sparse,
    reading_from,
    sample_path,
    sparse_encoder_from,
)
from dtk.encoding.reporting import empty_notice, unreliable_notice
from dtk.encoding.sparse import AnyEncoder
from dtk.io import paths
from dtk.io.reading import errors_notice
from dtk.storage import manifest
from dtk.storage.batches import default_batch_rows
from dtk.storage.manifest import SPARSE
from dtk.storage.plan import Plan, stores_sparse
from dtk.storage.resuming import advice_to_resume
from dtk.storage.run import run
from dtk.storage.writing import show

MEMORY_ADVICE = "lower --batch-rows, --dim or DTK_CACHE_MB"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="files, folders, globs, or - for standard input")
    add("--sample", action="store_true", help="encode the small treebank that comes with dtk")
    add(
        "-o",
        "--output",
        type=Path,
        help="a .npy (dense), .npz (sparse) or .parquet file; OUTPUT.json records the settings",
    )
    add_encoder_flags(parser)
    add_reading_flags(parser, takes_text=False)
    add = parser.add_argument_group("writing").add_argument
    add(
        "--dtype",
        choices=["float32", "float64", "float16"],
        default="float32",
        help="the type of the stored numbers (default: float32)",
    )
    add(
        "--overwrite", action="store_true", help="replace an existing output, once this one is done"
    )
    add("--resume", action="store_true", help="continue an interrupted run")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, and write shards")
    add(
        "--batch-rows",
        metavar="N",
        type=int,
        help="how many rows to encode at a time; on a cluster, the size of a shard",
    )


def execute(flags: argparse.Namespace) -> None:
    plan = _plan(flags)
    started = time.perf_counter()
    with tqdm(unit=" trees", disable=not sys.stderr.isatty(), leave=False) as bar:

        def progress(done: int, estimate: int | None) -> None:
            bar.total = max(estimate, done) if estimate else None
            bar.update(done - bar.n)

        with advice_to_resume(plan.output):
            result, already = run(
                plan, resume=flags.resume, overwrite=flags.overwrite, progress=progress
            )
    _summarise(plan, result, already, time.perf_counter() - started)


def _plan(flags: argparse.Namespace) -> Plan:
    if flags.sample == bool(flags.inputs):
        raise InputError("give either the inputs or --sample")
    suffix = ".npz" if flags.method == SPARSE else ".npy"
    if flags.output is None and not flags.sample:
        raise InputError(f"name the output with -o, as in -o out{suffix}")
    encoder = _encoder(flags)
    output = flags.output or Path(f"sample{suffix}")
    batch_rows = flags.batch_rows
    if batch_rows is None:
        batch_rows = default_batch_rows(encoder, sparse=stores_sparse(encoder, output))
    sample = sample_path()
    return Plan(
        reading=reading_from(flags),
        files=paths.expand(flags.inputs or [sample]),
        output=output,
        encoder=encoder,
        dtype=flags.dtype,
        batch_rows=check_integer("--batch-rows", batch_rows, 1, 10**7),
        scheduler=flags.scheduler,
    )


def _encoder(flags: argparse.Namespace) -> AnyEncoder:
    dtype = "float32" if flags.dtype == "float16" else flags.dtype
    if (is_sparse := names_sparse(flags)) is None:
        is_sparse = flags.output is not None and flags.output.suffix.lower() == ".npz"
    if not is_sparse:
        return dense_encoder_from(flags, dtype=dtype, device=flags.device)
    if flags.method is None and (flags.word_vectors is not None or flags.device != "cpu"):
        flag = "--device" if flags.word_vectors is None else "--word-vectors"
        raise InputError(f"{flags.output}: {flag} needs dense vectors, which go in a .npy file")
    if flags.device != "cpu":
        raise InputError("--method sparse runs on the CPU only; leave out --device")
    return sparse_encoder_from(flags, dtype=dtype)


def _summarise(plan: Plan, result: manifest.Manifest, already: int, seconds: float) -> None:
    listed = f"; {manifest.path_for(plan.output)} lists them"
    if errors := result["errors"]:
        notice(errors_notice(plan.reading.on_error, len(errors), errors[0]["error"]) + listed)
    if empty := result["empty"]:
        notice(empty_notice(len(empty), f"tree {empty[0]}", plan.encoder.kernel) + listed)
    if unreliable := manifest.unreliable_in(result):
        notice(unreliable_notice(unreliable, "tree {}".format) + listed)
    rate = (result["examples"] - already) / seconds
    rows = count(result["rows"], "sparse row" if plan.stores_sparse else "row")
    show(
        f"{plan.output}: {rows} of {plan.encoder.dim} {plan.dtype} "
        f"in {seconds:.2f} s ({rate:,.0f} trees/s), by the {result['encoder']['method']} method"
        + (f", {already:,} done before" if already else "")
    )

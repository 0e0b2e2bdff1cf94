"""Encode treebanks into a file of vectors, with one row for each tree."""

import argparse
import time
from pathlib import Path

from dtk.base.errors import InputError, count
from dtk.cli.flags import (
    add_encoder_flags,
    add_reading_flags,
    dense_encoder_from,
    names_sparse,
    reading_from,
    sample_path,
    sparse_encoder_from,
)
from dtk.encoding.sparse import AnyEncoder
from dtk.io import paths
from dtk.storage.manifest import SPARSE
from dtk.storage.vectors import VectorJob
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
    about = "in sparse vectors, count each fragment once, however often a tree repeats it"
    add("--binary", action="store_true", help=about)
    add_encoder_flags(parser)
    add_reading_flags(parser)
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
    add(
        "--resume",
        action="store_true",
        help="continue a run that was interrupted or met a bad tree",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, and write shards")
    add(
        "--batch-rows",
        metavar="N",
        type=int,
        help="how many rows to encode at a time; on a cluster, the size of a shard",
    )


def execute(flags: argparse.Namespace) -> None:
    if flags.sample == bool(flags.inputs):
        raise InputError("give either the inputs or --sample")
    suffix = ".npz" if flags.method == SPARSE else ".npy"
    if flags.output is None and not flags.sample:
        raise InputError(f"name the output with -o, as in -o out{suffix}")
    encoder, reading = _encoder(flags), reading_from(flags)
    files = paths.expand(flags.inputs or [sample_path()], reading)
    output = flags.output or Path(f"sample{suffix}")
    arguments = files, output, reading, encoder, flags.dtype, flags.batch_rows
    started = time.perf_counter()
    if flags.scheduler:
        from dtk.storage.cluster import ShardJob

        job: VectorJob = ShardJob(flags.scheduler, *arguments)
    else:
        job = VectorJob(*arguments)
    already = job.run(resume=flags.resume, overwrite=flags.overwrite)
    seconds, record = time.perf_counter() - started, job.record
    rate = (record["examples"] - already) / seconds
    rows = count(record["rows"], "sparse row" if job.coder.is_sparse else "row")
    show(
        f"{output}: {rows} of {encoder.dim} {flags.dtype} "
        f"in {seconds:.2f} s ({rate:,.0f} trees/s), by the {record['encoder']['method']} method"
        + (f", {already:,} done before" if already else "")
    )


def _encoder(flags: argparse.Namespace) -> AnyEncoder:
    dtype = "float32" if flags.dtype == "float16" else flags.dtype
    if (is_sparse := names_sparse(flags)) is None:
        is_sparse = flags.output is not None and flags.output.suffix.lower() == ".npz"
    if not is_sparse:
        if flags.binary:
            raise InputError("--binary is for sparse vectors: give -o a .npz file")
        return dense_encoder_from(flags, dtype=dtype, device=flags.device)
    if flags.method is None and (flags.word_vectors is not None or flags.device != "cpu"):
        flag = "--device" if flags.word_vectors is None else "--word-vectors"
        raise InputError(f"{flags.output}: {flag} needs dense vectors, which go in a .npy file")
    if flags.device != "cpu":
        raise InputError("--method sparse runs on the CPU only; leave out --device")
    return sparse_encoder_from(flags, dtype=dtype)

"""One `dtk encode`, from its inputs to a published output."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path

from dtk.base.errors import InputError, held_notices, notice
from dtk.base.files import destination
from dtk.base.settings import thread_count
from dtk.encoding.encoder import Encoder
from dtk.encoding.sparse import SparseEncoder
from dtk.io.parts import Part
from dtk.io.paths import is_regular, protect_inputs
from dtk.io.pieces import Piece
from dtk.io.reading import read_files
from dtk.io.survey import survey
from dtk.storage import manifest
from dtk.storage.cluster import write_on_cluster
from dtk.storage.cutting import assembled, cut_batches
from dtk.storage.inputs import fingerprint
from dtk.storage.loading import check_whole
from dtk.storage.local import write_locally
from dtk.storage.parquet import CarriedColumns
from dtk.storage.plan import Plan, State, check_resumable, first_difference
from dtk.storage.resuming import Start, cannot_resume, how_to_start
from dtk.storage.rows import staged_rows
from dtk.storage.shards import SHARD_NAME
from dtk.storage.staging import Staging
from dtk.storage.workers import DaskWorkers
from dtk.words.vectors import word_vector_files

_MOST_DENSE_COLUMNS = 65_536  # of the sparse method

# Takes the examples done, and an estimate of them all if there is one.
Progress = Callable[[int, int | None], None]


def run(
    plan: Plan, *, resume: bool, overwrite: bool, progress: Progress
) -> tuple[manifest.Manifest, int]:
    """Returns the manifest, and how many examples earlier runs had already done."""
    _check_format(plan)
    _check_output(plan)
    staging = Staging(plan.output)
    with staging.locked(), contextlib.ExitStack() as stack:
        existing = [p for p in (plan.output, manifest.path_for(plan.output)) if os.path.lexists(p)]
        start = how_to_start(staging, existing, resume=resume, overwrite=overwrite)
        workers = None
        if plan.scheduler and start != Start.ALREADY_DONE:
            workers = stack.enter_context(contextlib.closing(DaskWorkers(plan.scheduler)))
        inputs = workers.fingerprints(plan.files) if workers else list(map(fingerprint, plan.files))
        state = State(plan.identity(inputs))
        if start == Start.FROM_CHECKPOINT:
            earlier = State.read(staging.state)
            _check_same(earlier.identity, state.identity, plan.output)
            earlier.identity, state = state.identity, earlier
        elif start == Start.ALREADY_DONE:
            finished = manifest.loads(existing[1].read_bytes(), existing[1])
            check_resumable(finished, existing[1])
            _check_same(finished, state.identity, plan.output)
            check_whole(plan.output)
            return finished, finished["examples"]
        else:
            _read_through(plan)
            staging.clear()

        already = state.examples
        try:
            description = _encode(plan, workers, staging, state, progress)
        except InputError:
            staging.clear()  # only other inputs or settings can mend this, and those cannot resume
            raise
        staging.commit(description)
        return description, already


def _encode(
    plan: Plan, workers: DaskWorkers | None, staging: Staging, state: State, progress: Progress
) -> manifest.Manifest:
    carried = CarriedColumns(staging) if plan.layout == "parquet" else None
    inputs = [{**entry, "examples": 0} for entry in state.identity["inputs"]]
    sizes = [entry["bytes"] for entry in inputs]
    bytes_before = None if None in sizes else [0, *itertools.accumulate(sizes)]
    examples = files_checked = 0
    estimate: int | None = None

    def check_files_before(end: int) -> None:
        """Soon after each is read, since it may be moved away before a long run ends."""
        nonlocal files_checked
        for entry in inputs[files_checked:end]:
            if entry["bytes"] is not None and entry["bytes"] != os.path.getsize(entry["path"]):
                notice(f"{entry['path']}: it changed during the run")
        files_checked = end

    def noted(piece: Piece | Part) -> Piece | Part:
        nonlocal examples, estimate
        check_files_before(piece.file)
        inputs[piece.file]["examples"] += piece.rows
        examples += piece.rows
        if bytes_before and piece.bytes_read:
            estimate = examples * bytes_before[-1] // (bytes_before[piece.file] + piece.bytes_read)
        if carried and isinstance(piece, Piece):
            carried.add(piece)
        return piece

    def report() -> None:
        progress(state.examples, estimate)

    threads = thread_count(plan.encoder.threads) if plan.reads_meanwhile else 1
    files, options = plan.files, plan.reading
    pieces = survey(files, options, workers) if workers else read_files(files, options, threads)
    with contextlib.closing(pieces):
        cuts = cut_batches(map(noted, pieces), plan.batch_rows, state.examples)
        if workers:
            write_on_cluster(workers, cuts, plan, staging, state, report)
        else:
            write_locally(assembled(cuts), plan, staging, state, report)
    check_files_before(len(inputs))
    if state.rows == 0:
        raise InputError(state.errors[0]["error"] if state.errors else "the input holds no trees")

    description = {
        **state.identity,
        "inputs": inputs,
        "examples": state.examples,
        "rows": state.rows,
        "errors": state.errors,
        "empty": state.empty,
        "unreliable": state.unreliable,
    }
    if plan.scheduler:
        description["shard_rows"] = state.shard_rows
    if carried:
        skips = plan.reading.on_error == "skip"
        skipped = [error["example"] for error in state.errors] if skips else []
        with staged_rows(plan, staging, state.rows) as staged:
            carried.write(staged, description, skipped)
    return description


def _read_through(plan: Plan) -> None:
    """Where reading is a small share of the time, meet a bad tree now and not hours later."""
    if plan.scheduler or isinstance(plan.encoder, SparseEncoder):
        return
    if (plan.encoder.method, plan.encoder.device) != ("convolution", "cpu"):
        return
    with held_notices():  # the real reading gives them
        files = [file for file in plan.files if is_regular(file)]
        for _ in read_files(files, plan.reading, threads=1):
            pass


def _check_same(before: manifest.Manifest, now: manifest.Manifest, output: Path) -> None:
    if difference := first_difference(before, now):
        raise cannot_resume(output, difference)


def _check_format(plan: Plan) -> None:
    output, suffix = plan.output, plan.output.suffix.lower()
    is_sparse = isinstance(plan.encoder, SparseEncoder)
    if suffix not in (".npy", ".parquet", *([".npz"] if is_sparse else [])):
        raise InputError(
            f"{output}: the output's name must end in .npz, .npy or .parquet; "
            ".npz is for sparse vectors"
        )
    if plan.scheduler and suffix == ".parquet":
        wanted = ".npz" if is_sparse else ".npy"
        raise InputError(
            f"{output}: --scheduler writes {wanted} shards, so the name must end in {wanted}"
        )
    if is_sparse and suffix == ".npy" and plan.encoder.dim > _MOST_DENSE_COLUMNS:
        raise InputError(
            f"{output}: a .npy file would store all {plan.encoder.dim:,} columns of each row; "
            f"write to a .npz file, or give a --dim of at most {_MOST_DENSE_COLUMNS}"
        )
    if plan.stores_sparse and plan.dtype == "float16":
        raise InputError(f"{output}: SciPy's sparse arrays have no float16; use float32")


def _check_output(plan: Plan) -> None:
    output = plan.output
    words = plan.encoder.word_vectors if isinstance(plan.encoder, Encoder) else None
    inputs = [*plan.files, *word_vector_files(words.source if words else None)]
    protect_inputs(output, inputs, also_writes=[manifest.path_for(output), Staging(output).folder])
    target = destination(output)
    held = os.listdir(target) if target.is_dir() else []
    if not all(re.fullmatch(SHARD_NAME, name) for name in held):
        raise InputError(f"{output} is a folder that holds more than dtk's shards")

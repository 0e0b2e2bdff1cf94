"""One `dtk encode`, from its inputs to a published output."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from dtk.base.errors import InputError, InputWarning, notice
from dtk.base.files import destination
from dtk.io.paths import protect_inputs
from dtk.io.pieces import Piece
from dtk.io.reading import read_file
from dtk.store import manifest
from dtk.store.batches import batched
from dtk.store.cluster import write_on_cluster
from dtk.store.loading import check_whole
from dtk.store.local import write_locally
from dtk.store.parquet import CarriedColumns
from dtk.store.plan import Plan, State, check_resumable, first_difference, is_regular
from dtk.store.staging import Staging
from dtk.words.vectors import word_vector_files

# Takes the examples done, and an estimate of them all if there is one.
Progress = Callable[[int, int | None], None]


def run(
    plan: Plan, *, resume: bool, overwrite: bool, progress: Progress
) -> tuple[manifest.Manifest, int]:
    """Returns the manifest, and how many examples earlier runs had already done."""
    _check_output(plan)
    staging = Staging(plan.output)
    with staging.locked():
        unfinished = staging.state.exists()
        if unfinished and not (resume or overwrite):
            raise InputError(
                f"{plan.output} has an unfinished run; continue it with --resume, "
                "or start again with --overwrite"
            )
        existing = [p for p in (plan.output, manifest.path_for(plan.output)) if os.path.lexists(p)]
        if existing and not (overwrite or resume):
            raise InputError(f"{existing[0]} exists; replace it with --overwrite")

        state = State(plan.identity())
        if resume and unfinished:
            earlier = State.read(staging.state)
            _check_same(earlier.identity, state.identity, plan.output)
            earlier.identity, state = state.identity, earlier
        elif resume and len(existing) == 2 and not overwrite:
            finished = manifest.loads(existing[1].read_bytes(), existing[1])
            check_resumable(finished, existing[1])
            _check_same(finished, state.identity, plan.output)
            check_whole(plan.output)
            return finished, finished["examples"]
        elif existing and not overwrite:
            raise InputError(f"{existing[0]} exists; replace it with --overwrite")
        else:
            _read_through(plan)
            staging.clear()

        already = state.examples
        try:
            description = _encode(plan, staging, state, progress)
        except InputError:
            staging.clear()  # only other inputs or settings can mend this, and those cannot resume
            raise
        staging.commit(description)
        return description, already


def _encode(plan: Plan, staging: Staging, state: State, progress: Progress) -> manifest.Manifest:
    carried = CarriedColumns(staging) if plan.layout == "parquet" else None
    inputs = [{**entry, "examples": 0} for entry in state.identity["inputs"]]
    sizes = [entry["bytes"] for entry in inputs]
    total_bytes = None if None in sizes else sum(sizes)
    estimate: int | None = None

    def pieces() -> Iterator[Piece]:
        nonlocal estimate
        examples = bytes_before = 0
        for entry in inputs:
            for piece, bytes_read in read_file(entry["path"], plan.reading):
                entry["examples"] += len(piece.forest)
                examples += len(piece.forest)
                if total_bytes and bytes_read:
                    estimate = examples * total_bytes // (bytes_before + bytes_read)
                if carried:
                    carried.add(piece)
                yield piece
            bytes_before += entry["bytes"] or 0
            if entry["bytes"] is not None and entry["bytes"] != os.path.getsize(entry["path"]):
                notice(f"{entry['path']}: it changed during the run")

    write = write_on_cluster if plan.scheduler else write_locally
    batches = batched(pieces(), plan.batch_rows, state.examples)
    write(batches, plan, staging, state, lambda: progress(state.examples, estimate))
    if state.rows == 0:
        raise InputError(state.errors[0]["error"] if state.errors else "the input holds no trees")

    description = {
        **state.identity,
        "inputs": inputs,
        "examples": state.examples,
        "rows": state.rows,
        "errors": state.errors,
        "empty": state.empty,
    }
    if plan.layout == "shards":
        description["shard_rows"] = state.shard_rows
    if carried:
        skips = plan.reading.on_error == "skip"
        carried.write(description, [error["example"] for error in state.errors] if skips else [])
    return description


def _read_through(plan: Plan) -> None:
    """Where reading is a small share of the time, meet a bad tree now and not hours later."""
    if (plan.encoder.method, plan.encoder.device) != ("convolution", "cpu") or plan.scheduler:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # the real reading gives them
        for file in filter(is_regular, plan.files):
            for _ in read_file(file, plan.reading):
                pass


def _check_same(before: manifest.Manifest, now: manifest.Manifest, output: Path) -> None:
    if difference := first_difference(before, now):
        raise InputError(
            f"cannot resume {output}: {difference}; start again with --overwrite alone"
        )


def _check_output(plan: Plan) -> None:
    output = plan.output
    if output.suffix.lower() not in (".npy", ".parquet"):
        raise InputError(f"{output}: the output's name must end in .npy or .parquet")
    if plan.scheduler and plan.layout == "parquet":
        raise InputError(f"{output}: --scheduler writes .npy shards, so the name must end in .npy")
    words = plan.encoder.word_vectors
    inputs = [*plan.files, *word_vector_files(words.source if words else None)]
    protect_inputs(output, inputs, also_writes=[manifest.path_for(output), Staging(output).folder])
    target = destination(output)
    held = os.listdir(target) if target.is_dir() else []
    if not all(re.fullmatch(r"shard-\d+\.npy", name) for name in held):
        raise InputError(f"{output} is a folder that holds more than dtk's shards")

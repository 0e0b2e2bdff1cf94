"""One `dtk parse`, from its input to a published table and its record."""

import contextlib
import json
import os
import time
from pathlib import Path

from dtk.base.errors import InputError, notice
from dtk.io.paths import is_regular, protect_inputs
from dtk.storage import manifest, parse_record
from dtk.storage.inputs import fingerprint
from dtk.storage.parse_record import Record
from dtk.storage.parse_table import InputTable, Job, Tally, open_table, read_through
from dtk.storage.resuming import Start, cannot_resume, damaged, how_to_start
from dtk.storage.staging import Staging
from dtk.storage.writing import (
    TABLE_SUFFIXES,
    TableWriter,
    check_output,
    open_text,
    table_suffix,
    whole_file,
)

CHECKPOINT_SECONDS = 1.0


def parse_to_standard_output(job: Job) -> Tally:
    suffix, tally = table_suffix(None), Tally()
    with open_table(job, suffix) as table, whole_file(None) as file:
        total = read_through(job, suffix) if is_regular(job.file) else None
        writer = TableWriter(file, suffix, table.output_names)
        writer.write_header()
        for _ in table.parse_into(writer, tally, total):
            pass
    tally.check_any_parsed()
    return tally


def parse_to_file(job: Job, output: Path, *, resume: bool, overwrite: bool) -> tuple[Tally, int]:
    """Returns the tally, and how many examples earlier runs had already done."""
    _check_output(job, output)
    staging, suffix = Staging(output), table_suffix(output)
    with staging.locked():
        # A record whose table is gone describes nothing, and is not in the way.
        files = [output, manifest.path_for(output)] if output.exists() else []
        existing = [path for path in files if path.exists()]
        start = how_to_start(staging, existing, resume=resume, overwrite=overwrite)
        with open_table(job, suffix) as table:
            identity = parse_record.identity(job, table.text_columns)
            if start is Start.ALREADY_DONE:
                tally = _finished(output, identity)
                return tally, tally.examples
            tally = _rewind(staging, identity) if start is Start.FROM_CHECKPOINT else Tally()
            total = read_through(job, suffix) if is_regular(job.file) else None
            if start is Start.AFRESH:
                staging.clear()
            already = tally.examples
            _append_rest(table, staging, identity, tally, total)
        if total not in (None, tally.examples):
            notice(f"{job.file}: it changed during the run")
        try:
            tally.check_any_parsed()
        except InputError:
            staging.clear()  # only another input or parser can mend this, and those cannot resume
            raise
        staging.commit({**identity, **vars(tally), "output": _size_and_digest(staging.rows)})
        return tally, already


def _check_output(job: Job, output: Path) -> None:
    inputs = [job.file, *job.parser.files()]
    check_output(output, TABLE_SUFFIXES, overwrite=True, inputs=inputs)  # `how_to_start` decides
    record = manifest.path_for(output)
    protect_inputs(output, inputs, also_writes=[record, Staging(output).folder])
    if os.path.lexists(record) and not parse_record.is_record(record):
        raise InputError(
            f"{record} is in the way, and is not a record that dtk parse made; "
            "move it, or name another output"
        )


def _append_rest(
    table: InputTable, staging: Staging, identity: Record, tally: Tally, total: int | None
) -> None:
    can_resume = identity["input"]["sha256"] is not None
    checkpointed = -CHECKPOINT_SECONDS
    with open_text(staging.rows, "a") as file:
        suffix = table_suffix(staging.output)
        writer = TableWriter(file, suffix, table.output_names)
        if not tally.examples:
            writer.write_header()
        with contextlib.closing(table.parse_into(writer, tally, total)) as batches:
            for _ in batches:
                if can_resume and time.monotonic() - checkpointed >= CHECKPOINT_SECONDS:
                    file.flush()
                    os.fsync(file.fileno())
                    size = {"bytes": staging.rows.stat().st_size}
                    checkpoint = {**identity, **vars(tally), "output": size}
                    staging.write(staging.state, json.dumps(checkpoint))
                    checkpointed = time.monotonic()


def _rewind(staging: Staging, identity: Record) -> Tally:
    """Drops what was written after the last checkpoint."""
    try:
        checkpoint = parse_record.read(staging.state)
    except InputError:
        raise damaged(staging.state) from None
    _check_same(checkpoint, identity, staging.output)
    size = checkpoint["output"]["bytes"]
    if not staging.rows.exists() or staging.rows.stat().st_size < size:
        raise damaged(staging.rows)
    os.truncate(staging.rows, size)
    return parse_record.tally_of(checkpoint)


def _finished(output: Path, identity: Record) -> Tally:
    record = parse_record.read(manifest.path_for(output))
    _check_same(record, identity, output)
    if record["output"] != _size_and_digest(output):
        raise cannot_resume(output, "it changed after it was written")
    return parse_record.tally_of(record)


def _check_same(before: Record, now: Record, output: Path) -> None:
    if difference := parse_record.first_difference(before, now):
        raise cannot_resume(output, difference)


def _size_and_digest(path: Path) -> Record:
    found = fingerprint(str(path))
    return {"bytes": found["bytes"], "sha256": found["sha256"]}

"""The JSON file that says how a table was parsed. docs/formats.md describes each field.

A checkpoint is the record of the table so far.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from dtk._version import __version__
from dtk.io.parsers import Parser, package_versions
from dtk.storage import manifest
from dtk.storage.inputs import fingerprint, input_difference
from dtk.storage.parse_table import Job, Tally
from dtk.storage.resuming import damaged

FORMAT = "dtk-parse"
FORMAT_VERSION = 1

Record = dict[str, Any]


def identity(job: Job, text_columns: Sequence[str]) -> Record:
    """The part of the record that is known beforehand, and that a resumed run must share."""
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "dtk_version": __version__,
        "parser": {
            "name": job.parser.name,
            "model": job.parser.model,
            "model_sha256": _model_digest(job.parser),
            "packages": package_versions(job.parser),
        },
        "reading": {
            "format": job.format,
            "encoding": job.encoding,
            "header": job.header,
            "text_columns": list(text_columns),
            "on_error": job.on_error,
            "max_chars": job.parser.max_chars,
        },
        "input": fingerprint(job.file),
    }


def _model_digest(parser: Parser) -> str | None:
    digests = sorted(fingerprint(file)["sha256"] for file in set(parser.files()))
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests else None


def first_difference(before: Record, now: Record) -> str | None:
    """Why the run that `before` describes is not the one that `now` does, if it is not."""
    old, new = _settings(before), _settings(now)
    for name in new:
        if old.get(name) != new[name]:
            return f"{name} was {old.get(name)!r} and is now {new[name]!r}"
    return input_difference(before["input"], now["input"])


def _settings(record: Record) -> dict[str, Any]:
    parser = {f"the parser's {name}": value for name, value in record["parser"].items()}
    return {**parser, **record["reading"], "dtk_version": record.get("dtk_version")}


def is_record(path: Path) -> bool:
    """True of a damaged one too, if its start is whole."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return json.dumps(FORMAT).encode() in file.read(64)


def read(path: Path) -> Record:
    """Refuses a record unless the fields that resuming reads have their types."""
    record = manifest.loads(path.read_bytes(), path, FORMAT, FORMAT_VERSION)
    if not (
        _has(record, parser=dict, reading=dict, examples=int, rows=int, errors=list, failures=list)
        and _has(record.get("input"), path=str, sha256=object)  # a pipe has no digest
        and _has(record.get("output"), bytes=int)
        and min(record["examples"], record["rows"], record["output"]["bytes"]) >= 0
        and all(_has(x, example=int, error=str) for x in record["errors"] + record["failures"])
    ):
        raise damaged(path)
    return record


def _has(entry: object, **kinds: type) -> bool:
    return isinstance(entry, dict) and all(
        name in entry and isinstance(entry[name], kind) for name, kind in kinds.items()
    )


def tally_of(record: Record) -> Tally:
    return Tally(**{field.name: record[field.name] for field in fields(Tally)})

"""How a run knows its input files again."""

import hashlib
from pathlib import Path
from typing import Any

from dtk.io.paths import is_regular


def fingerprint(file: str) -> dict[str, Any]:
    if not is_regular(file):
        return {"path": file, "bytes": None, "sha256": None}
    digest, size = hashlib.sha256(), 0
    with open(file, "rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
            size += len(block)
    return {"path": file, "bytes": size, "sha256": digest.hexdigest()}


def input_difference(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """Why two fingerprints may not be of the same input, if they may not."""
    if new["sha256"] is None:
        return f"the input {new['path']} is a pipe, so it cannot be checked for changes"
    # The name decides the format, but the folder may have moved.
    if (old["sha256"], Path(old["path"]).name) != (new["sha256"], Path(new["path"]).name):
        return f"the input {new['path']} changed"
    return None

"""What a run is to do, and how far it has come."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dtk._version import __version__
from dtk.base.settings import thread_count
from dtk.encoding.reporting import FLAWS
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.io.options import Options
from dtk.storage import manifest
from dtk.storage.batches import Outcome, Storing
from dtk.storage.inputs import input_difference
from dtk.storage.resuming import damaged


@dataclass(frozen=True)
class Plan:
    files: list[str]
    output: Path
    encoder: AnyEncoder
    reading: Options
    dtype: str  # as stored
    batch_rows: int
    scheduler: str | None = None

    @property
    def layout(self) -> str:
        if self.output.suffix.lower() == ".parquet":
            return "parquet"
        if self.stores_sparse:
            return "npz-shards" if self.scheduler else "npz"
        return "shards" if self.scheduler else "npy"

    @property
    def stores_sparse(self) -> bool:
        return stores_sparse(self.encoder, self.output)

    @property
    def reads_meanwhile(self) -> bool:
        """Whether to read while encoding. A dense method on the CPU leaves no core to spare."""
        if isinstance(self.encoder, SparseEncoder):
            return thread_count(self.encoder.threads) > 1
        return self.encoder.device != "cpu"

    @property
    def storing(self) -> Storing:
        return Storing(self.stores_sparse, self.dtype, self.reading.on_error)

    def identity(self, inputs: list[dict[str, Any]]) -> manifest.Manifest:
        """The part of the manifest that is known beforehand, and that a resumed run must share."""
        return {
            "format": manifest.FORMAT,
            "format_version": manifest.FORMAT_VERSION,
            "dtk_version": __version__,
            "layout": self.layout,
            "dtype": self.dtype,
            **manifest.describe_encoder(self.encoder),
            "reading": self.reading.keywords(),
            "inputs": inputs,
        }


def stores_sparse(encoder: AnyEncoder, output: Path) -> bool:
    return isinstance(encoder, SparseEncoder) and output.suffix.lower() != ".npy"


@dataclass
class State:
    """A checkpoint: the input's first `examples` have become the output's first `rows`."""

    identity: manifest.Manifest
    examples: int = 0
    rows: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)
    empty: list[int] = field(default_factory=list)
    unreliable: list[dict[str, Any]] = field(default_factory=list)
    shard_rows: list[int] = field(default_factory=list)

    def add(self, outcome: Outcome) -> None:
        self.examples += outcome.examples
        self.rows += outcome.rows
        self.errors += outcome.errors
        self.empty += outcome.empty
        self.unreliable += map(manifest.describe_unreliable, outcome.unreliable)
        if self.identity["layout"] in ("shards", "npz-shards"):
            self.shard_rows.append(outcome.rows)

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, path: Path) -> "State":
        try:
            state = cls(**json.loads(path.read_bytes()))
            record = state.identity | vars(state)
        except (TypeError, ValueError):
            raise damaged(path) from None
        check_resumable(record, path)
        return state


def check_resumable(record: manifest.Manifest, path: Path) -> None:
    """Refuse a manifest or a checkpoint unless the fields that resuming reads have their types."""

    def is_count(value: object) -> bool:
        return isinstance(value, int) and value >= 0

    def has_counts(value: object) -> bool:
        return isinstance(value, list) and all(map(is_count, value))

    def has_entries(value: object, **kinds: type) -> bool:
        return isinstance(value, list) and all(
            isinstance(entry, dict) and key in entry and isinstance(entry[key], kind)
            for entry in value
            for key, kind in kinds.items()
        )

    if not (
        all(is_count(record.get(name)) for name in ("examples", "rows"))
        and all(isinstance(record.get(name), dict) for name in ("encoder", "reading"))
        and has_entries(record.get("inputs"), path=str, sha256=object)  # a pipe has no digest
        and has_entries(record.get("errors"), example=int, error=str)
        and has_counts(record.get("empty"))
        and has_entries(record.get("unreliable", []), example=int, flaw=str, amount=float)
        and all(entry["flaw"] in FLAWS for entry in record.get("unreliable", []))
        and has_counts(record.get("shard_rows", []))
    ):
        raise damaged(path)


def first_difference(before: manifest.Manifest, now: manifest.Manifest) -> str | None:
    """Why the run that `before` describes is not the one that `now` does, if it is not."""
    if before.get("dtk_version") != now["dtk_version"]:  # first, as defaults may differ with it
        return f"dtk_version was {before.get('dtk_version')!r} and is now {now['dtk_version']!r}"
    for group in ("encoder", "reading", None):
        old, new = (x[group] if group else x for x in (before, now))
        for name in new if group else ("dtype", "layout", "word_vectors_sha256"):
            if old.get(name) != new[name]:
                return f"{name} was {old.get(name)!r} and is now {new[name]!r}"
    if len(before["inputs"]) != len(now["inputs"]):
        return f"the input changed from {len(before['inputs'])} files to {len(now['inputs'])}"
    return next(filter(None, map(input_difference, before["inputs"], now["inputs"])), None)

"""`dtk.load`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dtk.base.errors import InputError, errors_at
from dtk.base.pickling import public
from dtk.encoding.encoder import with_combine
from dtk.encoding.sparse import AnyEncoder
from dtk.io.paths import MissingInputError
from dtk.storage import manifest
from dtk.storage.npy import open_npy
from dtk.storage.npz import open_npz
from dtk.storage.parquet_vectors import open_parquet
from dtk.storage.shards import ShardedArray
from dtk.storage.sparse_shards import SparseShards
from dtk.storage.staging import Staging


@public("dtk")
@dataclass(frozen=True, eq=False)
class Stored:
    """What `dtk.load` returns.

    Attributes:
        vectors: of shape (rows, dim), and a SciPy CSR array if they were stored sparse. A .npy or
            .npz file is memory-mapped, shards are read as they are indexed, and Parquet is read
            into memory.
        encoder: gives these vectors again.
        manifest: how they were made. `dtk.read(path, **manifest["reading"])` reads the same way.
    """

    vectors: Any = field(repr=False)
    encoder: AnyEncoder
    manifest: dict[str, Any] = field(repr=False)


@public("dtk")
def load(path: str | os.PathLike[str]) -> Stored:
    """Opens what `dtk encode` wrote. `path` is the name that was given to `-o`, or its manifest.

    Raises:
        InputError: if it is unfinished, damaged, or in a format newer than this dtk.
    """
    output = Path(os.path.expanduser(path))
    if not output.name:
        raise InputError(f"{path}: it is a folder; give the name that dtk encode wrote to")
    staging = Staging(output.with_suffix("") if output.suffix == ".json" else output)
    vectors_path, manifest_path = staging.current()
    if not vectors_path.exists():
        if staging.state.exists():
            raise InputError(f"{path}: the run is unfinished; continue it with --resume")
        raise MissingInputError(f"{vectors_path}: there is no such file")
    try:
        if staging.output.suffix.lower() == ".parquet":
            vectors, description = open_parquet(vectors_path)
            with errors_at(vectors_path):
                return Stored(vectors, _encoder_of(description), manifest.migrated(description))
        if not manifest_path.exists():
            raise InputError(f"{path}: its manifest {manifest_path.name} is not beside it")
        description = manifest.loads(manifest_path.read_bytes(), manifest_path)
        with errors_at(manifest_path):
            encoder = _encoder_of(description)
        vectors = _open_vectors(vectors_path, description, encoder.dim)
        return Stored(vectors, encoder, manifest.migrated(description))
    except (KeyError, TypeError) as error:
        raise InputError(f"{manifest_path}: a field is missing or wrong: {error}") from None


def _encoder_of(description: manifest.Manifest) -> AnyEncoder:
    encoder = manifest.restore_any_encoder(description)
    return with_combine(encoder, description["reading"]["combine"])


def _open_vectors(path: Path, description: manifest.Manifest, dim: int) -> Any:
    layout, dtype = description["layout"], description["dtype"]
    if layout == "shards":
        return ShardedArray(path, description["shard_rows"], dim, dtype)
    if layout == "npz-shards":
        return SparseShards(path, description["shard_rows"], dim, dtype)
    opener = open_npz if layout == "npz" else open_npy
    return opener(path, (description["rows"], dim), dtype)


def check_whole(output: Path) -> None:
    """Raise as `load` would for an output that is cut short, without reading its vectors."""
    if output.suffix.lower() == ".parquet":
        open_parquet(output, read_vectors=False)
    else:
        load(output)

"""The JSON file that says how an output was made. docs/formats.md describes each field."""

import hashlib
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from dtk.base.errors import InputError
from dtk.base.settings import PARTIAL_TREE, stored_reading
from dtk.encoding.encoder import Encoder
from dtk.encoding.reporting import Unreliable
from dtk.encoding.sparse import AnyEncoder, SparseEncoder
from dtk.io.options import RARE_OPTIONS, Options
from dtk.io.parsers import Parser, package_versions, parser_files
from dtk.io.paths import is_regular
from dtk.words.vectors import WordVectors

FORMAT = "dtk-vectors"
FORMAT_VERSION = 5
PARQUET_KEY = b"dtk"
SPARSE = "sparse"  # as a method, here and in the command

Manifest = dict[str, Any]
_Encoder = TypeVar("_Encoder", Encoder, SparseEncoder)


def path_for(vectors: Path) -> Path:
    return vectors.with_name(vectors.name + ".json")


def describe_unreliable(row: Unreliable) -> Manifest:
    """Makes a row's entry. It is rounded, so that the batches and the device leave no trace."""
    return {"example": row.row, "flaw": row.flaw, "amount": round(row.amount, 2)}


def unreliable_in(manifest: Manifest) -> list[Unreliable]:
    entries = manifest["unreliable"]
    return [Unreliable(entry["example"], entry["flaw"], entry["amount"]) for entry in entries]


def is_of_sparse_method(manifest: Manifest) -> bool:
    encoder = manifest.get("encoder")
    return isinstance(encoder, dict) and encoder.get("method") == SPARSE


def describe_encoder(encoder: AnyEncoder) -> Manifest:
    """Gives the fields that decide the vectors. It leaves out an unused gap or `binary`."""
    gap = {"gap": encoder.gap} if encoder.kernel == PARTIAL_TREE else {}
    if isinstance(encoder, SparseEncoder):
        settings = {"method": SPARSE, **asdict(encoder)}
        del settings["threads"], settings["gap"]
        if not encoder.binary:
            del settings["binary"]
        return {"encoder": settings | gap, "word_vectors_sha256": None}
    names = ("dim", "decay", "kernel", "method", "seed", "normalize", "dtype")
    words = encoder.word_vectors
    settings = {name: getattr(encoder, name) for name in names}
    return {
        "encoder": settings | gap | {"word_vectors": words.source if words else None},
        "word_vectors_sha256": words.sha256 if words else None,
    }


def restore_any_encoder(manifest: Manifest) -> AnyEncoder:
    if not is_of_sparse_method(manifest):
        return restore_encoder(manifest)
    settings = {**manifest["encoder"]}
    del settings["method"]
    return _fully_described(SparseEncoder(**settings), manifest)


def restore_encoder(manifest: Manifest) -> Encoder:
    """Makes a dense encoder. Its word vectors are read only when needed, so they may be gone."""
    settings = {**manifest["encoder"]}
    if source := settings.get("word_vectors"):
        settings["word_vectors"] = WordVectors(source, manifest["word_vectors_sha256"])
    return _fully_described(Encoder(**settings), manifest)


def _fully_described(encoder: _Encoder, manifest: Manifest) -> _Encoder:
    """Raises a KeyError if a default stands in for a setting that the manifest has lost."""
    names = describe_encoder(encoder)["encoder"].keys() - {"word_vectors"}
    if lacking := names - manifest["encoder"].keys():
        raise KeyError(min(lacking))
    return encoder


def migrated(manifest: Manifest) -> Manifest:
    """Fills in the fields that older manifests of vectors leave out."""
    reading = {"dependencies": "relations", "hide_words": None, "drop_keywords": False}
    reading |= stored_reading(manifest["reading"])
    return {"parser": None, "failures": [], "unreliable": []} | manifest | {"reading": reading}


def dumps(manifest: object) -> str:
    return json.dumps(manifest, indent=2) + "\n"


def record_text(record: Manifest) -> str:
    """Does what `dumps` does, but gives each input one line, which is many times faster."""
    inputs = json.dumps(record["inputs"], check_circular=False)
    inputs = inputs.replace(' {"path": ', '\n    {"path": ')  # within a name, a quote is escaped
    before, _, after = dumps(record | {"inputs": None}).partition('\n  "inputs": null')
    return f'{before}\n  "inputs": [\n    {inputs[1:-1]}\n  ]{after}'


def loads(text: bytes, place: Path, format: str = FORMAT, newest: int = FORMAT_VERSION) -> Manifest:
    try:
        manifest = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{place}: the manifest is not valid JSON: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != format:
        raise InputError(f"{place}: this is not a dtk manifest")
    version = manifest.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{place}: the manifest has no valid format_version")
    if version > newest:
        raise InputError(
            f"{place}: its format version {version} is newer than this dtk reads "
            f"(up to {newest}); upgrade dtk"
        )
    return manifest


# What a resumed run must share with the earlier one


def fingerprint(file: str, most_bytes: int = sys.maxsize) -> Manifest:
    """Gives a file's path, size and digest, or those of its start. A pipe has only the first."""
    if not is_regular(file):
        return {"path": file, "bytes": None, "sha256": None}
    digest, size = hashlib.sha256(), 0
    with open(file, "rb") as stream:
        while block := stream.read(min(1 << 20, most_bytes - size)):
            digest.update(block)
            size += len(block)
    return {"path": file, "bytes": size, "sha256": digest.hexdigest()}


def is_unchanged(entry: Manifest, file: str) -> bool:
    """Whether a file has the bytes that were read for this entry of a record's inputs.

    In a checkpoint, the digest may be missing, or be of only the first `bytes_read`.
    """
    if entry["sha256"] is None:
        return not entry["examples"]
    found = fingerprint(file, entry.get("bytes_read", sys.maxsize))
    return bool(found["sha256"] == entry["sha256"])


def describe_parser(reading: Options) -> Manifest | None:
    """Gives the fields that decide a parser's trees, without loading it."""
    if not reading.parser:
        return None
    parser = Parser.of(reading)
    digests = sorted(fingerprint(file)["sha256"] for file in set(parser_files(reading)))
    return {
        "name": parser.name,
        "model": parser.model,
        "model_sha256": sha256_of("".join(digests)) if digests else None,
        "packages": package_versions(parser),
    }


def changed_setting(before: Manifest, now: Manifest) -> str | None:
    """Names the first setting that differs. dtk's version comes first, as defaults follow it."""
    for group in now:
        old, new = before.get(group), now[group]
        if group not in ("parser", "encoder", "reading"):
            old, new = {group: old}, {group: new}
        old, new, owner = old or {}, new or {}, "the parser's " if group == "parser" else ""
        for name in [*(new or old), *RARE_OPTIONS]:
            if old.get(name) != new.get(name):
                return f"{owner}{name} was {old.get(name)!r} and is now {new.get(name)!r}"
    return None


def changed_input(before: list[Manifest], now: list[Manifest]) -> str | None:
    """Says why two records may not be of the same inputs, if they may not."""
    if len(before) != len(now):
        return f"the input changed from {len(before)} files to {len(now)}"
    for old, new in zip(before, now, strict=True):
        if new["bytes"] is None:
            return f"the input {new['path']} is a pipe, so it cannot be checked for changes"
        # The name decides the format, but the folder may have moved.
        is_same = (old["bytes"], Path(old["path"]).name) == (new["bytes"], Path(new["path"]).name)
        if is_same and new["sha256"]:
            is_same = old["sha256"] == new["sha256"]
        elif is_same:
            is_same = is_unchanged(old, new["path"])
        if not is_same:
            return f"the input {new['path']} changed"
    return None


def sha256_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

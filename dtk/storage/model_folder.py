"""What a model's folder holds. docs/formats.md describes each file."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from dtk.base.errors import InputError
from dtk.storage import manifest
from dtk.storage.folder_format import FolderFormat

FORMAT = "dtk-model"
FORMAT_VERSION = 3
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
TRANSFORMER = "transformer"
METRICS = "metrics.json"
SPARSE_WEIGHTS = "weights.npz"
SPARSE_FEATURES = "features.json"
FEATURES_KEPT = 100  # there, of each kind for each class
_FILES = (DESCRIPTION, WEIGHTS, METRICS, SPARSE_WEIGHTS, SPARSE_FEATURES)
_FOLDER = FolderFormat(FORMAT, FORMAT_VERSION, "a model", DESCRIPTION, {*_FILES, TRANSFORMER})
check_target = _FOLDER.check_target


def files_of(path: str) -> list[str]:
    """The model's own files, where they exist."""
    folder = Path(os.path.expanduser(path))
    own = [*(folder / name for name in _FILES), *folder.glob(f"{TRANSFORMER}/*")]
    return [str(file) for file in own if file.is_file()]


@contextlib.contextmanager
def saving(
    path: Path, description: manifest.Manifest, metrics: object, *, overwrite: bool
) -> Iterator[Path]:
    """Gives a folder in which to write the weights. The model then appears whole at `path`."""
    with _FOLDER.saving(path, overwrite=overwrite) as draft:
        yield draft
        if metrics:
            (draft / METRICS).write_text(manifest.dumps(metrics))
        _FOLDER.describe(draft, description)
        for file in draft.glob(f"{TRANSFORMER}/*"):  # safetensors makes its files private
            shutil.copymode(draft / DESCRIPTION, file)


def read_description(path: str | os.PathLike[str]) -> tuple[Path, manifest.Manifest]:
    """The folder, and what its model.json says."""
    folder, description = _FOLDER.read(path)
    if isinstance(description.get("transformer"), dict) and not (folder / TRANSFORMER).is_dir():
        raise InputError(f"{folder}: its {TRANSFORMER}/ is missing")
    return folder, _migrated(description)


def _migrated(description: manifest.Manifest) -> manifest.Manifest:
    """Fills in what older models leave unsaid: one saved from Python joined a row's trees."""
    if isinstance(given := description.get("input"), dict):
        given["reading"] = given.get("reading") or {}
        if isinstance(given["reading"], dict):
            given["reading"].setdefault("combine", "join")
    return description


def is_sparse(description: manifest.Manifest) -> bool:
    encoder = description.get("encoder")
    return isinstance(encoder, dict) and encoder.get("method") == manifest.SPARSE


def damaged(file: Path, cause: Exception) -> InputError:
    return InputError(f"{file}: it is damaged, or of another model: {cause}")


def not_finite(place: Path, name: str) -> InputError:
    return InputError(f"{place}: {name} holds NaN or inf, so its predictions would mean nothing")

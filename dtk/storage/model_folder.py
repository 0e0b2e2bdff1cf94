"""Folders that appear whole, and what a model's holds. docs/formats.md describes each file."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from dtk._version import __version__
from dtk.base.errors import InputError
from dtk.base.files import destination, replacing
from dtk.storage import manifest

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


@dataclass(frozen=True)
class FolderFormat:
    """A kind of folder with a JSON file that describes it: a model, or an index."""

    name: str
    version: int  # that it writes; it reads older ones too
    what: str  # for messages, as "a model"
    description: str  # the JSON file's name
    entries: Set[str]  # all that such a folder may hold

    def check_target(self, folder: Path, overwrite: bool) -> None:
        """Raises unless one may be saved there."""
        try:
            held = set(os.listdir(destination(folder)))
        except FileNotFoundError:
            return
        except NotADirectoryError:
            raise InputError(
                f"{folder} is a file or lies in one, and {self.what} is a folder"
            ) from None
        if held and not (self.description in held and held <= self.entries):
            raise InputError(f"{folder} is a folder that holds more than {self.what}")
        if held and not overwrite:
            raise InputError(
                f"{folder} exists; replace it with --overwrite (overwrite=True in Python)"
            )

    @contextlib.contextmanager
    def saving(self, path: Path, *, overwrite: bool) -> Iterator[Path]:
        """Gives an empty folder to fill and `describe`, which then takes `path`'s place."""
        self.check_target(path, overwrite)
        folder = destination(path)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder) as draft:
            draft.mkdir()
            yield draft

    def describe(self, draft: Path, fields: manifest.Manifest) -> None:
        header = {"format": self.name, "format_version": self.version, "dtk_version": __version__}
        (draft / self.description).write_text(manifest.dumps(header | fields))

    def read(self, path: str | os.PathLike[str]) -> tuple[Path, manifest.Manifest]:
        """Returns the folder, and what its description says."""
        folder = Path(os.path.expanduser(path))
        place = folder / self.description
        if not place.is_file():
            raise InputError(
                f"{folder}: it is not {self.what}'s folder, since it has no {self.description}"
            )
        return folder, manifest.loads(place.read_bytes(), place, self.name, self.version)


_FOLDER = FolderFormat(FORMAT, FORMAT_VERSION, "a model", DESCRIPTION, {*_FILES, TRANSFORMER})
check_target = _FOLDER.check_target


def files_of(path: str) -> list[str]:
    """Lists those of the model's own files that exist."""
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
    """Returns the folder, and what its model.json says."""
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


def damaged(file: Path, cause: Exception) -> InputError:
    return InputError(f"{file}: it is damaged, or of another model: {cause}")


def not_finite(place: Path, name: str) -> InputError:
    return InputError(f"{place}: {name} holds NaN or inf, so its predictions would mean nothing")

"""A folder that appears whole, with a JSON file that describes it: a model, or an index."""

import contextlib
import os
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from dtk._version import __version__
from dtk.base.errors import InputError
from dtk.base.files import destination, replacing
from dtk.storage import manifest


@dataclass(frozen=True)
class FolderFormat:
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
        """The folder, and what its description says."""
        folder = Path(os.path.expanduser(path))
        place = folder / self.description
        if not place.is_file():
            raise InputError(
                f"{folder}: it is not {self.what}'s folder, since it has no {self.description}"
            )
        return folder, manifest.loads(place.read_bytes(), place, self.name, self.version)

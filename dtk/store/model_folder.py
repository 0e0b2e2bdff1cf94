"""What a model's folder holds. docs/classifying.md describes each file."""

import os
from pathlib import Path

from dtk.base.errors import InputError
from dtk.base.files import destination

FORMAT = "dtk-model"
FORMAT_VERSION = 2  # the newest
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
TRANSFORMER = "transformer"
METRICS = "metrics.json"


def check_target(folder: Path, overwrite: bool) -> None:
    """Raises unless a model may be saved there."""
    try:
        held = set(os.listdir(destination(folder)))
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise InputError(f"{folder} is a file or lies in one, and a model is a folder") from None
    is_model = DESCRIPTION in held and held <= {DESCRIPTION, WEIGHTS, TRANSFORMER, METRICS}
    if held and not is_model:
        raise InputError(f"{folder} is a folder that holds more than a model")
    if held and not overwrite:
        raise InputError(f"{folder} exists; replace it with --overwrite (overwrite=True in Python)")


def files_of(path: str) -> list[str]:
    """The model's own files, where they exist."""
    folder = Path(os.path.expanduser(path))
    own = [
        folder / DESCRIPTION,
        folder / WEIGHTS,
        folder / METRICS,
        *folder.glob(f"{TRANSFORMER}/*"),
    ]
    return [str(file) for file in own if file.is_file()]

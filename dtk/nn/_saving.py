"""A model to and from its folder of safetensors and JSON."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from dtk._version import __version__
from dtk.base.errors import InputError, errors_at, import_extra
from dtk.base.files import destination, replacing
from dtk.base.settings import PARTIAL_TREE
from dtk.encoding.encoder import Encoder
from dtk.examples.training_input import TrainingInput
from dtk.nn._transformer import SentenceState
from dtk.store import manifest
from dtk.store.model_folder import (
    DESCRIPTION,
    FORMAT,
    FORMAT_VERSION,
    METRICS,
    TRANSFORMER,
    WEIGHTS,
    check_target,
)

# The transformer has files of its own, and the encoder has no weights.
_STORED_ELSEWHERE = ("_texts.", "_trees.")
_Model = TypeVar("_Model", bound=nn.Module)


@dataclass(frozen=True)
class Description:
    """All of a model but the weights of its MLP and its head."""

    classes: Sequence[str]
    encoder: Encoder | None
    mlp: str
    texts: SentenceState | None
    training_input: TrainingInput

    @property
    def format_version(self) -> int:
        """The oldest that can describe it, so that older releases open what they can."""
        has_gaps = self.encoder is not None and self.encoder.kernel == PARTIAL_TREE
        return 2 if has_gaps or "dependencies" in self.training_input.read_keywords else 1

    def as_json(self) -> manifest.Manifest:
        transformer = None
        if self.texts is not None:
            transformer = {
                "trained_layers": self.texts.trained_layers,
                "text_order": self.texts.order,
                "max_tokens": self.texts.max_tokens,
            }
        return {
            "format": FORMAT,
            "format_version": self.format_version,
            "dtk_version": __version__,
            "classes": self.classes,
            **(manifest.describe_encoder(self.encoder) if self.encoder else {"encoder": None}),
            "mlp": self.mlp,
            "transformer": transformer,
            "input": self.training_input.fields,
        }


def save_model(
    model: nn.Module,
    description: Description,
    path: str | os.PathLike[str],
    *,
    overwrite: bool,
    metrics: object = None,
) -> None:
    safetensors = import_extra("safetensors.torch", "torch")
    check_target(Path(path), overwrite)
    encoder = description.encoder
    if encoder and encoder.word_vectors and not encoder.word_vectors.source:
        raise InputError(
            "a model is saved with the name of its word vectors, so they must be a file"
        )
    state = model.state_dict()
    weights = {
        stored: state[name].detach().float().cpu().contiguous()
        for name, stored in _stored_names(state).items()
    }
    folder = destination(Path(path))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(safetensors.save(weights))
        if description.texts is not None:
            description.texts.save(draft / TRANSFORMER)
        if metrics:
            (draft / METRICS).write_text(manifest.dumps(metrics))
        (draft / DESCRIPTION).write_text(manifest.dumps(description.as_json()))
        for file in draft.glob(f"{TRANSFORMER}/*"):  # safetensors makes its files private
            shutil.copymode(draft / DESCRIPTION, file)


def load_model(
    path: str | os.PathLike[str], kind: Callable[..., _Model]
) -> tuple[_Model, TrainingInput]:
    """`kind` takes the arguments of `Kermit`."""
    folder = Path(os.path.expanduser(path))
    place = folder / DESCRIPTION
    if not place.is_file():
        raise InputError(f"{folder}: it is not a model's folder, since it has no {DESCRIPTION}")
    description = manifest.loads(place.read_bytes(), place, FORMAT, FORMAT_VERSION)
    try:
        texts: dict[str, Any] = description["transformer"] or {}
        if texts and not (folder / TRANSFORMER).is_dir():
            raise InputError(f"{folder}: its {TRANSFORMER}/ is missing")
        with errors_at(place), torch.random.fork_rng([]):  # loading draws no numbers
            model = kind(
                manifest.restore_encoder(description) if description["encoder"] else None,
                description["classes"],
                mlp=description["mlp"],
                transformer=folder / TRANSFORMER if texts else None,
                **texts,
            )
        training_input = TrainingInput.checked(description["input"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{place}: a field is missing or wrong: {error}") from None
    _load_weights(model, folder / WEIGHTS)
    return model, training_input


def _load_weights(model: nn.Module, file: Path) -> None:
    safetensors = import_extra("safetensors", "torch")
    state = model.state_dict()
    try:
        weights = import_extra("safetensors.torch", "torch").load_file(file)
        for name, stored in _stored_names(state).items():
            state[name] = weights.pop(stored)
        if weights:
            raise KeyError(min(weights))
        model.load_state_dict(state)
    except (KeyError, OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{file}: it is damaged, or of another model: {error}") from None


def _stored_names(state: dict[str, Any]) -> dict[str, str]:
    """The name in the file, for each entry of the state that goes there."""
    return {name: name.lstrip("_") for name in state if not name.startswith(_STORED_ELSEWHERE)}

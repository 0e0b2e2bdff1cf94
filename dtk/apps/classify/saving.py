"""A model to and from its folder of safetensors and JSON."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from dtk.apps.classify.training_input import TrainingInput
from dtk.apps.classify.transformer import SentenceState
from dtk.base.errors import InputError, errors_at, import_extra
from dtk.encoding.encoder import Encoder, with_combine
from dtk.storage import manifest, model_folder
from dtk.storage.model_folder import DESCRIPTION, TRANSFORMER, WEIGHTS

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

    def as_json(self) -> manifest.Manifest:
        return {
            "classes": self.classes,
            **(manifest.describe_encoder(self.encoder) if self.encoder else {"encoder": None}),
            "mlp": self.mlp,
            "transformer": self.texts.settings() if self.texts is not None else None,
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
    fields = description.as_json()
    with model_folder.saving(Path(path), fields, metrics, overwrite=overwrite) as draft:
        (draft / WEIGHTS).write_bytes(safetensors.save(weights))
        if description.texts is not None:
            description.texts.save(draft / TRANSFORMER)


def load_model(
    path: str | os.PathLike[str], kind: Callable[..., _Model]
) -> tuple[_Model, TrainingInput]:
    """`kind` takes the arguments of `Kermit`."""
    folder, description = model_folder.read_description(path)
    place = folder / DESCRIPTION
    if model_folder.is_sparse(description):
        raise InputError(f"{folder}: it is a sparse model, which dtk.SparseClassifier.load opens")
    try:
        texts: dict[str, Any] = {**(description["transformer"] or {})}
        with errors_at(place), torch.random.fork_rng([]):  # loading draws no numbers
            training_input, encoder = TrainingInput.checked(description["input"]), None
            if description["encoder"]:
                combine = training_input.read_keywords["combine"]
                encoder = with_combine(manifest.restore_encoder(description), combine)
            model = kind(
                encoder,
                description["classes"],
                mlp=description["mlp"],
                transformer=folder / TRANSFORMER if texts else None,
                **{name: value for name, value in texts.items() if name != "is_decoder"},
            )
    except (KeyError, TypeError) as error:
        raise InputError(f"{place}: a field is missing or wrong: {error}") from None
    _load_weights(model, folder / WEIGHTS)
    for module in model.children():
        if isinstance(module, SentenceState):
            module.read_as_saved(texts, folder)
    check_finite(model, folder)
    return model, training_input


def check_finite(model: nn.Module, folder: Path) -> None:
    for name, values in model.state_dict().items():
        if isinstance(values, torch.Tensor) and not values.isfinite().all():
            raise model_folder.not_finite(folder, name.lstrip("_"))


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
        raise model_folder.damaged(file, error) from None


def _stored_names(state: dict[str, Any]) -> dict[str, str]:
    """The name in the file, for each entry of the state that goes there."""
    return {name: name.lstrip("_") for name in state if not name.startswith(_STORED_ELSEWHERE)}

"""A trained sparse model, and its folder. docs/formats.md describes each file."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from dtk.apps.classify.linear import Linear, Weighting
from dtk.apps.classify.ngrams import Ngrams
from dtk.apps.classify.sparse_inputs import Vectorizer
from dtk.apps.classify.training_input import TrainingInput
from dtk.apps.explain.reports import Feature
from dtk.base.arrays import Floats
from dtk.base.errors import InputError, errors_at, import_extra
from dtk.base.pickling import State
from dtk.storage import manifest, model_folder
from dtk.storage.model_folder import DESCRIPTION, SPARSE_FEATURES, SPARSE_WEIGHTS, TRANSFORMER

if TYPE_CHECKING:
    from dtk.apps.classify.transformer import SentenceState


@dataclass(frozen=True)
class SparseModel:
    classes: tuple[str, ...]
    vectorizer: Vectorizer
    linear: Linear
    sharpness: float  # the probabilities are the softmax of the decision values times this
    top_features: dict[str, list[Feature]]  # by class
    training_input: TrainingInput

    def probabilities(self, decisions: Floats) -> Floats:
        probabilities: Floats = softmax(self.sharpness * decisions, axis=-1)
        return probabilities

    def as_plain(self) -> State:
        """Gives the plain state that its folder and its pickle hold, less the transformer."""
        vectorizer, linear = self.vectorizer, self.linear
        top = {name: [x._asdict() for x in some] for name, some in self.top_features.items()}
        return {
            "classes": self.classes,
            "encoder": vectorizer.encoder,
            "arrays": {
                "fragment_hashes": vectorizer.hashes,
                "ngram_keys": vectorizer.ngrams.keys,
                **vars(linear.weighting),
                "weights": linear.weights,
                "bias": linear.bias,
                "sharpness": self.sharpness,
            },
            "features": {"words": vectorizer.ngrams.words, "top": top},
            "input": self.training_input.fields,
        }

    @classmethod
    def from_plain(cls, state: State, transformer: "SentenceState | None") -> "SparseModel":
        classes, arrays, features = state["classes"], state["arrays"], state["features"]
        ngrams = Ngrams(features["words"], arrays["ngram_keys"])
        weighting = Weighting(**{field.name: arrays[field.name] for field in fields(Weighting)})
        return cls(
            classes=tuple(classes),
            vectorizer=Vectorizer(state["encoder"], arrays["fragment_hashes"], ngrams, transformer),
            # SciPy would otherwise convert all the weights again for each batch.
            linear=Linear(weighting, np.asarray(arrays["weights"], np.float64), arrays["bias"]),
            sharpness=float(arrays["sharpness"]),
            top_features={name: [Feature(**x) for x in features["top"][name]] for name in classes},
            training_input=TrainingInput(state["input"]),
        )


def save(model: SparseModel, path: Path, metrics: object, *, overwrite: bool) -> None:
    state, transformer = model.as_plain(), model.vectorizer.transformer
    description = {
        "classes": state["classes"],
        **manifest.describe_encoder(state["encoder"]),
        "transformer": transformer.settings() if transformer else None,
        "input": state["input"],
    }
    arrays = state["arrays"] | {"weights": model.linear.weights.astype(np.float32)}
    features = json.dumps(state["features"], ensure_ascii=False)
    with model_folder.saving(path, description, metrics, overwrite=overwrite) as draft:
        np.savez_compressed(draft / SPARSE_WEIGHTS, **arrays)
        (draft / SPARSE_FEATURES).write_bytes(features.encode(errors="backslashreplace"))
        if transformer:
            transformer.save(draft / TRANSFORMER)


def load(path: str | os.PathLike[str]) -> SparseModel:
    folder, description = model_folder.read_description(path)
    if not model_folder.is_sparse(description):
        raise InputError(f"{folder}: it is a dense model, which dtk.nn.Kermit.load opens")
    try:
        with errors_at(folder / DESCRIPTION):
            encoder = manifest.restore_any_encoder(description)
            training_input = TrainingInput.checked(description["input"])
        transformer = _load_transformer(folder, description["transformer"])
        classes = description["classes"]
        if not isinstance(classes, list) or not all(isinstance(x, str) for x in classes):
            raise TypeError("classes")
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / DESCRIPTION}: a field is missing or wrong: {error}") from None
    arrays = _load_arrays(folder / SPARSE_WEIGHTS, len(classes), transformer)
    state = {
        "classes": classes,
        "encoder": encoder,
        "arrays": arrays,
        "features": _load_features(folder / SPARSE_FEATURES, classes, arrays["ngram_keys"]),
        "input": training_input.fields,
    }
    return SparseModel.from_plain(state, transformer)


def _load_transformer(folder: Path, settings: Any) -> "SentenceState | None":
    if settings is None:
        return None
    order, max_tokens = settings["text_order"], settings["max_tokens"]
    import_extra("torch", "transformers")
    from dtk.apps.classify.saving import check_finite
    from dtk.apps.classify.transformer import SentenceState

    transformer = SentenceState(folder / TRANSFORMER, None, 0, order, max_tokens).eval()
    transformer.read_as_saved(settings, folder)
    check_finite(transformer, folder)
    return transformer


def _load_arrays(file: Path, classes: int, transformer: "SentenceState | None") -> dict[str, Any]:
    try:
        with open(file, "rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream))
        fragments, ngrams = len(arrays["fragment_hashes"]), len(arrays["ngram_keys"])
        states = transformer.width if transformer else 0
        for name, expected in {
            "fragment_hashes": ("u", (fragments,)),
            "ngram_keys": ("i", (ngrams,)),
            "fragment_factors": ("f", (fragments,)),
            "ngram_factors": ("f", (ngrams,)),
            "lengths": ("f", (2,)),
            "state_mean": ("f", (states,)),
            "state_gain": ("f", (states,)),
            "weights": ("f", (fragments + ngrams + states, classes)),
            "bias": ("f", (classes,)),
            "sharpness": ("f", ()),
        }.items():
            if (arrays[name].dtype.kind, arrays[name].shape) != expected:
                raise ValueError(f"{name} has another type or shape")
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise model_folder.damaged(file, error) from None
    for name, values in arrays.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise model_folder.not_finite(file, name)
    return arrays


def _load_features(file: Path, classes: list[str], keys: Any) -> dict[str, Any]:
    try:
        features = json.loads(file.read_bytes())
        words = features["words"]
        # Every word is an n-gram too, so the first keys count them.
        if np.searchsorted(keys, len(words) + 1, side="right") != len(words) or (
            len(keys) and not words
        ):
            raise ValueError(f"its words are not those of {SPARSE_WEIGHTS}")
        top = {name: [Feature(**x)._asdict() for x in features["top"][name]] for name in classes}
        return {"words": list(map(str, words)), "top": top}
    except (KeyError, TypeError, ValueError) as error:
        raise model_folder.damaged(file, error) from None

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

from dtk.base.arrays import Floats
from dtk.base.errors import InputError, errors_at, import_extra
from dtk.classify.linear import Linear, Weighting
from dtk.classify.ngrams import Ngrams
from dtk.classify.sparse_inputs import Vectorizer
from dtk.encoding.sparse import SparseEncoder
from dtk.examples.training_input import TrainingInput
from dtk.explain.classes import Feature
from dtk.store import manifest, model_folder
from dtk.store.model_folder import DESCRIPTION, SPARSE_FEATURES, SPARSE_WEIGHTS, TRANSFORMER

if TYPE_CHECKING:
    from dtk.nn._transformer import SentenceState

_FORMAT_VERSION = 3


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


def save(model: SparseModel, path: Path, metrics: object, *, overwrite: bool) -> None:
    vectorizer, linear = model.vectorizer, model.linear
    transformer = vectorizer.transformer
    description = {
        "classes": model.classes,
        **manifest.describe_encoder(vectorizer.encoder),
        "transformer": transformer.settings() if transformer else None,
        "input": model.training_input.fields,
    }
    arrays: dict[str, Any] = {
        "fragment_hashes": vectorizer.hashes,
        "ngram_keys": vectorizer.ngrams.keys,
        **vars(linear.weighting),
        "weights": linear.weights.astype(np.float32),
        "bias": linear.bias,
        "sharpness": model.sharpness,
    }
    top = {name: [x._asdict() for x in some] for name, some in model.top_features.items()}
    features = json.dumps({"words": vectorizer.ngrams.words, "top": top}, ensure_ascii=False)
    saving = model_folder.saving(path, _FORMAT_VERSION, description, metrics, overwrite=overwrite)
    with saving as draft:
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
    assert isinstance(encoder, SparseEncoder)
    arrays = _load_arrays(folder / SPARSE_WEIGHTS, len(classes), transformer)
    ngrams, top = _load_features(folder / SPARSE_FEATURES, classes, arrays["ngram_keys"])
    weighting = Weighting(**{field.name: arrays[field.name] for field in fields(Weighting)})
    return SparseModel(
        classes=tuple(classes),
        vectorizer=Vectorizer(encoder, arrays["fragment_hashes"], ngrams, transformer),
        # SciPy would otherwise convert all the weights again for each batch.
        linear=Linear(weighting, arrays["weights"].astype(np.float64), arrays["bias"]),
        sharpness=float(arrays["sharpness"]),
        top_features=top,
        training_input=training_input,
    )


def _load_transformer(folder: Path, settings: Any) -> "SentenceState | None":
    if settings is None:
        return None
    order, max_tokens = settings["text_order"], settings["max_tokens"]
    import_extra("torch", "transformers")
    from dtk.nn._saving import check_finite
    from dtk.nn._transformer import SentenceState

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


def _load_features(
    file: Path, classes: list[str], keys: Any
) -> tuple[Ngrams, dict[str, list[Feature]]]:
    try:
        features = json.loads(file.read_bytes())
        words = features["words"]
        # Every word is an n-gram too, so the first keys count them.
        if np.searchsorted(keys, len(words) + 1, side="right") != len(words) or (
            len(keys) and not words
        ):
            raise ValueError(f"its words are not those of {SPARSE_WEIGHTS}")
        top = {name: [Feature(**x) for x in features["top"][name]] for name in classes}
        return Ngrams(words, keys), top
    except (KeyError, TypeError, ValueError) as error:
        raise model_folder.damaged(file, error) from None

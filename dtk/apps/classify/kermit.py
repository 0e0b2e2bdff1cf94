"""KERMIT's classifier: a tree encoder, an MLP and a transformer under one linear head."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dtk.apps.classify.relevance import explain
from dtk.apps.classify.saving import Description, load_model, save_model
from dtk.apps.classify.stages import Stages
from dtk.apps.classify.training_input import TrainingInput
from dtk.apps.classify.transformer import SentenceState
from dtk.apps.explain.heat import Heat
from dtk.base.errors import InputError, count
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import check_choice, check_integer
from dtk.encoding.encoder import Encoder, combine_of
from dtk.io.options import Options
from dtk.nn.layer import TreeEncoder

MLPS = {"none": (), "funnel": (300, 200), "diamond": (5000, 8000, 5000, 4000)}
_DROPOUT = 0.25


@public("dtk.nn")
class Kermit(nn.Module):
    """KERMIT's classifier. It maps trees, texts or both to logits of shape (n, classes).

    >>> model = Kermit(Encoder(dim=256, normalize=True), ["no", "yes"], mlp="funnel")
    >>> model(["(NP (DT the) (NN chef))"]).shape
    torch.Size([1, 2])

    Args:
        encoder: for the trees, or None for a transformer alone.
        classes: their names, or their number.
        mlp: after the encoder: "none", "funnel" (300 and 200 units) or "diamond" (5000, 8000, 5000
            and 4000). Each layer has ReLU and a dropout of 0.25.
        transformer: a Hugging Face model's name or folder, or the model with its `tokenizer`. An
            encoder is read at its first token, and a decoder at its last.
        trained_layers: how many of its top layers learn. The others are frozen.
        text_order: "original", or as controls the words "reversed" or "shuffled".
        max_tokens: texts are cut to this; by default the transformer's limit, and at most 512.
    """

    _state_mean: Tensor
    _state_gain: Tensor

    def __init__(
        self,
        encoder: Encoder | None,
        classes: int | Sequence[str],
        *,
        mlp: str = "none",
        transformer: Any = None,
        tokenizer: Any = None,
        trained_layers: int = 0,
        text_order: str = "original",
        max_tokens: int | None = None,
    ) -> None:
        super().__init__()
        self.classes = _check_classes(classes)
        self._mlp_name = check_choice("mlp", mlp, MLPS)
        if encoder is None and (transformer is None or mlp != "none"):
            raise InputError("a model with no encoder needs a transformer, and cannot have an mlp")
        if transformer is None and (trained_layers or text_order != "original" or max_tokens):
            raise InputError("trained_layers, text_order and max_tokens need a transformer")
        self._trees = None if encoder is None else TreeEncoder(encoder).float()
        widths = [0 if encoder is None else encoder.dim, *MLPS[mlp]]
        self.mlp = nn.Sequential()
        for inputs, outputs in itertools.pairwise(widths):
            self.mlp.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(_DROPOUT)])
        self._texts = None
        if transformer is not None:
            self._texts = SentenceState(
                transformer, tokenizer, trained_layers, text_order, max_tokens
            )
        state_width = self._texts.width if self._texts else 0
        # `dtk train` sets these two, through Stages.standardise.
        self.register_buffer("_state_mean", torch.zeros(state_width))
        self.register_buffer("_state_gain", torch.ones(state_width))
        self.head = nn.Linear(widths[-1] + state_width, len(self.classes))
        self._input: dict[str, Any] = {}  # the fields of a TrainingInput
        if encoder is not None and encoder.device != "cpu":
            self.to(encoder.device)

    @property
    def encoder(self) -> Encoder | None:
        """The trees' encoder, if it has one. Assign another of the same `dim` to swap it."""
        return None if self._trees is None else self._trees.encoder

    @encoder.setter
    def encoder(self, encoder: Encoder) -> None:
        self._trees = TreeEncoder(encoder).to(self.head.weight)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `dtk.read` with which `dtk train` read its trees, such as `lowercase`."""
        return training_input_of(self).read_keywords

    def forward(self, trees: object = None, texts: Sequence[str] | None = None) -> Tensor:
        """The logits for a batch. An input that the model has no part for is ignored."""
        stages = stages_of(self)
        vectors, states = stages.vectors(trees), stages.states(texts)
        if vectors is not None and states is not None and len(vectors) != len(states):
            raise InputError(
                f"{count(len(vectors), 'tree')} came with {count(len(states), 'text')}"
            )
        return stages.logits(vectors, states)

    def explain(
        self,
        tree: object,
        text: str | None = None,
        *,
        label: str | None = None,
        rule: str = "default",
    ) -> Heat:
        """The heat tree for the logit of the class `label`, or of the predicted one.

        `rule` is as for `dtk.heat`. The text is by default the tree's words.
        """
        if self.encoder is None:
            raise InputError("explain needs a model with an encoder")
        with _evaluating(self):
            return explain(stages_of(self), self.encoder, self.classes, tree, text, label, rule)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Saves the model in a folder, with the transformer's weights if it has one."""
        save_model(self, description_of(self), folder, overwrite=overwrite)

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "Kermit":
        """Opens what `save` or `dtk train` wrote, on the CPU and in evaluation mode."""
        model, training_input = load_model(folder, Kermit)
        model._input = training_input.fields
        return model.eval()

    def __getstate__(self) -> State:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        if self._texts is not None:
            state["_modules"] = self._modules | {"_texts": self._texts.__getstate__()}  # type: ignore[no-untyped-call]
        return stamped(state)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(opened(self, state))  # type: ignore[no-untyped-call]
        modules: dict[str, Any] = self._modules
        if "_texts" in modules:
            modules["_texts"] = SentenceState.restored(modules["_texts"])


# The rest of dtk works on a model through these three functions. As methods they would be public.


def stages_of(model: Kermit) -> Stages:
    """It holds the model's own modules and buffers, until the model is moved."""
    return Stages(
        trees=model._trees,
        texts=model._texts,
        mlp=model.mlp,
        head=model.head,
        state_mean=model._state_mean,
        state_gain=model._state_gain,
    )


def training_input_of(model: Kermit) -> TrainingInput:
    combine = Options.combine if model.encoder is None else combine_of(model.encoder)
    reading = {"combine": combine} | model._input.get("reading", {})
    return TrainingInput(model._input | {"reading": reading})


def description_of(model: Kermit) -> Description:
    return Description(
        classes=model.classes,
        encoder=model.encoder,
        mlp=model._mlp_name,
        texts=model._texts,
        training_input=training_input_of(model),
    )


@contextlib.contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Afterwards each submodule has its own mode back, which `train` would set to one for all."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _check_classes(classes: Any) -> tuple[str, ...]:
    if isinstance(classes, str) or not hasattr(classes, "__iter__"):
        classes = range(check_integer("classes, if not their names,", classes, 2, 10**6))
    names = tuple(map(str, classes))
    if len(set(names)) != len(names) or len(names) < 2:
        raise InputError(f"classes must be two or more different names, not {names}")
    return names

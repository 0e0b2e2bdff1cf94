"""KERMIT's classifier: a tree encoder, an MLP and a transformer under one linear head."""

import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dtk.apps.classify.classifier import BaseClassifier, reading_fields
from dtk.apps.classify.transformer import SentenceState, check_loaded
from dtk.apps.explain.heat import RULES, Heat, attach_text, dense_heat
from dtk.base.arrays import Floats
from dtk.base.errors import InputError, InputWarning, RangeError, Tally, count, import_extra
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import PARTIAL_TREE, check_choice, check_integer, stored_reading
from dtk.base.terminal import progress_bar
from dtk.encoding.encoder import Encoder, combine_of, read_for, with_combine
from dtk.encoding.reporting import flaw_notice, range_cause, rows_by_flaw
from dtk.io.options import Options
from dtk.nn.layer import TreeEncoder
from dtk.nn.passes import encoder_for
from dtk.storage import manifest, model_folder
from dtk.trees.forests import name_row, take, words_of
from dtk.trees.treebank import Treebank

MLPS = {"none": (), "funnel": (300, 200), "diamond": (5000, 8000, 5000, 4000)}
_DROPOUT = 0.25
_EPSILON = 1e-9
_TREES_AT_ONCE = 1024
# The transformer has files of its own, and the encoder has no weights.
_STORED_ELSEWHERE = ("_texts.", "_trees.")


@public("dtk.nn")
class Kermit(nn.Module, BaseClassifier):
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
        # `dtk train` sets these two, to standardise the transformer's states.
        self.register_buffer("_state_mean", torch.zeros(state_width))
        self.register_buffer("_state_gain", torch.ones(state_width))
        self.head = nn.Linear(widths[-1] + state_width, len(self.classes))
        self._input = {}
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
    def reading(self) -> dict[str, Any]:  # type: ignore[override]
        """The keywords of `dtk.read` with which `dtk train` read its trees, such as `lowercase`."""
        combine = Options.combine if self.encoder is None else combine_of(self.encoder)
        return {"combine": combine, **stored_reading(self._input.get("reading", {}))}

    def forward(self, trees: object = None, texts: Sequence[str] | None = None) -> Tensor:
        """Gives the logits for a batch. An input that the model has no part for is ignored."""
        vectors = states = None
        if self._trees is not None:
            if trees is None:
                raise InputError("the model needs trees")
            vectors = torch.atleast_2d(self._trees(trees))
        if self._texts is not None:
            if texts is None:
                raise InputError("the model needs texts")
            states = self._texts(texts)
        if vectors is not None and states is not None and len(vectors) != len(states):
            raise InputError(
                f"{count(len(vectors), 'tree')} came with {count(len(states), 'text')}"
            )
        return self._logits(vectors, states)

    @torch.no_grad()
    def explain(
        self,
        tree: object,
        text: str | None = None,
        *,
        label: str | None = None,
        rule: str = "default",
    ) -> Heat:
        """Makes the heat tree for the logit of the class `label`, or of the predicted one.

        `rule` is as for `dtk.heat`. The text is by default the tree's words.
        """
        if (encoder := self.encoder) is None or self._trees is None:
            raise InputError("explain needs a model with an encoder")
        check_choice("rule", rule, RULES)
        forest, single = read_for(encoder, tree)
        if not single:
            raise InputError("explain takes one tree")
        counts_lone_node = encoder.kernel == PARTIAL_TREE and forest.node_count() > 0
        with _evaluating(self):
            if forest.rows_without_fragments() and not counts_lone_node:
                # Its heat tree is empty, which needs no warning.
                vector = self.head.weight.new_zeros(1, encoder.dim)
            else:
                vector = self._trees(Treebank(forest))
            texts = words_of(forest) if text is None else [text]
            state = self._texts(texts) if self._texts else None
            features = [x[0].double() for x in self._features(vector, state)]
            logits = self._logits(vector, state)[0].double()
            index = int(logits.argmax())
            if label is not None:
                name = self._class_finder().spelling(str(label))
                index = self.classes.index(check_choice("label", name, self.classes))
            weights = self.head.weight[index].double().split([len(x) for x in features])
            direction = _relevance_through(self.mlp, vector[0], weights[0])
        if rule == "paper":
            direction = direction * vector[0]
        found = dense_heat(encoder, forest, direction.cpu().numpy(), rule)
        attach_text(found, text)
        parts = [(w @ x).item() for w, x in zip(weights, features, strict=True)]
        found.prediction = {
            "label": self.classes[index],
            "probability": logits.softmax(0)[index].item(),
            "logit": logits[index].item(),
            "syntax": parts[0],
            "transformer": sum(parts[1:], 0.0),
            "bias": self.head.bias[index].item(),
        }
        return found

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Saves the model in a folder, with the transformer's weights if it has one."""
        if self.encoder and self.encoder.word_vectors and not self.encoder.word_vectors.source:
            raise InputError(
                "a model is saved with the name of its word vectors, so they must be a file"
            )
        self._save(folder, overwrite)

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "Kermit":
        """Opens what `save` or `dtk train` wrote, on the CPU and in evaluation mode."""
        folder, description = model_folder.read_description(folder)
        if manifest.is_of_sparse_method(description):
            raise InputError(
                f"{folder}: it is a sparse model, which dtk.SparseClassifier.load opens"
            )
        with reading_fields(folder), torch.random.fork_rng([]):  # loading draws no numbers
            texts: dict[str, Any] = {**(description["transformer"] or {})}
            model = Kermit(
                manifest.restore_encoder(description) if description["encoder"] else None,
                description["classes"],
                mlp=description["mlp"],
                transformer=folder / model_folder.TRANSFORMER if texts else None,
                **{name: value for name, value in texts.items() if name != "is_decoder"},
            )
            model._input = description["input"]
            model._check_input()
        if model.encoder:
            model.encoder = with_combine(model.encoder, model.reading["combine"])
        model._load_weights(folder / model_folder.WEIGHTS)
        if model._texts:
            model._texts.read_as_saved(texts, folder)
        check_loaded(model, folder)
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

    @property
    def _encoder(self) -> Encoder | None:  # type: ignore[override]
        return self.encoder

    @property
    def _transformer(self) -> SentenceState | None:  # type: ignore[override]
        return self._texts

    def _features(self, vectors: Tensor | None, states: Tensor | None) -> list[Tensor]:
        """Gives what the head reads: syntax's part, and then the transformer's."""
        parts = [] if vectors is None else [self.mlp(vectors.to(self.head.weight.device))]
        if states is not None:
            parts.append((states.to(self._state_mean.device) - self._state_mean) * self._state_gain)
        return parts

    def _logits(self, vectors: Tensor | None, states: Tensor | None) -> Tensor:
        logits: Tensor = self.head(torch.cat(self._features(vectors, states), 1))
        return logits

    def _run_on(self, device: str, threads: int | None) -> None:
        self.to(device)
        if self.encoder:
            self.encoder = encoder_for(device, replace(self.encoder, threads=threads))

    @torch.no_grad()
    def _probabilities(self, trees: Treebank, tally: Tally) -> Floats:
        vectors: Iterable[Tensor | None] = itertools.repeat(None)
        states: Iterable[Tensor | None] = itertools.repeat(None)
        if self.encoder:
            vectors = map(torch.from_numpy, vector_batches(self.encoder, trees, tally))
        if self._texts:
            states = self._texts.frozen_states(trees._texts or []).split(_TREES_AT_ONCE)
        return torch.cat(list(map(self._logits, vectors, states))).cpu().softmax(1).numpy()

    def _heats(
        self, trees: Treebank, texts: Sequence[str | None], label: str | None, rule: str
    ) -> Iterator[Heat]:
        assert self.encoder
        with Tally() as tally:
            for _ in vector_batches(self.encoder, trees, tally):
                pass  # so that one warning counts all the unreliable vectors
        for tree, text in zip(trees, texts, strict=True):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*an unreliable vector", InputWarning)
                heat = self.explain(tree, text, label=label, rule=rule)
            yield heat

    def _write_weights(self, folder: Path) -> dict[str, Any]:
        weights = {
            name.lstrip("_"): values.detach().float().cpu().contiguous()
            for name, values in self.state_dict().items()
            if not name.startswith(_STORED_ELSEWHERE)
        }
        safetensors = import_extra("safetensors.torch", "torch")
        (folder / model_folder.WEIGHTS).write_bytes(safetensors.save(weights))
        return {"mlp": self._mlp_name}

    def _load_weights(self, file: Path) -> None:
        safetensors, state = import_extra("safetensors", "torch"), self.state_dict()
        try:
            weights = import_extra("safetensors.torch", "torch").load_file(file)
            for name in state:
                if not name.startswith(_STORED_ELSEWHERE):
                    state[name] = weights.pop(name.lstrip("_"))
            if weights:
                raise KeyError(min(weights))
            self.load_state_dict(state)
        except (KeyError, OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise model_folder.damaged(file, error) from None


def vector_batches(encoder: Encoder, trees: Treebank, tally: Tally) -> Iterator[Floats]:
    """Encodes the trees a batch at a time, in float32, and counts the unreliable vectors."""
    for first in progress_bar(range(0, len(trees), _TREES_AT_ONCE), "batches of trees"):
        forest = take(trees._forest, range(len(trees))[first : first + _TREES_AT_ONCE])
        vectors, failures, unreliable = encoder._encode_forest(forest)
        if failures:
            row, log10_norm = min(failures)
            raise RangeError(
                f"{name_row(forest, row, first)}: {range_cause(log10_norm, 'float32')}"
            )
        for flaw, rows in rows_by_flaw(unreliable).items():
            wording = functools.partial(flaw_notice, flaw)
            tally.add(flaw, len(rows), trees._place(first + rows[0]), wording)
        yield vectors.astype(np.float32, copy=False)


def _relevance_through(mlp: nn.Sequential, vector: Tensor, weights: Tensor) -> Tensor:
    """Propagates a logit's relevance down to the tree's vector, by LRP-ε.

    It carries relevance over activation, which is defined even where an activation is zero.
    """
    x, steps = vector, []
    for layer in mlp:
        x = layer(x)
        if isinstance(layer, nn.Linear):
            steps.append((layer, x.double()))
    direction = weights
    for layer, before_relu in reversed(steps):
        relevance = before_relu.relu() * direction
        shares = relevance / (before_relu.abs() + _EPSILON)  # an inactive unit has none to share
        direction = (shares.to(layer.weight.dtype) @ layer.weight).double()
    return direction


@contextlib.contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Sets evaluation mode for a while, and then gives each submodule its own mode back."""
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

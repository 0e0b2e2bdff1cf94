"""Reads texts with a Hugging Face model, whatever its architecture."""

import copy
import os
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dtk.base.arrays import Rows
from dtk.base.errors import InputError, Tally, count, import_extra, notice
from dtk.base.settings import check_choice, check_integer
from dtk.base.terminal import progress_bar
from dtk.storage.model_folder import TRANSFORMER, damaged, not_finite
from dtk.trees.treebank import Treebank

ORDERS = ("original", "reversed", "shuffled")
_LONGEST = 512
_TOKENS_AT_ONCE = 2048
_ROUNDING = 100  # in units of a type's precision: a smaller change in a state may be no change
_FAR_LESS = 0.05
_PROBE = "a b c d e f"


class SentenceState(nn.Module):
    """Gives for each text the last hidden state of its first token.

    It is of the last token for XLNet, which ends on its <cls>, and for a decoder, in which no other
    token sees the whole text.
    """

    def __init__(
        self, model: Any, tokenizer: Any, trained_layers: int, order: str, max_tokens: int | None
    ) -> None:
        super().__init__()
        if isinstance(model, str | os.PathLike):
            model, tokenizer = _load_model(model), tokenizer or _load_tokenizer(model)
        if tokenizer is None:
            raise InputError("a transformer that is already loaded needs its tokenizer too")
        self.model, kind = model.base_model, model.base_model.config.model_type
        config = _text_config(self.model)
        if getattr(self.model.config, "is_encoder_decoder", False):
            raise InputError(f"{kind} is not an encoder with a sentence state")
        if not hasattr(config, "hidden_size"):
            raise InputError(f"{kind} has no hidden_size, so --transformer cannot read its states")
        self.tokenizer = _with_padding(tokenizer, kind)
        self.width: int = config.hidden_size
        self.order = check_choice("text_order", order, ORDERS)
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet has no limit
        limit = min(tokenizer.model_max_length, positions if positions > 0 else 10**6)
        wanted = min(limit, _LONGEST) if max_tokens is None else max_tokens
        self.max_tokens = check_integer("max_tokens", wanted, 3, limit)
        embeddings = getattr(_text_part(self.model), "embeddings", None)
        table = getattr(embeddings, "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:
            # RoBERTa and its kin count positions from after their padding's.
            self.max_tokens = min(self.max_tokens, positions - int(padding) - 1)
        self.trained_layers = check_integer(
            "trained_layers", trained_layers, 0, config.num_hidden_layers
        )
        self.is_decoder = False  # until the trial, which runs the model, has told
        self.is_decoder = self._is_causal()
        self.model.requires_grad_(False)
        for layer in self._top_layers():
            layer.requires_grad_(True)
        self.train()

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "SentenceState":
        """Makes the module whose `__getstate__` gave this, so that no pickle names this class."""
        module = cls.__new__(cls)
        module.__setstate__(state)  # type: ignore[no-untyped-call]
        return module

    @torch.no_grad()
    def _is_causal(self) -> bool:
        """Tries whether a token sees only those before it, which many configs do not say.

        It changes the middle of a text. That reaches both ends in an encoder, and only the last
        token in a decoder.
        """
        self.model.eval()
        inputs = self.inputs([_PROBE])
        ids = inputs["input_ids"].clone()
        ids[:, 1:-1] = (ids[:, 1:-1] - 1).abs()
        try:
            before, after = (self._states(x)[0] for x in (inputs, {**inputs, "input_ids": ids}))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # It may need a picture, or its tokenizer may be another model's.
            kind = self.model.name_or_path or self.model.config.model_type
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{kind}: it cannot read a text alone, as --transformer must: {cause}"
            ) from None
        changes = (after.float() - before.float()).norm(dim=-1)
        rounding = _ROUNDING * torch.finfo(before.dtype).eps * before[0].float().norm()
        return bool(changes[0] <= rounding and changes[0] < _FAR_LESS * changes[-1])

    def _top_layers(self) -> list[nn.Module]:
        if not self.trained_layers:
            return []
        return [part for layer in layers_of(self.model)[-self.trained_layers :] for part in layer]

    def train(self, mode: bool = True) -> "SentenceState":
        """Sets the mode of the top layers. Frozen ones never drop out, so they need run once."""
        self.training = mode
        self.model.eval()
        for layer in self._top_layers():
            layer.train(mode)
        return self

    def reordered(self, text: str) -> str:
        words = text.split()
        if self.order == "reversed":
            words.reverse()
        if self.order == "shuffled":
            random.Random(" ".join(words)).shuffle(words)  # a text is always shuffled one way
        return " ".join(words)

    def _as_read(self, text: str) -> str:
        text = self.reordered(text)
        needs_a_token = self.is_decoder and not text  # its tokenizer may add none of its own
        return self.tokenizer.pad_token if needs_a_token else text

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Counts each text's tokens, before the limit."""
        read = list(map(self._as_read, texts))
        return list(map(len, self.tokenizer(read, verbose=False)["input_ids"])) if read else []

    def inputs(self, texts: Sequence[str]) -> Any:
        """Makes the model's inputs, on its device."""
        # Padding on the left would move a decoder's positions, and so its states, with the batch.
        side = {"padding_side": "right"} if self.is_decoder else {}
        return self.tokenizer(
            list(map(self._as_read, texts)),
            padding=True,
            truncation=True,
            max_length=self.max_tokens,
            return_attention_mask=True,
            return_tensors="pt",
            **side,
        ).to(self.model.device)

    def _states(self, inputs: Any) -> Tensor:
        """Gives the last hidden state of each token."""
        model = self.model
        if hasattr(model, "get_text_features"):  # CLIP and its kin would want a picture too
            model = _text_part(model)
        has_cache = self.is_decoder and getattr(_text_config(model), "use_cache", False)
        no_cache = {"use_cache": False} if has_cache else {}
        states: Tensor = model(**inputs, **no_cache).last_hidden_state
        return states

    def state_of(self, inputs: Any) -> Tensor:
        states = self._states(inputs)
        mask = inputs["attention_mask"]  # the padding may be on either side
        is_last = self.is_decoder or self.model.config.model_type == "xlnet"
        positions = mask.cumsum(1).argmax(1) if is_last else mask.argmax(1)
        return states[torch.arange(len(states), device=states.device), positions]

    def forward(self, texts: Sequence[str]) -> Tensor:
        if not (texts := _checked(texts)):
            return torch.empty(0, self.width, dtype=self.model.dtype, device=self.model.device)
        return self.state_of(self.inputs(texts))

    @torch.no_grad()
    def frozen_states(self, texts: Sequence[str]) -> Tensor:
        """Gives the states of any number of texts, in float32 on the CPU and with no gradients."""
        texts = _checked(texts)
        states = torch.empty(len(texts), self.width)
        self.eval()
        for rows in batches_by_length(np.minimum(self.lengths(texts), self.max_tokens)):
            states[rows] = self([texts[row] for row in rows]).float().cpu()
        return states

    def tally_cut_texts(self, trees: Treebank, tally: Tally) -> None:
        limit, lengths = self.max_tokens, self.lengths(trees._texts or [])

        def wording(number: int, first: str) -> str:
            texts = count(number, "text")
            return f"the transformer reads only the first {limit} tokens of {texts}: see {first}"

        if cut := [row for row, length in enumerate(lengths) if length > limit]:
            tally.add("cut texts", len(cut), trees._place(cut[0]), wording)

    def settings(self) -> dict[str, Any]:
        """Gives the settings that model.json holds."""
        return {
            "trained_layers": self.trained_layers,
            "text_order": self.order,
            "max_tokens": self.max_tokens,
            **({"is_decoder": True} if self.is_decoder else {}),
        }

    def read_as_saved(self, settings: dict[str, Any], place: object) -> None:
        """Reads from now on the token that saved weights were trained on, as they fit no other."""
        was_decoder, self.is_decoder = self.is_decoder, bool(settings.get("is_decoder"))
        if was_decoder and not self.is_decoder:
            notice(
                f"{place}: it was trained on the first token of a decoder, which sees none of the "
                "text after it; train it again, and it will read the last"
            )

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.is_decoder and (metadata := getattr(destination, "_metadata", None)):
            metadata[prefix.removesuffix(".")]["is_decoder"] = True

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        super()._load_from_state_dict(state, prefix, metadata, *rest)
        if "version" in metadata:  # a plain dict of tensors has no metadata, and so cannot tell
            self.read_as_saved(metadata, "the state")

    def save(self, folder: os.PathLike[str]) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def _checked(texts: Sequence[str]) -> list[str]:
    texts = [texts] if isinstance(texts, str) else list(texts)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"text {row} is {text!r}, not a string")
    return texts


def batches_by_length(counts: Rows) -> Iterable[list[int]]:
    """Groups texts of similar length, longest first, since padding costs as much as text."""
    order, batches, start = np.argsort(-counts, kind="stable").tolist(), list[list[int]](), 0
    while start < len(order):
        batches.append(order[start : start + max(1, _TOKENS_AT_ONCE // counts[order[start]])])
        start += len(batches[-1])
    return progress_bar(batches, "batches of texts")


def check_loaded(model: nn.Module, folder: Path) -> None:
    """Raises if a weight is not finite, or if the transformer cannot read a text."""
    for name, values in model.state_dict().items():
        if isinstance(values, Tensor) and not values.isfinite().all():
            raise not_finite(folder, name.lstrip("_"))
    for module in model.modules():
        if isinstance(module, SentenceState):
            try:
                with torch.no_grad():
                    module.eval()(["a", "a text"])
            except (LookupError, TypeError, ValueError) as error:
                raise damaged(folder / TRANSFORMER, error) from None


# What differs between architectures, where their configs do not say it outright


def _text_config(model: Any) -> Any:
    """Gives the config of the part that reads text. A composite one, as Gemma 3's, nests it."""
    config = model.config
    return config.get_text_config() if hasattr(config, "get_text_config") else config


def _text_part(model: Any) -> Any:
    """Gives the module that reads text: the model itself, unless its config is composite."""
    kind = type(_text_config(model))
    return next((x for x in model.modules() if type(getattr(x, "config", None)) is kind), model)


def layers_of(model: Any) -> list[tuple[nn.Module, ...]]:
    """Lists the layers from the lowest, each as its parts. XLM's have several, and most one."""
    depth, lists = _text_config(model).num_hidden_layers, dict[str, nn.ModuleList]()
    for name, module in _text_part(model).named_modules():
        is_inside_a_layer = name.startswith(tuple(f"{found}." for found in lists))
        if isinstance(module, nn.ModuleList) and len(module) == depth and not is_inside_a_layer:
            lists[name] = module
    if not lists:
        raise InputError(f"{model.config.model_type} has no separate layers to train")
    return list(zip(*lists.values(), strict=True))


def _with_padding(tokenizer: Any, model_type: str) -> Any:
    """Adds a token for padding, which a decoder's tokenizer lacks. Any will do, as it is masked."""
    if tokenizer.pad_token is not None:
        return tokenizer
    if tokenizer.eos_token is None:
        raise InputError(f"the tokenizer of {model_type} has no pad_token or eos_token to pad with")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def _load(kind: str, name: str | os.PathLike[str], **options: bool) -> Any:
    loader = getattr(import_extra("transformers", "transformers"), kind)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except MemoryError:
        raise
    except Exception as error:  # each of the libraries behind it has errors of its own
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: the transformer does not load: {cause}") from None


def _load_model(name: str | os.PathLike[str]) -> Any:
    # A saved model must never run a pickle.
    options = {"use_safetensors": True} if os.path.isdir(name) else {}
    model, report = _load("AutoModel", name, output_loading_info=True, **options)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise InputError(f"{name}: the transformer lacks weights, such as {min(missing)}")
    return model.float()


def _load_tokenizer(name: str | os.PathLike[str]) -> Any:
    tokenizer = _load("AutoTokenizer", name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers makes of no files
        raise InputError(f"{name}: the transformer has no tokenizer")
    return tokenizer

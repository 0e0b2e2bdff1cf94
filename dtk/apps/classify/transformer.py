"""A Hugging Face model's sentence state."""

import copy
import os
import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dtk.apps.classify.architectures import is_causal, layers_of, unusable_positions
from dtk.base.errors import InputError, import_extra, notice
from dtk.base.settings import check_choice, check_integer

ORDERS = ("original", "reversed", "shuffled")
_LONGEST = 512


class SentenceState(nn.Module):
    """The last hidden state of the first token.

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
        self.model, config = model.base_model, model.base_model.config
        if getattr(config, "is_encoder_decoder", False):
            raise InputError(f"{config.model_type} is not an encoder with a sentence state")
        self.is_decoder = is_causal(config)
        self.tokenizer = _with_padding(tokenizer, config.model_type)
        self.width: int = config.hidden_size
        self.order = check_choice("text_order", order, ORDERS)
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet has no limit
        limit = min(tokenizer.model_max_length, positions if positions > 0 else 10**6)
        wanted = min(limit, _LONGEST) if max_tokens is None else max_tokens
        self.max_tokens = check_integer("max_tokens", wanted, 3, limit)
        if unusable := unusable_positions(self.model):
            self.max_tokens = min(self.max_tokens, positions - unusable)
        self.trained_layers = check_integer(
            "trained_layers", trained_layers, 0, config.num_hidden_layers
        )
        self.model.requires_grad_(False)
        for layer in self._top_layers():
            layer.requires_grad_(True)
        self.train()

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "SentenceState":
        """The module whose `__getstate__` gave this, so that a pickle need not name this class."""
        module = cls.__new__(cls)
        module.__setstate__(state)  # type: ignore[no-untyped-call]
        return module

    def _top_layers(self) -> list[nn.Module]:
        if not self.trained_layers:
            return []
        return [part for layer in layers_of(self.model)[-self.trained_layers :] for part in layer]

    def train(self, mode: bool = True) -> "SentenceState":
        """Frozen layers never drop out, so that their states can be computed once."""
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
        """In tokens, before the limit."""
        tokens = self.tokenizer(list(map(self._as_read, texts)), verbose=False)
        return list(map(len, tokens["input_ids"]))

    def inputs(self, texts: Sequence[str]) -> Any:
        """The model's, on its device."""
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

    def state_of(self, inputs: Any) -> Tensor:
        has_cache = self.is_decoder and getattr(self.model.config, "use_cache", False)
        no_cache = {"use_cache": False} if has_cache else {}
        states: Tensor = self.model(**inputs, **no_cache).last_hidden_state
        mask = inputs["attention_mask"]  # the padding may be on either side
        is_last = self.is_decoder or self.model.config.model_type == "xlnet"
        positions = mask.cumsum(1).argmax(1) if is_last else mask.argmax(1)
        return states[torch.arange(len(states), device=states.device), positions]

    def forward(self, texts: Sequence[str]) -> Tensor:
        for row, text in enumerate(texts := list(texts)):
            if not isinstance(text, str):
                raise InputError(f"text {row} is {text!r}, not a string")
        if not texts:
            return torch.empty(0, self.width, dtype=self.model.dtype, device=self.model.device)
        return self.state_of(self.inputs(texts))

    def settings(self) -> dict[str, Any]:
        """As a model's folder holds them."""
        return {
            "trained_layers": self.trained_layers,
            "text_order": self.order,
            "max_tokens": self.max_tokens,
            **({"is_decoder": True} if self.is_decoder else {}),
        }

    def read_as_saved(self, settings: dict[str, Any], place: object) -> None:
        """A model's weights fit only the token that they were trained on."""
        self.is_decoder = bool(settings.get("is_decoder"))
        if is_causal(self.model.config) and not self.is_decoder:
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


def _with_padding(tokenizer: Any, model_type: str) -> Any:
    """A decoder's tokenizer seldom has a token for padding. Any will do, as it is masked."""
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

"""A Hugging Face encoder's sentence state."""

import os
import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dtk.base.errors import InputError, import_extra
from dtk.base.settings import check_choice, check_integer

ORDERS = ("original", "reversed", "shuffled")
_LONGEST = 512


class SentenceState(nn.Module):
    """The first token's last hidden state, or for XLNet, which ends on its <cls>, the last's."""

    def __init__(
        self, model: Any, tokenizer: Any, trained_layers: int, order: str, max_tokens: int | None
    ) -> None:
        super().__init__()
        if isinstance(model, str | os.PathLike):
            model, tokenizer = _load_model(model), tokenizer or _load_tokenizer(model)
        if tokenizer is None:
            raise InputError("a transformer that is already loaded needs its tokenizer too")
        self.model, self.tokenizer = model.base_model, tokenizer
        config = self.model.config
        if getattr(config, "is_encoder_decoder", False) or tokenizer.pad_token is None:
            raise InputError(f"{config.model_type} is not an encoder with a sentence state")
        self.width: int = config.hidden_size
        self.order = check_choice("text_order", order, ORDERS)
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet has no limit
        limit = min(tokenizer.model_max_length, positions if positions > 0 else 10**6)
        wanted = min(limit, _LONGEST) if max_tokens is None else max_tokens
        self.max_tokens = check_integer("max_tokens", wanted, 3, limit)
        self.trained_layers = check_integer(
            "trained_layers", trained_layers, 0, config.num_hidden_layers
        )
        self.model.requires_grad_(False)
        for layer in self._top_layers():
            layer.requires_grad_(True)
        self.train()

    def _top_layers(self) -> list[nn.Module]:
        if not self.trained_layers:
            return []
        depth = self.model.config.num_hidden_layers
        for module in self.model.modules():
            if isinstance(module, nn.ModuleList) and len(module) == depth:
                return list(module)[-self.trained_layers :]
        raise InputError(f"{self.model.config.model_type} has no separate layers to train")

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

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """In tokens, before the limit."""
        tokens = self.tokenizer([self.reordered(text) for text in texts], verbose=False)
        return list(map(len, tokens["input_ids"]))

    def forward(self, texts: Sequence[str]) -> Tensor:
        for row, text in enumerate(texts := list(texts)):
            if not isinstance(text, str):
                raise InputError(f"text {row} is {text!r}, not a string")
        if not texts:
            return torch.empty(0, self.width, dtype=self.model.dtype, device=self.model.device)
        inputs = self.tokenizer(
            [self.reordered(text) for text in texts],
            padding=True,
            truncation=True,
            max_length=self.max_tokens,
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self.model.device)
        states: Tensor = self.model(**inputs).last_hidden_state
        mask = inputs["attention_mask"]  # the padding may be on either side
        is_last = self.model.config.model_type == "xlnet"
        positions = mask.cumsum(1).argmax(1) if is_last else mask.argmax(1)
        return states[torch.arange(len(states), device=states.device), positions]

    def settings(self) -> dict[str, Any]:
        """As a model's folder holds them."""
        return {
            "trained_layers": self.trained_layers,
            "text_order": self.order,
            "max_tokens": self.max_tokens,
        }

    def save(self, folder: os.PathLike[str]) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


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

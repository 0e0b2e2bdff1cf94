"""Runs a transformer's frozen layers apart from those that learn, so that they need run only once.

Hugging Face's models cannot start at a layer. So the whole model runs, with its own masks and
positions, while each frozen layer only hands on its input, and the last hands on what was kept.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from dtk.apps.classify.architectures import layers_of
from dtk.apps.classify.transformer import SentenceState

_PROBES = ("The chef cooks a hot soup for all of us.", "Go.")


class _Reached(Exception):
    """Ends a forward pass at the last frozen layer."""

    def __init__(self, states: Tensor) -> None:
        self.states = states


@dataclass(frozen=True)
class FrozenLayers:
    transformer: SentenceState
    parts: Sequence[nn.Module]  # in the order in which they run
    # How many outputs each part has beside its states, or None if it gives a bare tensor.
    _extra_outputs: dict[nn.Module, int | None] = field(default_factory=dict)

    @classmethod
    def of(cls, transformer: SentenceState) -> "FrozenLayers | None":
        """None if no layer is frozen, or if a trial shows that they pass on more than states."""
        frozen = layers_of(transformer.model)[: -transformer.trained_layers]
        layers = cls(transformer, [part for layer in frozen for part in layer])
        return layers if frozen and layers._passes_trial() else None

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> Tensor:
        """(tokens, width) in float32 on the CPU, text after text and with no padding."""

        def stop(_: nn.Module, __: Any, result: Any) -> None:
            raise _Reached(_first(result))

        inputs = self.transformer.inputs(texts)
        try:
            with self.parts[-1].register_forward_hook(stop):
                self.transformer.state_of(inputs)
        except _Reached as reached:
            return self._by_text(reached.states)[inputs["attention_mask"].bool()].float().cpu()
        raise RuntimeError("the last frozen layer did not run")

    def go_on(self, texts: Sequence[str], states: Tensor) -> Tensor:
        """The texts' sentence states, from what `states` gave for them."""
        inputs, model = self.transformer.inputs(texts), self.transformer.model
        mask = inputs["attention_mask"].bool()
        padded = torch.zeros(*mask.shape, states.shape[1], dtype=model.dtype, device=model.device)
        padded[mask] = states.to(padded)
        with self._skipped(self._by_text(padded)):
            return self.transformer.state_of(inputs)

    def _by_text(self, states: Tensor) -> Tensor:
        """Between (texts, tokens, width) and the layers' own order, either way."""
        is_by_token = self.transformer.model.config.model_type == "xlnet"
        return states.transpose(0, 1) if is_by_token else states

    @contextlib.contextmanager
    def _skipped(self, kept: Tensor) -> Iterator[None]:
        def hand_on(part: nn.Module, hidden_states: Tensor, *_: Any, **__: Any) -> Any:
            states = kept if part is self.parts[-1] else hidden_states
            more = self._extra_outputs[part]
            return states if more is None else (states, *[None] * more)

        with contextlib.ExitStack() as stack:
            for part in self.parts:
                own = vars(part).get("forward")  # as from a loader that places layers on devices
                stack.callback(_set_forward, part, own)
                _set_forward(part, functools.partial(hand_on, part))
            yield

    @torch.no_grad()
    def _passes_trial(self) -> bool:
        def note(part: nn.Module, _: Any, result: Any) -> None:
            self._extra_outputs[part] = None if isinstance(result, Tensor) else len(result) - 1

        self.transformer.eval()
        with contextlib.ExitStack() as stack:
            for part in self.parts:
                stack.enter_context(part.register_forward_hook(note))
            expected = self.transformer(_PROBES)
        try:
            found = self.go_on(_PROBES, torch.cat([self.states([text]) for text in _PROBES]))
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
            return False
        return bool((found - expected).norm() <= 1e-3 * expected.norm())


def _first(result: Any) -> Tensor:
    states: Tensor = result if isinstance(result, Tensor) else result[0]
    return states


def _set_forward(module: nn.Module, forward: Any) -> None:
    """With None, that of its class applies again."""
    vars(module).pop("forward", None)
    if forward is not None:
        vars(module)["forward"] = forward

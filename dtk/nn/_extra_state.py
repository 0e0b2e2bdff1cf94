"""What a `TreeEncoder`'s `state_dict` holds beside its parameters.

It is a tensor of bytes, since safetensors takes nothing else. First comes a digest of the space
that the parameters lie in. The other settings follow as JSON.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dtk.base.errors import InputError, notice
from dtk.encoding.combining import combine_of, with_combine
from dtk.encoding.encoder import Encoder, possible_spaces

_DIGEST_BYTES = 32
# What held in releases 0.1.0 and 0.2.0, whose states do not say it.
_UNWRITTEN = {"combine": "join", "keeps_lengths": False}


def extra_state(
    encoder: Encoder, labels: Sequence[str], *, learns_decay: bool, keeps_lengths: bool
) -> Tensor:
    settings = {
        **_weighing(encoder, learns_decay),
        "combine": combine_of(encoder),
        "keeps_lengths": keeps_lengths,
    }
    content = _digest(encoder, labels) + json.dumps(settings).encode()
    return torch.tensor(list(content), dtype=torch.uint8, device="cpu")


def read_extra_state(
    state: Tensor, encoder: Encoder, labels: Sequence[str], *, learns_decay: bool
) -> tuple[Encoder, bool]:
    """Returns the encoder that fits the state, and whether its labels keep their lengths.

    An encoder that named no method gives way to the state's. Other weights for the fragments are
    only a warning, as the parameters still mean the same.
    """
    content = bytes(map(int, state.tolist()))
    fitting = (x for x in possible_spaces(encoder) if _digest(x, labels) == content[:_DIGEST_BYTES])
    if (found := next(fitting, None)) is None:
        raise InputError(
            "the state is of a TreeEncoder with another dim, method, seed, "
            "word_vectors or learn_labels"
        )
    settings = _weighing(encoder, learns_decay)
    saved = settings | _UNWRITTEN | json.loads(content[_DIGEST_BYTES:] or "{}")
    if changed := [name for name, value in settings.items() if saved[name] != value]:
        then, now = (", ".join(f"{x}={some[x]!r}" for x in changed) for some in (saved, settings))
        notice(
            f"the state is of a TreeEncoder with {then}, but this one has {now}, "
            "so it gives other vectors"
        )
    return with_combine(found, saved["combine"]), bool(saved["keeps_lengths"])


def _digest(encoder: Encoder, labels: Sequence[str]) -> bytes:
    words = encoder.word_vectors.sha256 if encoder.word_vectors else None
    space = json.dumps([encoder.dim, encoder.method, encoder.seed, words, labels])
    return hashlib.sha256(space.encode()).digest()


def _weighing(encoder: Encoder, learns_decay: bool) -> dict[str, Any]:
    return {
        "kernel": encoder.kernel,
        "decay": "learned" if learns_decay else encoder.decay,
        "gap": encoder.gap,
        "normalize": encoder.normalize,
    }

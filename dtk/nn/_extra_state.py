"""What a `TreeEncoder`'s `state_dict` holds beside its parameters.

It is a tensor of bytes, since safetensors takes nothing else. First comes a digest of the space
that the parameters lie in. The settings that weigh fragments follow as JSON; the first release's
states lack those.
"""

import hashlib
import json
from collections.abc import Sequence

import torch
from torch import Tensor

from dtk.base.errors import InputError, notice
from dtk.encoding.encoder import Encoder

_DIGEST_BYTES = 32


def extra_state(encoder: Encoder, labels: Sequence[str], learns_decay: bool) -> Tensor:
    words = encoder.word_vectors.sha256 if encoder.word_vectors else None
    space = json.dumps([encoder.dim, encoder.method, encoder.seed, words, labels])
    weighing = {
        "kernel": encoder.kernel,
        "decay": "learned" if learns_decay else encoder.decay,
        "gap": encoder.gap,
        "normalize": encoder.normalize,
    }
    content = hashlib.sha256(space.encode()).digest() + json.dumps(weighing).encode()
    return torch.tensor(list(content), dtype=torch.uint8, device="cpu")


def check_extra_state(given: Tensor, own: Tensor) -> None:
    """Other weights for the fragments are only a warning, as the parameters still mean the same."""
    theirs, ours = (bytes(map(int, state.tolist())) for state in (given, own))
    if theirs[:_DIGEST_BYTES] != ours[:_DIGEST_BYTES]:
        raise InputError(
            "the state is of a TreeEncoder with another dim, method, seed, "
            "word_vectors or learn_labels"
        )
    saved, settings = (json.loads(state[_DIGEST_BYTES:] or "{}") for state in (theirs, ours))
    if changed := [name for name, value in settings.items() if saved.get(name, value) != value]:
        then, now = (", ".join(f"{x}={some[x]!r}" for x in changed) for some in (saved, settings))
        notice(
            f"the state is of a TreeEncoder with {then}, but this one has {now}, "
            "so it gives other vectors"
        )

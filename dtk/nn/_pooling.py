"""From the states of a transformer's subwords to those of a tree's words."""

import torch
from torch import Tensor

from dtk.base.errors import InputError
from dtk.base.pickling import public
from dtk.base.settings import check_choice


@public("dtk.nn")
def pool_words(states: Tensor, word_tokens: Tensor, *, pooling: str = "mean") -> Tensor:
    """Pools tokens' states into words' states, of shape (n, words of the longest tree, width).

    >>> states = torch.tensor([[[9.0], [1.0], [3.0], [5.0]]])
    >>> pool_words(states, torch.tensor([[[0, 1, 1, 0], [0, 0, 0, 1]]]).bool())
    tensor([[[2.],
             [5.]]])

    Args:
        states: (n, tokens, width), such as a model's `last_hidden_state`.
        word_tokens: (n, words, tokens), from `Collator`. It is true where a word has a token.
        pooling: the "mean" of a word's tokens, or its "first" or "last".

    Padding, and a word that has no token, get zeros.
    """
    check_choice("pooling", pooling, ("mean", "first", "last"))
    if not (isinstance(word_tokens, Tensor) and word_tokens.dtype == torch.bool):
        raise InputError("word_tokens must be the boolean tensor that dtk.nn.Collator gives")
    if not isinstance(states, Tensor):
        raise InputError(f"states must be a tensor, not {type(states).__name__}")
    if states.ndim != 3 or word_tokens.ndim != 3 or states.shape[:2] != word_tokens.shape[::2]:
        raise InputError(
            f"states of shape {tuple(states.shape)} are not those of the batch whose word_tokens "
            f"have shape {tuple(word_tokens.shape)}; they must be (n, tokens, width) and "
            "(n, words, tokens)"
        )
    chosen = word_tokens.to(states.device)
    if pooling != "mean":
        wanted = 1 if pooling == "first" else chosen.sum(2, keepdim=True)
        chosen = chosen & (chosen.cumsum(2) == wanted)
    shares = chosen / chosen.sum(2, keepdim=True).clamp(min=1)
    return shares.to(states.dtype) @ states

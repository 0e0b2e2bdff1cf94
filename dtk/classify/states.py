"""A frozen transformer's state for each text."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dtk.base.errors import count
from dtk.base.progress import progress_bar
from dtk.base.tally import Tally
from dtk.examples.reading import Examples
from dtk.nn._transformer import SentenceState

_TOKENS_AT_ONCE = 2048


def text_states(transformer: SentenceState, texts: Sequence[str]) -> Tensor:
    """In batches of similar length, since padding costs as much as text."""
    lengths = np.minimum(transformer.lengths(texts) if texts else [], transformer.max_tokens)
    order, batches = np.argsort(-lengths, kind="stable").tolist(), list[list[int]]()
    start = 0
    while start < len(order):
        batches.append(order[start : start + max(1, _TOKENS_AT_ONCE // lengths[order[start]])])
        start += len(batches[-1])
    states = torch.empty(len(texts), transformer.width)
    transformer.eval()
    with torch.no_grad():
        for rows in progress_bar(batches, "batches of texts"):
            states[rows] = transformer([texts[row] for row in rows]).float().cpu()
    return states


def tally_cut_texts(transformer: SentenceState, examples: Examples, tally: Tally) -> None:
    limit = transformer.max_tokens

    def wording(number: int, first: str) -> str:
        texts = count(number, "text")
        return f"the transformer reads only the first {limit} tokens of {texts}: see {first}"

    lengths = transformer.lengths(examples.texts)
    if cut := [row for row, length in enumerate(lengths) if length > limit]:
        tally.add("cut texts", len(cut), examples.place(cut[0]), wording)

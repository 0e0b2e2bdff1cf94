"""What a transformer's frozen layers give for each text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dtk.apps.classify.frozen_layers import FrozenLayers
from dtk.apps.classify.large_arrays import gathered, has_room
from dtk.apps.classify.transformer import SentenceState
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import Tally, count, notice
from dtk.base.terminal import progress_bar
from dtk.io.examples import Examples

_TOKENS_AT_ONCE = 2048


def text_states(transformer: SentenceState, texts: Sequence[str]) -> Tensor:
    states = torch.empty(len(texts), transformer.width)
    transformer.eval()
    with torch.no_grad():
        for rows in _batches(_token_counts(transformer, texts)):
            states[rows] = transformer([texts[row] for row in rows]).float().cpu()
    return states


@dataclass(frozen=True)
class TokenStates:
    """Each token's state after the frozen layers, from which the trained ones go on."""

    layers: FrozenLayers
    states: Floats  # a row for each token, text after text
    spans: Rows  # of each text's rows

    def sentence_states(self, texts: Sequence[str], rows: Tensor) -> Tensor:
        """`texts` are those of `rows`."""
        parts = [self.states[start:end] for start, end in self.spans[rows.numpy()]]
        return self.layers.go_on(texts, torch.from_numpy(np.concatenate(parts)))


def token_states(transformer: SentenceState, texts: Sequence[str]) -> TokenStates | None:
    """None if all the layers have to run in each step."""
    layers = FrozenLayers.of(transformer)
    if layers is None:
        return None
    counts = _token_counts(transformer, texts)
    shape = int(counts.sum()), transformer.width
    if not has_room(shape):
        notice(
            f"the frozen layers run again in each epoch, as their states need "
            f"{4 * shape[0] * shape[1]:,} bytes; set TMPDIR to a folder with twice that much room"
        )
        return None
    order = _longest_first(counts)
    ends = np.cumsum(counts[order])[np.argsort(order)]
    parts = (layers.states([texts[row] for row in rows]).numpy() for rows in _batches(counts))
    states = gathered(parts, shape, "the frozen layers' states", "--max-tokens")
    return TokenStates(layers, states, np.stack([ends - counts, ends], axis=1))


def _token_counts(transformer: SentenceState, texts: Sequence[str]) -> Rows:
    counts: Rows = np.minimum(transformer.lengths(texts) if texts else [], transformer.max_tokens)
    return counts


def _longest_first(counts: Rows) -> Rows:
    return np.argsort(-counts, kind="stable")


def _batches(counts: Rows) -> Iterable[list[int]]:
    """Of texts of similar length, since padding costs as much as text."""
    order, batches, start = _longest_first(counts).tolist(), list[list[int]](), 0
    while start < len(order):
        batches.append(order[start : start + max(1, _TOKENS_AT_ONCE // counts[order[start]])])
        start += len(batches[-1])
    return progress_bar(batches, "batches of texts")


def tally_cut_texts(transformer: SentenceState, examples: Examples, tally: Tally) -> None:
    limit = transformer.max_tokens

    def wording(number: int, first: str) -> str:
        texts = count(number, "text")
        return f"the transformer reads only the first {limit} tokens of {texts}: see {first}"

    lengths = transformer.lengths(examples.texts)
    if cut := [row for row, length in enumerate(lengths) if length > limit]:
        tally.add("cut texts", len(cut), examples.place(cut[0]), wording)

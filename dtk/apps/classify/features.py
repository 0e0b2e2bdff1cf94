"""What does not learn is computed once: the trees' vectors, and the frozen layers' states."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from dtk.apps.classify.kermit import Kermit, stages_of
from dtk.apps.classify.large_arrays import gathered
from dtk.apps.classify.states import TokenStates, tally_cut_texts, text_states, token_states
from dtk.base.arrays import Floats
from dtk.base.errors import Tally
from dtk.base.terminal import progress_bar
from dtk.encoding.encoder import Encoder
from dtk.encoding.reporting import flaw_notice, rows_by_flaw
from dtk.io.examples import Examples
from dtk.storage.batches import Batch, Storing, encode_batch
from dtk.trees.treebank import take

_IN_FLOAT32 = Storing(sparse=False, dtype="float32", on_error="raise")
_TREES_AT_ONCE = 1024


@dataclass
class Features:
    vectors: Tensor | None
    states: Tensor | None  # None if the transformer learns, and then it reads:
    texts: list[str]
    token_states: TokenStates | None = None  # of those texts, if they could be kept

    def logits(self, model: Kermit, rows: Tensor) -> Tensor:
        device = model.head.weight.device
        vectors, states = (
            None if x is None else x[rows].to(device) for x in (self.vectors, self.states)
        )
        stages = stages_of(model)
        if states is None and stages.texts is not None:
            texts, kept = [self.texts[row] for row in rows.tolist()], self.token_states
            states = kept.sentence_states(texts, rows) if kept else stages.states(texts)
        return stages.logits(vectors, states)

    def all_logits(self, model: Kermit, rows: Tensor) -> Tensor:
        runs_transformer = stages_of(model).texts is not None and self.states is None
        size = 16 if runs_transformer else 1024
        model.eval()
        with torch.no_grad():
            return torch.cat([self.logits(model, part).cpu() for part in rows.split(size)])


def compute(model: Kermit, examples: Examples, tally: Tally, *, learning: bool) -> Features:
    vectors = None if model.encoder is None else tree_vectors(model.encoder, examples, tally)
    transformer = stages_of(model).texts
    if transformer is None:
        return Features(vectors, None, [])
    tally_cut_texts(transformer, examples, tally)
    if learning and transformer.trained_layers:
        return Features(vectors, None, examples.texts, token_states(transformer, examples.texts))
    return Features(vectors, text_states(transformer, examples.texts), examples.texts)


def tree_vectors(encoder: Encoder, examples: Examples, tally: Tally) -> Tensor:
    shape, batches = (len(examples), encoder.dim), batches_of_vectors(encoder, examples, tally)
    parts = (part for _, part in batches)
    return torch.from_numpy(gathered(parts, shape, "the trees' vectors", "--dim"))


def batches_of_vectors(
    encoder: Encoder, examples: Examples, tally: Tally
) -> Iterator[tuple[int, Floats]]:
    """The first row of each batch, and its vectors."""
    for first in progress_bar(range(0, len(examples), _TREES_AT_ONCE), "batches of trees"):
        rows = range(len(examples))[first : first + _TREES_AT_ONCE]
        batch = Batch(first, take(examples.forest, rows))
        vectors, outcome = encode_batch(batch, encoder, _IN_FLOAT32)
        for flaw, flawed in rows_by_flaw(outcome.unreliable).items():
            wording = functools.partial(flaw_notice, flaw)
            tally.add(flaw, len(flawed), examples.place(flawed[0]), wording)
        yield first, vectors

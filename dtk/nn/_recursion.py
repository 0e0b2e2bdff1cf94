"""The native forward and backward passes, as one autograd Function."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtk.base import core
from dtk.base.arrays import Rows, Table
from dtk.base.errors import InputError, RangeError
from dtk.base.settings import Weights, decay_powers, kernel_weights
from dtk.encoding import gpu
from dtk.encoding.encoder import Encoder, backend_of
from dtk.encoding.passes import Gradients, Supplied
from dtk.encoding.reporting import report
from dtk.nn._devices import native
from dtk.trees.treebank import name_row


@dataclass(frozen=True)
class PassInputs:
    """What the passes need beside tensors. `encoder` has their dtype."""

    encoder: Encoder
    forest: core.Forest
    label_rows: Rows | None  # one a label of the forest
    word_rows: Rows | None  # one a node
    threads: int
    device: torch.device
    # A Function cannot tell, since its forward pass always runs with gradients off.
    grad_is_enabled: bool = field(default_factory=torch.is_grad_enabled)

    def supplied(
        self,
        labels: Tensor | None,
        words: Tensor | None,
        decay: float,
        recording: core.Recording | None,
    ) -> Supplied:
        def table(vectors: Tensor | None, rows: Rows | None) -> Table | None:
            return None if vectors is None or rows is None else (native(vectors), rows)

        return Supplied(
            kernel_weights(self.encoder.kernel, decay, self.encoder.gap),
            labels=table(labels, self.label_rows),
            words=table(words, self.word_rows),
            recording=recording,
        )


class Recursion(torch.autograd.Function):
    """The backward pass computes again each tree that the forward pass had no room to keep."""

    @staticmethod
    def forward(
        ctx: Any,
        batch: PassInputs,
        labels: Tensor | None,
        words: Tensor | None,
        log_decay: Tensor | None,
    ) -> Tensor:
        encoder = batch.encoder
        ctx.batch = batch
        ctx.decay = encoder.decay if log_decay is None else math.exp(log_decay.item())
        ctx.save_for_backward(labels, words, log_decay)
        dtype = getattr(torch, str(encoder.dtype))
        out = torch.empty(len(batch.forest), encoder.dim, dtype=dtype, device=batch.device)
        _, of_labels, of_words, of_decay = ctx.needs_input_grad
        ctx.recording = None
        if batch.grad_is_enabled and (of_labels or of_words or of_decay):
            ctx.recording = core.Recording(labels=of_labels, words=of_words, terms=of_decay)
        backend, supplied = (
            backend_of(encoder),
            batch.supplied(labels, words, ctx.decay, ctx.recording),
        )
        failures = backend.passes.forward(
            batch.forest, supplied, native(out), threads=batch.threads
        )
        for row, log10_norm in failures:
            if math.isnan(log10_norm):
                place = name_row(batch.forest, row)
                raise InputError(f"{place}: a learned or given vector for it holds inf or NaN")
        report(batch.forest, failures, backend.dtype, encoder.kernel)
        learns_scale = log_decay is not None and decay_powers(encoder.kernel).scale != 0
        ctx.out = out.clone() if learns_scale and not encoder.normalize else None
        return out

    @staticmethod
    def backward(ctx: Any, direction: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError("TreeEncoder has no second derivatives (create_graph=True)")
        batch: PassInputs = ctx.batch
        labels, words, _ = inputs = ctx.saved_tensors
        of_labels, of_words, of_decay = gradients = [
            _zeros_like(x) if wanted else None
            for x, wanted in zip(inputs, ctx.needs_input_grad[1:], strict=True)
        ]
        term_rows = batch.forest.node_count() if batch.encoder.device == "cpu" else 1
        terms = None if of_decay is None else np.zeros((term_rows, 4))
        wanted = Gradients(
            labels=None if of_labels is None else native(of_labels),
            words=None if of_words is None else native(of_words),
            terms=terms,
        )
        supplied = batch.supplied(labels, words, ctx.decay, ctx.recording)
        is_finite = backend_of(batch.encoder).passes.backward(
            batch.forest, supplied, native(direction), wanted, threads=batch.threads
        )
        if empty := batch.forest.rows_without_fragments():  # a GPU does not read their directions
            is_finite = is_finite and bool(direction[empty].isfinite().all())
        if not is_finite:
            if direction.isfinite().all():
                raise RangeError(f"a gradient overflows {batch.encoder.dtype}; set normalize=True")
            # Mixed precision sends inf on purpose, and looks for it in the gradients.
            return None, *(None if x is None else x.fill_(math.nan) for x in gradients)
        if terms is not None and of_decay is not None:
            # Each term is a derivative with respect to the logarithm of a weight.
            of_scale = 0 if ctx.out is None else (direction.double() * ctx.out).sum().item()
            of_node, of_stop, of_word, of_lone = terms.sum(axis=0)
            of_weights = Weights(of_node, of_stop, of_word, of_lone, of_scale)
            of_decay += float(np.dot(decay_powers(batch.encoder.kernel), of_weights))
        return None, of_labels, of_words, of_decay


def _zeros_like(tensor: Tensor) -> Tensor:
    if tensor.is_cuda:
        return tensor.new_zeros(tensor.shape)
    # torch would fill it on its own threads, which then spin on the cores that ours need.
    return torch.from_numpy(np.zeros(tensor.shape, gpu.dtype_name(tensor)))

"""A `Kermit` as a `Trained`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch

from dtk.apps.classify import features
from dtk.apps.classify.kermit import Kermit, stages_of, training_input_of
from dtk.apps.explain.heat import Heat
from dtk.apps.explain.reports import Feature
from dtk.base.arrays import Floats
from dtk.base.errors import InputWarning, Tally
from dtk.encoding.sparse import AnyEncoder
from dtk.io.examples import Examples
from dtk.nn.passes import encoder_for
from dtk.trees.tree import Tree


class TrainedDense:
    def __init__(self, folder: str, device: str, threads: int | None) -> None:
        self._model = model = Kermit.load(folder).to(device)
        if model.encoder:
            model.encoder = encoder_for(device, replace(model.encoder, threads=threads))
        self.classes: Sequence[str] = model.classes
        self.training_input = training_input_of(model)
        self.encoder: AnyEncoder | None = model.encoder
        self.reads_texts = stages_of(model).texts is not None
        self.top_features: dict[str, list[Feature]] | None = None

    def probabilities(self, examples: Examples, tally: Tally) -> Floats:
        found = features.compute(self._model, examples, tally, learning=False)
        return found.all_logits(self._model, torch.arange(len(examples))).softmax(1).numpy()

    def tally_unreliable(self, examples: Examples, tally: Tally) -> None:
        assert self._model.encoder
        for _ in features.batches_of_vectors(self._model.encoder, examples, tally):
            pass

    def explain(self, tree: Tree, text: str | None, label: str | None, rule: str) -> Heat:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*an unreliable vector", InputWarning)
            return self._model.explain(tree, text, label=label, rule=rule)

"""A `SparseModel` as a `Trained`."""

from collections.abc import Sequence
from dataclasses import replace

from dtk.apps.classify import sparse_model
from dtk.apps.classify.sparse_classifier import SparseClassifier
from dtk.apps.explain.heat import Heat
from dtk.apps.explain.reports import Feature
from dtk.base.arrays import Floats
from dtk.base.errors import InputError, Tally
from dtk.encoding.sparse import AnyEncoder
from dtk.io.examples import Examples
from dtk.trees.tree import Tree


class TrainedSparse:
    def __init__(self, folder: str, device: str, threads: int | None) -> None:
        self._model = model = sparse_model.load(folder)
        vectorizer = model.vectorizer
        vectorizer.encoder = replace(vectorizer.encoder, threads=threads)
        if vectorizer.transformer is not None:
            vectorizer.transformer.to(device)
        elif device != "cpu":
            raise InputError(
                f"{folder}: this sparse model runs on the CPU only; leave out --device"
            )
        self.classes: Sequence[str] = model.classes
        self.training_input = model.training_input
        self.encoder: AnyEncoder | None = vectorizer.encoder
        self.reads_texts = vectorizer.transformer is not None
        self.top_features: dict[str, list[Feature]] | None = model.top_features

    def probabilities(self, examples: Examples, tally: Tally) -> Floats:
        inputs = self._model.vectorizer.inputs_of(examples, tally)
        return self._model.probabilities(self._model.linear.decide(inputs))

    def tally_unreliable(self, examples: Examples, tally: Tally) -> None:
        """Only a dense vector can be."""

    def explain(self, tree: Tree, text: str | None, label: str | None, rule: str) -> Heat:
        if rule != "default":
            raise InputError(f"--rule {rule} is for dense models; a sparse one's shares are exact")
        return SparseClassifier(self._model).explain(tree, text, label=label)

"""A sparse model from `dtk train`, for use in Python."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtk.apps.classify import sparse_explaining, sparse_model
from dtk.apps.classify.sparse_model import SparseModel
from dtk.apps.explain.heat import Heat
from dtk.apps.labels import Classes
from dtk.base import core
from dtk.base.arrays import Floats
from dtk.base.errors import InputError, count
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import check_choice
from dtk.encoding.reporting import report
from dtk.io.reading import as_forest
from dtk.trees.treebank import words_of


@public("dtk")
class SparseClassifier:
    """A linear model over tree fragments and word n-grams. `load` gives one.

    Trees are given as to `Encoder.encode`, and should be read with `dtk.read(..., **reading)`.
    Only a model with a transformer reads the `texts`, which by default are the trees' words.
    For a single tree, a result lacks its first axis.
    """

    def __init__(self, model: SparseModel) -> None:
        if not isinstance(model, SparseModel):
            raise TypeError("SparseClassifier.load opens what `dtk train` saved")
        self._model = model

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "SparseClassifier":
        """Opens a model's folder. This needs no extra, unless the model has a transformer."""
        return SparseClassifier(sparse_model.load(folder))

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names, in the order of the results' columns."""
        return self._model.classes

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `dtk.read` with which `dtk train` read its trees, such as `lowercase`."""
        return self._model.training_input.read_keywords

    def predict(self, trees: object, texts: Sequence[str] | None = None) -> Any:
        """The name of each tree's class."""
        names: NDArray[np.object_] = np.array(self.classes, object)
        return names[self.decision_function(trees, texts).argmax(axis=-1)]

    def predict_proba(self, trees: object, texts: Sequence[str] | None = None) -> Floats:
        """Probabilities of shape (n, classes), calibrated on held-out training rows."""
        return self._model.probabilities(self.decision_function(trees, texts))

    def decision_function(self, trees: object, texts: Sequence[str] | None = None) -> Floats:
        """Scores of shape (n, classes), even for two classes. The highest is the prediction."""
        forest, single = self._read(trees)
        vectorizer = self._model.vectorizer
        report(forest, [], "float64", vectorizer.encoder.kernel)
        decisions = self._model.linear.decide(vectorizer.inputs(forest, self._texts(forest, texts)))
        return decisions[0] if single else decisions

    def explain(self, tree: object, text: str | None = None, *, label: str | None = None) -> Heat:
        """The heat tree for the decision value of the class `label`, or of the predicted one."""
        forest, single = self._read(tree)
        if not single:
            raise InputError("explain takes one tree")
        index = None
        if label is not None:
            name = Classes(self.classes).spelling(str(label))
            index = self.classes.index(check_choice("label", name, self.classes))
        return sparse_explaining.explain(self._model, forest, text, index)

    def __repr__(self) -> str:
        vectorizer = self._model.vectorizer
        fragments = count(len(vectorizer.hashes), "fragment")
        ngrams = count(len(vectorizer.ngrams.keys), "n-gram")
        return f"<SparseClassifier of {len(self.classes)} classes, {fragments} and {ngrams}>"

    def __getstate__(self) -> State:
        transformer = self._model.vectorizer.transformer
        texts = None if transformer is None else transformer.__getstate__()  # type: ignore[no-untyped-call]
        return stamped(self._model.as_plain() | {"transformer": texts})

    def __setstate__(self, state: State) -> None:
        state, transformer = opened(self, state), None
        if state["transformer"] is not None:
            from dtk.apps.classify.transformer import SentenceState

            transformer = SentenceState.restored(state["transformer"])
        self._model = SparseModel.from_plain(state, transformer)

    def _read(self, trees: object) -> tuple[core.Forest, bool]:
        return as_forest(trees, self.reading["combine"])

    def _texts(self, forest: core.Forest, texts: Sequence[str] | None) -> Sequence[str]:
        if self._model.vectorizer.transformer is None:
            return []
        if texts is None:
            return words_of(forest)
        texts = [texts] if isinstance(texts, str) else list(texts)
        if len(texts) != len(forest):
            raise InputError(f"{count(len(forest), 'tree')} came with {count(len(texts), 'text')}")
        if strange := [row for row, text in enumerate(texts) if not isinstance(text, str)]:
            raise InputError(f"text {strange[0]} is {texts[strange[0]]!r}, not a string")
        return texts

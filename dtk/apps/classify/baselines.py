"""What a bag of word n-grams and the majority class predict, on a model's own split."""

import importlib.util
from typing import TYPE_CHECKING

import numpy as np

from dtk.apps.classify.linear import Inputs, Linear
from dtk.apps.classify.ngrams import Ngrams, Words
from dtk.apps.classify.scores import Comparison
from dtk.apps.classify.task import Labelled
from dtk.base import cached_property
from dtk.base.arrays import Rows
from dtk.base.errors import notice
from dtk.io.examples import Examples

if TYPE_CHECKING:
    from dtk.apps.classify.svm import Search

_MOST_WEIGHTS = 2**28  # a baseline must not take the memory that the model's own training spared


class Baselines:
    """The n-grams are weighted and fitted as in a sparse model, so they differ from it only in
    what else that reads. They are of the trees' words, or with `of_texts` of the raw texts.
    """

    def __init__(self, train: Labelled, classes: int, folds: Rows, *, of_texts: bool) -> None:
        self._targets, self._classes, self._folds = train.targets, classes, folds
        self._of_texts = of_texts
        words = self._words(train.examples)
        self._ngrams = Ngrams.of(words)
        self._inputs = Inputs.of_ngrams(self._ngrams.matrix(words))

    def beside_folds(self, predictions: Rows) -> Comparison:
        """`predictions` has one for each training row, from when its fold was held out."""
        majority = np.empty_like(self._targets)
        for fold in np.unique(self._folds):
            held = self._folds == fold
            majority[held] = np.bincount(self._targets[~held]).argmax()
        ngrams = self._search.decisions.argmax(axis=1) if self._search else None
        return Comparison(self._classes, self._targets, predictions, ngrams, majority)

    def beside(self, held: Labelled, predictions: Rows) -> Comparison:
        majority, ngrams = np.full_like(predictions, np.bincount(self._targets).argmax()), None
        if self._linear:
            inputs = Inputs.of_ngrams(self._ngrams.matrix(self._words(held.examples)))
            ngrams = self._linear.decide(inputs).argmax(axis=1)
        return Comparison(self._classes, held.targets, predictions, ngrams, majority)

    @cached_property
    def _search(self) -> "Search | None":
        if not len(self._ngrams.keys):
            return None
        if len(self._ngrams.keys) * self._classes > _MOST_WEIGHTS:
            notice("there are too many classes and words to score a model of word n-grams")
            return None
        if importlib.util.find_spec("sklearn") is None:  # a dense model does not need it
            notice("to see what word n-grams score, install dtk's extra 'sklearn'")
            return None
        from dtk.apps.classify import svm

        return svm.search(self._inputs, self._targets, self._classes, self._folds)

    @cached_property
    def _linear(self) -> Linear | None:
        if self._search is None:
            return None
        from dtk.apps.classify import svm

        return svm.fit(self._inputs, self._targets, self._classes, self._search.cost)

    def _words(self, examples: Examples) -> Words:
        return Words.of_texts(examples.texts) if self._of_texts else Words.of_trees(examples.forest)

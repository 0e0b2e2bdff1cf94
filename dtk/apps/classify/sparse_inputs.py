"""From trees and texts to the inputs of a sparse model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dtk.apps.classify.evidence import FEWEST_ROWS_OF_A_FRAGMENT
from dtk.apps.classify.linear import Inputs
from dtk.apps.classify.ngrams import Ngrams, Words
from dtk.base import cached_property, core
from dtk.base.arrays import Floats
from dtk.base.errors import Tally
from dtk.encoding.sparse import SparseEncoder, encode_forest, rules_of
from dtk.io.examples import Examples
from dtk.trees.treebank import note_unknown_word_order

if TYPE_CHECKING:
    from dtk.apps.classify.transformer import SentenceState


@dataclass
class Vectorizer:
    """The columns of a sparse model. It may have no fragments, no n-grams or no transformer."""

    encoder: SparseEncoder  # it normalises, so no row is out of range
    hashes: NDArray[np.uint64]  # of the fragment in each column
    ngrams: Ngrams
    transformer: "SentenceState | None"

    @classmethod
    def fitted(
        cls, encoder: SparseEncoder, forest: core.Forest, *, uses_fragments: bool, uses_ngrams: bool
    ) -> "Vectorizer":
        """With the columns that these training trees have, and no transformer."""
        hashes, ngrams = np.zeros(0, np.uint64), Ngrams.none()
        if uses_fragments:
            every, _, rows_with = core.census(forest, rules_of(encoder))
            hashes = every[rows_with >= FEWEST_ROWS_OF_A_FRAGMENT]
        if uses_ngrams:
            note_unknown_word_order(forest, "its pairs of words are not those of the sentence")
            ngrams = Ngrams.of(Words.of_trees(forest))
        return cls(encoder, hashes, ngrams, None)

    def inputs(self, forest: core.Forest, texts: Sequence[str]) -> Inputs:
        fragments = csr_array((len(forest), 0))
        if len(self.hashes):
            fragments, _ = encode_forest(self.encoder, forest, self._columns)
        states: Floats = np.zeros((len(forest), 0))
        if self.transformer is not None:
            from dtk.apps.classify.states import text_states

            states = text_states(self.transformer, texts).numpy()
        return Inputs(fragments, self.ngrams.matrix(Words.of_trees(forest)), states)

    def inputs_of(self, examples: Examples, tally: Tally) -> Inputs:
        if self.transformer is not None:
            from dtk.apps.classify.states import tally_cut_texts

            tally_cut_texts(self.transformer, examples, tally)
        return self.inputs(examples.forest, examples.texts)

    @cached_property
    def _columns(self) -> core.FittedColumns:
        return core.FittedColumns(self.hashes, np.ones(len(self.hashes)))

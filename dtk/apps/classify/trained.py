"""A saved model of either kind, as `dtk predict` and `dtk explain` use it."""

from collections.abc import Sequence
from typing import Protocol

from dtk.apps.classify.training_input import TrainingInput
from dtk.apps.explain.heat import Heat
from dtk.apps.explain.reports import Feature
from dtk.base.arrays import Floats
from dtk.base.errors import Tally
from dtk.encoding.sparse import AnyEncoder
from dtk.io.examples import Examples
from dtk.trees.tree import Tree


class Trained(Protocol):
    classes: Sequence[str]
    training_input: TrainingInput
    encoder: AnyEncoder | None  # None if it reads no trees
    reads_texts: bool
    top_features: dict[str, list[Feature]] | None  # by class; a dense model has none

    def probabilities(self, examples: Examples, tally: Tally) -> Floats:
        """A row for each example, and a column for each class."""

    def tally_unreliable(self, examples: Examples, tally: Tally) -> None:
        """The examples whose vectors are unreliable, of which `explain` says nothing."""

    def explain(self, tree: Tree, text: str | None, label: str | None, rule: str) -> Heat: ...

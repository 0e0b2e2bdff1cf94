"""How predictions compare with the right answers. Scores are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtk.base.arrays import Rows


class Confusion:
    """A row for each class and a column for each prediction. A last row is for unknown labels."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes + 1, classes), np.int64)

    def add(self, targets: Rows, predictions: Rows) -> "Confusion":
        np.add.at(self.counts, (targets, predictions), 1)
        return self

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def accuracy(self) -> float:
        return 100 * int(self.counts.trace()) / self.rows

    @property
    def macro_f1(self) -> float:
        """Over the classes that are among the answers or the predictions."""
        mentions = self.counts[:-1].sum(axis=1) + self.counts.sum(axis=0)
        seen = mentions > 0
        return float(200 * np.mean(self.counts.diagonal()[seen] / mentions[seen]))


@dataclass(frozen=True)
class Comparison:
    """The model's predictions for some held-out rows, beside those of the two baselines."""

    classes: int
    targets: Rows
    model: Rows
    ngrams: Rows | None
    majority: Rows

    def confusions(self) -> dict[str, Confusion]:
        named = {"model": self.model, "ngrams": self.ngrams, "majority": self.majority}
        return {
            name: Confusion(self.classes).add(self.targets, predictions)
            for name, predictions in named.items()
            if predictions is not None
        }

    def sign_test(self) -> float:
        """The two-sided p of the rows that only one of the model and the n-grams gets right."""
        from scipy.special import bdtr

        ours, theirs = self.model == self.targets, self.ngrams == self.targets
        wins, losses = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))

    def as_json(self, names: Sequence[str]) -> dict[str, Any]:
        confusions = self.confusions()
        scores = {
            name: {"accuracy": confusion.accuracy, "macro_f1": confusion.macro_f1}
            for name, confusion in confusions.items()
        }
        by_answer = zip(names, confusions["model"].counts, strict=False)
        return {
            "rows": len(self.targets),
            **scores,
            "sign_test_p": None if self.ngrams is None else self.sign_test(),
            "confusion": {
                answer: {names[column]: int(row[column]) for column in np.flatnonzero(row).tolist()}
                for answer, row in by_answer
            },
        }

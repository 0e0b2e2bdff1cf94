"""What `dtk train` prints below its first line, and adds to metrics.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtk.apps.classify.scores import Comparison, Confusion
from dtk.apps.classify.task import Task
from dtk.base.errors import count
from dtk.base.terminal import aligned, columns_taken, one_line

_WIDEST_MATRIX = 120  # in characters
_MISTAKES_SHOWN = 15
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Report:
    task: Task
    comparisons: dict[str, Comparison]  # by split: "cross-validation", "validation" or "test"

    def as_json(self) -> dict[str, Any]:
        names = self.task.classes.names
        return {
            "classes": dict(zip(names, self._class_sizes(), strict=True)),
            "scores": {split: found.as_json(names) for split, found in self.comparisons.items()},
            "warning": self.task.warning,
        }

    def __str__(self) -> str:
        names = [one_line(name) for name in self.task.classes.names]
        sizes = zip(names, self._class_sizes(), strict=True)
        parts = [aligned([["class", "rows"], *([name, f"{size:,}"] for name, size in sizes)])]
        # With --drop-words, the tags are the leaves.
        leaves = "tag" if self.task.training_input.read_keywords["drop_words"] else "word"
        parts += (_scores(split, found, leaves) for split, found in self.comparisons.items())
        if self.comparisons:
            split, last = list(self.comparisons.items())[-1]
            parts.append(_mistakes(split, last.confusions()["model"], names))
            parts += self.task.cautions
        else:
            parts.append("No rows were held out, so there is no score; give --test for one.")
        return "\n\n".join(filter(None, [*parts, self.task.warning]))

    def _class_sizes(self) -> list[int]:
        sizes: list[int] = np.bincount(self.task.train.targets).tolist()
        return sizes


def _scores(split: str, comparison: Comparison, leaves: str) -> str:
    names = {"model": "this model", "ngrams": f"{leaves} n-grams", "majority": "majority class"}
    confusions = comparison.confusions()
    title = f"{split}, {count(len(comparison.targets), 'row')}"
    rows = [
        [names[name], f"{confusion.accuracy:.1f}", f"{confusion.macro_f1:.1f}"]
        for name, confusion in confusions.items()
    ]
    table = aligned([[title, "accuracy", "macro-F1"], *rows])
    if comparison.ngrams is None:
        return table
    gain, p = confusions["model"].accuracy - confusions["ngrams"].accuracy, comparison.sign_test()
    if not gain:
        return f"{table}\nThis model is level with the n-grams."
    return (
        f"{table}\nThis model is {abs(gain):.1f} points {'above' if gain > 0 else 'below'} the "
        f"n-grams, which {'is more than' if p < _SIGNIFICANT else 'could be'} chance "
        f"(sign test, p = {p:.2g})."
    )


def _mistakes(split: str, confusion: Confusion, names: Sequence[str]) -> str:
    """The confusion matrix; or if no terminal could hold that, its largest mistakes."""
    counts = confusion.counts
    answers = [*names, "(no class)"] if counts[-1].any() else names
    numbers = [f"#{number}" for number in range(1, len(names) + 1)]
    numbered = [f"{number} {name}" for number, name in zip(numbers, names, strict=True)]
    for heads, sides in ((names, answers), (numbers, [*numbered, *answers[len(names) :]])):
        if columns_taken("  ".join(heads)) > _WIDEST_MATRIX:
            continue
        body = ([side, *map(str, row)] for side, row in zip(sides, counts, strict=False))
        matrix = aligned([["", *heads], *body])
        if columns_taken(matrix.partition("\n")[0]) <= _WIDEST_MATRIX:
            return (
                f"{split} confusion: rows are true classes, and columns are predictions\n{matrix}"
            )
    wrong = [(counts[a, b], a, b) for a, b in zip(*counts.nonzero(), strict=True) if a != b]
    largest = sorted(wrong, key=lambda mistake: -mistake[0])[:_MISTAKES_SHOWN]
    rows = [[f"{answers[a]} taken for {names[b]}", f"{number:,}"] for number, a, b in largest]
    return aligned(
        [[f"{split} confusion: the most common mistakes (metrics.json has all)", "rows"], *rows]
    )

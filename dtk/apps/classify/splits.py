"""Which rows to hold out. A split keeps the classes' shares, and never parts a group.

`groups` has a number from 0 for each row. A group counts towards its most common class.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from dtk.base.arrays import Rows

FOLDS = 5


def hold_out(targets: Rows, groups: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
    """Rows to train on and to validate on. Each class gives its share, and keeps a group."""
    sizes = np.bincount(groups)
    held, spare = np.zeros(len(sizes), bool), list[int]()
    owed = 0.0  # so that many small classes still give their share together
    for some in _shuffled_groups_of_each_class(targets, groups, seed):
        owed += share * sizes[some].sum()
        # Only the groups before some group are taken, so the last always stays.
        rows_before = np.cumsum(sizes[some]) - sizes[some]
        taken = np.abs(rows_before - round(owed)).argmin()
        held[some[:taken]] = True
        owed -= rows_before[taken]
        spare += some[:-1].tolist()
    if share and spare and not held.any() and sizes.max() > 1:  # all are far above the share
        held[min(spare, key=lambda group: sizes[group])] = True
    return np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])


def folds_of(targets: Rows, groups: Rows, seed: int) -> Rows:
    """Each row's fold. With fewer groups than `FOLDS`, there are as many folds as groups."""
    sizes = np.bincount(groups)
    folds, loads = np.zeros(len(sizes), np.int64), [0] * FOLDS
    for some in _shuffled_groups_of_each_class(targets, groups, seed):
        own_loads = [0] * FOLDS
        for group in some[np.argsort(-sizes[some], kind="stable")].tolist():
            _, _, fold = min(zip(own_loads, loads, range(FOLDS), strict=True))
            folds[group] = fold
            own_loads[fold] += int(sizes[group])
            loads[fold] += int(sizes[group])
    return folds[groups]


def classes_in_one_fold(targets: Rows, folds: Rows) -> list[int]:
    """Cross-validation gets all their rows wrong, as it has never seen the class then."""
    spread = Counter(target for target, _ in {*zip(targets.tolist(), folds.tolist(), strict=True)})
    return sorted(target for target, number in spread.items() if number == 1)


def _shuffled_groups_of_each_class(targets: Rows, groups: Rows, seed: int) -> Iterator[Rows]:
    class_of = np.full(groups.max() + 1, -1)
    pairs = Counter(zip(groups.tolist(), targets.tolist(), strict=True))
    for (group, target), _ in reversed(pairs.most_common()):
        class_of[group] = target
    generator = np.random.default_rng(seed)
    for target in np.unique(class_of[class_of >= 0]):
        yield generator.permutation(np.flatnonzero(class_of == target))

"""Ranks the groups that a join found, and gives them as text for a terminal and as tables."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dtk.apps.duplicates.join import Duplicates
from dtk.apps.quoting import (
    filled,
    has_source,
    marked_sentences,
    name_columns,
    opening_lines,
    place_of,
    places_of,
    source_heading,
)
from dtk.base.arrays import Rows
from dtk.base.errors import count
from dtk.base.terminal import one_line, progress_bar
from dtk.storage.writing import table_writer
from dtk.trees.treebank import Cells, Treebank, names_in

_PRINTED_ROWS, _LONGEST_LINE = 4, 200  # of a group on a terminal
_ROWS_AT_ONCE = 1 << 16


class Member(NamedTuple):
    """A row of a group."""

    trees: Treebank  # the input, or the corpus that it is checked against
    row: int
    role: str  # "kept", "dropped", or "against" for a row of that corpus
    score: float | None = None  # of a dropped row, with its match

    @property
    def alone(self) -> Treebank:
        return self.trees[[self.row]]

    @property
    def place(self) -> str:
        """Its file and line, with its id or its function's name."""
        ((file, line, id),) = places_of(row := self.alone)
        (cells,) = row._cells
        return (
            source_heading(cells, file) if has_source(cells) else place_of(file, line, id, self.row)
        )

    def text_lines(self) -> list[str]:
        """Its text for a terminal. Code takes so much room that a dropped row's is left out."""
        row = self.alone
        if has_source(row._cells[0]):
            return [] if self.role == "dropped" else opening_lines(row._forest, row._cells[0])
        return [one_line(marked_sentences(row)[0], _LONGEST_LINE)]


class Group(NamedTuple):
    number: int  # from 1, for the largest
    size: int
    dropped: int
    # Each is a row that stays, and then the dropped rows that it is the match of.
    families: list[list[Member]]

    @property
    def title(self) -> str:
        return f"Group {self.number}: {count(self.size, 'row')}, {self.dropped:,} to drop"

    def sample(self, most: int) -> list[list[Member]]:
        """Picks the rows to show: the largest families, with their rows that differ most.

        Of dropped rows with equal trees, it takes only the first.
        """
        families = []
        for head, *others in [family for family in self.families if len(family) > 1][: most // 2]:
            by_tree: dict[str, Member] = {}
            for member in others:
                by_tree.setdefault(member.trees._forest.print(member.row), member)
                if len(by_tree) == most:
                    break
            families.append([head, *by_tree.values()])
        sizes = [2] * len(families)
        for i, family in enumerate(families):
            sizes[i] = min(len(family), most - sum(sizes) + 2)
        return [family[:size] for family, size in zip(families, sizes, strict=True)]


class Findings:
    """What a join found, beside the rows that it was given."""

    def __init__(self, found: Duplicates, trees: Treebank, against: Treebank | None) -> None:
        self.found, self.trees, self.against = found, trees, against
        self._matched = trees if against is None else against  # what `matches` are rows of
        others = np.empty(0, np.int64) if found.groups_against is None else found.groups_against
        self._sizes = np.bincount(np.concatenate([found.groups, others]))
        self._groups_against = others
        nodes = np.bincount(found.groups, np.diff(trees._forest.arrays()[2]), len(self._sizes))
        by_size = np.lexsort((-nodes, -self._sizes))
        self._ranked = by_size[: np.count_nonzero(self._sizes > 1)]
        self._numbers = np.argsort(by_size) + 1

    def __len__(self) -> int:
        return len(self._ranked)

    def summary(self) -> str:
        found, rows = self.found, count(len(self.trees), "row")
        at = f"at a threshold of {found.threshold:g}"
        dropped = int(np.count_nonzero(~found.keep))
        outcome = f"Dropping {dropped:,} would leave {len(self.trees) - dropped:,}."
        if self.against is None:
            if not dropped:
                return f"{rows}: no duplicates {at}."
            grouped = self._sizes[self._ranked].sum()
            return f"{rows}: {grouped:,} are in {count(len(self), 'group')} {at}. {outcome}"
        rows += f" against {len(self.against):,}"
        if not dropped:
            return f"{rows}: no matches {at}."
        met = np.count_nonzero(self._sizes[self._groups_against] > 1)
        matches = f"{dropped:,} of the input match{'es' * (dropped == 1)} {met:,} of the others"
        return f"{rows}: {matches} {at}, in {count(len(self), 'group')}. {outcome}"

    def largest(self, top: int) -> Iterator[Group]:
        """Yields the groups with the most rows. Among equals, the one with longer rows is first."""
        found, role = self.found, "kept" if self.against is None else "against"
        for number, group in enumerate(self._ranked[:top].tolist(), 1):
            rows = np.flatnonzero(found.groups == group)
            dropped = rows[~found.keep[rows]]
            dropped = dropped[np.argsort(found.match_scores[dropped].round(6), kind="stable")]
            followers = defaultdict[int, list[Member]](list)
            for row in dropped.tolist():
                member = Member(self.trees, row, "dropped", float(found.match_scores[row]))
                followers[int(found.matches[row])].append(member)
            heads = [*rows[found.keep[rows]], *np.flatnonzero(self._groups_against == group)]
            families = [[Member(self._matched, x, role), *followers[x]] for x in map(int, heads)]
            families.sort(key=len, reverse=True)
            yield Group(number, int(self._sizes[group]), len(dropped), families)

    def as_text(self, top: int) -> str:
        """Gives the summary, and the first rows of the largest groups."""
        lines = [self.summary()]
        for group in self.largest(top):
            lines += ["", group.title]
            shown = list(itertools.chain(*group.sample(_PRINTED_ROWS)))
            for member in shown:
                score = "" if member.score is None else score_text(member.score)
                lines.append(f"  {member.role:7} {score:5}  {one_line(member.place)}")
                lines += (f"{'':17}{line}" for line in member.text_lines())
            if group.size > len(shown):
                lines.append(f"  and {count(group.size - len(shown), 'more row')}")
        if 0 < top < len(self):
            lines += ["", f"and {count(len(self) - top, 'more group')}; -o FILE.csv lists them all"]
        return "\n".join(lines)

    def write_groups(self, path: Path) -> int:
        """Writes each row that has a duplicate, by group. With `against`, it is beside its match.

        Returns how many there are.
        """
        found = self.found
        rows = np.flatnonzero(self._sizes[found.groups] > 1)
        rows = rows[np.argsort(self._numbers[found.groups[rows]], kind="stable")]
        own: dict[str, Any] = {"group": self._numbers[found.groups[rows]]}
        own |= {"kept": found.keep[rows]} if self.against is None else {}
        own["score"] = found.match_scores[rows]
        self._write(path, own, rows, found.matches[rows], quotes_match=self.against is not None)
        return len(rows)

    def write_pairs(self, path: Path) -> int:
        """Writes each pair, and returns how many there are."""
        rows, matches = self.found.pairs.T
        self._write(path, {"score": self.found.scores}, rows, matches, quotes_match=True)
        return len(rows)

    def _write(
        self, path: Path, own: dict[str, Any], rows: Rows, matches: Rows, *, quotes_match: bool
    ) -> None:
        """Writes a line for each row: its `own` cells, itself, and its match unless that is -1.

        The last of `own` is the score. The inputs' columns follow, a match's with "match_".
        """
        left = _Side(self.trees, rows, is_quoted=True)
        right = _Side(self._matched, matches[matches >= 0], is_quoted=quotes_match)
        names = [*own, *left.names, *(f"match_{name}" for name in right.names)]
        names += name_columns(left.columns, names).values()
        names += name_columns((f"match_{name}" for name in right.columns), names).values()

        def lines() -> Iterator[tuple[Any, ...]]:
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                parts = (x[first : first + _ROWS_AT_ONCE] for x in (rows, matches, *own.values()))
                yield from zip(*(part.tolist() for part in parts), strict=True)

        with table_writer(path, names) as write:
            for row, match, *cells, score in progress_bar(lines(), "rows", len(rows)):
                (a, a_cells), (b, b_cells) = left[row], right[match]
                values = *cells, round(score, 6) if match >= 0 else None, *a, *b, *a_cells, *b_cells
                write(dict(zip(names, values, strict=True)))


class _Side:
    """The cells that describe some rows in a table: dtk's `names`, and the input's `columns`."""

    def __init__(self, trees: Treebank, rows: Rows, *, is_quoted: bool) -> None:
        numbers = np.unique(rows).tolist()
        some = trees[numbers] if numbers else trees[:1]  # which then only names the columns
        own: dict[str, Sequence[Any]] = {"row": numbers}
        own |= zip(("file", "line", "id"), zip(*places_of(some), strict=True), strict=True)
        cells: list[Cells] = [filled(row) if is_quoted else {} for row in some._cells]
        self.columns = names_in(some._cells) if is_quoted else []
        if is_quoted and not all(map(has_source, some._cells)):
            own["sentence"] = marked_sentences(some)
        self.names = list(own)
        described = zip(zip(*own.values(), strict=False), cells, strict=False)
        self._rows = dict(zip(numbers, described, strict=False))

    def __getitem__(self, row: int) -> tuple[Sequence[Any], list[Any]]:
        own, cells = self._rows.get(row) or ([None] * len(self.names), Cells())
        return own, [cells.get(name) for name in self.columns]


def score_text(score: float) -> str:
    """Spells a score so that only rows that are equal, as they were compared, get 1.000."""
    return f"{score if round(score, 6) >= 1 else min(score, 0.999):.3f}"

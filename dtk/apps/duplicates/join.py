"""`dtk.duplicates`: every pair of rows that reaches a threshold, and which rows to keep."""

import contextlib
import os
import resource
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dtk.apps.search.index import WEIGHTINGS
from dtk.apps.search.postings import Scores
from dtk.base import cached_property, core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, count, notice
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import DEFAULT_GAP, check_choice, check_factor, thread_count
from dtk.encoding.sparse import SparseEncoder, exact_cosines, rules_of
from dtk.io.hiding import CONTENT
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.trees.forests import batches_of, even_sample, name_row, strange_tags, take
from dtk.trees.programs import code_rows

THRESHOLD, CODE_THRESHOLD = 0.9, 0.75

_BYTES_OF_A_PAIR = 128  # about twice what one takes at the peak, which leaves room for the trees
_TREES_LOOKED_AT, _MANY_TREES = 5000, 500  # so many have all the usual tags
_FEW_STRANGE, _MOSTLY_STRANGE = 0.2, 0.5
_SCORES_AT_ONCE = 1 << 22
_KINDS_FOR_THE_KERNEL = 20_000  # above which it takes many minutes


class _Links(NamedTuple):
    """The pairs of kinds that reach the threshold, in order. Equal rows are of one kind."""

    firsts: NDArray[np.int32]
    seconds: NDArray[np.int32]
    scores: Scores


@public("dtk.results")
class Duplicates:
    """What `dtk.duplicates` found. Only `pairs` and `scores` can be larger than the corpus.

    Attributes:
        threshold: as it was given or chosen.
        settings: the keywords that find the same again.
        pair_count: the length of `pairs`, which it does not make.
        groups: each row's group, numbered from 0 in the order of their first rows. Rows that a
            chain of pairs links share one, and any other row has its own.
        keep: a mask of the rows to keep. In order, a row stays unless it is in a pair with one that
            stayed, so a group may keep several. With `against`, a row stays if it is in no pair.
        matches, match_scores: for a dropped row, the kept row or the row of `against` that it is
            most like, and their score. A kept row has -1 and 0.
        groups_against: the groups of the rows of `against`, or None.
    """

    def __init__(
        self, kinds: NDArray[np.int32], rows: int, links: _Links, settings: dict[str, Any]
    ) -> None:
        """Takes the kinds of the corpus's `rows`, and after them those of `against`."""
        self._kinds, self._rows, self._links = kinds, rows, links
        self.settings, self.threshold = settings, float(settings["threshold"])
        self._has_against = len(kinds) > rows
        copies, first_rows = np.bincount(kinds), _first_rows(kinds)
        self.pair_count = int(copies[links.firsts] @ copies[links.seconds])
        groups = _groups(kinds, links, links_copies=not self._has_against)
        self.groups: Rows = groups[:rows]
        self.groups_against = groups[rows:] if self._has_against else None

        if self._has_against:
            is_kept = first_rows >= rows
        else:
            self.pair_count += int(copies @ (copies - 1)) // 2
            is_kept = core.kept_kinds(links.firsts, links.seconds, len(copies))
        best, scores = _best_kept(links, is_kept)
        matches = np.where(best < 0, -1, first_rows[best] - rows * self._has_against)[kinds[:rows]]
        if not self._has_against:
            matches[first_rows[is_kept]] = -1
        self.keep: NDArray[np.bool_] = matches < 0
        self.matches: Rows = matches
        self.match_scores: Scores = np.where(self.keep, 0, scores[kinds[:rows]])

    @property
    def pairs(self) -> Rows:
        """The pairs of rows, in order, with shape (m, 2). The first row is the lower one.

        With `against`, the second is a row of that. It is an error if they would not fit in memory.
        """
        return self._listed[0]

    @property
    def scores(self) -> Scores:
        """The score of each pair, with shape (m,)."""
        return self._listed[1]

    @cached_property
    def _listed(self) -> tuple[Rows, Scores]:
        if self.pair_count > _most_pairs():
            raise InputError(
                f"{count(self.pair_count, 'pair')} would not fit in memory; "
                "take the groups or the rows to keep instead"
            )
        rows = len(self._kinds)
        members = sparse.csr_array((np.ones(rows), self._kinds, np.arange(rows + 1)))
        scores = _graph(self._links, members.shape[1])
        if self._has_against:
            found = members[: self._rows] @ scores @ members[self._rows :].T
        else:
            scores = scores + scores.T + sparse.eye_array(members.shape[1])
            found = sparse.triu(members @ scores @ members.T, 1)
        found = found.tocsr().sorted_indices().tocoo()
        return np.column_stack(found.coords).astype(np.int64), found.data

    def __repr__(self) -> str:
        pairs, dropped = count(self.pair_count, "pair"), np.count_nonzero(~self.keep)
        rows = count(self._rows, "row")
        return f"<Duplicates: {pairs} at {self.threshold} or more, to drop {dropped:,} of {rows}>"

    def __getstate__(self) -> State:
        state = {"kinds": self._kinds, "rows": self._rows, "links": tuple(self._links)}
        return stamped(state | {"settings": self.settings})

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        links = _Links(*state["links"])
        Duplicates.__init__(self, state["kinds"], state["rows"], links, state["settings"])


@public("dtk")
def duplicates(
    trees: object,
    threshold: float | None = None,
    weighting: str = "idf",
    against: object = None,
    *,
    decay: float = 0.4,
    kernel: str = "kermit",
    gap: float = DEFAULT_GAP,
    threads: int | None = None,
    **reading: Any,
) -> Duplicates:
    """Finds every pair of rows whose score reaches a threshold, and says which rows to keep.

    >>> chef, soup = "(NP (DT the) (NN chef))", "(NP (DT a) (NN soup))"
    >>> found = duplicates([chef, soup, chef])
    >>> found.pairs.tolist(), found.groups.tolist(), found.keep.tolist()
    ([[0, 2]], [0, 1, 0], [True, True, False])

    Args:
        trees: the corpus, given as to `Encoder.encode`.
        threshold: the lowest score of a pair, above 0 and at most 1. By default it is 0.9, and 0.75
            for source code.
        weighting: as for `Index`, whose scores these are. "kernel" has to score every pair, so it
            suits only some thousands of rows.
        against: a second corpus, such as a test set. Each pair then has a row of each, and the IDF
            is that of both together.
        decay, kernel, gap, threads: as for `tree_kernel`.
        **reading: keywords of `dtk.read` that change trees. For source code, `hide_words` is
            "content" by default, so renamed copies are found. Give None to keep the names.
    """
    weighting = check_choice("weighting", weighting, WEIGHTINGS)
    threshold = None if threshold is None else check_factor("threshold", threshold)
    encoder = SparseEncoder(
        decay=decay, kernel=kernel, gap=gap, binary=True, threads=thread_count(threads)
    )
    corpora, options = _read([trees] if against is None else [trees, against], reading)
    says_which_words = "hide_words" in reading or options.drop_words
    if not (threshold and says_which_words) and _are_code(corpora):
        threshold = threshold or CODE_THRESHOLD
        options = options if says_which_words else replace(options, hide_words=CONTENT)
    threshold = threshold or THRESHOLD

    if against is not None:
        _warn_if_unlike(corpora, options)
    join = _gathered(corpora, options, encoder)
    kinds, rows = join.kinds(), len(corpora[0])
    if weighting == "kernel":
        links = _links_by_kernel(_one_of_each(corpora, kinds, options), encoder, threshold)
    else:
        has_idf, threads = weighting == "idf", thread_count(threads)
        found = join.links(threshold, has_idf=has_idf, most=_most_pairs(), threads=threads)
        links = _Links(*found) if found else None
    del join
    if links is None:
        raise InputError(
            f"at a threshold of {threshold}, the pairs would not fit in memory, which has room for "
            f"about {_most_pairs():,}; raise the threshold, or split the corpus"
        )
    settings = {"threshold": threshold, "weighting": weighting}
    settings |= {name: getattr(encoder, name) for name in ("decay", "kernel", "gap")}
    return Duplicates(kinds, rows, links, settings | options.tree_keywords())


def _read(given: list[object], reading: dict[str, Any]) -> tuple[list[core.Forest], Options]:
    """Reads the corpora alike, and leaves the label options to be applied."""
    options = Options.of_trees(reading)
    corpora = [read_trees(trees, options)[0] for trees in given]
    if any(trees._forest.centred_rows() for trees in corpora):  # then so must all be
        options = replace(options, dependencies="words")
        corpora = [read_trees(trees, options)[0] for trees in corpora]
    for name, trees in zip(("trees", "against"), corpora, strict=False):
        if not len(trees):
            raise InputError(f"{name} has no rows, so there is nothing to compare")
    forests = [trees._forest for trees in corpora]
    options.check_listed_tags(*forests)
    return forests, options


def _are_code(corpora: list[core.Forest]) -> bool:
    """Whether the rows are programs. It raises if only some are, as their defaults differ."""
    examples = dict[bool, str]()
    for forest in corpora:
        rows = np.delete(np.arange(len(forest)), forest.rows_without_fragments())
        kinds, firsts = np.unique(code_rows(forest)[rows], return_index=True)
        examples |= {
            bool(x): name_row(forest, row) for x, row in zip(kinds, rows[firsts], strict=True)
        }
    if len(examples) > 1:
        raise InputError(
            f"{examples[True]} is code and {examples[False]} is not, so no default suits both; "
            "give --threshold, and --keep-words or --hide-words (hide_words= in Python)"
        )
    return True in examples


def _warn_if_unlike(corpora: list[core.Forest], options: Options) -> None:
    """Warns if two corpora's tags differ, as finding no leak would then prove nothing."""
    small, large = (
        (len(forest), options.tags_in(even_sample(forest, _TREES_LOOKED_AT)))
        for forest in sorted(corpora, key=len)
    )
    checks = [(small, large), (large, small)] if small[0] >= _MANY_TREES else [(small, large)]
    for (_, some), (rows, known) in checks:
        most = _FEW_STRANGE if rows >= _MANY_TREES else _MOSTLY_STRANGE
        if strange := strange_tags(some, known, most):
            notice(
                f"one corpus has tags that the other lacks, such as {strange}, so copies may not "
                "match; are the parser and the reading options the same?"
            )
            return


def _gathered(corpora: list[core.Forest], options: Options, encoder: SparseEncoder) -> core.Join:
    """Gives the corpora to a join in batches, and warns of rows that nothing can match."""
    join, empty = core.Join(rules_of(encoder)), list[tuple[core.Forest, int]]()
    for number, forest in enumerate(corpora):
        if number:
            join.start_second_corpus()
        for rows, given in batches_of(forest):
            batch = options.transform(given)
            empty += [(forest, rows[row]) for row in batch.rows_without_fragments()]
            join.add(batch, thread_count(encoder.threads))
    if empty:
        rows_meant = f"{count(len(empty), 'tree')} with no fragments, such as a failed parse"
        notice(f"nothing is a duplicate of {rows_meant}: see {name_row(*empty[0])}")
    return join


def _one_of_each(
    corpora: list[core.Forest], kinds: NDArray[np.int32], options: Options
) -> list[core.Forest]:
    """Picks the first row of each kind from each corpus, and applies the label options."""
    firsts, rows = _first_rows(kinds), len(corpora[0])
    picks = firsts[firsts < rows], firsts[firsts >= rows] - rows
    return [options.transform(take(x, y.tolist())) for x, y in zip(corpora, picks, strict=False)]


def _links_by_kernel(
    kinds: list[core.Forest], encoder: SparseEncoder, threshold: float
) -> _Links | None:
    """Scores every pair of kinds, since the listed fragments put no bound on the exact kernel."""
    own, other, has_against = kinds[0], kinds[-1], len(kinds) > 1
    if len(own) * len(other) > _KINDS_FOR_THE_KERNEL**2:
        notice('the weighting "kernel" scores every pair, which takes long; "idf" does not')
    parts, size = list[tuple[Any, ...]](), max(1, _SCORES_AT_ONCE // len(other))
    for first in range(0, len(own), size):
        start = 0 if has_against else first
        block = take(own, range(len(own))[first : first + size])
        scores = exact_cosines(encoder, block, take(other, range(start, len(other))))
        scores[scores > 1 - core.COSINE_ROUNDING] = 1
        is_pair = (scores > 0) & (scores >= threshold - core.COSINE_ROUNDING)
        rows, columns = np.nonzero(is_pair if has_against else np.triu(is_pair, 1))
        seconds = columns + (len(own) if has_against else start)
        parts.append((first + rows, seconds, scores[rows, columns].clip(threshold)))
        if sum(len(part[0]) for part in parts) > _most_pairs():
            return None
    firsts, seconds, scores = map(np.concatenate, zip(*parts, strict=True))
    return _Links(firsts.astype(np.int32), seconds.astype(np.int32), scores)


def _first_rows(kinds: NDArray[np.int32]) -> Rows:
    """Finds each kind's first row. Kinds are numbered in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))


def _graph(links: _Links, kinds: int) -> Any:
    return sparse.csr_array((links.scores, (links.firsts, links.seconds)), shape=(kinds, kinds))


def _groups(kinds: NDArray[np.int32], links: _Links, *, links_copies: bool) -> Rows:
    """Numbers each row's group. Equal rows with no link are one only if it `links_copies`."""
    _, components = connected_components(_graph(links, kinds.max() + 1), directed=False)
    of_rows = components[kinds]
    leaders = np.unique(of_rows, return_index=True)[1][of_rows]
    if not links_copies:
        leaders = np.where(np.bincount(components)[of_rows] > 1, leaders, np.arange(len(kinds)))
    return np.unique(leaders, return_inverse=True)[1].astype(np.int64)


def _best_kept(links: _Links, is_kept: NDArray[np.bool_]) -> tuple[Rows, Scores]:
    """Finds the kept kind that each is most like, or -1, and that score. A kept one is its own."""
    useful = is_kept[links.firsts] != is_kept[links.seconds]
    firsts, seconds, scores = (field[useful] for field in links)
    kept, dropped = np.where(is_kept[firsts], (firsts, seconds), (seconds, firsts))
    order = np.lexsort((kept, -scores, dropped))
    chosen = order[np.flatnonzero(np.diff(dropped[order], prepend=-1))]
    best, best_scores = np.where(is_kept, np.arange(len(is_kept)), -1), is_kept.astype(np.float64)
    best[dropped[chosen]], best_scores[dropped[chosen]] = kept[chosen], scores[chosen]
    return best, best_scores


def _most_pairs() -> int:
    """Counts the pairs that fit in the memory of the machine, the container and the process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with contextlib.suppress(OSError, ValueError):  # it holds "max" if there is none
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0) // _BYTES_OF_A_PAIR

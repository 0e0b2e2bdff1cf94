"""`dtk.Index`: sparse vectors pick a shortlist, and the exact kernel ranks it."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dtk.apps.quoting import quotes_of
from dtk.apps.search import folder
from dtk.apps.search.mismatch import check_queries, tags_of_corpus
from dtk.apps.search.postings import Postings
from dtk.apps.search.ranking import Scores, best_rows
from dtk.apps.search.shared import SharedFragments
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, count, notice
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import DEFAULT_GAP, check_integer, thread_count
from dtk.encoding.listing import DEFAULT_DETAIL
from dtk.encoding.reporting import empty_notice, report
from dtk.encoding.sparse import SparseEncoder, encode_forest, exact_cosines
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.storage import manifest
from dtk.trees.tree import Tree
from dtk.trees.treebank import (
    Treebank,
    batches_of,
    cells_of,
    name_row,
    take,
)

# Up to this decay large fragments hardly count. Smaller vectors and a shorter shortlist do then.
_LOW_DECAY, _DETAIL_AT_LOW_DECAY = 0.5, 4
_SHORTLIST_AT_LOW_DECAY, _SHORTLIST = 128, 1024
_COLUMNS_FOR_EACH_NODE, _FEWEST_COLUMNS, _MOST_COLUMNS = 2, 2**10, 2**23
_QUERIES_AT_ONCE = 256
_MOST_HITS = 10**12


@public("dtk.results")
class Hit(NamedTuple):
    """A tree that `Index.hits` found."""

    query: int  # from 0
    rank: int  # from 1
    score: float  # the normalised kernel, exactly
    row: int  # in the corpus
    sentence: str
    file: str | None
    line: int | None
    id: Any  # its `sent_id` or `id`, if it has one
    tree: Tree  # as it was given
    fragments: list[str]  # the largest that it shares with the query, in brackets
    columns: dict[str, Any]  # what else the corpus had in that row


@public("dtk")
class Index:
    """Finds the trees of a corpus that are most like a query, by a normalised tree kernel.

    >>> index = Index(["(S (VP (VB Go)))", "(NP (DT the) (NN chef))", "(NP (DT a) (NN cook))"])
    >>> scores, rows = index.search("(NP (DT the) (NN soup))", k=2)
    >>> rows.tolist(), scores.round(2).tolist()
    ([1, 2], [0.5, 0.06])

    Scores are exactly `tree_kernel`'s. The search is not exhaustive, so it may rarely miss a tree.

    Args:
        trees: the corpus, given as to `Encoder.encode`. A `Treebank` brings its columns along.
        decay, kernel, gap, threads: as for `tree_kernel`.
        **reading: keywords of `dtk.read` that change trees, such as `drop_words=True`. They apply
            to the corpus and to each query, so give both unchanged. Hits keep their words.
    """

    _trees: Treebank | folder.StoredTrees

    def __init__(
        self,
        trees: object,
        decay: float = 0.4,
        kernel: str = "kermit",
        *,
        gap: float = DEFAULT_GAP,
        threads: int | None = None,
        **reading: Any,
    ) -> None:
        encoder = SparseEncoder(
            decay=decay, kernel=kernel, normalize=True, threads=threads, gap=gap
        )
        self._options = Options.of_trees(reading)
        self._trees, _ = read_trees(trees, self._options)
        if self._trees._forest.centred_rows():  # then so must all be, and the queries
            self._options = replace(self._options, dependencies="words")
            self._trees, _ = read_trees(self._trees, self._options)
        forest = self._trees._forest
        dim = _COLUMNS_FOR_EACH_NODE * forest.node_count()
        self._encoder = replace(
            encoder,
            dim=min(max(dim, _FEWEST_COLUMNS), _MOST_COLUMNS),
            detail=_DETAIL_AT_LOW_DECAY if encoder.decay <= _LOW_DECAY else DEFAULT_DETAIL,
        )
        empty: set[int] = set()
        self._postings = Postings.of(lambda: self._vectors(forest, empty), self._encoder.dim)
        if len(empty) == len(forest):
            cause = f"no fragments in its {count(len(forest), 'tree')}" if empty else "no trees"
            raise InputError(f"the corpus has {cause}, so there is nothing to search")
        if empty:
            notice(empty_notice(len(empty), name_row(forest, min(empty)), encoder.kernel))
        self._tags = tags_of_corpus(forest, self._options)

    def _vectors(self, forest: core.Forest, empty: set[int]) -> Iterator[csr_array]:
        """In batches. Also gathers the rows that are `empty` of fragments."""
        for rows, given in batches_of(forest):
            batch = self._options.transform(given)
            empty.update(rows[row] for row in batch.rows_without_fragments())
            yield encode_forest(self._encoder, batch)[0]

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that make such an index."""
        kernel = {name: getattr(self._encoder, name) for name in ("decay", "kernel", "gap")}
        return kernel | self._options.tree_keywords()

    def __len__(self) -> int:
        return len(self._trees)

    def __repr__(self) -> str:
        kernel, decay = self._encoder.kernel, self._encoder.decay
        return f"<Index of {count(len(self), 'tree')}, kernel={kernel!r}, decay={decay}>"

    def search(self, queries: object, k: int = 10) -> tuple[Scores, Rows]:
        """The best scores and their rows in the corpus, as two arrays of shape (queries, k).

        A single tree has no axis, and `k` is cut to the size of the corpus. A score of 0 means that
        the row only fills the array.
        """
        forest, single = self._read(queries)
        scores, rows = self._nearest(forest, check_integer("k", k, 1, _MOST_HITS))
        return (scores[0], rows[0]) if single else (scores, rows)

    def hits(self, queries: object, k: int = 10, *, top: int = 3) -> list[Hit]:
        """The hits of `search` as named tuples, by query and rank, without those that score 0.

        Each hit has its `query`, `rank`, `score`, `row`, `sentence`, `file`, `line`, `id`, `tree`
        and `columns`, and the `top` largest `fragments` that it shares with the query.
        """
        return [hit for hits in hits_by_query(self, queries, k, top) for hit in hits]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a folder that holds the trees too, so it needs no other file."""
        settings = {
            "encoder": manifest.describe_encoder(self._encoder)["encoder"],
            "reading": self._options.tree_keywords(),
            "tags": self._tags,
        }
        target = Path(os.path.expanduser(path))
        folder.save(target, settings, self._trees, self._postings, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> "Index":
        """Opens a saved index memory-mapped. A search reads only the parts that it needs."""
        thread_count(threads)
        index = cls.__new__(cls)
        saved, index._trees, index._postings = folder.load(path)
        try:
            encoder = manifest.restore_any_encoder(saved)
            index._options = Options.of_trees(saved["reading"])
            index._tags = saved["tags"] and list(map(str, saved["tags"]))
            if not isinstance(encoder, SparseEncoder) or encoder.dim + 1 != len(index._postings[0]):
                raise ValueError("its encoder does not fit its arrays")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise folder.damaged(index._trees.folder / folder.DESCRIPTION, error) from None
        index._encoder = replace(encoder, threads=threads)
        return index

    def __getstate__(self) -> State:
        trees = self._trees
        state = {
            "encoder": self._encoder,
            "reading": self._options.keywords(),
            "tags": self._tags,
            "trees": trees if isinstance(trees, Treebank) else trees.as_plain(),
            "postings": tuple(self._postings),
        }
        return stamped(state)

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        self._encoder, self._tags, trees = state["encoder"], state["tags"], state["trees"]
        self._options, self._postings = Options(**state["reading"]), Postings(*state["postings"])
        self._trees = trees if isinstance(trees, Treebank) else folder.StoredTrees(*trees)

    def _read(self, queries: object) -> tuple[core.Forest, bool]:
        trees, single = read_trees(queries, self._options)
        forest = self._options.transform(trees._forest)
        report(forest, [], "float32", self._encoder.kernel)
        check_queries(trees._forest, self._options, self._tags, len(self))
        return forest, single

    def _nearest(self, queries: core.Forest, k: int) -> tuple[Scores, Rows]:
        k = min(k, len(self))
        scores, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(query: int) -> None:
            scores[query], rows[query] = self._nearest_to_one(take(queries, [query]), k)

        if (threads := min(thread_count(self._encoder.threads), len(queries))) <= 1:
            list(map(answer, range(len(queries))))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(answer, range(len(queries))))
        return scores, rows

    def _nearest_to_one(self, query: core.Forest, k: int) -> tuple[Scores, Rows]:
        def exact(rows: Rows) -> Scores:
            candidates = self._options.transform(self._trees[rows.tolist()]._forest)
            return exact_cosines(replace(self._encoder, threads=1), query, candidates).ravel()

        vector, _ = encode_forest(self._encoder, query)
        try:
            estimates = self._postings.dot(vector.indices, vector.data, len(self))
        except ValueError as error:
            assert isinstance(self._trees, folder.StoredTrees)
            raise folder.damaged(self._trees.folder, error) from None
        shortest = _SHORTLIST_AT_LOW_DECAY if self._encoder.decay <= _LOW_DECAY else _SHORTLIST
        return best_rows(estimates, exact, k, shortest=shortest)


def hits_by_query(index: Index, queries: object, k: int, top: int) -> Iterator[list[Hit]]:
    k, top = check_integer("k", k, 1, _MOST_HITS), check_integer("top", top, 0, 10**6)
    forest, _ = index._read(queries)
    describing = replace(index._encoder, detail=DEFAULT_DETAIL)
    for first in range(0, len(forest), _QUERIES_AT_ONCE):
        numbers = range(len(forest))[first : first + _QUERIES_AT_ONCE]
        for query, scores, rows in zip(
            numbers, *index._nearest(take(forest, numbers), k), strict=True
        ):
            rows = rows[scores > 0].tolist()
            found = index._trees[rows]
            compared = index._options.transform(found._forest)
            shared = SharedFragments(describing, take(forest, [query]))
            yield [
                Hit(
                    query=query,
                    rank=i + 1,
                    score=float(scores[i]),
                    row=rows[i],
                    sentence=quote.sentence,
                    file=quote.file,
                    line=quote.line,
                    id=quote.id,
                    tree=found[i],
                    fragments=shared.with_tree(take(compared, [i]), top),
                    columns={name: x for name, x in quote.columns.items() if x is not None},
                )
                for i, quote in enumerate(quotes_of(found))
            ]


def column_names(index: Index) -> list[str]:
    trees = index._trees
    return list(cells_of(trees)) if isinstance(trees, Treebank) else trees.column_names

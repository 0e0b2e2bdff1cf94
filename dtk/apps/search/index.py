"""`dtk.Index` and its hits: sparse vectors pick a shortlist, and the exact kernel ranks it."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtk.apps.quoting import filled, place_of, quotes_of
from dtk.apps.search import contents
from dtk.apps.search.contents import FOLDER, Postings, StoredTrees, damaged
from dtk.base import core
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, count, notice
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import DEFAULT_GAP, check_integer, thread_count
from dtk.base.terminal import one_line
from dtk.encoding.reporting import empty_notice, report
from dtk.encoding.sparse import (
    DEFAULT_DETAIL,
    HeldNodes,
    SparseEncoder,
    brackets_in_tree,
    exact_cosines,
    occurrences_in,
    rules_of,
)
from dtk.io.batches import with_composed_labels
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.storage import manifest
from dtk.storage.writing import show, table_writer
from dtk.trees.forests import batches_of, name_row, seems_wordless, strange_tags, take
from dtk.trees.spelling import readable
from dtk.trees.tree import Tree
from dtk.trees.treebank import Treebank

Scores = NDArray[np.float64]

# Up to this decay large fragments hardly count. Smaller vectors and a shorter shortlist do then.
_LOW_DECAY, _DETAIL_AT_LOW_DECAY = 0.5, 4
_SHORTLIST_AT_LOW_DECAY, _SHORTLIST, _LONGEST_SHORTLIST = 128, 1024, 8192
_MARGIN = 8  # a shortlist is at least this many times as long as the place of its last hit
_COLUMNS_FOR_EACH_NODE, _FEWEST_COLUMNS, _MOST_COLUMNS = 2, 2**10, 2**23
_QUERIES_AT_ONCE = 256
_MOST_HITS = 10**12
_TREES_LOOKED_AT, _MOST_TAGS = 20_000, 1000  # for the corpus's tags; more tags are no tag set
# A corpus of this many trees has all the usual tags, so even a few strange ones tell.
_MANY_TREES, _FEW_STRANGE, _MOSTLY_STRANGE = 500, 0.03, 0.5
_LONGEST_LINE = 300  # characters on a terminal; a file of hits has the whole text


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

    _trees: Treebank | StoredTrees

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
        empty: set[int] = set()  # the rows that have no fragments

        def vectors() -> Iterator[Any]:
            for rows, given in batches_of(forest):
                batch = self._options.transform(given)
                empty.update(rows[row] for row in batch.rows_without_fragments())
                yield self._encoder._sparse_rows(batch)[0]

        self._postings = Postings.of(vectors, self._encoder.dim)
        if len(empty) == len(forest):
            cause = f"no fragments in its {count(len(forest), 'tree')}" if empty else "no trees"
            raise InputError(f"the corpus has {cause}, so there is nothing to search")
        if empty:
            notice(empty_notice(len(empty), name_row(forest, min(empty)), encoder.kernel))
        some = take(forest, range(0, len(forest), 1 + len(forest) // _TREES_LOOKED_AT))
        self._warn_if_wordless(some, "corpus")
        tags = self._options.tags_in(some)
        self._tags = sorted(tags) if len(tags) <= _MOST_TAGS else None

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
        """Finds the best scores and their rows in the corpus, as two arrays of shape (queries, k).

        A single tree has no axis, and `k` is cut to the size of the corpus. A score of 0 means that
        the row only fills the array.
        """
        forest, single = self._read(queries)
        scores, rows = self._nearest(forest, check_integer("k", k, 1, _MOST_HITS))
        return (scores[0], rows[0]) if single else (scores, rows)

    def hits(self, queries: object, k: int = 10, *, top: int = 3) -> list[Hit]:
        """Lists the hits of `search` as named tuples, by query and rank, less those that score 0.

        Each hit has its `query`, `rank`, `score`, `row`, `sentence`, `file`, `line`, `id`, `tree`
        and `columns`, and the `top` largest `fragments` that it shares with the query.
        """
        return [hit for hits in self._hits_by_query(queries, k, top) for hit in hits]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a folder that holds the trees too, so it needs no other file."""
        settings = {
            "encoder": manifest.describe_encoder(self._encoder)["encoder"],
            "reading": self._options.tree_keywords(),
            "tags": self._tags,
        }
        with FOLDER.saving(Path(os.path.expanduser(path)), overwrite=overwrite) as draft:
            FOLDER.describe(draft, settings | contents.write(draft, self._trees, self._postings))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> "Index":
        """Opens a saved index memory-mapped. It reads the files once, to refuse a damaged one."""
        thread_count(threads)
        index = cls.__new__(cls)
        folder, saved = FOLDER.read(path)
        index._trees, index._postings = contents.mapped(folder, saved)
        try:
            encoder = manifest.restore_any_encoder(saved)
            index._options = Options.of_trees(saved["reading"])
            if lacking := {"combine", "unlabelled"} - saved["reading"].keys():
                raise KeyError(min(lacking))  # these change only the queries
            index._tags = saved["tags"] and list(map(str, saved["tags"]))
            if not isinstance(encoder, SparseEncoder) or encoder.dim + 1 != len(index._postings[0]):
                raise ValueError("its encoder does not fit its arrays")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged(folder / FOLDER.description, error) from None
        index._encoder = replace(encoder, threads=threads)
        if "files" in saved or contents.check_agreement(
            index._trees, index._postings, index._vectors
        ):
            return index
        # Queries are composed, and would miss its decomposed words.
        trees = index._trees[range(len(index))]
        index._trees = trees = trees._with_forest(with_composed_labels(trees._forest))
        index._postings = Postings.of(
            lambda: (index._vectors(x) for _, x in batches_of(trees._forest)), encoder.dim
        )
        return index

    def __getstate__(self) -> State:
        trees = self._trees
        state = {
            "encoder": self._encoder,
            "reading": self._options.keywords(),
            "tags": self._tags,
            "trees": trees if isinstance(trees, Treebank) else tuple(vars(trees).values()),
            "postings": tuple(self._postings),
        }
        return stamped(state)

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        self._encoder, self._tags, trees = state["encoder"], state["tags"], state["trees"]
        self._options, self._postings = Options(**state["reading"]), Postings(*state["postings"])
        self._trees = trees if isinstance(trees, Treebank) else StoredTrees(*trees)

    def _vectors(self, forest: core.Forest) -> Any:
        return self._encoder._sparse_rows(self._options.transform(forest))[0]

    def _read(self, queries: object) -> tuple[core.Forest, bool]:
        """Reads queries as the corpus was read, and says whether there was a single one.

        It warns of a query from another parser or other options, which would only score low.
        """
        trees, single = read_trees(queries, self._options)
        given, forest = trees._forest, self._options.transform(trees._forest)
        report(forest, [], "float32", self._encoder.kernel)
        self._warn_if_wordless(given, "query")
        if given.centred_rows() and not self._options.centred:
            cause = "the index was built without dependencies='words'"
            notice(f"the query is centred on words, and {cause}")
        most = _FEW_STRANGE if len(self) >= _MANY_TREES else _MOSTLY_STRANGE
        if self._tags and (some := strange_tags(self._options.tags_in(given), self._tags, most)):
            notice(
                f"the query has tags that are rare or missing in the corpus, such as {some}; "
                "are the parser and the reading options the same?"
            )
        return forest, single

    def _warn_if_wordless(self, forest: core.Forest, side: str) -> None:
        if self._options.drop_words and seems_wordless(forest):
            notice(
                f"the leaves of the {side} look like tags, and the index drops them as words; give "
                "each tag a word, as in (NN x), or leave out --drop-words (drop_words in Python)"
            )

    def _nearest(self, queries: core.Forest, k: int) -> tuple[Scores, Rows]:
        """Finds each query's `k` best scores and their rows. Each query has one thread."""
        k, encoder = min(k, len(self)), replace(self._encoder, threads=1)
        shortest = _SHORTLIST_AT_LOW_DECAY if encoder.decay <= _LOW_DECAY else _SHORTLIST
        scores, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(number: int) -> None:
            def exact(some: Rows) -> Scores:
                candidates = self._options.transform(self._trees[some.tolist()]._forest)
                return exact_cosines(encoder, query, candidates).ravel()

            query = take(queries, [number])
            vector, _ = encoder._sparse_rows(query)
            try:
                estimates = self._postings.dot(vector.indices, vector.data, len(self))
            except ValueError as error:
                assert isinstance(self._trees, StoredTrees)
                raise damaged(self._trees.folder, error) from None
            scores[number], rows[number] = best_rows(estimates, exact, k, shortest=shortest)

        threads = min(thread_count(self._encoder.threads), len(queries))
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            list((pool.map if threads > 1 else map)(answer, range(len(queries))))
        return scores, rows

    def _hits_by_query(self, queries: object, k: int, top: int) -> Iterator[list[Hit]]:
        k, top = check_integer("k", k, 1, _MOST_HITS), check_integer("top", top, 0, 10**6)
        forest, _ = self._read(queries)
        for first in range(0, len(forest), _QUERIES_AT_ONCE):
            numbers = range(len(forest))[first : first + _QUERIES_AT_ONCE]
            nearest = self._nearest(take(forest, numbers), k)
            for query, scores, rows in zip(numbers, *nearest, strict=True):
                rows, hits = rows[scores > 0].tolist(), []
                found = self._trees[rows]
                compared = self._options.transform(found._forest)
                shared = _shared_fragments(self._encoder, take(forest, [query]), compared, top)
                for i, (sentence, _, place) in enumerate(quotes_of(found)):
                    ranking = query, i + 1, float(scores[i]), rows[i]
                    cells = filled(found._cells[i])
                    hits.append(Hit(*ranking, sentence, *place, found[i], next(shared), cells))
                yield hits


def best_rows(
    estimates: Floats, exact: Callable[[Rows], Scores], k: int, *, shortest: int
) -> tuple[Scores, Rows]:
    """Finds the `k` best exact scores and their rows, with equal scores in the rows' order.

    The rows with the best estimates are scored. If a hit was far down that shortlist, the
    estimates are poor for this query, and the shortlist grows.
    """
    longest = min(max(_LONGEST_SHORTLIST, _MARGIN * k), len(estimates))
    wanted, scores = max(shortest, _MARGIN * k), np.empty(0)
    while True:
        rows = _first(estimates, min(wanted, longest))
        scores = np.append(scores, exact(rows[len(scores) :]))
        best = np.lexsort((rows, -scores))[:k]
        # Of many rows with one score, any will do.
        needed = _MARGIN * (1 + np.argsort(-scores, kind="stable")[:k].max())
        if needed <= len(rows) or len(rows) == longest:
            return scores[best], rows[best]
        wanted = max(needed, 2 * wanted)


def _first(estimates: Floats, count: int) -> Rows:
    """Lists the `count` rows with the best estimates in order, without sorting all rows."""
    least = np.partition(estimates, -count)[-count]
    above = np.flatnonzero(estimates > least)
    above = above[np.argsort(-estimates[above], kind="stable")]
    return np.append(above, np.flatnonzero(estimates == least)[: count - len(above)])


def _shared_fragments(
    encoder: SparseEncoder, query: core.Forest, trees: core.Forest, top: int
) -> Iterator[list[str]]:
    """Lists the largest fragments that each tree shares with the query.

    One that lies mostly within the larger ones is left out.
    """
    encoder = replace(encoder, detail=DEFAULT_DETAIL)
    found = occurrences_in(encoder, query)
    held = HeldNodes(found, query)
    for row in range(len(trees)):
        in_tree = occurrences_in(encoder, take(trees, [row])).hashes
        shared = np.flatnonzero(np.isin(found.hashes, in_tree))
        covered, chosen = np.zeros(query.node_count(), bool), dict[int, None]()
        for occurrence in shared[np.argsort(-held.counts[shared], kind="stable")].tolist():
            if len(chosen) == top:
                break
            nodes = held[occurrence]
            if 2 * covered[nodes].sum() <= len(nodes):
                covered[nodes] = True
                chosen[int(found.hashes[occurrence])] = None
        yield brackets_in_tree(query, rules_of(encoder), np.array(list(chosen), np.uint64))


def print_hits(answers: Iterable[tuple[str, list[Hit]]], *, centred: bool) -> None:
    """Prints each query's sentence, and a table of its hits."""
    for query, (sentence, hits) in enumerate(answers):
        lines = [""] if query else []
        lines.append(f"query {query}: {one_line(sentence, _LONGEST_LINE)}")
        lines.append("rank  score  sentence" if hits else "No tree shares a fragment with it.")
        for hit in hits:
            lines.append(f"{hit.rank:4}  {hit.score:.3f}  {one_line(hit.sentence, _LONGEST_LINE)}")
            lines.append(f"{'':13}at {one_line(place_of(hit.file, hit.line, hit.id, hit.row))}")
            for number, brackets in enumerate(hit.fragments):
                fragment = one_line(readable(brackets, centred=centred), _LONGEST_LINE)
                lines.append(f"{'':13}{'' if number else 'shares':7}{fragment}")
        show("\n".join(lines))


def write_hits(answers: Iterable[tuple[str, list[Hit]]], path: Path, index: Index) -> list[int]:
    """Writes a row for each hit, with the corpus's columns last. Returns each query's count."""
    names, renamed = ["query", "query_sentence", *Hit._fields[1:-1]], {}
    for name in contents.column_names(index._trees):
        renamed[name] = name
        while renamed[name] in names:
            renamed[name] = "corpus_" + renamed[name]
        names.append(renamed[name])
    counts = []
    with table_writer(path, names) as write:
        for sentence, hits in answers:
            counts.append(len(hits))
            for hit in hits:
                row = hit._asdict() | {"query_sentence": sentence, "tree": str(hit.tree)}
                row |= {new: hit.columns.get(name) for name, new in renamed.items()}
                write({name: row[name] for name in names})
    return counts

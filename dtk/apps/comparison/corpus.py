"""One corpus of a comparison: which rows count, their lengths and their documents."""

from dataclasses import dataclass, replace

import numpy as np

from dtk.apps.quoting import WITHOUT_TRACES
from dtk.base import core
from dtk.base.arrays import Rows
from dtk.base.errors import InputError, count
from dtk.io.options import Options
from dtk.trees.treebank import Treebank, batches_of, take


@dataclass(frozen=True)
class Corpus:
    """Each array, and `forest`, has an entry for each row that counts."""

    name: str
    given: Treebank  # with its words and columns, and perhaps with other corpora's rows
    rows: Rows  # in `given`
    forest: core.Forest  # as it is compared
    lengths: Rows  # in words
    documents: Rows | None  # from 0, with no gaps; None unless there are several
    failed: Rows  # the rows of `given` that were left out, as they have no fragments

    @classmethod
    def of(
        cls, name: str, given: Treebank, rows: Rows, documents: Rows | None, options: Options
    ) -> "Corpus":
        """`documents` has an entry for each row of `given`."""
        if not len(rows):
            raise InputError(f"the corpus {name!r} has no trees")
        whole = given._forest
        written = whole if len(rows) == len(whole) else take(whole, rows.tolist())
        forest = options.transform(written)
        empty = forest.rows_without_fragments()
        if len(empty) == len(rows):
            raise InputError(
                f"the corpus {name!r} has no fragments in its {count(len(rows), 'tree')}: "
                "they are failed parses, or the reading options left nothing of them"
            )
        own = None if documents is None else documents[rows]
        corpus = cls(name, given, rows, forest, _lengths(written), own, rows[empty])
        return corpus.keeping(np.delete(np.arange(len(rows)), empty))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def units(self) -> Rows:
        """For each row, what is taken to be independent: its document, or else the row itself."""
        return np.arange(len(self)) if self.documents is None else self.documents

    @property
    def document_count(self) -> int | None:
        return None if self.documents is None else int(self.documents.max()) + 1

    def keeping(self, places: Rows) -> "Corpus":
        """`places` are in order, and count among this corpus's rows."""
        documents = None
        if self.documents is not None:
            names, numbers = np.unique(self.documents[places], return_inverse=True)
            documents = numbers if len(names) > 1 else None
        return replace(
            self,
            rows=self.rows[places],
            forest=self.forest if len(places) == len(self) else take(self.forest, places.tolist()),
            lengths=self.lengths[places],
            documents=documents,
        )


def _lengths(forest: core.Forest) -> Rows:
    starts = (WITHOUT_TRACES.transform(batch).words()[1] for _, batch in batches_of(forest))
    lengths: Rows = np.concatenate(list(map(np.diff, starts)))
    return np.maximum(lengths, 1)

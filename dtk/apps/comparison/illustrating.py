"""Example sentences for a construction."""

import numpy as np

from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.findings import Example
from dtk.apps.quoting import quotes_of
from dtk.base.arrays import Rows
from dtk.encoding.listing import HeldNodes
from dtk.encoding.sparse import SparseEncoder, occurrences_in
from dtk.trees.spelling import Span
from dtk.trees.treebank import take

_EXAMPLES, _LOOKED_AT = 3, 12
_BEST_LENGTH = 12  # in words: enough to show a context, and quick to read


def examples_of(corpus: Corpus, rows: Rows, fragment: int, encoder: SparseEncoder) -> list[Example]:
    """Different sentences of `rows`, from different documents if there are enough."""
    rows = rows[np.argsort(abs(corpus.lengths[rows] - _BEST_LENGTH), kind="stable")]
    firsts = np.sort(np.unique(corpus.units[rows], return_index=True)[1])
    rows = np.concatenate([rows[firsts], np.delete(rows, firsts)])[:_LOOKED_AT]
    examples: dict[str, Example] = {}
    for row, quote in zip(rows.tolist(), quotes_of(corpus.given[corpus.rows[rows]]), strict=True):
        if quote.sentence not in examples:
            span = _span(corpus, row, fragment, encoder, quote.spans)
            place = int(corpus.rows[row]), quote.file, quote.line, quote.id
            examples[quote.sentence] = Example(quote.sentence, span, *place)
        if len(examples) == _EXAMPLES:
            break
    return list(examples.values())


def _span(
    corpus: Corpus, row: int, fragment: int, encoder: SparseEncoder, of_words: list[Span]
) -> Span | None:
    """Of the words below the fragment's root. None if the reading options removed some words."""
    tree = take(corpus.forest, [row])
    words, sizes = tree.words()[0], tree.arrays()[1]
    if len(words) != len(of_words):
        return None
    found = occurrences_in(encoder, tree)
    root = HeldNodes(found, tree).roots[np.argmax(found.hashes == np.uint64(fragment))]
    below = [of_words[i] for i in np.flatnonzero((root <= words) & (words < root + sizes[root]))]
    return (min(below)[0], max(below)[1]) if below else None

"""`dtk.compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtk.apps.comparison import notes, page, summary
from dtk.apps.comparison.constructions import marking_constructions
from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.correction import corrections
from dtk.apps.comparison.findings import Findings, Summary
from dtk.apps.comparison.lengths import length_note, with_equal_lengths
from dtk.apps.comparison.means import Doubles, kernel_means
from dtk.apps.comparison.splitting import Splitter
from dtk.apps.comparison.tag_sets import tag_note
from dtk.base.errors import InputError, errors_at, notice
from dtk.base.pickling import public
from dtk.base.settings import DEFAULT_GAP, check_flag, check_integer, check_seed
from dtk.encoding.sparse import SparseEncoder
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.trees.treebank import Treebank

_MOST_CORPORA = 200
_DIGITS = 10
_POOLED = "all"  # the name of the input that is to be split


@public("dtk.results")
class Comparison(Findings):
    """What `dtk.compare` returns. Printing it gives a summary, and a notebook shows its report.

    Attributes:
        names: the corpora, in the order of the arrays.
        similarity: (n, n) means of the normalised kernel over all pairs of trees from two corpora.
        diversity: (n,) 1 minus that mean over the pairs of distinct rows of one corpus.
        similarity_interval, diversity_interval: 95% bootstrap intervals, with a last axis of 2.
            They are NaN for a corpus of fewer than five documents or sentences.
        corpora: by name, its `sentences`, `documents`, `mean_length`, `failed` parses and `rows`.
        constructions: by name, the fragments that mark it, from the most to the least.
        notes: what a reader of these figures should know.
        settings: the keywords that gave them.
    """

    def to_html(self) -> str:
        """A whole page, which needs no other file and has no scripts."""
        return page.whole(self)

    def to_dict(self) -> dict[str, Any]:
        """The same for JSON, with None for NaN."""
        return summary.as_dict(self)

    def _repr_html_(self) -> str:
        return page.section(self)

    def __str__(self) -> str:
        return summary.as_text(self)

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(map(repr, self.names))}>"


@public("dtk")
def compare(
    corpora: object,
    decay: float = 0.4,
    kernel: str = "kermit",
    *,
    gap: float = DEFAULT_GAP,
    split_by: str | None = None,
    split_pattern: str | None = None,
    documents: str | None = None,
    equal_length: bool = False,
    top: int = 10,
    seed: int = 0,
    threads: int | None = None,
    **reading: Any,
) -> Comparison:
    """How alike corpora are in syntax, how varied each is, and which constructions mark it.

    >>> varied = ["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"]
    >>> found = compare({"varied": varied, "same": ["(NP (DT a) (NN cook))"] * 2})
    >>> found.similarity.round(2).tolist(), found.diversity.round(2).tolist()
    ([[0.75, 0.06], [0.06, 1.0]], [0.5, 0.0])

    It takes time linear in the corpora. Failed parses are left out, with a warning.

    Args:
        corpora: a dict from names to trees, which are given as to `Encoder.encode`; or with
            `split_by`, the trees of all corpora.
        decay, kernel, gap, threads: as for `tree_kernel`.
        split_by: a column, "file" or "folder", whose values name the corpora.
        split_pattern: a regular expression whose first group picks the name from such a value.
        documents: what the intervals resample: a column, "file", "folder", or "none" for
            sentences. By default a column such as `newdoc id` or `doc_id`, or else the files.
        equal_length: compare random parts of the corpora that have the same sentence lengths.
        top: how many constructions to list for each corpus.
        seed: for all that is drawn at random.
        **reading: keywords of `dtk.read` that change trees. `drop_words=True` compares syntax
            alone, and the example sentences keep their words.
    """
    encoder = SparseEncoder(
        decay=decay, kernel=kernel, normalize=True, dtype="float64", threads=threads, gap=gap
    )
    options, top = Options.of_trees(reading), check_integer("top", top, 0, 1000)
    equal_length, seed = check_flag("equal_length", equal_length), check_seed(seed)
    texts = {"split_by": split_by, "split_pattern": split_pattern, "documents": documents}
    for name, value in texts.items():
        if not isinstance(value, str | None):
            raise InputError(f"{name} must be text, not {type(value).__name__}")
    if split_by is None and split_pattern is not None:
        raise InputError("--split-pattern needs --split-by (split_pattern and split_by in Python)")
    banks = _read(corpora, options, is_split=split_by is not None)
    if any(bank._forest.centred_rows() for bank in banks.values()):  # then so must all be
        options = replace(options, dependencies="words")
        banks = _read(banks, options, is_split=False)
    if split_by is None:
        given = [_whole(name, bank, documents, options) for name, bank in banks.items()]
    else:
        given = _split(banks[_POOLED], split_by, split_pattern, documents, options)

    random = np.random.default_rng(seed)
    compared = with_equal_lengths(given, random) if equal_length else given
    figures, error = _figures(compared, encoder, random)
    warned = [
        notes.failure_note(given),
        notes.wordless_note(given, options),
        tag_note(compared, options),
        notes.error_note(error),
    ]
    for note in filter(None, warned):
        notice(note)
    remarks = [
        notes.kept_note(given, compared) if equal_length else length_note(compared),
        notes.few_documents_note(compared),
        notes.no_documents_note(compared) if documents is None else None,
    ]
    settings = {name: getattr(encoder, name) for name in ("decay", "kernel", "gap")}
    settings |= {"equal_length": equal_length, "top": top, "seed": seed}
    return Comparison(
        names=[corpus.name for corpus in compared],
        **figures,
        corpora={corpus.name: _summary(corpus) for corpus in compared},
        constructions=marking_constructions(compared, encoder, top, random),
        notes=list(filter(None, [*warned, *remarks])),
        settings=settings | options.tree_keywords(),
    )


def _read(corpora: object, options: Options, *, is_split: bool) -> dict[str, Treebank]:
    if is_split:
        if isinstance(corpora, Mapping):
            raise InputError("split_by takes the trees of all corpora, not a dict of corpora")
        return {_POOLED: read_trees(corpora, options)[0]}
    if not isinstance(corpora, Mapping) or not corpora:
        raise InputError("give a dict from the corpora's names to their trees, or give split_by")
    _check_count(len(corpora))
    banks = {}
    for name, trees in corpora.items():
        with errors_at(f"the corpus {str(name)!r}"):
            banks[str(name)], _ = read_trees(trees, options)
    if len(banks) < len(corpora):
        raise InputError("two of the corpora have the same name")
    return banks


def _whole(name: str, bank: Treebank, documents: str | None, options: Options) -> Corpus:
    numbers = Splitter(bank, f"the corpus {name!r}").documents(documents) if len(bank) else None
    return Corpus.of(name, bank, np.arange(len(bank)), numbers, options)


def _split(
    bank: Treebank, by: str, pattern: str | None, documents: str | None, options: Options
) -> list[Corpus]:
    if not len(bank):
        raise InputError("there are no trees to split")
    splitter = Splitter(bank, "the input")
    parts, numbers = splitter.corpora(by, pattern), splitter.documents(documents)
    _check_count(len(parts))
    return [Corpus.of(name, bank, rows, numbers, options) for name, rows in parts.items()]


def _check_count(corpora: int) -> None:
    if corpora > _MOST_CORPORA:
        raise InputError(
            f"that makes {corpora:,} corpora, and the limit is {_MOST_CORPORA}; "
            "group them by another column, or with --split-pattern"
        )


def _figures(
    corpora: Sequence[Corpus], encoder: SparseEncoder, random: np.random.Generator
) -> tuple[dict[str, Doubles], float]:
    """Similarity and diversity with their intervals; and their standard error."""
    means, intervals = kernel_means(corpora, encoder, random)
    missing, error = corrections(corpora, encoder, random)
    # Rounding the sums' last digits away gives equal trees exactly 1.
    similarity = np.clip(means + missing, 0, 1).round(_DIGITS)
    ends = np.clip(intervals + missing[..., None], 0, 1).round(_DIGITS)
    diagonal = np.diag_indices(len(corpora))
    diversity, diversity_ends = 1 - similarity[diagonal], 1 - ends[diagonal][:, ::-1]
    # So far no row was paired with itself. A corpus's similarity to itself has those pairs too.
    distinct = np.array([1 - 1 / len(corpus) for corpus in corpora])  # their share of all pairs
    similarity[diagonal] = 1 - distinct * np.nan_to_num(diversity)
    ends[diagonal] = 1 - distinct[:, None] * diversity_ends[:, ::-1]
    figures = {
        "similarity": similarity,
        "similarity_interval": ends,
        "diversity": diversity,
        "diversity_interval": diversity_ends,
    }
    return figures, error


def _summary(corpus: Corpus) -> Summary:
    length = float(corpus.lengths.mean())
    return Summary(len(corpus), corpus.document_count, length, len(corpus.failed), corpus.rows)

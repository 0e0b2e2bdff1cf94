"""`dtk.compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtk.base.errors import InputError, count, errors_at, notice
from dtk.base.settings import DEFAULT_GAP, check_flag, check_integer, check_seed
from dtk.comparison import page, summary
from dtk.comparison.constructions import marking_constructions
from dtk.comparison.corpus import Corpus
from dtk.comparison.correction import corrections
from dtk.comparison.findings import Findings, Summary
from dtk.comparison.lengths import length_note, with_equal_lengths
from dtk.comparison.means import Doubles, kernel_means
from dtk.comparison.splitting import Splitter
from dtk.comparison.tag_sets import tag_note
from dtk.encoding.sparse import SparseEncoder
from dtk.io.options import Options
from dtk.io.reading import read_trees
from dtk.trees.treebank import forest_of, name_row

_MOST_CORPORA = 200
_FEW_DOCUMENTS = 10
_LARGE_ERROR = 0.001


class Comparison(Findings):
    """What `dtk.compare` returns. Printing it gives a summary, and a notebook shows its report.

    Attributes:
        names: the corpora, in the order of the arrays.
        similarity: (n, n) means of the normalised kernel over all pairs of trees from two corpora.
        diversity: (n,) one less that mean over the pairs of distinct rows of one corpus.
        similarity_interval, diversity_interval: 95% bootstrap intervals, with a last axis of 2.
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

    >>> nouns = ["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"]
    >>> found = compare({"nouns": nouns, "verbs": ["(VP (VB Go))", "(VP (VB Go))"]})
    >>> found.similarity.round(2).tolist(), found.diversity.round(2).tolist()
    ([[0.75, 0.0], [0.0, 1.0]], [0.5, 0.0])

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
    if split_by is not None:
        given = _split(corpora, split_by, split_pattern, documents, options)
    elif split_pattern is not None:
        raise InputError("--split-pattern needs --split-by (split_pattern and split_by in Python)")
    else:
        given = _named(corpora, documents, options)
    if forest_of(given[0].given).centred_rows():  # the report draws such trees in their own way
        options = replace(options, dependencies="words")

    random = np.random.default_rng(seed)
    compared = with_equal_lengths(given, random) if equal_length else given
    figures, error = _figures(compared, encoder, random)
    warned = [_failure_note(given), tag_note(compared, options), _error_note(error)]
    for note in filter(None, warned):
        notice(note)
    of_length = _kept_note(given, compared) if equal_length else length_note(compared)
    settings = {name: getattr(encoder, name) for name in ("decay", "kernel", "gap")}
    settings |= {"equal_length": equal_length, "top": top, "seed": seed}
    return Comparison(
        names=[corpus.name for corpus in compared],
        **figures,
        corpora={corpus.name: _summary(corpus) for corpus in compared},
        constructions=marking_constructions(compared, encoder, top, random),
        notes=list(filter(None, [*warned, of_length, _document_note(compared)])),
        settings=settings | options.tree_keywords(),
    )


def _named(corpora: object, documents: str | None, options: Options) -> list[Corpus]:
    if not isinstance(corpora, Mapping) or not corpora:
        raise InputError("give a dict from the corpora's names to their trees, or give split_by")
    if len(set(map(str, corpora))) < len(corpora):
        raise InputError("two of the corpora have the same name")
    _check_count(len(corpora))
    found = []
    for name, trees in corpora.items():
        place = f"the corpus {str(name)!r}"
        with errors_at(place):
            bank, _ = read_trees(trees, options)
        numbers = Splitter(bank, place).documents(documents) if len(bank) else None
        found.append(Corpus.of(str(name), bank, np.arange(len(bank)), numbers, options))
    return found


def _split(
    trees: object, by: str, pattern: str | None, documents: str | None, options: Options
) -> list[Corpus]:
    if isinstance(trees, Mapping):
        raise InputError("split_by takes the trees of all corpora, not a dict of corpora")
    bank, _ = read_trees(trees, options)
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
    # The last axis has each mean, and then the ends of its interval.
    similarity = np.clip(np.dstack([means, intervals]) + missing[..., None], 0, 1)
    own, sizes = np.arange(len(corpora)), np.array([[len(corpus)] for corpus in corpora])
    diversity = 1 - similarity[own, own]
    # Over all pairs, one in each `size` is a tree with itself.
    similarity[own, own] = np.where(
        sizes > 1, 1 - diversity * (sizes - 1) / sizes, [1, np.nan, np.nan]
    )
    figures = {
        "similarity": similarity[..., 0],
        "similarity_interval": similarity[..., 1:],
        "diversity": diversity[:, 0],
        "diversity_interval": diversity[:, [2, 1]],
    }
    return figures, error


def _summary(corpus: Corpus) -> Summary:
    length = float(corpus.lengths.mean())
    return Summary(len(corpus), corpus.document_count, length, len(corpus.failed), corpus.rows)


def _failure_note(corpora: Sequence[Corpus]) -> str | None:
    first = next((corpus for corpus in corpora if len(corpus.failed)), None)
    if first is None:
        return None
    failed = count(sum(len(corpus.failed) for corpus in corpora), "tree")
    place = name_row(forest_of(first.given), int(first.failed[0]))
    return (
        f"Left out {failed} with no fragments, such as a failed parse: "
        f"see {place}, of {first.name!r}."
    )


def _error_note(error: float) -> str | None:
    if error <= _LARGE_ERROR:
        return None
    return (
        f"Similarity and diversity may be up to {2 * error:.3f} from the exact kernel's means, "
        "since large fragments count much here. A lower decay helps."
    )


def _kept_note(given: Sequence[Corpus], kept: Sequence[Corpus]) -> str:
    return (
        f"To hold length equal, each corpus gave {count(len(kept[0]), 'sentence')}, "
        f"drawn at random. The smallest has {min(map(len, given)):,}."
    )


def _document_note(corpora: Sequence[Corpus]) -> str | None:
    few = {x.name: x.document_count for x in corpora if x.document_count}
    name = min(few, key=few.__getitem__, default=None)
    if name is None or few[name] >= _FEW_DOCUMENTS:
        return None
    return (
        f"{name!r} has only {few[name]} documents, so its intervals are rough, and few of its "
        "constructions can pass the threshold. If those are only parts of one collection, "
        '--documents none (documents="none") resamples sentences.'
    )

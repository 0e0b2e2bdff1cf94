"""`dtk.compare`, and its notes on what could mislead a reader of the figures."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dtk.apps.comparison.constructions import marking_constructions
from dtk.apps.comparison.corpus import SAME_LENGTH, Corpus, read_corpora, with_equal_lengths
from dtk.apps.comparison.means import (
    FEWEST_FOR_AN_INTERVAL,
    exact_pools,
    kernel_means,
    largest_corrected,
)
from dtk.apps.comparison.report import Comparison, Summary
from dtk.base.errors import InputError, count, notice
from dtk.base.pickling import public
from dtk.base.settings import DEFAULT_GAP, check_flag, check_integer, check_seed
from dtk.encoding.sparse import SparseEncoder
from dtk.io.options import Options
from dtk.trees.forests import name_row, seems_wordless, take, without_function_tags
from dtk.trees.programs import without_code

_FEW_DOCUMENTS = 10
_LARGE_ERROR = 0.001
_TREES_FOR_WORDS, _TREES_FOR_TAGS = 1000, 20_000  # of each corpus, that the notes look at
_EXPECTED = 10  # a tag is missed only where its rate in the other corpus would give this many
_MOST_MISSING = 0.05  # of a corpus's nodes
_QUANTILES = np.arange(0.5, 100) / 100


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
    """Measures how alike corpora are in syntax and how varied, and finds what marks each.

    >>> varied = ["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"]
    >>> found = compare({"varied": varied, "same": ["(NP (DT a) (NN cook))"] * 2})
    >>> found.similarity.round(2).tolist(), found.diversity.round(2).tolist()
    ([[0.75, 0.06], [0.06, 1.0]], [0.5, 0.0])

    A row of several trees is split into its sentences. Failed parses are left out, with a warning.
    It takes time linear in the corpora.

    Args:
        corpora: a dict from names to trees, which are given as to `Encoder.encode`; or with
            `split_by`, the trees of all corpora.
        decay, kernel, gap, threads: as for `tree_kernel`.
        split_by: a column, "file" or "folder", whose values name the corpora.
        split_pattern: a regular expression whose first group picks the name from such a value.
        documents: what the intervals resample: a column, "file", "folder", or "none" for runs of
            neighbouring sentences. By default it is the files, divided by a column such as
            `newdoc id` or `doc_id`. A corpus with just one of those is cut into runs of rows.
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
    given, options = read_corpora(corpora, options, split_by, split_pattern, documents)
    random = np.random.default_rng(seed)
    compared = with_equal_lengths(given, random) if equal_length else given

    pools = exact_pools(compared, encoder)
    uncorrected = sum(map(len, compared)) - sum(map(len, pools))
    similarity, ends, error = kernel_means(compared, pools, encoder, random)
    diagonal = np.diag_indices(len(compared))
    diversity, diversity_ends = 1 - similarity[diagonal], 1 - ends[diagonal][:, ::-1]
    # So far no sentence was paired with itself. A corpus's similarity to itself has those too.
    distinct = np.array([1 - 1 / len(corpus) for corpus in compared])  # their share of all pairs
    similarity[diagonal] = 1 - distinct * np.nan_to_num(diversity)
    ends[diagonal] = 1 - distinct[:, None] * diversity_ends[:, ::-1]

    notes = list(_warnings(given, compared, options, uncorrected, error))
    for note in notes:
        notice(note)
    if equal_length:
        notes.append(
            f"To hold length equal, each corpus gave {count(len(compared[0]), 'sentence')}, "
            f"drawn at random. The smallest has {min(map(len, given)):,}."
        )
    else:
        notes += _length_note(compared)
    if options.combine == "join":
        notes.append("The trees of a row were joined into one, which counts as a single sentence.")
    notes += _document_notes(compared, were_named=documents is not None)
    settings = {name: getattr(encoder, name) for name in ("decay", "kernel", "gap")}
    settings |= {"equal_length": equal_length, "top": top, "seed": seed}
    return Comparison(
        names=[corpus.name for corpus in compared],
        similarity=similarity,
        similarity_interval=ends,
        diversity=diversity,
        diversity_interval=diversity_ends,
        corpora={corpus.name: _summary(corpus) for corpus in compared},
        constructions=marking_constructions(compared, encoder, top, random),
        notes=notes,
        settings=settings | options.tree_keywords(),
    )


def _summary(corpus: Corpus) -> Summary:
    length, rows = float(corpus.lengths.mean()), np.unique(corpus.rows)
    return Summary(len(corpus), corpus.document_count, length, len(corpus.failed), rows)


def _warnings(
    given: Sequence[Corpus], compared: Sequence[Corpus], options: Options, large: int, error: float
) -> Iterator[str]:
    """Yields the notes that are warnings too: on failed parses, words, tags and precision."""
    if failing := [corpus for corpus in given if len(corpus.failed)]:
        failed, first = count(sum(len(x.failed) for x in failing), "tree"), failing[0]
        yield (
            f"Left out {failed} with no fragments, such as a failed parse: "
            f"see {name_row(first.given._forest, int(first.failed[0]))}, of {first.name!r}."
        )
    for corpus in given if options.drop_words else ():
        some = np.unique(corpus.rows[:_TREES_FOR_WORDS]).tolist()
        if seems_wordless(without_code(take(corpus.given._forest, some))):
            yield (
                f"The leaves of {corpus.name!r} look like tags, and were dropped as words. If its "
                "words are gone already, give --keep-words (leave out drop_words in Python)."
            )
            break
    if difference := _tag_difference(compared, options):
        yield f"The tag sets differ: {difference}"
    if large:
        largest = largest_corrected(compared)
        yield (
            f"Similarity and diversity rest on sparse vectors alone for {count(large, 'tree')} of "
            f"over {largest:,} nodes, on which the exact kernel is too slow. Those vectors miss "
            "large fragments, which matters at a high decay."
        )
    if error > _LARGE_ERROR:
        yield (
            f"Similarity and diversity may be up to {2 * error:.3f} from the exact kernel's means, "
            "since large fragments count much here. A lower decay helps."
        )


def _tag_difference(corpora: Sequence[Corpus], options: Options) -> str | None:
    """Describes how two corpora's tags differ, if they seem to come from different parsers.

    A genre may lack some tags of another. Under two schemes, each lacks some of the other's.
    """
    tags = {}
    for corpus in corpora:
        some = np.unique(corpus.rows)[:: 1 + len(corpus) // _TREES_FOR_TAGS].tolist()
        tags[corpus.name] = options.tags_in(take(corpus.given._forest, some))
    missing = {(a, b): _missing(tags[a], tags[b]) for a, b in itertools.permutations(tags, 2)}

    def share(a: str, b: str) -> float:
        return missing[a, b].total() / max(tags[a].total(), 1)

    def described(a: str, b: str) -> str:
        some = ", ".join(tag for tag, _ in missing[a, b].most_common(3))
        return f"{share(a, b):.0%} of the nodes of {a!r} have tags that {b!r} lacks ({some})"

    by_overlap = sorted(missing, key=lambda pair: -min(share(*pair), share(*pair[::-1])))
    for a, b in by_overlap:
        if min(share(a, b), share(b, a)) > _MOST_MISSING:
            return (
                f"{described(a, b)}, and {described(b, a)}. If the two come "
                "from different parsers or schemes, the figures show that and not their syntax."
            )
    stripped = [name for name in tags if all(x == without_function_tags(x) for x in tags[name])]
    for a, b in by_overlap:
        lacked = sum(n for tag, n in missing[a, b].items() if without_function_tags(tag) in tags[b])
        if b in stripped and lacked > _MOST_MISSING * tags[a].total():
            return (
                f"{described(a, b)}. "
                "--strip-function-tags (strip_function_tags=True) brings them closer."
            )
    return None


def _missing(own: Counter[str], other: Counter[str]) -> Counter[str]:
    """Counts the tags that `other` lacks, less those that a small corpus would lack by chance."""
    lacked = Counter({tag: number for tag, number in own.items() if tag not in other})
    if 2 * lacked.total() > own.total():  # chance hardly explains most of the nodes
        return lacked
    fewest = _EXPECTED * own.total() / max(other.total(), 1)
    return Counter({tag: number for tag, number in lacked.items() if number >= fewest})


def _length_note(corpora: Sequence[Corpus]) -> Iterator[str]:
    """Names the pair whose lengths differ most, rank by rank, as equal means can hide that."""
    logs = [np.quantile(np.log(corpus.lengths), _QUANTILES) for corpus in corpora]
    pairs = itertools.combinations(range(len(corpora)), 2)
    gap, a, b = max(((abs(logs[a] - logs[b]).mean(), a, b) for a, b in pairs), default=(0, 0, 0))
    if gap > np.log(SAME_LENGTH):
        yield (
            f"Sentence lengths differ enough to move these figures: by {np.expm1(gap):.0%} between "
            f"{_with_length(corpora[a])} and {_with_length(corpora[b])}. "
            "--equal-length (equal_length=True) holds them equal."
        )


def _with_length(corpus: Corpus) -> str:
    low, high = np.percentile(corpus.lengths, [25, 75], method="nearest")
    words = count(high, "word")
    return f"{corpus.name!r} (mostly {words if low == high else f'{low} to {words}'})"


def _document_notes(corpora: Sequence[Corpus], *, were_named: bool) -> Iterator[str]:
    """Points out a corpus of few documents, and those in which none were detected."""
    counts = {x.name: x.document_count for x in corpora if x.document_count}
    if counts and counts[name := min(counts, key=counts.__getitem__)] < _FEW_DOCUMENTS:
        has_none = counts[name] < FEWEST_FOR_AN_INTERVAL
        yield (
            f"{name!r} has only {counts[name]} documents, so "
            f"{'it gets no intervals' if has_none else 'its intervals are rough'}, and few of its "
            "constructions can pass the threshold. If those are only parts of one collection, "
            '--documents none (documents="none") resamples runs of sentences.'
        )
    if not were_named and (names := [x.name for x in corpora if x.documents is None]):
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        yield (
            f"No separate documents were found in {names[0]!r}{others}, so runs of neighbouring "
            "sentences stand in for them. If a corpus is a single text, the findings hold for that "
            "text alone. --documents (documents=) names a column of documents."
        )

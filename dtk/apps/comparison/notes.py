"""What a reader of a comparison should know about its input and its precision."""

from collections.abc import Sequence

from dtk.apps.comparison.corpus import Corpus
from dtk.apps.comparison.means import FEWEST_FOR_AN_INTERVAL
from dtk.base.errors import count
from dtk.io.options import Options
from dtk.trees.treebank import name_row, seems_wordless, take

_FEW_DOCUMENTS = 10
_LARGE_ERROR = 0.001
_TREES_LOOKED_AT = 1000


def failure_note(corpora: Sequence[Corpus]) -> str | None:
    first = next((corpus for corpus in corpora if len(corpus.failed)), None)
    if first is None:
        return None
    failed = count(sum(len(corpus.failed) for corpus in corpora), "tree")
    place = name_row(first.given._forest, int(first.failed[0]))
    return (
        f"Left out {failed} with no fragments, such as a failed parse: "
        f"see {place}, of {first.name!r}."
    )


def error_note(error: float) -> str | None:
    if error <= _LARGE_ERROR:
        return None
    return (
        f"Similarity and diversity may be up to {2 * error:.3f} from the exact kernel's means, "
        "since large fragments count much here. A lower decay helps."
    )


def kept_note(given: Sequence[Corpus], kept: Sequence[Corpus]) -> str:
    return (
        f"To hold length equal, each corpus gave {count(len(kept[0]), 'sentence')}, "
        f"drawn at random. The smallest has {min(map(len, given)):,}."
    )


def wordless_note(corpora: Sequence[Corpus], options: Options) -> str | None:
    for corpus in corpora if options.drop_words else ():
        if seems_wordless(take(corpus.given._forest, corpus.rows[:_TREES_LOOKED_AT].tolist())):
            return (
                f"The leaves of {corpus.name!r} look like tags, and were dropped as words. If its "
                "words are gone already, give --keep-words (leave out drop_words in Python)."
            )
    return None


def few_documents_note(corpora: Sequence[Corpus]) -> str | None:
    counts = {x.name: x.document_count for x in corpora if x.document_count}
    name = min(counts, key=counts.__getitem__, default=None)
    if name is None or counts[name] >= _FEW_DOCUMENTS:
        return None
    has_none = counts[name] < FEWEST_FOR_AN_INTERVAL
    return (
        f"{name!r} has only {counts[name]} documents, so "
        f"{'it gets no intervals' if has_none else 'its intervals are rough'}, and few of its "
        "constructions can pass the threshold. If those are only parts of one collection, "
        '--documents none (documents="none") resamples sentences.'
    )


def no_documents_note(corpora: Sequence[Corpus]) -> str | None:
    names = [corpus.name for corpus in corpora if corpus.documents is None]
    if not names:
        return None
    others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return (
        f"No separate documents were found in {names[0]!r}{others}, so sentences count as "
        "independent there. If they come from a few texts, the intervals are too narrow, and the "
        "constructions may be those texts' own. --documents (documents=) names a column for them."
    )

"""Corpora from different parsers differ in their labels, whatever their syntax."""

import itertools
from collections import Counter
from collections.abc import Sequence

from dtk.apps.comparison.corpus import Corpus
from dtk.io.options import Options, without_function_tags
from dtk.trees.treebank import take

_TREES = 20_000  # of each corpus
_EXPECTED = 10  # a tag is missed only where its rate in the other corpus would give this many
_MOST_MISSING = 0.05  # of a corpus's nodes


def tag_note(corpora: Sequence[Corpus], options: Options) -> str | None:
    """A genre may lack some tags of another. Under two schemes, each lacks some of the other's."""
    tags = {corpus.name: _tags_of(corpus, options) for corpus in corpora}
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
                f"The tag sets differ: {described(a, b)}, and {described(b, a)}. If the two come "
                "from different parsers or schemes, the figures show that and not their syntax."
            )
    stripped = {
        name for name, own in tags.items() if all(x == without_function_tags(x) for x in own)
    }
    for a, b in by_overlap:
        lacked = sum(n for tag, n in missing[a, b].items() if without_function_tags(tag) in tags[b])
        if b in stripped and lacked > _MOST_MISSING * tags[a].total():
            return (
                f"The tag sets differ: {described(a, b)}. "
                "--strip-function-tags (strip_function_tags=True) brings them closer."
            )
    return None


def _missing(own: Counter[str], other: Counter[str]) -> Counter[str]:
    """A small corpus lacks many tags by chance, but hardly those of most nodes."""
    lacked = Counter({tag: number for tag, number in own.items() if tag not in other})
    if 2 * lacked.total() > own.total():
        return lacked
    fewest = _EXPECTED * own.total() / max(other.total(), 1)
    return Counter({tag: number for tag, number in lacked.items() if number >= fewest})


def _tags_of(corpus: Corpus, options: Options) -> Counter[str]:
    some = take(corpus.given._forest, corpus.rows[:: 1 + len(corpus) // _TREES].tolist())
    return options.tags_in(some)

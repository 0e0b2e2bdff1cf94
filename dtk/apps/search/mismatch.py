"""A query that was parsed or read in another way than the corpus gets low scores, and no error."""

from dtk.base import core
from dtk.base.errors import notice
from dtk.io.options import Options
from dtk.trees.treebank import seems_wordless, strange_tags, take

_TREES_LOOKED_AT, _MOST_TAGS = 20_000, 1000
# A corpus of this many trees has all the usual tags, so even a few strange ones tell.
_MANY_TREES, _FEW_STRANGE, _MOSTLY_STRANGE = 500, 0.03, 0.5


def tags_of_corpus(forest: core.Forest, options: Options) -> list[str] | None:
    """None if they are too many to be a tag set."""
    some = take(forest, range(0, len(forest), 1 + len(forest) // _TREES_LOOKED_AT))
    _check_words(some, options, "corpus")
    tags = options.tags_in(some)
    return sorted(tags) if len(tags) <= _MOST_TAGS else None


def check_queries(
    forest: core.Forest, options: Options, tags: list[str] | None, trees: int
) -> None:
    """`forest` is as it was given. The corpus has those `tags`, and that many `trees`."""
    _check_words(forest, options, "query")
    if forest.centred_rows() and not options.centred:
        notice(
            "the query is centred on words, and the index was built without dependencies='words'"
        )
    most = _FEW_STRANGE if trees >= _MANY_TREES else _MOSTLY_STRANGE
    if tags and (some := strange_tags(options.tags_in(forest), tags, most)):
        notice(
            f"the query has tags that are rare or missing in the corpus, such as {some}; "
            "are the parser and the reading options the same?"
        )


def _check_words(forest: core.Forest, options: Options, side: str) -> None:
    if options.drop_words and seems_wordless(forest):
        notice(
            f"the leaves of the {side} look like tags, and the index drops them as words; "
            "give each tag a word, as in (NN x), or leave out --drop-words (drop_words in Python)"
        )

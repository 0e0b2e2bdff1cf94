"""A prior as SentEval's `batcher`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dtk.apps.priors._prior import Prior
from dtk.apps.priors._sentences import Sentences, as_sentences
from dtk.apps.priors.cache import Cache
from dtk.apps.priors.sentence import Sentence
from dtk.apps.priors.tree_source import TreeSource
from dtk.base.arrays import Floats
from dtk.base.errors import InputError
from dtk.base.pickling import public
from dtk.io.options import Options
from dtk.io.parsers import Parser
from dtk.io.reading import as_forest
from dtk.trees.treebank import Treebank

_WIDEST_MADE_DENSE = 2**16


@public("dtk.priors")
def batcher(
    prior: Prior,
    *,
    trees: Iterable[Any] = (),
    parser: str | None = None,
    parser_model: str | None = None,
    dependencies: str = "relations",
) -> Callable[[Any, Any], Floats]:
    """The function for `senteval.engine.SE(params, batcher)`. It needs no `prepare`.

    If the prior needs trees, each sentence gets the one of `trees` that has its words, or else a
    parse by `parser`: "spacy", "bllip" or "stanza", with `parser_model` as for `dtk parse`.
    `dependencies="words"` centres both on their words, as in `dtk.read`.

    SentEval takes only dense arrays. Sparse vectors are made dense, up to a `dim` of 65,536.
    """
    if not isinstance(prior, Prior):
        raise InputError(f"expected one of dtk.priors, not {type(prior).__name__}")
    if prior.is_sparse and prior.dim > _WIDEST_MADE_DENSE:
        raise InputError(
            f"SentEval takes only dense arrays, and dim {prior.dim:,} is too wide for those; "
            f"lower it to at most {_WIDEST_MADE_DENSE:,}, or use dtk senteval, which stays sparse"
        )
    if parser_model and not parser:
        raise InputError("parser_model needs a parser")
    options = Options(dependencies=dependencies)
    parsing = Parser.named(parser, parser_model) if parser else None
    given = as_forest(trees)[0]
    if parsing and options.centred:
        parsing = parsing.of_dependencies()
    elif parsing and given.centred_rows():
        raise InputError(
            "the trees are centred on words, and the parser's would not be; "
            "give dependencies='words'"
        )
    source = TreeSource(parsing, 1, Cache(None), options)
    source.add(Treebank(given))
    if prior.needs_trees and source.is_empty:
        raise InputError(f"{type(prior).__name__} needs trees; give trees= or parser=")

    def encode(params: Any, batch: Any) -> Floats:
        decoded = [_decoded(row, sentence) for row, sentence in enumerate(batch)]
        words = as_sentences(decoded, needs_trees=False)[0].words
        if not prior.needs_trees:
            return prior.encode(Sentences(words))
        sentences = {Sentence(" ".join(x)): "the batch" for x in words}
        rows = {sentence.text: row for row, sentence in enumerate(sentences)}
        vectors = prior.encode(Sentences([x.words for x in sentences], source.forest(sentences)))
        vectors = vectors[[rows[" ".join(x)] for x in words]]
        dense: Floats = vectors if isinstance(vectors, np.ndarray) else vectors.toarray()
        return dense

    return encode


def _decoded(row: int, sentence: Any) -> Any:
    """Some of SentEval's tasks give each word as UTF-8 bytes."""
    if type(sentence) not in (list, tuple, np.ndarray):  # an NLTK tree is a kind of list
        return sentence
    try:
        return [word.decode() if isinstance(word, bytes) else word for word in sentence]
    except UnicodeDecodeError as error:
        raise InputError(f"sentence {row}: the word {error.object!r} is not UTF-8") from None

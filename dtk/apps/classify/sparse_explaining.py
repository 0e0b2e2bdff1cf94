"""A sparse model's decision values, split into the shares of its features."""

import itertools
from collections.abc import Sequence

import numpy as np

from dtk.apps.classify.evidence import sums_by_class
from dtk.apps.classify.linear import Inputs, Linear
from dtk.apps.classify.ngrams import Ngrams, Words
from dtk.apps.classify.sparse_inputs import Vectorizer
from dtk.apps.classify.sparse_model import SparseModel
from dtk.apps.explain.fragments import Fragment
from dtk.apps.explain.heat import Heat, attach_text, heat_of_shares
from dtk.apps.explain.reports import Feature
from dtk.base import core
from dtk.base.arrays import Floats, Rows
from dtk.encoding.sparse import rules_of
from dtk.storage.model_folder import FEATURES_KEPT
from dtk.trees.treebank import words_of


def explain(model: SparseModel, forest: core.Forest, text: str | None, index: int | None) -> Heat:
    """For a forest of one row, and the class of that index or else the predicted one."""
    vectorizer, linear = model.vectorizer, model.linear
    texts = words_of(forest) if text is None else [text]
    row = linear.weighting.features(vectorizer.inputs(forest, texts))
    decisions = (row @ linear.weights + linear.bias)[0]
    index = int(decisions.argmax()) if index is None else index
    shares = row.data * linear.weights[row.indices, index]
    fragments, ngrams, states = (
        _by_column(row.indices, shares, *ends)
        for ends in itertools.pairwise(linear.weighting.bounds)
    )
    by_hash = {int(vectorizer.hashes[column]): share for column, share in fragments.items()}
    places = _ngram_places(vectorizer.ngrams, forest, ngrams)
    heat = heat_of_shares(vectorizer.encoder, forest, by_hash, places)
    attach_text(heat, text)
    heat.prediction = {
        "label": model.classes[index],
        "probability": float(model.probabilities(decisions)[index]),
        "logit": float(decisions[index]),
        "syntax": sum(fragments.values(), 0.0),
        "ngrams": sum(ngrams.values(), 0.0),
        "transformer": sum(states.values(), 0.0),
        "bias": float(linear.bias[index]),
    }
    return heat


def _by_column(columns: Rows, shares: Floats, start: int, stop: int) -> dict[int, float]:
    """The shares of one kind of feature, by that kind's own columns."""
    own = (start <= columns) & (columns < stop)
    return dict(zip((columns[own] - start).tolist(), shares[own].tolist(), strict=True))


def _ngram_places(ngrams: Ngrams, forest: core.Forest, shares: dict[int, float]) -> list[Fragment]:
    """The places of an n-gram have equal parts of its share."""
    places, columns = ngrams.find(Words.of_trees(forest))
    word_nodes, repeats = forest.words()[0].tolist(), np.bincount(columns)
    return [
        Fragment(
            f'"{ngrams.text_of(column)}"',
            shares[column] / int(repeats[column]),
            tuple(sorted(word_nodes[first : first + length])),
        )
        for column, first, length in zip(columns, places.firsts, places.lengths, strict=True)
        if column in shares
    ]


def top_features(
    linear: Linear,
    vectorizer: Vectorizer,
    inputs: Inputs,
    forest: core.Forest,
    targets: Rows,
    classes: Sequence[str],
) -> dict[str, list[Feature]]:
    """For each class, those that add most to its decision value in its own rows, beyond what they
    add in the others. A feature that every row has works only as a bias does.
    """
    features = linear.weighting.features(inputs)
    by_class, overall = sums_by_class(features, targets), features.sum(axis=0)
    rows_with = np.bincount(features.indices, minlength=features.shape[1])
    _, first_ngram, first_state, _ = linear.weighting.bounds
    row_with = np.zeros(first_ngram, np.int64)  # any one that has the fragment, to print it from
    row_with[inputs.fragments.indices] = inputs.fragments.tocoo().row
    rules, found = rules_of(vectorizer.encoder), {}
    for index, (name, size) in enumerate(zip(classes, np.bincount(targets), strict=True)):
        own = by_class[[index]].toarray()[0]
        excess = own / size - (overall - own) / (len(targets) - size)
        scores = excess * np.maximum(linear.weights[:, index], 0)
        scores[rows_with < 2] = 0  # one row's own word says nothing about its class
        fragments = _largest(scores[:first_ngram])
        ngrams = _largest(scores[first_ngram:first_state])
        texts = core.fragment_brackets(
            forest, rules, row_with[fragments], vectorizer.hashes[fragments]
        )
        texts += map(vectorizer.ngrams.text_of, ngrams)
        kinds = ["fragment"] * len(fragments) + ["n-gram"] * len(ngrams)
        columns = np.concatenate([fragments, first_ngram + ngrams])
        numbers = scores[columns].tolist(), rows_with[columns].tolist()
        found[name] = list(map(Feature, texts, kinds, *numbers))
    return found


def _largest(scores: Floats) -> Rows:
    positive = np.flatnonzero(scores > 0)
    return positive[np.argsort(-scores[positive], kind="stable")[:FEATURES_KEPT]]

"""Opens the pickles of releases 0.1.0 and 0.2.0, which hold private paths and attributes.

tests/cases/releases/ has a pickle for each rule here. The rules read an old object only by the
attributes that it had then, so any empty class can stand in for a private one that is gone.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

_State = dict[str, Any]

_MOVED_MODULES = {
    "dtk._convolution": "dtk.encoding.convolution",
    "dtk._encoder": "dtk.encoding.encoder",
    "dtk._settings": "dtk.base.settings",
    "dtk._tree": "dtk.trees.tree",
    "dtk._tree_kernel": "dtk.encoding.exact_kernel",
    "dtk._treebank": "dtk.trees.treebank",
}
# These releases put a row's trees under one root by default, and their objects go on doing so.
_JOINS = {"_combine": "join"}


def restore_paths() -> None:
    """Makes the old paths lead to today's classes. pickle imports `dtk` before it follows one."""
    for old, new in _MOVED_MODULES.items():
        sys.modules[old] = importlib.import_module(new)
    heat = importlib.import_module("dtk.explain.heat")
    vars(heat)["_SparseHeat"] = heat.Heat


def upgraded(kind: type, state: _State) -> _State:
    """Turns the old state of an instance of `kind` into today's."""
    for base in kind.__mro__:
        if base.__name__ in _RULES:
            state = _RULES[base.__name__](state)
    return state


def _filling(defaults: _State) -> Callable[[_State], _State]:
    return lambda state: defaults | state


def _treebank(old: _State) -> _State:
    return {
        "forest": old["_forest"].__getstate__(),
        "errors": old["_errors"],
        "examples": old.get("_examples"),
        "columns": old.get("carried", {}),
    }


def _heat(old: _State) -> _State:
    if "_shares" in old:
        shares = vars(old["_shares"]) | {"found": tuple(old["_shares"].found)}
    else:
        names = ("encoder", "weights", "direction", "size", "learned_labels", "words", "terms")
        shares = {name: old.get(f"_{name}") for name in names}
    return {
        "shares": shares | {"forest": old["_forest"].__getstate__()},
        "text": old.get("_text"),
        **{name: old[name] for name in ("rule", "scores", "prediction")},
    }


def _index(old: _State) -> _State:
    trees = old["_trees"]
    if hasattr(trees, "folder"):  # of an index that was loaded
        trees = tuple(vars(trees)[name] for name in ("folder", "_text", "_starts", "column_names"))
    return {
        "encoder": old["_encoder"],
        "reading": vars(old["_options"]),
        "tags": old["_tags"],
        "trees": trees,
        "postings": tuple(old["_postings"]),
    }


def _sparse_classifier(old: _State) -> _State:
    model = old["_model"]
    vectorizer, linear = model.vectorizer, model.linear
    return {
        "classes": model.classes,
        "encoder": vectorizer.encoder,
        "arrays": {
            "fragment_hashes": vectorizer.hashes,
            "ngram_keys": vectorizer.ngrams.keys,
            **vars(linear.weighting),
            "weights": linear.weights,
            "bias": linear.bias,
            "sharpness": model.sharpness,
        },
        "features": {
            "words": vectorizer.ngrams.words,
            "top": {name: [x._asdict() for x in some] for name, some in model.top_features.items()},
        },
        "input": model.training_input.fields,
        "transformer": _sentence_state(vectorizer.transformer),
    }


def _sentence_state(module: object) -> _State | None:
    """Gives an old transformer's state. Release 0.1.0 read each one at its first token."""
    return None if module is None else {"is_decoder": False} | vars(module)


def _kermit(old: _State) -> _State:
    modules = old["_modules"]
    if "_texts" in modules:
        modules = modules | {"_texts": _sentence_state(modules["_texts"])}
    return {name: x for name, x in old.items() if name != "encoder"} | {"_modules": modules}


_RULES: dict[str, Callable[[_State], _State]] = {
    "CNN": _filling({"padding": 0}),
    "Collator": _filling(_JOINS),
    "Encoder": _filling({"gap": 0.4, **_JOINS}),
    "FragmentVectorizer": _filling(_JOINS),
    "Heat": _heat,
    "Index": _index,
    "Kermit": _kermit,
    "Prior": _filling(_JOINS),
    "SelfAttention": _filling({"scale_words": False}),
    "SparseClassifier": _sparse_classifier,
    "SparseEncoder": _filling(_JOINS),
    "Treebank": _treebank,
    "TreeEncoder": _filling({"_lengths": None}),
    "TreeVectorizer": _filling({"gap": 0.4, **_JOINS}),
}

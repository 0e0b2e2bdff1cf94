"""Opens the pickles of releases 0.1.0 and 0.2.0, which hold private paths and attributes.

tests/cases/releases/ has a pickle for each rule here. The rules read an old object only by the
attributes that it had then, so any empty class can stand in for a private one that is gone.
"""

import functools
import importlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, cast

_State = dict[str, Any]

# The modules that are gone, by the package that held them.
_OLD_MODULES = {
    "dtk": "_convolution _encoder _settings _tree _tree_kernel _treebank "
    "classify comparison examples explain search store",
    "dtk.classify": "linear ngrams sparse_classifier sparse_inputs sparse_model",
    "dtk.comparison": "compare findings",
    "dtk.encoding": "listing",
    "dtk.examples": "training_input",
    "dtk.explain": "classes fragments heat shares",
    "dtk.nn": "_bags _collate _collator _convolution _kermit _layer _pooling _transformer",
    "dtk.priors": "_attention _batcher _boe _borep _cnn _concatenation _dtk _esn _idf _lstm "
    "_pooled _prior _sparse_dtk _tree_lstm",
    "dtk.search": "folder index postings",
    "dtk.store": "loading shards sparse_shards",
}
# The private names that still need today's code, by the module that has it.
_MOVED_NAMES = {
    "Feature": "dtk.apps.explain.reports",
    "IDF": "dtk.apps.priors.kernels",
    "Occurrences": "dtk.encoding.sparse",
    "Pooled": "dtk.apps.priors.pooled",
    "Postings": __name__,
    "SentenceState": "dtk.apps.classify.transformer",
    "Weights": "dtk.base.settings",
    "from_printed": "dtk.trees.tree",
}
# The private classes whose instances only the rules below read.
_STOOD_IN_FOR = "Linear Ngrams Shares SparseModel StoredTrees TrainingInput Vectorizer Weighting"
# These releases put a row's trees under one root by default, and their objects go on doing so.
_JOINS = {"_combine": "join"}


class Postings(NamedTuple):
    """Stands in for an index's old arrays, which are built again from its trees."""

    starts: object
    rows: object
    values: object


class OldPaths:
    """An import hook that makes the old modules, whose names lead to today's classes.

    pickle imports `dtk`, which installs the hook, before it follows such a path.
    """

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, module = name.rpartition(".")
        if module not in _OLD_MODULES.get(package, "").split():
            return None
        return ModuleSpec(name, cast(Any, self), is_package=name in _OLD_MODULES)

    def create_module(self, spec: ModuleSpec) -> None:
        """Lets Python make a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_named_in, module.__name__)


def _named_in(old_module: str, name: str) -> object:
    """Finds what `name` was in an old module."""
    if name in _STOOD_IN_FOR.split():
        return SimpleNamespace
    if name in _MOVED_NAMES:
        return getattr(importlib.import_module(_MOVED_NAMES[name]), name)
    name, package = name.replace("_SparseHeat", "Heat"), old_module.rpartition(".")[0]
    if name.startswith("_"):  # as when a tool inspects every module
        raise AttributeError(name)
    homes = [package] if package in ("dtk.nn", "dtk.priors") else ["dtk", "dtk.results"]
    for home in map(importlib.import_module, homes):
        if name in home.__all__:
            return getattr(home, name)
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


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
        "weighting": "kernel",
        "postings": None,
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
    "FragmentVectorizer": _filling(
        {"binary": False, "sublinear_tf": False, "_sublinear": False, **_JOINS}
    ),
    "Heat": _heat,
    "Index": _index,
    "Kermit": _kermit,
    "Prior": _filling(_JOINS),
    "SelfAttention": _filling({"scale_words": False}),
    "SparseClassifier": _sparse_classifier,
    "SparseEncoder": _filling({"binary": False, **_JOINS}),
    "Treebank": _treebank,
    "TreeEncoder": _filling({"_lengths": None}),
    "TreeVectorizer": _filling({"gap": 0.4, **_JOINS}),
}

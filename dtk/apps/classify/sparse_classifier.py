"""The sparse model: its n-grams, its decisions and their shares, and its files."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import softmax

from dtk.apps.classify.classifier import BaseClassifier, reading_fields
from dtk.apps.explain.fragments import Fragment
from dtk.apps.explain.heat import Heat, attach_text, heat_of_shares
from dtk.apps.explain.reports import Feature
from dtk.base import cached_property, core
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, Tally, count, import_extra, notice
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import check_choice, stored_reading
from dtk.encoding.reporting import report
from dtk.encoding.sparse import SparseEncoder
from dtk.io.reading import as_forest
from dtk.storage import manifest, model_folder
from dtk.storage.model_folder import SPARSE_FEATURES, SPARSE_WEIGHTS
from dtk.trees.forests import words_of
from dtk.trees.tree import composed, unescape
from dtk.trees.treebank import Treebank

if TYPE_CHECKING:
    from dtk.apps.classify.transformer import SentenceState

_TOKEN = re.compile(r"\w+|[^\w\s]")


class RowWords(NamedTuple):
    """The words of some rows, one row after another."""

    spellings: list[str]  # in lower case, so one may be there twice
    ids: Rows  # into `spellings`
    starts: Rows  # of each row, and the end of the last

    @classmethod
    def of_trees(cls, forest: core.Forest) -> "RowWords":
        labels, (nodes, starts) = forest.labels(), forest.words()
        used, ids = np.unique(forest.arrays()[0][nodes], return_inverse=True)
        return cls([unescape(labels[i]).lower() for i in used.tolist()], ids, starts)

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> "RowWords":
        numbers, ids, starts = dict[str, int](), list[int](), [0]
        for text in texts:
            ids += [numbers.setdefault(x, len(numbers)) for x in _TOKEN.findall(text.lower())]
            starts.append(len(ids))
        return cls(list(numbers), np.array(ids, np.int64), np.array(starts))


class Ngrams:
    """Gives a column to each of some words, and of some pairs of neighbouring words.

    With words numbered from 1, a word's key is its number, and a pair's key is
    (len(words) + 1) × the first + the second. The columns are in the order of their keys.
    """

    def __init__(self, words: Sequence[str], keys: Rows) -> None:
        self.words, self.keys = list(words), keys
        self._numbers = {word: number for number, word in enumerate(words, 1)}

    @classmethod
    def of(cls, words: RowWords, fewest_rows: int = 1) -> "Ngrams":
        """Takes the words that occur in so many rows, and their pairs."""
        every = sorted(set(words.spellings))
        singles = cls(every, np.arange(1, len(every) + 1))
        is_kept = singles.matrix(words).sum(axis=0) >= fewest_rows
        ngrams = cls(list(itertools.compress(every, is_kept)), np.zeros(0, np.int64))
        ngrams.keys = np.unique(ngrams._candidates(words)[0])
        return ngrams

    def find(self, words: RowWords) -> tuple[Rows, Rows, Rows]:
        """Finds each place of a known n-gram: its column, its first word and its length."""
        keys, firsts, lengths = self._candidates(words)
        columns = np.searchsorted(self.keys, keys)
        known = np.append(self.keys, 0)[columns] == keys
        return columns[known], firsts[known], lengths[known]

    def matrix(self, words: RowWords) -> csr_array:
        """Marks with a 1 where a row has an n-gram, however often."""
        columns, firsts, _ = self.find(words)
        rows = np.searchsorted(words.starts, firsts, side="right") - 1
        cells = rows.astype(np.int32), columns.astype(np.int32)
        shape = len(words.starts) - 1, len(self.keys)
        return csr_array((np.ones(len(rows), bool), cells), shape).astype(np.float32)

    def of_common_words(self, matrix: csr_array, fewest_rows: int) -> NDArray[np.bool_]:
        """Tells for each column whether all its words occur in so many of the matrix's rows."""
        is_common = np.append(True, matrix.sum(axis=0)[: len(self.words)] >= fewest_rows)
        firsts, seconds = np.divmod(self.keys, len(self.words) + 1)
        found: NDArray[np.bool_] = is_common[firsts] & is_common[seconds]
        return found

    def text_of(self, column: int) -> str:
        numbers = divmod(int(self.keys[column]), len(self.words) + 1)
        return " ".join(self.words[number - 1] for number in numbers if number)

    def _candidates(self, words: RowWords) -> tuple[Rows, Rows, Rows]:
        """Finds each n-gram of known words: its key, its first word and its length."""
        numbers = np.array([self._numbers.get(x, 0) for x in words.spellings], np.int64)[words.ids]
        singles = np.flatnonzero(numbers)
        follows = np.append(numbers > 0, False)  # whether it may be the second of a pair
        follows[words.starts] = False
        pairs = singles[follows[singles + 1]]
        pair_keys = (len(self.words) + 1) * numbers[pairs] + numbers[pairs + 1]
        lengths = np.repeat([1, 2], [len(singles), len(pairs)])
        return np.append(numbers[singles], pair_keys), np.append(singles, pairs), lengths


class LinearInputs(NamedTuple):
    """Three matrices with the same rows. A kind that the model does not use has no columns."""

    fragments: csr_array
    ngrams: csr_array
    states: Floats

    def take(self, rows: Rows) -> "LinearInputs":
        return LinearInputs(*(part[rows] for part in self))


class Linear(NamedTuple):
    """Weights the inputs, and sums them for each class. The fields are those of weights.npz."""

    fragment_factors: Floats
    ngram_factors: Floats
    lengths: Floats  # to which each row's fragments, and its n-grams, are then scaled
    state_mean: Floats
    state_gain: Floats
    weights: Floats  # a row for each feature, and a column for each class
    bias: Floats

    @property
    def bounds(self) -> list[int]:
        """The first column of each kind, and the end of the last."""
        parts = self.fragment_factors, self.ngram_factors, self.state_mean
        return [0, *np.cumsum(list(map(len, parts))).tolist()]

    def features(self, inputs: LinearInputs) -> csr_array:
        """Weights the inputs, and puts the three kinds side by side."""
        parts = [
            _scaled(inputs.fragments, self.fragment_factors, self.lengths[0]),
            _scaled(inputs.ngrams, self.ngram_factors, self.lengths[1]),
            csr_array((inputs.states - self.state_mean) * self.state_gain),
        ]
        features = hstack(parts, format="csr", dtype=np.float64)
        features.eliminate_zeros()
        return features

    def decide(self, inputs: LinearInputs) -> Floats:
        decisions: Floats = self.features(inputs) @ self.weights + self.bias
        return decisions


def _scaled(matrix: csr_array, factors: Floats, length: float) -> csr_array:
    values = np.multiply(matrix.data, factors[matrix.indices], dtype=np.float64)
    squares = csr_array((values**2, matrix.indices, matrix.indptr), matrix.shape)
    norms = np.sqrt(squares.sum(axis=1))
    values *= np.repeat(length / np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


@public("dtk")
class SparseClassifier(BaseClassifier):
    """A linear model over tree fragments and word n-grams. `load` gives one.

    Trees are given as to `Encoder.encode`, and should be read with `dtk.read(..., **reading)`.
    Only a model with a transformer reads the `texts`, which by default are the trees' words.
    For a single tree, a result lacks its first axis.
    """

    _encoder: SparseEncoder  # it normalises, so no row is out of range

    def __init__(self, model: State) -> None:
        if not isinstance(model, dict):
            raise TypeError("SparseClassifier.load opens what `dtk train` saved")
        self._classes, self._input = tuple(model["classes"]), model["input"]
        self._encoder, self._transformer = model["encoder"], model["transformer"]
        # As in weights.npz and features.json. Until it is trained, they name only the columns.
        self._arrays, self._features = model["arrays"], model["features"]

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "SparseClassifier":
        """Opens a model's folder. This needs no extra, unless the model has a transformer."""
        folder, description = model_folder.read_description(folder)
        if not manifest.is_of_sparse_method(description):
            raise InputError(f"{folder}: it is a dense model, which dtk.nn.Kermit.load opens")
        with reading_fields(folder):
            classes = description["classes"]
            parts = {
                "encoder": manifest.restore_any_encoder(description),
                "transformer": _load_transformer(folder, description["transformer"]),
            }
            model = SparseClassifier(description | parts | {"arrays": {}, "features": {}})
            model._check_input()
        model._arrays = _load_arrays(folder / SPARSE_WEIGHTS, len(classes), model._transformer)
        keys = model._arrays["ngram_keys"]
        model._features = _load_features(folder / SPARSE_FEATURES, classes, keys)
        if composed(words := " ".join(model._features["words"])) != words:
            notice(
                f"{folder}: it learned words with decomposed accents, which no tree has now; "
                "train it again"
            )
        return model

    @property
    def classes(self) -> tuple[str, ...]:  # type: ignore[override]
        """The classes' names, in the order of the results' columns."""
        return self._classes

    @property
    def reading(self) -> dict[str, Any]:  # type: ignore[override]
        """The keywords of `dtk.read` with which `dtk train` read its trees, such as `lowercase`."""
        return stored_reading(self._input.get("reading", {}))

    def predict(self, trees: object, texts: Sequence[str] | None = None) -> Any:
        """Gives the name of each tree's class."""
        names: NDArray[np.object_] = np.array(self.classes, object)
        return names[self.decision_function(trees, texts).argmax(axis=-1)]

    def predict_proba(self, trees: object, texts: Sequence[str] | None = None) -> Floats:
        """Gives probabilities of shape (n, classes), calibrated on held-out training rows."""
        return self._calibrated(self.decision_function(trees, texts))

    def decision_function(self, trees: object, texts: Sequence[str] | None = None) -> Floats:
        """Gives scores of shape (n, classes), even for two classes. The highest wins."""
        forest, single = as_forest(trees, self.reading["combine"])
        report(forest, [], "float64", self._encoder.kernel)
        decisions = self._linear.decide(self._inputs(forest, texts))
        return decisions[0] if single else decisions

    def explain(self, tree: object, text: str | None = None, *, label: str | None = None) -> Heat:
        """Makes the heat tree for the decision value of the class `label`, or the predicted one."""
        forest, single = as_forest(tree, self.reading["combine"])
        if not single:
            raise InputError("explain takes one tree")
        linear = self._linear
        row = linear.features(self._inputs(forest, None if text is None else [text]))
        decisions = (row @ linear.weights + linear.bias)[0]
        index = int(decisions.argmax())
        if label is not None:
            name = self._class_finder().spelling(str(label))
            index = self.classes.index(check_choice("label", name, self.classes))
        shares = row.data * linear.weights[row.indices, index]
        fragments, ngrams, states = (
            _by_column(row.indices, shares, *ends) for ends in itertools.pairwise(linear.bounds)
        )
        hashes = self._arrays["fragment_hashes"]
        by_hash = {int(hashes[column]): share for column, share in fragments.items()}
        heat = heat_of_shares(self._encoder, forest, by_hash, self._ngram_places(forest, ngrams))
        attach_text(heat, text)
        heat.prediction = {
            "label": self.classes[index],
            "probability": float(self._calibrated(decisions)[index]),
            "logit": float(decisions[index]),
            "syntax": sum(fragments.values(), 0.0),
            "ngrams": sum(ngrams.values(), 0.0),
            "transformer": sum(states.values(), 0.0),
            "bias": float(linear.bias[index]),
        }
        return heat

    def __repr__(self) -> str:
        fragments = count(len(self._arrays["fragment_hashes"]), "fragment")
        ngrams = count(len(self._ngrams.keys), "n-gram")
        return f"<SparseClassifier of {len(self.classes)} classes, {fragments} and {ngrams}>"

    def __getstate__(self) -> State:
        state = {
            "classes": self.classes,
            "encoder": self._encoder,
            "arrays": self._arrays,
            "features": self._features,
            "input": self._input,
            "transformer": self._transformer and self._transformer.__getstate__(),  # type: ignore[no-untyped-call]
        }
        return stamped(state)

    def __setstate__(self, state: State) -> None:
        state = opened(self, state)
        if state["transformer"] is not None:
            from dtk.apps.classify.transformer import SentenceState

            state["transformer"] = SentenceState.restored(state["transformer"])
        SparseClassifier.__init__(self, state)

    @cached_property
    def _columns(self) -> core.FittedColumns:
        hashes = self._arrays["fragment_hashes"]
        return core.FittedColumns(hashes, np.ones(len(hashes)))

    @cached_property
    def _ngrams(self) -> Ngrams:
        return Ngrams(self._features["words"], self._arrays["ngram_keys"])

    @cached_property
    def _linear(self) -> Linear:
        # SciPy would otherwise convert all the weights again for each batch.
        self._arrays["weights"] = np.asarray(self._arrays["weights"], np.float64)
        return Linear(*(self._arrays[name] for name in Linear._fields))

    def _inputs(self, forest: core.Forest, texts: Sequence[str] | None) -> LinearInputs:
        fragments, states = csr_array((len(forest), 0)), np.zeros((len(forest), 0))
        if len(self._arrays["fragment_hashes"]):
            fragments, _ = self._encoder._sparse_rows(forest, self._columns)
        if self._transformer:
            texts = words_of(forest) if texts is None else texts
            states = self._transformer.frozen_states(texts).numpy()
            if len(states) != len(forest):
                texts = count(len(states), "text")
                raise InputError(f"{count(len(forest), 'tree')} came with {texts}")
        return LinearInputs(fragments, self._ngrams.matrix(RowWords.of_trees(forest)), states)

    def _calibrated(self, decisions: Floats) -> Floats:
        probabilities: Floats = softmax(self._arrays["sharpness"] * decisions, axis=-1)
        return probabilities

    def _ngram_places(self, forest: core.Forest, shares: dict[int, float]) -> list[Fragment]:
        """Splits each n-gram's share equally among its places."""
        columns, firsts, lengths = self._ngrams.find(RowWords.of_trees(forest))
        word_nodes, repeats = forest.words()[0].tolist(), np.bincount(columns)
        return [
            Fragment(
                f'"{self._ngrams.text_of(column)}"',
                shares[column] / int(repeats[column]),
                tuple(sorted(word_nodes[first : first + length])),
            )
            for column, first, length in zip(columns, firsts, lengths, strict=True)
            if column in shares
        ]

    def _run_on(self, device: str, threads: int | None) -> None:
        self._encoder = replace(self._encoder, threads=threads)
        if self._transformer:
            self._transformer.to(device)
        elif device != "cpu":
            raise InputError("this sparse model runs on the CPU only; leave out --device")

    def _probabilities(self, trees: Treebank, tally: Tally) -> Floats:
        return self._calibrated(self._linear.decide(self._inputs(trees._forest, trees._texts)))

    def _heats(
        self, trees: Treebank, texts: Sequence[str | None], label: str | None, rule: str
    ) -> Iterator[Heat]:
        if rule != "default":
            raise InputError(f"--rule {rule} is for dense models; a sparse one's shares are exact")
        return (self.explain(*row, label=label) for row in zip(trees, texts, strict=True))

    def _top_features(self) -> dict[str, list[Feature]]:
        return {name: [Feature(**x) for x in some] for name, some in self._features["top"].items()}

    def _write_weights(self, folder: Path) -> dict[str, Any]:
        arrays = self._arrays | {"weights": self._arrays["weights"].astype(np.float32)}
        np.savez_compressed(folder / SPARSE_WEIGHTS, **arrays)
        features = json.dumps(self._features, ensure_ascii=False)
        (folder / SPARSE_FEATURES).write_bytes(features.encode(errors="backslashreplace"))
        return {}


def _by_column(columns: Rows, shares: Floats, start: int, stop: int) -> dict[int, float]:
    """Picks the shares of one kind of feature, by that kind's own columns."""
    own = (start <= columns) & (columns < stop)
    return dict(zip((columns[own] - start).tolist(), shares[own].tolist(), strict=True))


def _load_transformer(folder: Path, settings: Any) -> "SentenceState | None":
    if settings is None:
        return None
    order, max_tokens = settings["text_order"], settings["max_tokens"]
    import_extra("torch", "transformers")
    from dtk.apps.classify.transformer import SentenceState, check_loaded

    transformer = SentenceState(
        folder / model_folder.TRANSFORMER, None, 0, order, max_tokens
    ).eval()
    transformer.read_as_saved(settings, folder)
    check_loaded(transformer, folder)
    return transformer


def _load_arrays(file: Path, classes: int, transformer: "SentenceState | None") -> dict[str, Any]:
    try:
        with open(file, "rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream))
        fragments, ngrams = len(arrays["fragment_hashes"]), len(arrays["ngram_keys"])
        states = transformer.width if transformer else 0
        for name, expected in {
            "fragment_hashes": ("u", (fragments,)),
            "ngram_keys": ("i", (ngrams,)),
            "fragment_factors": ("f", (fragments,)),
            "ngram_factors": ("f", (ngrams,)),
            "lengths": ("f", (2,)),
            "state_mean": ("f", (states,)),
            "state_gain": ("f", (states,)),
            "weights": ("f", (fragments + ngrams + states, classes)),
            "bias": ("f", (classes,)),
            "sharpness": ("f", ()),
        }.items():
            if (arrays[name].dtype.kind, arrays[name].shape) != expected:
                raise ValueError(f"{name} has another type or shape")
    except MemoryError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each have errors of their own
        raise model_folder.damaged(file, error) from None
    for name, values in arrays.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise model_folder.not_finite(file, name)
    return arrays


def _load_features(file: Path, classes: list[str], keys: Any) -> dict[str, Any]:
    try:
        features = json.loads(file.read_bytes())
        words = features["words"]
        # Every word is an n-gram too, so the first keys count them.
        if np.searchsorted(keys, len(words) + 1, side="right") != len(words) or (
            len(keys) and not words
        ):
            raise ValueError(f"its words are not those of {SPARSE_WEIGHTS}")
        top = {name: [Feature(**x)._asdict() for x in features["top"][name]] for name in classes}
        for feature in itertools.chain(*top.values()):
            if not all(map(isinstance, feature.values(), (str, str, int | float, int))):
                raise TypeError(f"{feature} is not a feature")
        if list(map(str, words)) != sorted(set(words)):
            raise ValueError("its words are out of order")
        return {"words": words, "top": top}
    except (KeyError, TypeError, ValueError) as error:
        raise model_folder.damaged(file, error) from None

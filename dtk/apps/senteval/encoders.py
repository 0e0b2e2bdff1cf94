"""The encoders by name, as in `--encoders borep,cnn:window=4,dtk-words+borep`."""

import inspect
import math
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.settings import check_choice, check_flag, check_integer
from dtk.encoding.sparse import SparseEncoder
from dtk.words.vectors import WordVectors

if TYPE_CHECKING:
    from dtk.priors import Prior

CLASSES = {
    "boe": "BOE",
    "borep": "BOREP",
    "randlstm": "RandLSTM",
    "esn": "ESN",
    "cnn": "CNN",
    "attention": "SelfAttention",
    "treelstm": "TreeLSTM",
    "dtk": "DTK",
    "dtk-words": "DTK",
    "sparse": "SparseDTK",
}
_WITHOUT_WORD_VECTORS = ("dtk", "sparse")
_SET_BY_THE_SWEEP = ("word_vectors", "seed", "idf_from")


@dataclass(frozen=True)
class Part:
    """One encoder with all its arguments but the seed."""

    name: str
    options: dict[str, Any]
    dim: int
    word_vectors: WordVectors | None

    @property
    def needs_trees(self) -> bool:
        return _class_of(self.name).needs_trees

    @property
    def is_sparse(self) -> bool:
        return _class_of(self.name).is_sparse

    @property
    def uses_idf(self) -> bool:
        """The sweep applies it, and not the prior, because it depends on the training rows."""
        return bool(self.options.get("idf"))

    def make(self, seed: int) -> "Prior":
        drawn = {} if self.name == "boe" else {"dim": self.dim, "seed": seed}
        words = {"word_vectors": self.word_vectors} if self.word_vectors else {}
        options = {key: value for key, value in self.options.items() if key != "idf"}
        return _class_of(self.name)(**words, **options, **drawn)

    def check(self) -> None:
        """Raises what `make` would, without drawing weights of the full size."""
        if self.is_sparse:
            check_flag("idf", self.options["idf"])
            self.make(0)  # it has no weights
            return
        heads = check_integer("heads", self.options.get("heads", 1), 1, 1024)
        multiple = math.lcm(core.SPECTRAL_BLOCK, heads)
        try:
            replace(self, dim=min(self.dim, self.dim % multiple + 8 * multiple)).make(0)
        except InputError:
            self.make(0)  # for the message with the true dim

    def identity(self) -> list[object]:
        words = self.word_vectors.sha256 if self.word_vectors else None
        return [self.name, self.options, self.dim, words]


def parts_of(text: str, dim: int, pooling: str | None, vectors: WordVectors | None) -> list[Part]:
    """Parts that have no `dim` of their own share what the others leave of it.

    A sparse part stands outside that sum, as its width costs nothing.
    """
    named = [_parse(part, pooling) for part in re.split(r"\+(?=[a-zA-Z])", text)]
    for name, options in named:
        if vectors is None and name not in _WITHOUT_WORD_VECTORS:
            raise InputError(f"the encoder {name} needs --word-vectors")
        if vectors is not None and name == "boe":
            options["dim"] = vectors.matrix.shape[1]
        if name == "sparse":
            options.setdefault("dim", SparseEncoder.dim)
    dense = [options for name, options in named if name != "sparse"]
    fixed = [check_integer("dim", x["dim"], 1, 2**31) for x in dense if "dim" in x]
    if free := len(dense) - len(fixed):
        share, rest = divmod(dim - sum(fixed), free)
        if share < 1 or rest:
            raise InputError(
                f"{text}: its parts cannot share dim {dim}; give each, as in cnn:dim=99"
            )
        dim = share
    return [
        Part(
            name,
            options,
            options.pop("dim", dim),
            None if name in _WITHOUT_WORD_VECTORS else vectors,
        )
        for name, options in named
    ]


def _class_of(name: str) -> "type[Prior]":
    from dtk import priors

    kind: type[Prior] = getattr(priors, CLASSES[name])
    return kind


def _parse(text: str, pooling: str | None) -> tuple[str, dict[str, Any]]:
    name, *given = text.split(":")
    name = check_choice("an encoder", name.lower(), CLASSES)
    parameters = inspect.signature(_class_of(name)).parameters
    known = {key: x.default for key, x in parameters.items() if key not in _SET_BY_THE_SWEEP}
    if name == "sparse":
        known["idf"] = True
    options = {key: default for key, default in known.items() if key != "dim"}
    if pooling and "pooling" in known:
        options["pooling"] = pooling
    for key, _, value in (option.partition("=") for option in given):
        key = check_choice(f"an option of {name}", key.replace("-", "_"), known)
        options[key] = _value(value)
    return name, options


def _value(text: str) -> object:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "yes": True, "false": False, "no": False}.get(text.lower(), text)

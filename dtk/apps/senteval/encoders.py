"""The encoders by name, as in `--encoders borep,cnn:window=4,dtk-words+borep`."""

import inspect
import math
import pkgutil
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dtk.base import core
from dtk.base.errors import InputError
from dtk.base.settings import check_choice, check_flag, check_integer
from dtk.words.vectors import WordVectors

if TYPE_CHECKING:
    from dtk.apps.priors.prior import Prior

CLASSES = {  # by their places in dtk.apps.priors, so that `--help` needs no torch
    "boe": "pooled:BOE",
    "borep": "pooled:BOREP",
    "randlstm": "recurrent:RandLSTM",
    "esn": "recurrent:ESN",
    "cnn": "pooled:CNN",
    "attention": "pooled:SelfAttention",
    "treelstm": "recurrent:TreeLSTM",
    "dtk": "kernels:DTK",
    "dtk-words": "kernels:DTK",
    "sparse": "kernels:SparseDTK",
}
_WITHOUT_WORD_VECTORS = ("dtk", "sparse")
_SET_BY_THE_SWEEP = ("word_vectors", "seed", "idf_from")


@dataclass(frozen=True)
class EncoderPart:
    """One prior with all its arguments but the seed."""

    name: str
    kind: "type[Prior]"
    options: dict[str, Any]  # the sweep applies "idf" itself, as that depends on the training rows
    dim: int
    word_vectors: WordVectors | None

    def make(self, seed: int) -> "Prior":
        drawn = {} if self.name == "boe" else {"dim": self.dim, "seed": seed}
        words = {"word_vectors": self.word_vectors} if self.word_vectors else {}
        options = {key: value for key, value in self.options.items() if key != "idf"}
        return self.kind(**words, **options, **drawn)

    def check(self) -> None:
        """Raises what `make` would, without drawing weights of the full size."""
        if self.kind.is_sparse:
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
        """Lists what its vectors depend on, for the cache."""
        words = self.word_vectors.sha256 if self.word_vectors else None
        return [self.name, self.options, self.dim, words]


def parts_of(
    text: str, dim: int, pooling: str | None, vectors: WordVectors | None
) -> list[EncoderPart]:
    """Reads one encoder. Parts that have no `dim` of their own share what the others leave of it.

    A sparse part stands outside that sum, as its width costs nothing.
    """
    parts = [_part(part, pooling, vectors) for part in re.split(r"\+(?=[a-zA-Z])", text)]
    dense = [part.dim for part in parts if not part.kind.is_sparse]
    if free := dense.count(0):
        share, rest = divmod(dim - sum(dense), free)
        if share < 1 or rest:
            raise InputError(
                f"{text}: its parts cannot share dim {dim}; give each, as in cnn:dim=99"
            )
        parts = [x if x.dim or x.kind.is_sparse else replace(x, dim=share) for x in parts]
    return parts


def _part(text: str, pooling: str | None, vectors: WordVectors | None) -> EncoderPart:
    """Reads a name and its options. A dense part's `dim` is 0 if it has none of its own."""
    name, *given = text.split(":")
    name = check_choice("an encoder", name.lower(), CLASSES)
    kind = pkgutil.resolve_name(f"dtk.apps.priors.{CLASSES[name]}")
    parameters = inspect.signature(kind).parameters
    known = {key: x.default for key, x in parameters.items() if key not in _SET_BY_THE_SWEEP}
    if kind.is_sparse:
        known["idf"] = True
    options = {key: default for key, default in known.items() if key != "dim" or kind.is_sparse}
    if pooling and "pooling" in known:
        options["pooling"] = pooling
    for key, _, value in (option.partition("=") for option in given):
        key = check_choice(f"an option of {name}", key.replace("-", "_"), known)
        options[key] = _value(value)
    if name in _WITHOUT_WORD_VECTORS:
        vectors = None
    elif vectors is None:
        raise InputError(f"the encoder {name} needs --word-vectors")
    elif name == "boe":
        options["dim"] = vectors.matrix.shape[1]
    if "dim" in options and not kind.is_sparse:
        check_integer("dim", options["dim"], 1, 2**31)
    return EncoderPart(name, kind, options, options.pop("dim", 0), vectors)


def _value(text: str) -> object:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "yes": True, "false": False, "no": False}.get(text.lower(), text)

"""Trees to vectors."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dtk.base import core
from dtk.base.arrays import Floats
from dtk.base.errors import InputError
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import (
    DEFAULT_GAP,
    PARTIAL_TREE,
    check_choice,
    check_integer,
    check_shared_settings,
    kernel_weights,
    show_settings,
)
from dtk.encoding import devices, gpu
from dtk.encoding.backend import Backend
from dtk.encoding.combining import read_for
from dtk.encoding.reporting import report_findings
from dtk.io.options import Options
from dtk.words.vectors import WordVectors

METHODS = ("convolution", "spectral")
# Above this decay a tree's largest fragments can outweigh the rest, and their spectral vectors come
# out too short. Under these kernels that can happen at any usual decay.
_HIGHEST_SPECTRAL_DECAY = 0.5
_KERNELS_OF_CONVOLUTION = ("subset-tree", PARTIAL_TREE)
# It stands in for kerMIT's flawed seed. Seed 1 would repeat a space in a sweep over 0, 1, 2 …
_SEED_FOR_ZERO = 2**32


@public("dtk")
@dataclass(frozen=True)
class Encoder:
    """Encodes parse trees as dense vectors whose dot products estimate a tree kernel.

    >>> encoder = Encoder(dim=4000, decay=0.4)
    >>> encoder.encode(["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"]).shape
    (2, 4000)

    Its vectors depend only on its settings. It can be pickled, shared between threads and
    used after `fork`, and on one machine a tree's vector is always the same bit for bit. CUDA is
    the exception: it does not survive `fork`, and its convolutions round differently by batch.

    Args:
        dim: the length of a vector. The estimate's relative error is about 1/√dim.
        decay: above 0 and at most 1. The lower it is, the less large fragments count.
        kernel: "kermit", "kermit-2020", "paper", "subset-tree", "subtree" or "partial-tree".
        method: "spectral", which is far faster, or "convolution", which at seed 0 gives the kerMIT
            package's vectors. By default it is spectral where that is sound: at a decay up to 0.5,
            a `dim` that is a multiple of 16, and any kernel but "subset-tree" and "partial-tree".
        seed: each seed gives an independent space of vectors. If dtk picks convolution, 0 becomes
            2³², because kerMIT's space is flawed. The encoder's attributes show what was picked.
        normalize: scale each vector to unit length, which also rules out overflow.
        dtype: "float32" or "float64".
        device: "cpu", "cuda" or "cuda:N".
        threads: how many to use; by default, one for each core.
        word_vectors: pretrained vectors for the words, so that similar words give similar trees:
            a GloVe, word2vec or .npy file, a spaCy model, a mapping, or a pair (words, matrix).
        gap: for "partial-tree", above 0 and at most 1. The lower it is, the less a fragment counts
            for each child that it skips, and for each of its leaves.
    """

    dim: int = 4000
    decay: float = 0.4
    kernel: str = "kermit"
    method: str | None = None
    seed: int = 0
    normalize: bool = False
    dtype: DTypeLike = "float32"
    device: str = "cpu"
    threads: int | None = None
    word_vectors: Any = None
    _: KW_ONLY
    gap: float = DEFAULT_GAP
    _combine: InitVar[str] = Options.combine  # so that `dataclasses.replace` keeps a stored one

    _is_picked = False  # whether no method was named

    def __post_init__(self, _combine: str) -> None:
        if isinstance(self.method, str) and self.method == "sparse":
            raise InputError(
                "method must be convolution or spectral here; sparse vectors come from "
                "dtk.SparseEncoder, dtk.sklearn.FragmentVectorizer and dtk encode"
            )
        vars(self).update(
            dim=check_integer("dim", self.dim, 2, core.MAX_DIM),
            **check_shared_settings(self),
            _combine=_combine,
            device=devices.check_device(self.device),
        )
        if self.method is None:
            vars(self).update(_sound_space(self), _is_picked=True)
        vars(self).update(method=check_choice("method", self.method, METHODS))
        if self.method == "spectral" and (excess := self.dim % core.SPECTRAL_BLOCK):
            below = self.dim - excess
            nearest = " or ".join(str(dim) for dim in (below, below + core.SPECTRAL_BLOCK) if dim)
            raise InputError(
                f"dim must be a multiple of {core.SPECTRAL_BLOCK} for the spectral method, "
                f"not {self.dim}; the nearest is {nearest}"
            )
        if self.word_vectors is not None:
            vars(self).update(word_vectors=WordVectors.of(self.word_vectors))

    def encode(self, trees: object, *, out: Any = None) -> Floats:
        """Encodes trees as an array of shape (n, dim), or (dim,) for a single tree.

        A tree is a string in brackets, a `Tree`, an nltk or Stanza tree, or a spaCy document. Give
        one, a `Treebank`, or any iterable of them. A tree with no fragments, such as a failed
        parse, gives zeros and a warning. A vector that is a poor estimate, as that of a very wide
        or long tree can be, comes with a warning too.

        `out` is a C-contiguous array to fill and return. On a GPU it may be a CuPy array or a torch
        tensor, and the vectors then never leave the device.

        Raises:
            RangeError: if `dtype` cannot hold a vector.
        """
        forest, single = read_for(self, trees)
        shape = (self.dim,) if single else (len(forest), self.dim)
        if out is None:
            out = np.empty(shape, self.dtype)
        elif gpu.gpu_of(out) is not None:
            _check_gpu_out(out, shape, self)
        else:
            _check_out(out, shape, np.dtype(self.dtype))
        report_findings(forest, backend_of(self).encode(forest, out), str(self.dtype), self.kernel)
        vectors: Floats = out
        return vectors

    def __repr__(self) -> str:
        return show_settings(self)

    def __getstate__(self) -> State:
        return stamped({name: x for name, x in vars(self).copy().items() if name != "_backend"})

    def __setstate__(self, state: State) -> None:
        vars(self).update(opened(self, state))


def _sound_space(encoder: Encoder) -> dict[str, Any]:
    """The method and the seed for an encoder that names no method."""
    if (
        encoder.decay <= _HIGHEST_SPECTRAL_DECAY
        and encoder.kernel not in _KERNELS_OF_CONVOLUTION
        and encoder.dim % core.SPECTRAL_BLOCK == 0
    ):
        return {"method": "spectral", "seed": encoder.seed}
    return {"method": "convolution", "seed": encoder.seed or _SEED_FOR_ZERO}


def possible_spaces(encoder: Encoder) -> Iterator[Encoder]:
    """Yields the encoders that a stored state may have been made by.

    First comes this one. If it named no method, each method and seed that any release picks for
    such a call follows.
    """
    yield encoder
    if encoder._is_picked:
        seed = 0 if encoder.seed == _SEED_FOR_ZERO else encoder.seed
        spaces = [("convolution", seed), ("convolution", seed or _SEED_FOR_ZERO)]
        if encoder.dim % core.SPECTRAL_BLOCK == 0:
            spaces.append(("spectral", seed))
        for method, space_seed in spaces:
            other = replace(encoder, method=method, seed=space_seed)
            vars(other).update(_is_picked=True)
            yield other


def backend_of(encoder: Encoder) -> Backend:
    """What does the encoder's work. It is made at first use, and lives as long as the encoder."""
    kept = vars(encoder)
    if "_backend" not in kept:
        made = Backend(
            method=str(encoder.method),
            dim=encoder.dim,
            seed=encoder.seed,
            weights=kernel_weights(encoder.kernel, encoder.decay, encoder.gap),
            normalize=encoder.normalize,
            dtype=str(encoder.dtype),
            device=encoder.device,
            threads=encoder.threads,
            word_vectors=encoder.word_vectors,
        )
        kept.setdefault("_backend", made)  # another thread may have been faster
    backend: Backend = kept["_backend"]
    return backend


def _check_out(out: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise InputError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise InputError(f"out must be {dtype} of shape {shape}, not {out.dtype} of {out.shape}")
    if not (out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
        raise InputError("out must be C-contiguous, aligned and writeable")


def _check_gpu_out(out: Any, shape: tuple[int, ...], encoder: Encoder) -> None:
    if encoder.device == "cpu":
        raise InputError("out is on a GPU, but the encoder's device is cpu")
    found = f"{gpu.dtype_name(out)} of shape {tuple(out.shape)}"
    if found != (wanted := f"{encoder.dtype} of shape {shape}"):
        raise InputError(f"out must be {wanted}, not {found}")
    if not (out.is_contiguous() if hasattr(out, "is_contiguous") else out.flags.c_contiguous):
        raise InputError("out must be C-contiguous")
    if getattr(out, "requires_grad", False):
        raise InputError("out must not require gradients; dtk.nn.TreeEncoder has those")

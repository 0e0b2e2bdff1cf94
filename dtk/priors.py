"""Untrained sentence encoders: those of "Neural Language Priors", and dtk's own beside them.

The names in `__all__` are the public interface.
"""

from dtk.base.errors import import_extra as _import_extra

_import_extra("torch", "torch")

from dtk.apps.priors.kernels import DTK, SparseDTK  # noqa: E402
from dtk.apps.priors.pooled import BOE, BOREP, CNN, SelfAttention  # noqa: E402
from dtk.apps.priors.prior import Concatenation, Prior, batcher  # noqa: E402
from dtk.apps.priors.recurrent import ESN, RandLSTM, TreeLSTM  # noqa: E402

__all__ = [
    "BOE",
    "BOREP",
    "CNN",
    "DTK",
    "ESN",
    "Concatenation",
    "Prior",
    "RandLSTM",
    "SelfAttention",
    "SparseDTK",
    "TreeLSTM",
    "batcher",
]

__path__: list[str] = []  # lets old pickles import the submodules that they name

"""Untrained sentence encoders: those of "Neural Language Priors", and dtk's own beside them.

The names in `__all__` are the public interface.
"""

from dtk.base.errors import import_extra as _import_extra

_import_extra("torch", "torch")

from dtk.apps.priors._attention import SelfAttention  # noqa: E402
from dtk.apps.priors._batcher import batcher  # noqa: E402
from dtk.apps.priors._boe import BOE  # noqa: E402
from dtk.apps.priors._borep import BOREP  # noqa: E402
from dtk.apps.priors._cnn import CNN  # noqa: E402
from dtk.apps.priors._concatenation import Concatenation  # noqa: E402
from dtk.apps.priors._dtk import DTK  # noqa: E402
from dtk.apps.priors._esn import ESN  # noqa: E402
from dtk.apps.priors._lstm import RandLSTM  # noqa: E402
from dtk.apps.priors._prior import Prior  # noqa: E402
from dtk.apps.priors._sparse_dtk import SparseDTK  # noqa: E402
from dtk.apps.priors._tree_lstm import TreeLSTM  # noqa: E402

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

"""Parse trees as fixed vectors whose dot products estimate a tree kernel.

>>> import dtk
>>> dtk.Encoder(dim=4000).encode("(NP (DT the) (NN chef))").shape
(4000,)

The public interface is the names in `__all__`, here and in `dtk.nn`, `dtk.priors`, `dtk.sklearn`,
`dtk.results` and `dtk.compat`. All else is private; docs/development.md lists the layers.
"""

import sys as _sys
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _find_spec("dtk._core") is None:
    raise ImportError(
        f"dtk's native core is not built in {__path__[0]}. In the checkout, run `make setup` and "
        "use .venv/bin/python, or run `pip install .` and start Python in another folder."
    )

from dtk._version import __version__
from dtk.apps.explain.heat import Heat, heat
from dtk.apps.find.pattern import find
from dtk.base.errors import InputError, InputWarning, RangeError
from dtk.base.old_pickles import OldPaths as _OldPaths
from dtk.encoding.convolution import shuffled_convolution
from dtk.encoding.encoder import Encoder
from dtk.encoding.exact_kernel import tree_kernel
from dtk.encoding.sparse import SparseEncoder
from dtk.io.reading import read
from dtk.storage.loading import Stored, load
from dtk.trees.tree import Tree
from dtk.trees.treebank import Treebank

if _TYPE_CHECKING:
    from dtk.apps.classify.sparse_classifier import SparseClassifier
    from dtk.apps.comparison.compare import compare
    from dtk.apps.duplicates.join import duplicates
    from dtk.apps.search.index import Index

__all__ = [
    "Encoder",
    "Heat",
    "Index",
    "InputError",
    "InputWarning",
    "RangeError",
    "SparseClassifier",
    "SparseEncoder",
    "Stored",
    "Tree",
    "Treebank",
    "__version__",
    "compare",
    "duplicates",
    "find",
    "heat",
    "load",
    "read",
    "shuffled_convolution",
    "tree_kernel",
]

# Their modules load SciPy, so they are imported on use.
_MODULES_OF = {
    "Index": "dtk.apps.search.index",
    "SparseClassifier": "dtk.apps.classify.sparse_classifier",
    "compare": "dtk.apps.comparison.compare",
    "duplicates": "dtk.apps.duplicates.join",
}

_sys.meta_path.append(_OldPaths())


def __getattr__(name: str) -> object:
    """Imports `dtk.nn`, `dtk.Index` and the like on use, as `import dtk` loads none of them."""
    if name in ("compat", "nn", "priors", "results", "sklearn"):
        return _import_module(f"dtk.{name}")
    if name in _MODULES_OF:
        return getattr(_import_module(_MODULES_OF[name]), name)
    raise AttributeError(f"module 'dtk' has no attribute {name!r}")

"""The paths that released pickles name, for modules that have moved since.

A line here is never removed. tests/release/ has the pickles that need it.
"""

import importlib
import sys

_MOVED = {
    "dtk._convolution": "dtk.encoding.convolution",
    "dtk._encoder": "dtk.encoding.encoder",
    "dtk._settings": "dtk.base.settings",
    "dtk._tree": "dtk.trees.tree",
    "dtk._tree_kernel": "dtk.encoding.exact_kernel",
    "dtk._treebank": "dtk.trees.treebank",
}


def keep_old_paths() -> None:
    """pickle imports `dtk` first, and then finds the old path among the loaded modules."""
    for old, new in _MOVED.items():
        sys.modules[old] = importlib.import_module(new)

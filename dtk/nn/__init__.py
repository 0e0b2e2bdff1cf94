"""dtk for torch: a tree encoder that can learn, its binding as an op, and KERMIT's classifier.

The names in `__all__` are the public interface.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from dtk.base.errors import import_extra as _import_extra

_import_extra("torch", "torch")

from dtk.nn.batches import Bags, Collator, bags, collate, pool_words  # noqa: E402
from dtk.nn.convolution import shuffled_convolution  # noqa: E402
from dtk.nn.layer import TreeEncoder  # noqa: E402

if _TYPE_CHECKING:
    from dtk.apps.classify.kermit import Kermit

__all__ = [
    "Bags",
    "Collator",
    "Kermit",
    "TreeEncoder",
    "bags",
    "collate",
    "pool_words",
    "shuffled_convolution",
]


def __getattr__(name: str) -> object:
    """Imports `Kermit` on use. It is an application, which itself imports this package."""
    if name != "Kermit":
        raise AttributeError(f"module 'dtk.nn' has no attribute {name!r}")
    from dtk.apps.classify.kermit import Kermit

    return Kermit

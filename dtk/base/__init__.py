"""What every layer uses: the compiled core, errors, settings, and files that appear whole.

dtk/_core.pyi describes the core. To import-linter it is part of `dtk` itself, and so above every
layer, which is why the other modules take it from here.
"""

import functools
from typing import Any, TypeVar

from dtk import _core as core

__all__ = ["cached_property", "core"]

_Made = TypeVar("_Made")


class cached_property(functools.cached_property[_Made]):  # noqa: TID251
    """Computes an attribute at its first use, with no lock that a fork could inherit held.

    functools has such a lock before Python 3.12. Here, two threads may both compute the value, and
    then get the same one of the two.
    """

    def __get__(self, instance: object, owner: type[Any] | None = None) -> _Made:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        made: _Made = vars(instance).setdefault(self.func.__name__, self.func(instance))
        return made

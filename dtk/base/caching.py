"""Attributes that are computed at their first use."""

import functools
from typing import Any, TypeVar

_Made = TypeVar("_Made")


class cached_property(functools.cached_property[_Made]):  # noqa: TID251
    """Without the lock that functools has before Python 3.12, which a fork could inherit held.

    Two threads may both compute the value. They then get the same one of the two.
    """

    def __get__(self, instance: object, owner: type[Any] | None = None) -> _Made:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        made: _Made = vars(instance).setdefault(self.func.__name__, self.func(instance))
        return made

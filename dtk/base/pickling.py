"""How public objects are pickled: as a public name and plain state.

A state holds only built-in values, arrays, tensors and other public objects. So dtk's modules and
private classes can change without breaking what users have stored.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from dtk.base import old_pickles
from dtk.base.errors import InputError

State = dict[str, Any]

_Named = TypeVar("_Named")
_VERSION_KEY, _VERSION = "dtk_state_version", 1


def public(module: str) -> Callable[[_Named], _Named]:
    """Makes pickles name a class or a function by the public `module` that exports it."""

    def rename(value: _Named) -> _Named:
        value.__module__ = module
        return value

    return rename


def stamped(state: State) -> State:
    """Adds the version to a state. Return this from `__getstate__`."""
    return {**state, _VERSION_KEY: _VERSION}


def opened(instance: object, state: State) -> State:
    """Returns the state that `__setstate__` was given, in today's form and without its version."""
    state = dict(state)
    version = state.pop(_VERSION_KEY, None)
    if version is None:
        return old_pickles.upgraded(type(instance), state)
    if version > _VERSION:
        raise InputError(f"a newer dtk pickled this {type(instance).__name__}; upgrade dtk")
    return state

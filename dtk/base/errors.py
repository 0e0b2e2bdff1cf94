"""What dtk raises and warns about.

Each class gives `dtk` as its module, so that a traceback or a pickle shows the name to catch it by.
"""

import contextlib
import contextvars
import importlib
import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType


class InputError(ValueError):
    """A tree, a file or a setting cannot be used. The message names the place and the cause."""

    __module__ = "dtk"


class RangeError(InputError):
    """A result is too large or too small for its floating-point type."""

    __module__ = "dtk"


class InputWarning(UserWarning):
    """Part of the input was skipped, or its vector is all zeros or is unreliable."""

    __module__ = "dtk"


@contextlib.contextmanager
def errors_at(place: object) -> Iterator[None]:
    """Puts `place` before the message of an InputError, for checks that do not know it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


_held: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("held", default=None)


@contextlib.contextmanager
def held_notices() -> Iterator[list[str]]:
    """Lists this thread's notices in place of giving them, which `warnings` cannot do."""
    notices: list[str] = []
    token = _held.set(notices)
    try:
        yield notices
    finally:
        _held.reset(token)


def notice(message: str) -> None:
    """Warns, on behalf of the first caller outside dtk."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("dtk."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        # Never advise installing by name: dtk-trees is not on PyPI, and `dtk` is another project.
        raise ImportError(
            f"this needs {module.split('.')[0]}, from dtk's extra '{extra}': run "
            f"`pip install -e '.[{extra}]'` in dtk's checkout, or install from your wheel or git "
            "URL again with that extra"
        ) from error


class Tally:
    """Counts rows over many batches, for one notice of each kind, given at the context's end."""

    def __init__(self) -> None:
        self._numbers: Counter[str] = Counter()
        self._wordings: dict[str, Callable[[int, str], str]] = {}
        self._firsts: dict[str, str] = {}

    def add(self, kind: str, number: int, first: str, wording: Callable[[int, str], str]) -> None:
        """Counts some rows, of which `first` is named. `wording` takes the total and the first."""
        self._numbers[kind] += number
        self._firsts.setdefault(kind, first)
        self._wordings.setdefault(kind, wording)

    def tell(self) -> None:
        for kind, wording in self._wordings.items():
            notice(wording(self._numbers[kind], self._firsts[kind]))

    def __enter__(self) -> "Tally":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.tell()

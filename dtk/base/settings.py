"""The kernels' weights, and checks of the settings that several functions share."""

import contextlib
import math
import numbers
import os
from collections.abc import Collection
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from dtk.base import core
from dtk.base.errors import InputError

PARTIAL_TREE = "partial-tree"
KERNELS = ("kermit", "kermit-2020", "paper", "subset-tree", "subtree", PARTIAL_TREE)
DEFAULT_GAP = 0.4
LABELS_AS = ("numbers", "text")  # whether the labels 1 and 1.0 are one class, or two
POOLINGS = ("max", "mean", "min", "sum")
_SMALLEST_GAP = 1e-50  # so that a few gaps and any decay multiply within a double
_MOST_DIGITS = 640  # `int` may refuse a longer text


class Weights(NamedTuple):
    """The numbers that pick a kernel. csrc/plan/kernels.hpp shows where each is used."""

    node: float
    stop: float
    word: float
    lone: float
    scale: float
    gap: float = 0  # for each child that a fragment skips; at 0 it keeps all of them or none


def settings_without_kernel(method: core.Method, dim: int, seed: int) -> core.Settings:
    """Makes the core's settings for work that encodes no tree, such as drawing labels."""
    unused = Weights(node=1, stop=1, word=1, lone=1, scale=1)
    return core.Settings(
        method=method, dim=dim, seed=seed, weights=unused, normalize=False, cache_bytes=0
    )


def kernel_weights(kernel: str, decay: float, gap: float) -> Weights:
    """Checks a kernel's settings, and gives its weights."""
    q, gap = math.sqrt(check_decay(decay)), check_gap(gap, kernel)
    return {
        "kermit": Weights(node=q, stop=q, word=1, lone=0, scale=1),
        "kermit-2020": Weights(node=q, stop=q, word=q, lone=0, scale=1 / q),
        "paper": Weights(node=q, stop=q, word=q, lone=q, scale=1),
        "subset-tree": Weights(node=q, stop=1, word=1, lone=0, scale=1),
        "subtree": Weights(node=q, stop=0, word=1, lone=0, scale=1),
        PARTIAL_TREE: Weights(node=q, stop=gap, word=gap, lone=0, scale=1, gap=gap),
    }[check_choice("kernel", kernel, KERNELS)]


def decay_powers(kernel: str) -> Weights:
    """Finds the power of the decay that each of the kernel's weights grows as."""
    at_one, at_quarter = (kernel_weights(kernel, decay, DEFAULT_GAP) for decay in (1, 0.25))
    ratios = (a / b if b else 1 for a, b in zip(at_one, at_quarter, strict=True))
    return Weights(*(math.log2(ratio) / 2 for ratio in ratios))


def check_shared_settings(encoder: Any) -> dict[str, Any]:
    """Checks the settings that both encoders have, and gives them in their plain types."""
    return {
        "decay": check_decay(encoder.decay),
        "kernel": check_choice("kernel", encoder.kernel, KERNELS),
        "gap": check_gap(encoder.gap, encoder.kernel),
        "seed": check_seed(encoder.seed),
        "normalize": check_flag("normalize", encoder.normalize),
        "dtype": check_dtype(encoder.dtype),
        "threads": None if encoder.threads is None else thread_count(encoder.threads),
    }


def show_settings(encoder: Any) -> str:
    """Prints an encoder as a dataclass, less the gap of a kernel that has none."""
    names = [x.name for x in fields(encoder) if x.name != "gap" or encoder.kernel == PARTIAL_TREE]
    settings = ", ".join(f"{name}={getattr(encoder, name)!r}" for name in names)
    return f"{type(encoder).__qualname__}({settings})"


def stored_reading(keywords: dict[str, Any]) -> dict[str, Any]:
    """Completes stored keywords of `dtk.read`. Up to 0.2.0, `drop_words` took keywords too."""
    return {"drop_keywords": True} | keywords if keywords.get("drop_words") else dict(keywords)


def check_dtype(dtype: Any) -> str:
    try:
        name = None if dtype is None or not np.dtype(dtype).isnative else np.dtype(dtype).name
    except (TypeError, ValueError):
        name = None
    if name not in ("float32", "float64"):
        raise InputError(f"dtype must be float32 or float64, not {dtype!r}")
    return str(name)


def check_decay(decay: object) -> float:
    return check_factor("decay", decay)


def check_gap(gap: object, kernel: object) -> float:
    checked = check_factor("gap", gap)
    if checked < _SMALLEST_GAP:
        raise InputError(f"gap must be at least {_SMALLEST_GAP}, not {gap!r}")
    if check_choice("kernel", kernel, KERNELS) != PARTIAL_TREE and checked != DEFAULT_GAP:
        raise InputError(f"gap is for the kernel {PARTIAL_TREE}, and {kernel} has no gaps")
    return checked


def check_factor(name: str, value: object) -> float:
    if not isinstance(value, bool) and isinstance(value, numbers.Real):
        with contextlib.suppress(OverflowError):  # an integer too large for a float
            if 0 < float(value) <= 1:
                return float(value)
    raise InputError(f"{name} must be a number above 0 and at most 1, not {value!r}")


def check_integer(name: str, value: object, lowest: int, highest: int) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if whole and lowest <= (number := int(value)) <= highest:  # type: ignore[call-overload]
        return int(number)
    raise InputError(f"{name} must be an integer from {lowest} to {highest:,}, not {value!r}")


def number_in(text: object) -> int | None:
    """Parses a count or a position that is in digits alone. Any other text gives None."""
    digits = str(text)
    return int(digits) if digits.isdecimal() and len(digits) <= _MOST_DIGITS else None


def parse_integer(name: str, text: str, lowest: int, highest: int) -> int:
    number = number_in(text)
    return check_integer(name, text if number is None else number, lowest, highest)


def check_seed(seed: object) -> int:
    return check_integer("seed", seed, 0, 2**64 - 1)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return str(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def megabytes(variable: str, default: int) -> int:
    """Reads a budget in megabytes from the environment, and gives it in bytes."""
    return parse_integer(variable, os.environ.get(variable) or str(default), 0, 2**20) << 20


def thread_count(threads: object) -> int:
    """Checks `threads`, or for None counts the cores that this process may use."""
    if threads is not None:
        return check_integer("threads", threads, 1, 4096)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

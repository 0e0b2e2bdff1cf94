"""The names of devices, and whether dtk's CUDA module can compute on them."""

import functools
import importlib
import importlib.util
import re
import sys
from typing import Any

from dtk.base.errors import InputError


def cuda_module() -> Any:
    return importlib.import_module("dtk._cuda")


@functools.cache
def problem() -> str | None:
    """Why no GPU can be used, if none can."""
    if "dtk._cuda" not in sys.modules and importlib.util.find_spec("dtk._cuda") is None:
        return "dtk was built without CUDA; install nvcc and cuFFT, then install dtk again"
    try:
        cuda_module().device_count()
    except ImportError as error:
        return f"dtk's CUDA module does not load: {error}"
    except OSError as error:
        return str(error)
    return None


def describe() -> list[str]:
    """A line for each GPU, or one for why there is none."""
    if cause := problem():
        return [f"no cuda: {cause}"]
    cuda = cuda_module()
    return [
        f"cuda:{i} ({cuda.device_name(i)}; {cuda.versions()})" for i in range(cuda.device_count())
    ]


def check_device_name(device: object) -> str:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,8}))?", str(device)):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    return str(device)


def check_device(device: object) -> str:
    name = check_device_name(device)
    if name != "cpu" and (cause := problem()):
        raise InputError(f"device {name!r} is not available: {cause}")
    if (index := index_of(name)) is not None and index >= (count := cuda_module().device_count()):
        raise InputError(f"device {name!r} is not available: the last is cuda:{count - 1}")
    return name


def index_of(device: str) -> int | None:
    return int(device[5:]) if ":" in device else None

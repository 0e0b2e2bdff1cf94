"""The names of devices, and whether dtk's CUDA module can compute on them."""

import functools
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

from dtk.base.errors import InputError
from dtk.base.native import core

_CUFFT_WHEELS = {"libcufft.so.11": "nvidia-cufft-cu12", "libcufft.so.12": "'nvidia-cufft==12.*'"}
_HOW_TO_BUILD = (
    "With a driver for CUDA 13, run `DTK_CUDA=WHEELS pip install '.[cuda13]'` in dtk's folder; "
    "for an older driver, see docs/install.md"
)


def cuda_module() -> Any:
    return importlib.import_module("dtk._cuda")


@functools.cache
def problem() -> str | None:
    """Why no GPU can be used, if none can."""
    if "dtk._cuda" not in sys.modules and importlib.util.find_spec("dtk._cuda") is None:
        return f"dtk was built without CUDA, as {_why_skipped()}. {_HOW_TO_BUILD}"
    try:
        cuda_module().device_count()
    except ImportError as error:
        wheel = _CUFFT_WHEELS.get(str(error).partition(":")[0])
        advice = f"; run `pip install {wheel}`" if wheel else ""
        return f"dtk's CUDA module does not load: {error}{advice}"
    except OSError as error:
        return str(error)
    return None


def _why_skipped() -> str:
    """The build leaves this file where the module would be."""
    record = Path(core.__file__).with_name("cuda_skipped.txt")
    return record.read_text("utf-8", "replace") if record.exists() else "its module is missing"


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

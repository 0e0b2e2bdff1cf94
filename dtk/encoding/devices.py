"""The names of devices, and whether dtk's CUDA module can compute on them."""

import functools
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

from dtk.base import core
from dtk.base.errors import InputError

_CUFFT_WHEELS = {"libcufft.so.11": "nvidia-cufft-cu12", "libcufft.so.12": "'nvidia-cufft==12.*'"}
_OLDEST_IN_CUDA_13 = 75
_HOW_TO_BUILD = (
    "With a driver for CUDA 13, run `DTK_CUDA=WHEELS pip install '.[cuda13]'` in dtk's folder; "
    "for an older driver, see docs/install.md"
)


def cuda_module() -> Any:
    return importlib.import_module("dtk._cuda")


@functools.cache
def problem() -> str | None:
    """Why no GPU can be used, if none can."""
    if cause := _module_problem():
        return cause
    causes = _card_problems()
    return causes[0] if all(causes) else None


def problem_with(index: int | None) -> str | None:
    """Why the GPU with this index cannot be used, if it cannot. With None, any GPU will do."""
    if (cause := problem()) or index is None:
        return cause
    causes = _card_problems()
    return causes[index] if index < len(causes) else f"the last is cuda:{len(causes) - 1}"


@functools.cache
def _card_problems() -> list[str | None]:
    return [_card_problem(index) for index in range(cuda_module().device_count())]


def _card_problem(index: int) -> str | None:
    cuda = cuda_module()
    own, oldest = cuda.architecture(index), cuda.oldest_architecture()
    if own >= oldest:
        return None
    toolkit = " and CUDA 12" if own < _OLDEST_IN_CUDA_13 else ""
    return (
        f"cuda:{index} has compute capability {own / 10}, and dtk was built for {oldest / 10} and "
        f"later; build it with CUDAARCHS={own}{toolkit}"
    )


def _module_problem() -> str | None:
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
        f"not usable: {cause}"
        if (cause := problem_with(i))
        else f"cuda:{i} ({cuda.device_name(i)}; {cuda.versions()})"
        for i in range(cuda.device_count())
    ]


def check_device_name(device: object) -> str:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,8}))?", str(device)):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    return str(device)


def check_device(device: object) -> str:
    name = check_device_name(device)
    if name != "cpu" and (cause := problem_with(index_of(name))):
        raise InputError(f"device {name!r} is not available: {cause}")
    return name


def index_of(device: str) -> int | None:
    return int(device[5:]) if ":" in device else None

"""Where a tensor's work is done, in what precision, and how it gets there."""

import functools
import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dtk.encoding import devices, gpu
from dtk.encoding.encoder import Encoder


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def working_device(device: torch.device) -> torch.device:
    cause = devices.problem_with(device.index) if device.type == "cuda" else None
    if device.type in ("cpu", "cuda") and not cause:
        return device
    _warn_once(device.type, f": {cause}" if cause else "")
    return torch.device("cpu")


def encoder_for(device: str, encoder: Encoder) -> Encoder:
    """The encoder that feeds a model on torch's `device`: there if dtk can, or else on the CPU."""
    return replace(encoder, device=str(working_device(torch.device(device))))


def native(tensor: Tensor) -> Any:
    """What the core takes: the tensor's own memory, if that is contiguous."""
    tensor = tensor.detach().resolve_neg().contiguous()
    return tensor.numpy() if gpu.gpu_of(tensor) is None else tensor


@functools.cache
def _warn_once(kind: str, cause: str) -> None:
    warnings.warn(
        f"dtk cannot compute on {kind}, so it computes on the CPU and copies the results{cause}",
        stacklevel=2,
    )

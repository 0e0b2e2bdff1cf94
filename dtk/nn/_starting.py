"""Parameters that start at given values, even if their module is made on the meta device.

Hugging Face's `from_pretrained` makes a model there. It gives `torch.empty_like` memory to each
parameter that the checkpoint lacks, and fills only those of layers that it knows. `Module.to_empty`
does the same. So a parameter on that device answers `empty_like` with its starting values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn


def start_at(module: nn.Module, name: str, values: Tensor) -> None:
    parameter = module.get_parameter(name)
    if parameter.is_meta:
        # register_parameter would not do, since loaders replace it with one that makes a copy.
        module._parameters[name] = _Unallocated.of(parameter, values)
    else:
        with torch.no_grad():
            parameter.copy_(values)


class _Unallocated(nn.Parameter):
    start: Tensor

    @classmethod
    def of(cls, parameter: Tensor, start: Tensor) -> "_Unallocated":
        made = cls(parameter.data, parameter.requires_grad)
        made.start = start
        return made

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Unallocated":
        return self.of(self, self.start)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = nn.Parameter.__torch_function__(function, types, args, kwargs or {})
        if function is Tensor.detach:  # as in a state_dict, which some loaders go by
            return cls.of(result, args[0].start)
        if function is torch.empty_like and args:
            with torch.no_grad():
                result.copy_(args[0].start)
        return result

"""What differs between Hugging Face's architectures, where their configs do not say it outright."""

from typing import Any

from torch import nn

from dtk.base.errors import InputError, import_extra


def is_causal(config: Any) -> bool:
    """Whether each token sees only those before it."""
    if getattr(config, "is_decoder", False) or getattr(config, "causal", False):
        return True
    if not hasattr(config, "architectures") or config.model_type in ("bert-generation", "xlnet"):
        return False  # it is not Hugging Face's, or it generates text but reads both ways
    kinds = import_extra("transformers.models.auto.modeling_auto", "transformers")
    return (
        config.model_type in kinds.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and config.model_type not in kinds.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    )


def unusable_positions(model: nn.Module) -> int:
    """RoBERTa and its kin count positions from after their padding's."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else int(padding) + 1


def layers_of(model: Any) -> list[tuple[nn.Module, ...]]:
    """From the lowest, each as its parts. XLM has a list for each part, and most have only one."""
    depth, lists = model.config.num_hidden_layers, dict[str, nn.ModuleList]()
    for name, module in model.named_modules():
        is_inside_a_layer = name.startswith(tuple(f"{found}." for found in lists))
        if isinstance(module, nn.ModuleList) and len(module) == depth and not is_inside_a_layer:
            lists[name] = module
    if not lists:
        raise InputError(f"{model.config.model_type} has no separate layers to train")
    return list(zip(*lists.values(), strict=True))

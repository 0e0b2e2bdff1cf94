"""The settings of a dense model's training: dtk's defaults, and the KERMIT paper's."""

from dataclasses import dataclass
from typing import Any

PRESETS = ("default", "paper")
DENSE_DIM = 8192


@dataclass(frozen=True)
class Recipe:
    epochs: int = 40
    patience: int = 8
    validation: float = 0.1
    batch_size: int = 32
    learning_rate: float = 0.01  # of the head
    mlp_learning_rate: float = 1e-3
    transformer_learning_rate: float = 3e-5
    weight_decay: float = 0.01
    standardise: bool = True


def preset(name: str, mlp: str, trained_layers: int) -> tuple[dict[str, Any], Recipe]:
    """Gives the encoder's settings where they are not its defaults, and the recipe."""
    if name == "paper":
        is_universal = mlp == "none" and not trained_layers
        epochs, batch_size = (50, 125) if is_universal else (5, 32)
        recipe = Recipe(epochs, epochs, 0, batch_size, 3e-5, 3e-5, 3e-5, standardise=False)
        return {"dim": 4000, "kernel": "kermit-2020", "method": "convolution"}, recipe
    changes: dict[str, Any] = {
        "none": {},
        "funnel": {"learning_rate": 1e-3},
        "diamond": {"learning_rate": 1e-3, "mlp_learning_rate": 1e-4},
    }[mlp]
    if trained_layers:
        changes |= {"epochs": 5, "patience": 2}
    return {"dim": DENSE_DIM, "normalize": True}, Recipe(**changes)

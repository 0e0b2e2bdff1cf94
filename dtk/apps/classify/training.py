"""The training loop."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from dtk.apps.classify.features import Features
from dtk.apps.classify.kermit import Kermit, stages_of
from dtk.apps.classify.recipe import Recipe
from dtk.apps.classify.states import text_states
from dtk.base.errors import InputError
from dtk.base.terminal import progress_bar

_TEXTS_TO_STANDARDISE = 256


@dataclass
class Run:
    seed: int
    best_epoch: int = 0
    validation_accuracy: float | None = None  # in percent, as all accuracies
    test_accuracy: float | None = None
    epochs: list[dict[str, float]] = field(default_factory=list)


def accuracy(logits: Tensor, targets: Tensor) -> float:
    return 100 * (logits.argmax(1) == targets).double().mean().item()


def snapshot(model: Kermit) -> dict[str, Tensor]:
    """Copies of all that training changes."""
    learned = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    return {name: x.detach().clone() for name, x in [*learned, *model.named_buffers(recurse=False)]}


def restore(model: Kermit, saved: dict[str, Tensor]) -> None:
    model.load_state_dict(saved, strict=False)


def fit(
    model: Kermit,
    features: Features,
    targets: Tensor,
    train: Tensor,
    validation: Tensor,
    recipe: Recipe,
    seed: int,
) -> Run:
    """Starts the MLP and the head anew. With validation rows, it ends on the best epoch."""
    device = model.head.weight.device
    with torch.random.fork_rng([] if device.type == "cpu" else [device]):
        torch.manual_seed(seed)
        optimizer = _start(model, features, train, recipe)
        run, best, best_merit = Run(seed), None, (-math.inf, 0.0)
        for epoch in progress_bar(range(1, recipe.epochs + 1), "epochs"):
            record = {
                "epoch": epoch,
                "loss": _epoch(model, optimizer, features, targets, train, recipe),
            }
            run.epochs.append(record)
            if len(validation):
                logits, wanted = features.all_logits(model, validation), targets[validation]
                loss = nn.functional.cross_entropy(logits, wanted).item()
                merit = accuracy(logits, wanted), -loss
                record |= {"validation_accuracy": merit[0], "validation_loss": loss}
                if merit > best_merit:
                    best, best_merit = snapshot(model), merit
                    run.best_epoch, run.validation_accuracy = epoch, merit[0]
            else:
                run.best_epoch = epoch
            if epoch - run.best_epoch >= recipe.patience:
                break
    if best is not None:
        restore(model, best)
    model.eval()
    return run


def _start(
    model: Kermit, features: Features, train: Tensor, recipe: Recipe
) -> torch.optim.Optimizer:
    stages = stages_of(model)
    for layer in [*model.mlp, model.head]:
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()
    if recipe.standardise and not len(model.mlp):
        nn.init.zeros_(model.head.weight)  # random weights would be noise in every heat tree
    if recipe.standardise and stages.texts is not None:
        if features.states is not None:
            states = features.states[train]
        else:
            some = train[torch.randperm(len(train))[:_TEXTS_TO_STANDARDISE]]
            states = text_states(stages.texts, [features.texts[row] for row in some.tolist()])
        stages.standardise(states)
    groups: list[dict[str, Any]] = [
        {"params": model.head.parameters(), "lr": recipe.learning_rate},
        {"params": model.mlp.parameters(), "lr": recipe.mlp_learning_rate},
    ]
    if stages.texts is not None:
        learned = [p for p in stages.texts.parameters() if p.requires_grad]
        groups.append({"params": learned, "lr": recipe.transformer_learning_rate})
    return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)


def _epoch(
    model: Kermit,
    optimizer: torch.optim.Optimizer,
    features: Features,
    targets: Tensor,
    train: Tensor,
    recipe: Recipe,
) -> float:
    model.train()
    total = 0.0
    for rows in progress_bar(train[torch.randperm(len(train))].split(recipe.batch_size), "batches"):
        logits = features.logits(model, rows)
        loss = nn.functional.cross_entropy(logits, targets[rows].to(logits.device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(rows)
        if not math.isfinite(total):
            raise InputError("the loss is not finite; lower --learning-rate, or use --normalize")
    return total / len(train)

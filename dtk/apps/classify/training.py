"""Trains the dense model. What does not learn is computed once: vectors and frozen states."""

import contextlib
import functools
import math
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from dtk.apps.classify.dataset import Dataset, TrainingResult
from dtk.apps.classify.kermit import Kermit, vector_batches
from dtk.apps.classify.recipe import Recipe
from dtk.apps.classify.svm import folds_of
from dtk.apps.classify.transformer import SentenceState, batches_by_length, layers_of
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, Tally, notice
from dtk.base.terminal import progress_bar
from dtk.encoding.encoder import Encoder
from dtk.trees.treebank import Treebank

_TEXTS_TO_STANDARDISE = 256
_PROBES = ("The chef cooks a hot soup for all of us.", "Go.")
_IN_MEMORY_BYTES = 2 << 30


def train(dataset: Dataset, model: Kermit, recipe: Recipe, seeds: Sequence[int]) -> TrainingResult:
    """Makes a run for each seed, and leaves in the model the one that is best on validation."""
    rows, validation = _split(dataset, recipe.validation, seeds[0])
    model._input, texts = dataset.input, dataset.trees._texts or []
    trainer = KermitTrainer(model, recipe, torch.from_numpy(dataset.targets), texts)
    with Tally() as tally:
        model._tally_rows(dataset.trees, tally)
        if model.encoder:
            trainer.vectors = tree_vectors(model.encoder, dataset.trees, tally)
    if model._texts and model._texts.trained_layers:
        trainer.frozen_layers = FrozenLayers.of(model._texts, texts)
    elif model._texts:
        trainer.states = model._texts.frozen_states(texts)
    first, runs = trainer.snapshot(), list[dict[str, Any]]()
    for seed in seeds:
        model.load_state_dict(first, strict=False)
        runs.append(run := trainer.fit(rows, validation, seed))
        run["test_accuracy"] = trainer.score(dataset.test)[0] if len(dataset.test) else None
        if run is max(runs, key=lambda run: run["validation_accuracy"] or 0):
            kept_seed, kept = seed, trainer.snapshot()
    model.load_state_dict(kept, strict=False)
    splits = {"validation": validation, "test": dataset.test}
    metrics = {
        "examples": {"train": len(rows)} | {name: len(held) for name, held in splits.items()},
        "recipe": asdict(recipe),
        **{f"{name}_accuracy": _spread(runs, f"{name}_accuracy") for name in splits},
        "kept_seed": kept_seed,
        "runs": runs,
    }
    held_out = {
        name: (x, trainer.predict(x).argmax(1).numpy()) for name, x in splits.items() if len(x)
    }
    folds = folds_of(dataset.targets[rows], dataset.groups[rows], seeds[0])
    return TrainingResult(model, metrics, rows, folds, held_out)


def _spread(runs: list[dict[str, Any]], name: str) -> dict[str, Any] | None:
    values = [run[name] for run in runs if run[name] is not None]
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "deviation": deviation} if values else None


def _split(dataset: Dataset, share: float, seed: int) -> tuple[Rows, Rows]:
    """Holds out the validation rows, and warns if they are none or lack a class."""
    targets = dataset.targets[dataset.train]
    rows, validation = hold_out(targets, dataset.groups, share, seed)
    absent = np.setdiff1d(targets, targets[validation]).tolist()
    if share and not len(validation):
        units = "groups" if dataset.has_groups else "examples"
        notice(f"there are too few {units} to hold any out, so it trains for all its epochs")
    elif share and dataset.has_groups and absent:
        notice(
            f"the validation groups lack {len(absent):,} of the classes, such as "
            f"{dataset.classes.names[absent[0]]!r}; raise --validation"
        )
    return rows, validation


def hold_out(targets: Rows, groups: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
    """Splits the rows into those to train on and to validate on, and never parts a group.

    A group counts towards its most common class. Each class gives its share, and keeps a group.
    One whose groups are far above its share gives its smallest.
    scikit-learn's splits refuse a class of one row, and take no share of both classes and groups.
    """
    sizes, generator = np.bincount(groups), np.random.default_rng(seed)
    class_of = np.full(len(sizes), -1)
    pairs = Counter(zip(groups.tolist(), targets.tolist(), strict=True))
    for (group, target), _ in reversed(pairs.most_common()):
        class_of[group] = target
    held, spare = np.zeros(len(sizes), bool), list[int]()
    owed = 0.0  # so that many small classes still give their share together
    for target in np.unique(class_of[class_of >= 0]):
        some = generator.permutation(np.flatnonzero(class_of == target))
        owed += share * sizes[some].sum()
        # Only the groups before some group are taken, so the last always stays.
        rows_before = np.cumsum(sizes[some]) - sizes[some]
        taken = np.abs(rows_before - round(owed)).argmin()
        held[some[:taken]] = True
        owed -= rows_before[taken]
        if not taken and len(some) > 1 and share * sizes[some].sum() >= 1 and sizes.max() > 1:
            held[some[sizes[some].argmin()]] = True
            owed = 0.0
        spare += some[:-1].tolist()
    if share and spare and not held.any() and sizes.max() > 1:  # all classes are small
        held[min(spare, key=lambda group: sizes[group])] = True
    return np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])


@dataclass
class KermitTrainer:
    """Fits a model to some of the rows whose targets and inputs it holds."""

    model: Kermit
    recipe: Recipe
    targets: Tensor
    texts: Sequence[str]
    vectors: Tensor | None = None
    states: Tensor | None = None  # of a transformer that is wholly frozen
    frozen_layers: "FrozenLayers | None" = None  # of one that learns, if their states could be kept

    def fit(self, train: Rows, validation: Rows, seed: int) -> dict[str, Any]:
        """Starts the MLP and the head anew, and returns the run's record for metrics.json.

        With validation rows, the model ends as it was in the best epoch.
        """
        device, rows = self.model.head.weight.device, torch.from_numpy(train)
        run: dict[str, Any] = {"seed": seed, "best_epoch": 0, "validation_accuracy": None}
        epochs, best, best_merit = [], {}, (-math.inf, 0.0)
        with torch.random.fork_rng([] if device.type == "cpu" else [device]):
            torch.manual_seed(seed)
            optimizer = self._start(rows)
            for epoch in progress_bar(range(1, self.recipe.epochs + 1), "epochs"):
                epochs.append({"epoch": epoch, "loss": self._epoch(optimizer, rows)})
                if len(validation):
                    accuracy, loss = self.score(validation)
                    epochs[-1] |= {"validation_accuracy": accuracy, "validation_loss": loss}
                    if (accuracy, -loss) > best_merit:
                        best, best_merit = self.snapshot(), (accuracy, -loss)
                        run |= {"best_epoch": epoch, "validation_accuracy": accuracy}
                else:
                    run["best_epoch"] = epoch
                if epoch - run["best_epoch"] >= self.recipe.patience:
                    break
        self.model.eval().load_state_dict(best, strict=False)
        return run | {"epochs": epochs}

    @torch.no_grad()
    def predict(self, rows: Rows) -> Tensor:
        """Gives the rows' logits on the CPU, in evaluation mode."""
        size = 16 if self.model._texts and self.states is None else 1024
        self.model.eval()
        return torch.cat([self._logits(part).cpu() for part in torch.from_numpy(rows).split(size)])

    def score(self, rows: Rows) -> tuple[float, float]:
        """Gives the rows' accuracy in percent, and their loss."""
        logits, targets = self.predict(rows), self.targets[rows]
        loss = nn.functional.cross_entropy(logits, targets, ignore_index=-1).item()
        return 100 * (logits.argmax(1) == targets).double().mean().item(), loss

    def snapshot(self) -> dict[str, Tensor]:
        """Copies all that training changes. `load_state_dict(strict=False)` puts it back."""
        learned = [(name, p) for name, p in self.model.named_parameters() if p.requires_grad]
        buffers = self.model.named_buffers(recurse=False)
        return {name: x.detach().clone() for name, x in [*learned, *buffers]}

    def _logits(self, rows: Tensor) -> Tensor:
        vectors, states = (None if x is None else x[rows] for x in (self.vectors, self.states))
        if self.frozen_layers:
            states = self.frozen_layers.sentence_states(rows.tolist())
        elif states is None and self.model._texts:
            states = self.model._texts([self.texts[row] for row in rows.tolist()])
        return self.model._logits(vectors, states)

    def _start(self, train: Tensor) -> torch.optim.Optimizer:
        model, recipe = self.model, self.recipe
        for layer in [*model.mlp, model.head]:
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
        if recipe.standardise and not len(model.mlp):
            nn.init.zeros_(model.head.weight)  # random weights would be noise in every heat tree
        if recipe.standardise and model._texts:
            if self.states is not None:
                states = self.states[train]
            else:
                some = train[torch.randperm(len(train))[:_TEXTS_TO_STANDARDISE]]
                states = model._texts.frozen_states([self.texts[row] for row in some.tolist()])
            # The states become centred, and as large as a unit vector of the trees.
            spread = states.std(0, correction=0) * math.sqrt(states.shape[1])
            model._state_mean.copy_(states.mean(0))
            model._state_gain.copy_(torch.where(spread > 1e-6, 1 / spread, 0))
        groups: list[dict[str, Any]] = [
            {"params": model.head.parameters(), "lr": recipe.learning_rate},
            {"params": model.mlp.parameters(), "lr": recipe.mlp_learning_rate},
        ]
        if model._texts:
            learned = [p for p in model._texts.parameters() if p.requires_grad]
            groups.append({"params": learned, "lr": recipe.transformer_learning_rate})
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def _epoch(self, optimizer: torch.optim.Optimizer, train: Tensor) -> float:
        self.model.train()
        total, batches = 0.0, train[torch.randperm(len(train))].split(self.recipe.batch_size)
        for rows in progress_bar(batches, "batches"):
            logits = self._logits(rows)
            loss = nn.functional.cross_entropy(logits, self.targets[rows].to(logits.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
            if not math.isfinite(total):
                raise InputError(
                    "the loss is not finite; lower --learning-rate, or use --normalize"
                )
        return total / len(train)


class _Reached(Exception):
    """Ends a forward pass at the last frozen layer. Its argument is that layer's result."""


class FrozenLayers:
    """Keeps each token's state after a transformer's frozen layers, so that they run only once.

    Hugging Face's models cannot start at a layer. So the whole model runs, with its own masks and
    positions, while each frozen layer only hands on its input, and the last hands on what was kept.
    """

    _kept: Floats  # a row for each token, text after text
    _spans: Rows  # of each text's rows

    def __init__(self, transformer: SentenceState, texts: Sequence[str]) -> None:
        self._transformer, self._texts = transformer, texts
        frozen = layers_of(transformer.model)[: -transformer.trained_layers]
        self._parts = [part for layer in frozen for part in layer]  # in the order in which they run
        # How many outputs each part has beside its states, or None if it gives a bare tensor.
        self._extra_outputs: dict[nn.Module, int | None] = {}

    @classmethod
    def of(cls, transformer: SentenceState, texts: Sequence[str]) -> "FrozenLayers | None":
        """Runs the frozen layers on the texts. It gives None if all layers must run each step."""
        layers = cls(transformer, texts)
        if not (layers._parts and layers._passes_trial()):
            return None
        counts = np.minimum(transformer.lengths(texts), transformer.max_tokens)
        shape = int(counts.sum()), transformer.width
        free = shutil.disk_usage(tempfile.gettempdir()).free
        if (size := 4 * math.prod(shape)) > max(_IN_MEMORY_BYTES, free // 2):
            notice(
                f"the frozen layers run again in each epoch, as their states need {size:,} bytes; "
                "set TMPDIR to a folder with twice that much room"
            )
            return None
        batches = ([texts[row] for row in rows] for rows in batches_by_length(counts))
        parts = (layers._run(batch).numpy() for batch in batches)
        layers._kept = _gathered(parts, shape, "the frozen layers' states", "--max-tokens")
        order = np.argsort(-counts, kind="stable")  # that of the batches
        ends = np.cumsum(counts[order])[np.argsort(order)]
        layers._spans = np.stack([ends - counts, ends], axis=1)
        return layers

    def sentence_states(self, rows: list[int]) -> Tensor:
        """Runs the layers that learn on some of the texts."""
        kept = np.concatenate([self._kept[start:end] for start, end in self._spans[rows]])
        return self._go_on([self._texts[row] for row in rows], torch.from_numpy(kept))

    @torch.no_grad()
    def _run(self, texts: Sequence[str]) -> Tensor:
        """Gives states of shape (tokens, width) on the CPU, text after text with no padding."""

        def stop(_: nn.Module, __: Any, result: Any) -> None:
            raise _Reached(result if isinstance(result, Tensor) else result[0])

        inputs = self._transformer.inputs(texts)
        try:
            with self._parts[-1].register_forward_hook(stop):
                self._transformer.state_of(inputs)
        except _Reached as reached:
            return self._by_text(reached.args[0])[inputs["attention_mask"].bool()].float().cpu()
        raise RuntimeError("the last frozen layer did not run")

    def _go_on(self, texts: Sequence[str], states: Tensor) -> Tensor:
        """Gives the texts' sentence states, from what `_run` gave for them."""
        inputs, model = self._transformer.inputs(texts), self._transformer.model
        mask = inputs["attention_mask"].bool()
        padded = torch.zeros(*mask.shape, states.shape[1], dtype=model.dtype, device=model.device)
        padded[mask] = states.to(padded)
        with self._skipped(self._by_text(padded)):
            return self._transformer.state_of(inputs)

    def _by_text(self, states: Tensor) -> Tensor:
        """Converts between (texts, tokens, width) and the layers' own order, either way."""
        is_by_token = self._transformer.model.config.model_type == "xlnet"
        return states.transpose(0, 1) if is_by_token else states

    @contextlib.contextmanager
    def _skipped(self, kept: Tensor) -> Iterator[None]:
        def hand_on(part: nn.Module, hidden_states: Tensor, *_: Any, **__: Any) -> Any:
            states = kept if part is self._parts[-1] else hidden_states
            more = self._extra_outputs[part]
            return states if more is None else (states, *[None] * more)

        with contextlib.ExitStack() as stack:
            for part in self._parts:
                stack.enter_context(patch.object(part, "forward", functools.partial(hand_on, part)))
            yield

    @torch.no_grad()
    def _passes_trial(self) -> bool:
        """Whether skipping the layers changes nothing. Some pass on more than their states."""

        def note(part: nn.Module, _: Any, result: Any) -> None:
            self._extra_outputs[part] = None if isinstance(result, Tensor) else len(result) - 1

        self._transformer.eval()
        with contextlib.ExitStack() as stack:
            for part in self._parts:
                stack.enter_context(part.register_forward_hook(note))
            expected = self._transformer(_PROBES)
        try:
            found = self._go_on(_PROBES, torch.cat([self._run([text]) for text in _PROBES]))
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
            return False
        return bool((found - expected).norm() <= 1e-3 * expected.norm())


def tree_vectors(encoder: Encoder, trees: Treebank, tally: Tally) -> Tensor:
    parts, shape = vector_batches(encoder, trees, tally), (len(trees), encoder.dim)
    return torch.from_numpy(_gathered(parts, shape, "the trees' vectors", "--dim"))


def _gathered(parts: Iterable[Floats], shape: tuple[int, int], name: str, flag: str) -> Floats:
    """Joins rows of float32, in a temporary file if they are too large for memory.

    An error calls them `name`, and advises lowering `flag`.
    """
    if 4 * math.prod(shape) <= _IN_MEMORY_BYTES:
        whole, first = np.empty(shape, np.float32), 0
        for part in parts:
            whole[first : first + len(part)] = part
            first += len(part)
        return whole
    # They are written before they are mapped, since on a full disk a map gives a bus error.
    with tempfile.TemporaryFile(buffering=0) as file:
        for part in parts:
            unwritten = part.data.cast("B")
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
            except OSError as error:
                raise OSError(
                    f"{name} need {4 * math.prod(shape):,} bytes in "
                    f"{tempfile.gettempdir()} ({error.strerror}); set TMPDIR, or lower {flag}"
                ) from None
        return np.memmap(file, np.float32, "r+", shape=shape)

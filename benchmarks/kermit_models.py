"""Trains the models of the KERMIT paper's experiments on one task, and keeps their answers."""

import argparse
import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dtk
from benchmarks.kermit_tasks import Cache, Task
from dtk.apps.classify import svm
from dtk.apps.classify.kermit import Kermit
from dtk.apps.classify.recipe import Recipe, preset
from dtk.apps.classify.training import FrozenLayers, KermitTrainer, hold_out, tree_vectors
from dtk.apps.classify.transformer import SentenceState
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import Tally
from dtk.trees.forests import take, word_lists


@dataclass(frozen=True)
class Dense:
    """KERMIT's classifier."""

    encodes: str | None  # "trees", or as a control their "words" alone
    text_order: str | None  # of the transformer, if it has one
    mlp: str = "none"
    layers: int = 0


@dataclass(frozen=True)
class Sparse:
    """The SVM of `dtk train`'s sparse model."""

    fragments: bool = False
    ngrams: bool = False
    transformer: bool = False


@dataclass
class Study:
    task: Task
    flags: argparse.Namespace
    cache: Cache

    def right_answers(
        self, shape: Dense | Sparse, rows: int | None = None, **changes: Any
    ) -> Tensor:
        """For each seed and test example, whether a model that saw so many rows got it right."""
        rows, flags = min(rows or self.task.train_rows, self.task.train_rows), self.flags
        if isinstance(shape, Sparse):
            recipe, train = Recipe(), functools.partial(self._sparse_answers, shape, rows)
        else:
            recipe = replace(preset(flags.preset, shape.mlp, shape.layers)[1], **changes)
            train = functools.partial(self._dense_answers, shape, rows, recipe)
        names = ("preset", "transformer", "max_tokens", "bfloat16", "seeds")
        key = [self.task.digest, shape, rows, recipe, [vars(flags)[name] for name in names]]
        return self.cache.get(key, train) == self.task.targets[self.task.test]

    def split(self, rows: int, share: float, seed: int) -> tuple[Rows, Rows]:
        """Each seed draws its own rows, and holds a share of them out. All models get the same."""
        drawn = np.random.default_rng(seed).permutation(self.task.train_rows)[:rows]
        train, held = hold_out(self.task.targets.numpy()[drawn], np.arange(rows), share, seed)
        return drawn[train], drawn[held]

    @functools.cached_property
    def transformer(self) -> SentenceState:
        return _frozen(self.flags.transformer, self.flags.max_tokens, self.flags.device)

    def states(self, order: str = "original") -> Tensor:
        self.transformer.order = order
        return self.cache.states(self.transformer, self.task.trees._texts, self.flags.bfloat16)

    def _dense_answers(self, shape: Dense, rows: int, recipe: Recipe) -> Tensor:
        trainer = self._trainer(shape, recipe)
        start, answers = trainer.snapshot(), []
        for seed in range(self.flags.seeds):
            trainer.model.load_state_dict(start, strict=False)
            trainer.fit(*self.split(rows, recipe.validation, seed), seed)
            answers.append(trainer.predict(self.task.test.numpy()).argmax(1))
        return torch.stack(answers)

    def _trainer(self, shape: Dense, recipe: Recipe) -> KermitTrainer:
        flags, texts = self.flags, self.task.trees._texts
        settings = preset(flags.preset, shape.mlp, shape.layers)[0] | {"method": "convolution"}
        encoder = dtk.Encoder(**settings)
        reading = shape.text_order and {
            "transformer": flags.transformer,
            "text_order": shape.text_order,
            "max_tokens": flags.max_tokens,
            "trained_layers": shape.layers,
        }
        model = Kermit(shape.encodes and encoder, self.task.classes, mlp=shape.mlp, **reading or {})
        vectors = shape.encodes and self._vectors(encoder, shape.encodes)
        trainer = KermitTrainer(model.to(flags.device), recipe, self.task.targets, texts, vectors)
        if shape.layers:
            trainer.frozen_layers = FrozenLayers.of(model._texts, texts)
        elif shape.text_order:
            trainer.states = self.states(shape.text_order)
        return trainer

    def _vectors(self, encoder: dtk.Encoder, encodes: str) -> Tensor:
        def make() -> Tensor:
            trees = self.task.trees
            if encodes == "words":  # each under a node of its own, so that no two are related
                bags = [
                    [f"(X {word})" for word in words] or "()" for words in word_lists(trees._forest)
                ]
                trees = dtk.read(bags, combine="sum")
            with Tally() as tally:
                return tree_vectors(encoder, trees, tally)

        return self.cache.get([self.task.digest, encoder, encodes], make)

    def _sparse_answers(self, shape: Sparse, rows: int) -> Tensor:
        fits = self._sparse_fits(shape, rows)
        return torch.from_numpy(np.stack([decisions.argmax(axis=1) for _, decisions in fits]))

    def sparse_model(self, shape: Sparse) -> dtk.SparseClassifier:
        """That of the first seed."""
        return next(self._sparse_fits(shape, self.task.train_rows))[0]

    def _sparse_fits(
        self, shape: Sparse, rows: int
    ) -> Iterator[tuple[dtk.SparseClassifier, Floats]]:
        """Each seed's model, and its decision values for the test rows.

        Cross-validation on the first seed's training rows chooses the penalty for all.
        """
        task, encoder = self.task, dtk.SparseEncoder(normalize=True)
        forest, targets = task.trees._forest, task.targets.numpy()
        for seed in range(self.flags.seeds):
            train, _ = self.split(rows, Recipe.validation, seed)
            own = take(forest, train.tolist())
            model = svm.untrained(own, encoder, task.classes, shape.fragments, shape.ngrams)
            inputs, model._input = model._inputs(forest, None), {"reading": {"combine": "sum"}}
            if shape.transformer:
                inputs = inputs._replace(states=self.states().numpy())
                model._transformer = self.transformer
            known = inputs.take(train), targets[train], len(task.classes)
            if seed == 0:
                folds = svm.folds_of(targets[train], np.arange(len(train)), seed)
                cost, decisions, _ = svm.search(*known, folds)
                sharpness = svm.sharpness(decisions, targets[train])
            linear = svm.fit(*known, cost)
            model._arrays |= linear._asdict() | {"sharpness": sharpness}
            yield model, linear.decide(inputs.take(task.test.numpy()))


@functools.cache
def _frozen(name: str, max_tokens: int | None, device: str) -> SentenceState:
    return SentenceState(name, None, 0, "original", max_tokens).to(device)

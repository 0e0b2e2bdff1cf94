"""The KERMIT paper's Table 1, its Figure 2 (the sweep over trained layers) and its Figure 3.

A task is a training and a test file, of trees or of raw text that spaCy parses. Parses, frozen
states and finished runs are kept in --cache, so the script resumes.
"""

import argparse
import hashlib
import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import binomtest
from torch import Tensor

import dtk
from dtk.base.tally import Tally
from dtk.classify import features, training
from dtk.classify.features import Features
from dtk.classify.recipe import PRESETS, preset
from dtk.classify.splits import hold_out
from dtk.classify.states import text_states
from dtk.examples.labels import label_column, labels_of
from dtk.examples.reading import Examples, Reading, from_text, read_examples
from dtk.io.options import Options
from dtk.nn._kermit import Kermit, stages_of
from dtk.parsing.parsers import Parser
from dtk.parsing.running import parse_all
from dtk.trees.treebank import forest_of, take

ZHANG = {
    "AG News": "ag_news_csv",
    "Yelp Review": "yelp_review_full_csv",
    "DBpedia": "dbpedia_csv",
    "Yelp Polarity": "yelp_review_polarity_csv",
}
# Each row of the table: whether it has the encoder, and the order of the transformer's text.
ROWS = {
    "BERT": (False, "original"),
    "BERT, reversed": (False, "reversed"),
    "BERT, shuffled": (False, "shuffled"),
    "encoder": (True, None),
    "encoder + BERT": (True, "original"),
}
SENTENCES = (  # quoted by the paper from Yelp's reviews
    "Unique food, great atmosphere, pricey but worth a trip for special occasions.",
    "The boba drink was terrible, but the shaved ice was good.",
)


@dataclass
class Task:
    examples: Examples  # those to train on, and then those to test on
    classes: list[str]
    targets: Tensor
    known: int
    digest: str

    def split(self, share: float, seed: int) -> list[Tensor]:
        parts = hold_out(self.targets[: self.known].numpy(), np.arange(self.known), share, seed)
        return list(map(torch.from_numpy, parts))


class Study:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags, self.parser = flags, Parser.named("spacy", flags.parser_model)
        flags.cache.mkdir(parents=True, exist_ok=True)

    def cached(self, key: object, make: Callable[[], Any]) -> Any:
        path = self.flags.cache / (hashlib.sha256(repr(key).encode()).hexdigest()[:24] + ".pt")
        if not path.exists():
            torch.save(make(), draft := path.with_suffix(".partial"))
            draft.replace(path)
        return torch.load(path, weights_only=True)

    def load(self, train: str, test: str) -> Task:
        """One file for both is cut in two. Samples are drawn before anything is parsed."""
        reading = Reading(Options(), wants_trees=False, wants_texts=True)
        parts = [read_examples([file], reading) for file in (train, test)]
        orders = [np.random.default_rng(0).permutation(len(part)) for part in parts]
        if train == test:
            orders = [orders[0][len(orders[0]) // 3 :], orders[0][: len(orders[0]) // 3]]
        whole, labels = Examples(), list[str]()
        sizes = self.flags.train_rows, self.flags.test_rows
        for part, order, size in zip(parts, orders, sizes, strict=True):
            rows = order[: round(size * len(order)) if size <= 1 else int(size)].tolist()
            names, known = labels_of(part, label_column(part, None)), len(whole)
            labels += [names[row] for row in rows]
            whole.texts += [part.texts[row] for row in rows]
            whole.forest.extend(take(part.forest, rows), range(len(rows)))
        digest = hashlib.sha256(json.dumps([whole.texts, labels, known]).encode()).hexdigest()
        if not whole.forest.node_count():
            parsed = parse_all(self.parser, whole.texts, self.flags.processes)
            trees = self.cached((digest, self.parser), lambda: [tree.brackets for tree in parsed])
            whole.forest = forest_of(dtk.read(trees, combine=self.flags.combine))
        classes = sorted(set(labels))
        return Task(whole, classes, torch.tensor(list(map(classes.index, labels))), known, digest)

    def model(
        self, task: Task, syntax: bool, order: str | None, mlp: str = "none", layers: int = 0
    ) -> Kermit:
        flags = self.flags
        encoder = dtk.Encoder(**preset(flags.preset, mlp, layers)[0]) if syntax else None
        texts = order and {
            "transformer": flags.transformer,
            "text_order": order,
            "max_tokens": flags.max_tokens,
        }
        return Kermit(encoder, task.classes, mlp=mlp, trained_layers=layers, **texts or {}).to(
            flags.device
        )

    def features(self, task: Task, model: Kermit) -> Features:
        texts, states, part = task.examples.texts, None, stages_of(model).texts
        if part and not part.trained_layers:
            key = task.digest, self.flags.transformer, part.order, part.max_tokens
            states = self.cached(key, lambda: text_states(part, texts))
        with Tally() as tally:
            vectors = model.encoder and features.tree_vectors(model.encoder, task.examples, tally)
        return Features(vectors, states, texts if part else [])

    def right_answers(self, task: Task, *shape: Any, **changes: Any) -> Tensor:
        """For each seed and test example, whether the model of this shape got it right."""
        flags = self.flags
        recipe = replace(preset(flags.preset, *shape[2:] or ("none", 0))[1], **changes)

        def run() -> Tensor:
            model, results = self.model(task, *shape), []
            inputs, start = self.features(task, model), training.snapshot(model)
            test = torch.arange(task.known, len(task.targets))
            for seed in range(flags.seeds):
                training.restore(model, start)
                rows = task.split(recipe.validation, seed)
                training.fit(model, inputs, task.targets, *rows, recipe, seed)
                results.append(inputs.all_logits(model, test).argmax(1) == task.targets[test])
            return torch.stack(results)

        names = ("preset", "transformer", "max_tokens", "combine", "seeds")
        return self.cached(
            (task.digest, self.parser, shape, recipe, [vars(flags)[n] for n in names]), run
        )


def spread(right: Tensor) -> str:
    scores = (100 * right.double().mean(1)).tolist()
    deviation = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.mean(scores):.1f}{deviation}"


def sign_test(a: Tensor, b: Tensor) -> str:
    """Two-sided, over the test examples that more seeds got right with one model than the other."""
    wins, losses = int((a.sum(0) > b.sum(0)).sum()), int((a.sum(0) < b.sum(0)).sum())
    return (
        f"{wins}:{losses}, p = {binomtest(wins, wins + losses).pvalue if wins + losses else 1:.2g}"
    )


def table(study: Study, task: Task) -> None:
    right = {}
    for name, shape in ROWS.items():
        right[name] = study.right_answers(task, *shape)
        print(f"  {name:18}{spread(right[name])}", flush=True)
    print(f"  {'sign test':18}{sign_test(right['encoder + BERT'], right['BERT'])}", flush=True)


def sweep(study: Study, task: Task) -> None:
    shapes = {"BERT": (False, "none")} | {f"{mlp} + BERT": (True, mlp) for mlp in study.flags.mlps}
    for epochs in study.flags.epochs:
        for name, (syntax, mlp) in shapes.items():
            for layers in study.flags.layers:
                shape = syntax, "original", mlp, layers
                right = study.right_answers(task, *shape, epochs=epochs, validation=0)
                print(f"  {epochs} epochs, {name}, {layers} layers: {spread(right)}", flush=True)


def figure(study: Study, task: Task) -> None:
    model, recipe = study.model(task, True, "original"), preset(study.flags.preset, "none", 0)[1]
    rows = task.split(recipe.validation, 0)
    training.fit(model, study.features(task, model), task.targets, *rows, recipe, 0)
    for number, text in enumerate(SENTENCES, 1):
        tree = from_text(text, Reading(Options(), parser=study.parser)).trees[0]
        heat = model.explain(tree, text)
        (study.flags.figures / f"but-{number}.svg").write_text(heat.to_svg(), "utf-8")
        parents = {node["parent"] for node in heat.to_dict(0)["nodes"]}
        words = [n for n in range(len(heat.labels)) if n not in parents]
        ranked = [heat.labels[n] for n in sorted(words, key=lambda n: -abs(heat.scores[n]))]
        print(f"  {heat}; words by the size of their scores: {' '.join(ranked)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=["table", "sweep", "figure"])
    add("--task", nargs=3, action="append", default=[], metavar=("NAME", "TRAIN", "TEST"))
    add("--zhang", type=Path, help=f"a folder with the paper's data: {', '.join(ZHANG.values())}")
    add("--train-rows", type=float, default=1, help="a number, or a share; the paper took 0.11")
    add("--test-rows", type=float, default=1)
    add("--preset", choices=PRESETS, default="default")
    add("--transformer", default="google-bert/bert-base-uncased")
    add("--max-tokens", type=int, default=128)
    add("--parser-model")
    add("--processes", type=int, default=1)
    add("--combine", choices=["join", "sum"], default="join")
    add("--seeds", type=int, default=5)
    add("--device", default="cpu")
    add("--layers", type=int, nargs="+", default=[0, 2, 4, 6, 8, 10, 12], help="for the sweep")
    add("--epochs", type=int, nargs="+", default=[1, 5], help="for the sweep")
    add("--mlps", nargs="+", default=["none", "funnel", "diamond"], help="for the sweep")
    add("--figures", type=Path, default=Path("docs/images"))
    add("--cache", type=Path, default=Path("build/kermit-paper"))
    flags = parser.parse_args()
    for name, folder in ZHANG.items() if flags.zhang else ():
        flags.task.append(
            [name, *(str(flags.zhang / folder / f) for f in ("train.csv", "test.csv"))]
        )
    if not flags.task:
        parser.error("give --task or --zhang")
    study = Study(flags)
    for name, train, test in flags.task:
        task = study.load(train, test)
        print(f"{name}: {task.known:,} to train on, {len(task.targets) - task.known:,} to test on")
        {"table": table, "sweep": sweep, "figure": figure}[flags.part](study, task)


if __name__ == "__main__":
    main()

"""Records what a release stores and documents: python -m tests.release.record COMMIT.

That release must be the installed dtk. The rest may come from a later checkout.
"""

import importlib
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import torch

from tests.manual import blocks, commands
from tests.release import kept
from tests.support import CASES, PUBLIC_MODULES


def write_json(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_inputs():
    rows = (" ".join([word, *map(str, vector)]) + "\n" for word, vector in kept.WORDS.items())
    Path("words.txt").write_text("".join(rows))
    texts = (
        f"{label}\t{kept.TREES[i % 2]} (S ({tag} {word}{i % 3}))\n"
        for i in range(6)
        for label, tag, word in (("yes", "VB", "eat"), ("no", "NN", "bone"))
    )
    Path("texts.tsv").write_text("label\ttree\n" + "".join(texts), "utf-8")


def record_files():
    answers = {}
    for name, (write, ask) in kept.FILES.items():
        write(name)
        answers[name] = kept.plain(ask(name))
    write_json("files.json", answers)


def record_pickles():
    answers = {}
    for name, (make, ask) in kept.PICKLES.items():
        made = make()
        answers[name] = {
            "answer": kept.plain(ask(made)),  # first, so that it is pickled after use
            "attributes": kept.public_attributes(made),
        }
        Path(f"{name}.pickle").write_bytes(pickle.dumps(made, protocol=4))
        if name in kept.STATE_DICTS:
            torch.save(made.state_dict(), f"{name}.pt")
    torch.save({"encoder": kept.encoder()}, "encoder.ckpt")
    write_json("answers.json", answers)


def record_paths():
    """The path by which a pickle names each public class and function."""
    paths = {}
    for module in filter(importlib.util.find_spec, PUBLIC_MODULES):
        for name in importlib.import_module(module).__all__:
            if callable(value := getattr(sys.modules[module], name)):
                paths[f"{module}.{name}"] = [value.__module__, value.__qualname__]
    write_json("paths.json", paths)


def record_examples(commit):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], encoding="utf-8")

    listed = git("ls-tree", "-r", "--full-tree", "--name-only", commit, "README.md", "docs").split()
    pages = {name: git("show", f"{commit}:{name}") for name in listed if name.endswith(".md")}
    examples = {
        name: {"python": blocks(text, "python"), "sh": commands(text)}
        for name, text in pages.items()
    }
    for name in git("ls-tree", "-r", "--full-tree", "--name-only", commit, "examples").split():
        examples[name] = {"program": git("show", f"{commit}:{name}")}
    write_json("examples.json", {name: x for name, x in examples.items() if any(x.values())})


def record(commit):
    folder = CASES.resolve() / "releases" / commit
    folder.mkdir(parents=True)  # a release's record is never written again
    os.chdir(folder)
    torch.manual_seed(0)
    write_inputs()
    record_files()
    record_pickles()
    record_paths()
    record_examples(commit)


if __name__ == "__main__":
    record(sys.argv[1])

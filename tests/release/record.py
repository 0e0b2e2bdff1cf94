"""Records what the installed dtk promises: python -m tests.release.record COMMIT."""

import json
import os
import pickle
import sys

import torch

from tests.release import kept, surface
from tests.support import CASES


def one_a_line(entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def record(folder):
    folder.mkdir(parents=True)  # a release's record is never written again
    os.chdir(folder)
    for group, entries in surface.describe().items():
        (folder / f"{group}.json").write_text(one_a_line(entries))
    rows = (" ".join([word, *map(str, vector)]) + "\n" for word, vector in kept.WORDS.items())
    (folder / "words.txt").write_text("".join(rows))
    torch.manual_seed(0)
    answers = {}
    for name, (make, ask) in kept.PICKLES.items():
        made = make()
        answers[name] = {
            "answer": kept.plain(ask(made)),  # first, so that it is pickled after use
            "attributes": kept.public_attributes(made),
        }
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(made, protocol=4))
        if name in kept.STATE_DICTS:
            torch.save(made.state_dict(), f"{name}.pt")
    torch.save({"encoder": kept.encoder()}, "encoder.ckpt")
    (folder / "answers.json").write_text(one_a_line(answers))


if __name__ == "__main__":
    record(CASES.resolve() / "releases" / sys.argv[1])

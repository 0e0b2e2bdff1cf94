"""Small tasks, word vectors and a parser, for `dtk senteval`."""

import numpy as np
import pytest

from dtk.io import parsing
from dtk.io.parsing import Parsed
from tests.senteval.support import CLASSES, FILLERS, saying


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


@pytest.fixture
def vectors(write):
    words = [*FILLERS, "good", "bad", "!", *map(str.lower, CLASSES)]
    rows = np.eye(len(words), dtype=int)
    write(
        "vectors.txt",
        "".join(f"{w} {' '.join(map(str, x))}\n" for w, x in zip(words, rows, strict=True)),
    )


@pytest.fixture
def folder(write):
    """In each task one word gives the label away. For a pair it is whether the two agree."""
    good, bad = saying("good"), saying("bad")
    for name in ("MR/rt-polarity.{}", "CR/custrev.{}", "MPQA/mpqa.{}"):
        write(f"data/{name.format('pos')}", "\n".join(good).encode("latin-1"))
        write(f"data/{name.format('neg')}", " \n".join(bad) + "\n")
    write("data/SUBJ/subj.objective", "\r\n".join(good))
    write("data/SUBJ/subj.subjective", "\r\n".join(bad))
    for part in ("train", "dev", "test"):
        lines = [f"{a} \t1\n{b} \t0\n" for a, b in zip(good, bad, strict=True)]
        write(f"data/SST/binary/sentiment-{part}", "".join(lines) + "\n")
    for file in ("train_5500.label", "TREC_10.label"):
        lines = [f"{label}:x {text}\n" for label in CLASSES for text in saying(label.lower())]
        write(f"data/TREC/{file}", "".join(lines).encode("latin-1"))
    pairs = [(x[i], y[i - 7], x is y) for i in range(15) for x in (good, bad) for y in (good, bad)]
    for file in ("train", "trial", "test_annotated"):
        lines = [f"1\t{a}\t{b}\t3\t{['CONTRADICTION', 'ENTAILMENT'][same]}" for a, b, same in pairs]
        write(f"data/SICK/SICK_{file}.txt", "\r\n".join(["pair_ID\tA\tB\tscore\tlabel", *lines]))
    for file in ("train", "test"):
        lines = [f"{same:d}\t1\t2\t{a}\t{b}\n" for a, b, same in pairs]
        write(
            f"data/MRPC/msr_paraphrase_{file}.txt", "\ufeffQuality\t1\t2\tA\tB\n" + "".join(lines)
        )
    return "data"


@pytest.fixture
def parsed(monkeypatch):
    """A stand-in parser that makes flat trees. It lists the texts that it is given."""
    texts = []

    def parse_texts(parser, given):
        texts.extend(given)
        failed = Parsed("()", "too hard")
        return [failed if text == "is was bad" else Parsed(f"(S (X {text}))") for text in given]

    monkeypatch.setattr(parsing, "parse_texts", parse_texts)
    return texts

"""The warning that few of a corpus's words have a vector. Any other warning is an error."""

import numpy as np
import pytest

import dtk
from tests.support import SAMPLE

VECTORS = {"the": [1.0, 2.0], "chef": [2.0, -1.0]}
STEMS = [a + b + c for a in "abcde" for b in "abcde" for c in "abcde"]
FOREIGN = [f"(S (D the) (N n{x}) (V v{x}) (A a{x}))" for x in STEMS[:60]]
ENCODE = {
    "encoder": lambda: dtk.Encoder(16, word_vectors=VECTORS).encode,
    "layer": lambda: dtk.nn.TreeEncoder(dtk.Encoder(16, word_vectors=VECTORS)).double(),
    "learning layer": lambda: dtk.nn.TreeEncoder(
        dtk.Encoder(16, word_vectors=VECTORS), learn_labels=["S"]
    ),
    "boe": lambda: dtk.priors.BOE(VECTORS).encode,
    "tree lstm": lambda: dtk.priors.TreeLSTM(VECTORS, 16).encode,
    "dtk": lambda: dtk.priors.DTK(VECTORS, 16).encode,
}


@pytest.fixture(params=ENCODE)
def encode(request):
    return ENCODE[request.param]()


@pytest.mark.parametrize("batch", [1, 60])
def test_each_encoder_warns_once_whatever_the_batch(encode, batch):
    with pytest.warns(dtk.InputWarning, match=r"\(25%\) have a vector.*none for 'naaa'") as caught:
        passes = [[encode(FOREIGN[i : i + batch]) for i in range(0, 60, batch)] for _ in range(2)]
    assert len(caught) == 1
    for first, second in zip(*passes, strict=True):
        assert np.array_equal(first.tolist(), second.tolist())


def test_a_handful_of_words_is_not_judged(encode):
    encode(FOREIGN[:5] * 200)


def test_many_rare_words_may_lack_a_vector(encode):
    encode([f"(S (D the) (N chef) (V v{x}))" for x in STEMS])


def test_a_command_warns_once(run, write):
    write("v.txt", "chef 1 2\n")
    flags = ["--dim", 16, "--word-vectors", "v.txt", "--batch-rows", 4]
    status, _, errors = run("encode", SAMPLE, "-o", "out.npy", *flags)
    assert (status, errors.count("have a vector")) == (0, 1)

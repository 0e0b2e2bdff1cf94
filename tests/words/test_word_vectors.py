"""Pretrained vectors at the words."""

import json
import pickle

import numpy as np
import pytest
import torch

import dtk
from dtk.encoding import reference
from tests import plain_torch
from tests.support import CASES, SAMPLE, assert_close

WORDS = ["chef", "cook", "soup", "(", "New York", "é", "nil", "NN"]
MATRIX = np.random.default_rng(0).normal(size=(8, 50)).round(4).astype(np.float32)
MATRIX[1] = MATRIX[0] + 0.3 * MATRIX[1]
MATRIX[6] = 0
TREE = "(S (NN Chef) (X -LRB- New\u00a0York) (NN unknown) (NN nil) (NN é))"
GLOVE = "".join(f"{w} {' '.join(map(str, row))}\n" for w, row in zip(WORDS, MATRIX, strict=True))


def encoder_of(source=(WORDS, MATRIX), **settings):
    return dtk.Encoder(**{"dim": 64} | settings, word_vectors=source)


@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_vectors_follow_the_definition(method, seed, dtype, tolerance):
    encoder = encoder_of(method=method, seed=seed, dtype=dtype)
    signs = np.sign([reference.Spectral(64, seed).label(f"({j})") for j in range(50)])
    binding = getattr(reference, method.title())(64, seed)

    def project(row):
        vector = MATRIX[row].astype(np.float64)
        x = np.rint(vector / np.abs(vector).max() * (2**24 // 50)) @ signs
        return (x - x.mean()) / np.linalg.norm(x - x.mean())

    words = [*map(project, (0, 3, 4)), binding.label("unknown"), binding.label("nil"), project(5)]
    expected = plain_torch.encode(
        encoder, [dtk.Tree.parse(TREE)], words=torch.tensor(np.array(words))
    )
    assert_close(encoder.encode([TREE]), expected, tolerance)
    layer = dtk.nn.TreeEncoder(encoder, learn_labels=["NN", "Chef", "unknown"])
    assert_close(layer([TREE]).detach(), expected, tolerance)


def test_similar_words_give_similar_trees(method):
    encoder = encoder_of(dim=8192, method=method, normalize=True)
    vectors = encoder.encode([f"(NN {word})" for word in WORDS[:3]])
    units = MATRIX[:3] / np.linalg.norm(MATRIX[:3], axis=1, keepdims=True)
    assert units[0] @ units[1] > 0.9
    np.testing.assert_allclose(vectors @ vectors.T, units @ units.T, atol=0.05)


def test_batches_change_no_bit(method, sample, monkeypatch):
    words = sorted({token.rstrip(")") for tree in sample for token in str(tree).split()})[::2]
    source = words, np.random.default_rng(1).normal(size=(len(words), 300))
    encoder = encoder_of(source, dim=1040, method=method)
    whole = encoder.encode(sample)
    assert np.array_equal(whole, [encoder.encode(tree) for tree in sample])
    monkeypatch.setattr("dtk.encoding.encoder._NODES_IN_ONE_RUN", 50)
    monkeypatch.setattr("dtk.trees.forests._BATCH_NODES", 50)
    assert np.array_equal(whole, encoder.encode(sample))
    assert encoder.encode([]).shape == (0, 1040)


def test_arrays_and_mappings_give_the_same_encoder(write, tmp_path):
    np.save(tmp_path / "v.npy", np.asfortranarray(MATRIX, np.float64))
    with pytest.raises(dtk.InputError, match=r"v\.vocab"):
        encoder_of(tmp_path / "v.npy")
    write("v.vocab", "\n".join(WORDS))
    assert encoder_of(tmp_path / "v.npy") == encoder_of(dict(zip(WORDS, MATRIX, strict=True)))
    write("v.vocab", "\n".join(WORDS[1:]))
    with pytest.raises(dtk.InputError, match="7 words"):
        encoder_of(tmp_path / "v.npy")
    write("v.vocab", "".join(f"{word} 12\n" for word in WORDS))
    with pytest.raises(dtk.InputError, match="one word on each line"):
        encoder_of(tmp_path / "v.npy")


@pytest.mark.slow
def test_a_spacy_model_gives_the_same_vectors(tmp_path):
    model = pytest.importorskip("spacy").blank("en")
    with pytest.raises(dtk.InputError, match="no table of word vectors"):
        encoder_of(model)
    for word, row in zip(WORDS, MATRIX, strict=True):
        model.vocab.set_vector(word, row)
    model.to_disk(tmp_path)
    for source in (model, tmp_path):
        assert np.array_equal(encoder_of(source).encode(TREE), encoder_of().encode(TREE))


@pytest.mark.parametrize(
    "source", ["none/such.txt", "no_such_model", 3, {}, {"a": [1], "b": [1, 2]}]
)
def test_a_bad_source_is_refused(source):
    with pytest.raises(dtk.InputError):
        encoder_of(source)


def test_a_repeated_word_keeps_its_first_vector_with_a_warning(write):
    with pytest.warns(dtk.InputWarning, match="1 repeated word, such as 'a'"):
        encoder = encoder_of(write("v.txt", "a 1 2\na 2 1\n"))
    assert np.array_equal(encoder.encode("(X a)"), encoder_of({"a": [1, 2]}).encode("(X a)"))


@pytest.mark.filterwarnings("ignore:.*has a space")
def test_a_pickle_holds_a_files_name_or_else_the_vectors(write):
    for source in (write("v.txt", GLOVE), (WORDS, MATRIX)):
        data = pickle.dumps(encoder_of(source))
        assert (len(data) > MATRIX.nbytes) == isinstance(source, tuple)
        assert np.array_equal(pickle.loads(data).encode(TREE), encoder_of().encode(TREE))


@pytest.mark.filterwarnings("ignore:.*(has a space|have a vector)")
def test_the_manifest_records_them_and_a_change_is_noticed(run, write, sample):
    path = write("v.txt", GLOVE)
    arguments = ["encode", SAMPLE, "-o", "out.npy", "--dim", 64, "--word-vectors", "v.txt"]
    assert run(*arguments)[0] == 0
    stored = dtk.load("out.npy")
    assert stored.manifest["encoder"]["word_vectors"] == str(path)
    assert np.array_equal(stored.vectors, encoder_of().encode(sample))
    assert np.array_equal(stored.vectors, stored.encoder.encode(sample))
    assert not np.allclose(stored.vectors, dtk.Encoder(64).encode(sample))

    write("v.txt", GLOVE.replace("chef", "baker"))
    assert "word_vectors_sha256 was" in run(*arguments, "--resume")[2]
    with pytest.raises(dtk.InputError, match="have changed"):
        dtk.load("out.npy").encoder.encode(sample)
    path.unlink()
    assert dtk.load("out.npy").vectors.shape == (60, 64)


def test_a_stored_case_keeps_its_digest_and_its_vectors(method):
    case = json.loads((CASES / "word-vectors.json").read_bytes())
    encoder = encoder_of(case["words"], dim=16, method=method, dtype="float64")
    assert encoder.word_vectors.sha256 == case["sha256"]
    assert_close(encoder.encode(case["tree"]), case[method], 1e-12)
